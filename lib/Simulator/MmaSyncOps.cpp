//===- MmaSyncOps.cpp - mma.sync ------------------------------------------===//

#include "Instructions.h"
#include "gemm/Support/Float16.h"
#include "gemm/Support/MultiplyAdd.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using NVVM::MMATypes;

constexpr size_t kMmaRows = 16, kMmaColumns = 8, kMmaKBytes = 32;

namespace {
/// An m16n8 MMA. Its operands are two or four registers of A, half as many of
/// B, and then the accumulator. In each block of 8 rows by 16 bytes, lane l
/// holds word l % 4 of row l / 4.
struct MmaSync {
  void multiply(MutableArrayRef<Thread> lanes) const;
  void accumulate(Thread &lane, const std::array<float, 4> &products) const;

  MMATypes aType, bType;
  size_t depth, bRegisters;
  /// Whether the accumulator is two pairs of f16, and not four 32-bit numbers.
  bool hasHalfSums;
  bool saturates;
};
} // namespace

static bool isByteType(MMATypes type) {
  return type == MMATypes::s8 || type == MMATypes::u8;
}

static float decodeElement(MMATypes type, uint64_t word, size_t i) {
  if (type == MMATypes::s8)
    return static_cast<int8_t>(word >> 8 * i);
  if (type == MMATypes::u8)
    return static_cast<uint8_t>(word >> 8 * i);
  if (type == MMATypes::tf32)
    return llvm::bit_cast<float>(static_cast<uint32_t>(word) & ~0x1fffU);
  return (type == MMATypes::f16 ? decodeF16 : decodeBF16)(word >> 16 * i);
}

void MmaSync::accumulate(Thread &lane,
                         const std::array<float, 4> &products) const {
  const uint64_t *sums = lane.operands + 3 * bRegisters;
  std::array<uint64_t, 4> results{};
  for (auto [r, more] : llvm::enumerate(products)) {
    if (hasHalfSums) {
      float sum = decodeElement(MMATypes::f16, sums[r / 2], r % 2) + more;
      results[r / 2] |= uint64_t{encodeF16(sum)} << 16 * (r % 2);
    } else if (isByteType(aType)) {
      int64_t sum = static_cast<int32_t>(sums[r]) + static_cast<int64_t>(more);
      results[r] = static_cast<uint32_t>(
          saturates ? std::clamp<int64_t>(sum, INT32_MIN, INT32_MAX) : sum);
    } else {
      float sum = llvm::bit_cast<float>(static_cast<uint32_t>(sums[r])) + more;
      results[r] = llvm::bit_cast<uint32_t>(sum);
    }
  }
  llvm::copy(results, lane.operands);
}

void MmaSync::multiply(MutableArrayRef<Thread> lanes) const {
  size_t blockDepth = depth / bRegisters, perWord = blockDepth / 4;
  std::array<float, kMmaRows * kMmaKBytes> a{};
  std::array<float, kMmaKBytes * kMmaColumns> b{};
  std::array<float, kMmaRows * kMmaColumns> product{};
  for (auto [l, lane] : llvm::enumerate(lanes)) {
    for (size_t i = 0; i < perWord; ++i) {
      size_t k = l % 4 * perWord + i;
      for (size_t r = 0; r < 2 * bRegisters; ++r)
        a[(l / 4 + r % 2 * 8) * depth + k + r / 2 * blockDepth] =
            decodeElement(aType, lane.operands[r], i);
      for (size_t r = 0; r < bRegisters; ++r)
        b[(k + r * blockDepth) * kMmaColumns + l / 4] =
            decodeElement(bType, lane.operands[2 * bRegisters + r], i);
    }
  }
  multiplyAdd(a.data(), b.data(), product.data(), kMmaRows, kMmaColumns, depth);
  for (auto [l, lane] : llvm::enumerate(lanes)) {
    const float *top = &product[l / 4 * kMmaColumns + l % 4 * 2],
                *bottom = top + 8 * kMmaColumns;
    accumulate(lane, {top[0], top[1], bottom[0], bottom[1]});
  }
}

Handler sim::decodeMmaSyncOp(Operation *op) {
  auto mma = dyn_cast<NVVM::MmaOp>(op);
  if (!mma || mma.getShape().getM() != kMmaRows)
    return nullptr;
  // An op whose operands are pairs of f16 need not name their type.
  auto getType = [](std::optional<MMATypes> named, ValueRange registers) {
    return named ? named
                 : NVVM::MmaOp::inferOperandMMAType(registers[0].getType(),
                                                    /*isAccumulator=*/false);
  };
  std::optional<MMATypes> aType = getType(mma.getMultiplicandAPtxType(),
                                          mma.getOperandA()),
                          bType = getType(mma.getMultiplicandBPtxType(),
                                          mma.getOperandB());
  if (!aType || !bType)
    return nullptr;
  bool isKnown =
      isByteType(*aType)
          ? isByteType(*bType)
          : aType == bType &&
                llvm::is_contained(
                    {MMATypes::f16, MMATypes::bf16, MMATypes::tf32}, *aType);
  if (!isKnown || mma.accumPtxType() != mma.resultPtxType())
    return nullptr;
  MmaSync instruction{*aType,
                      *bType,
                      static_cast<size_t>(mma.getShape().getK()),
                      mma.getOperandB().size(),
                      mma.getOperandC().size() == 2,
                      mma.getIntOverflowBehavior() ==
                          NVVM::MMAIntOverflow::satfinite};
  return [instruction](Machine &machine, Thread &thread) {
    machine.meetWarp(thread, [&](MutableArrayRef<Thread> lanes) {
      if (lanes.size() < kLanes)
        throw Fault(thread.getOrigin(), "divergence", "needs a whole warp");
      instruction.multiply(lanes);
      machine.multiplyAdds += kMmaRows * kMmaColumns * instruction.depth;
    });
  };
}
