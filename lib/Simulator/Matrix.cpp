//===- Matrix.cpp - MMA operands in shared memory -------------------------===//

#include "Matrix.h"
#include "Instructions.h"
#include "gemm/Support/MultiplyAdd.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

SharedMatrix::SharedMatrix(uint64_t descriptor, uint32_t span)
    : start((descriptor & 0x3fff) << 4),
      leading((descriptor >> 16 & 0x3fff) << 4),
      stride((descriptor >> 32 & 0x3fff) << 4), span(span) {}

static uint32_t getSwizzleSpan(Origin origin, uint64_t descriptor) {
  uint32_t span = std::array{16, 128, 64, 32}[descriptor >> 62];
  // The base offset only shifts a swizzle's pattern.
  if (span > 16 && (descriptor >> 49 & 7))
    throw Fault(origin, "not modelled", "has a descriptor with a base offset");
  return span;
}

SharedMatrix SharedMatrix::forWgmma(Origin origin, uint64_t descriptor) {
  return {descriptor, getSwizzleSpan(origin, descriptor)};
}

SharedMatrix SharedMatrix::forTcgen05(Origin origin, uint64_t descriptor) {
  if ((descriptor >> 46 & 7) != 1 || (descriptor >> 53 & 0xff) ||
      ((descriptor >> 61 & 1) && descriptor >> 62))
    throw Fault(origin, "invalid descriptor",
                llvm::formatv("has {0:x}, but bits 46 to 48 must be 1, bits 53 "
                              "to 60 must be 0, and the swizzle must exist",
                              descriptor));
  if ((descriptor >> 61 & 1) || (descriptor >> 52 & 1))
    throw Fault(origin, "not modelled",
                "has a descriptor with 32-byte atoms or an absolute offset");
  return {descriptor, getSwizzleSpan(origin, descriptor)};
}

/// This follows the PTX manual's table of canonical layouts.
uint32_t SharedMatrix::locate(uint32_t row, uint32_t byte, bool kMajor) const {
  bool isSwizzled = span > 16;
  uint32_t groupStep = kMajor || isSwizzled ? stride : leading;
  uint32_t spanStep = kMajor || isSwizzled ? leading : stride;
  uint32_t along =
      kMajor && isSwizzled ? byte : byte / span * spanStep + byte % span;
  return swizzle(start + row / 8 * groupStep + row % 8 * span + along, span);
}

void SharedMatrix::read(sim::Block &block, const Access &access,
                        const Clock &clock, Element type, size_t size,
                        bool kMajor, float *to, size_t mnStep,
                        size_t kStep) const {
  visit(block, access);
  size_t depth = getDepth(type), perChunk = 128 / getBits(type);
  size_t rows = kMajor ? size : depth, length = kMajor ? depth : size;
  size_t rowStep = kMajor ? mnStep : kStep, step = kMajor ? kStep : mnStep;
  for (size_t row = 0; row < rows; ++row) {
    for (size_t first = 0; first < length; first += perChunk) {
      const char *chunk = block.shared.access(
          locate(row, first / perChunk * 16, kMajor), 16, access, clock);
      for (size_t i = 0; i < perChunk; ++i)
        to[row * rowStep + (first + i) * step] = decodeElement(type, chunk, i);
    }
  }
}

void sim::addProduct(Element type, const float *a, const float *b, float *sums,
                     size_t m, size_t n) {
  if (!isInteger(type))
    return multiplyAdd(a, b, sums, m, n, getDepth(type));
  // The product of one instruction is small enough to be exact in f32.
  std::vector<float> share(m * n);
  multiplyAdd(a, b, share.data(), m, n, getDepth(type));
  for (auto [i, part] : llvm::enumerate(share))
    sums[i] = llvm::bit_cast<float>(llvm::bit_cast<uint32_t>(sums[i]) +
                                    static_cast<int32_t>(part));
}
