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

static float decode(MMATypes type, uint64_t word, size_t i) {
  if (type == MMATypes::s8)
    return static_cast<int8_t>(word >> 8 * i);
  if (type == MMATypes::tf32)
    return llvm::bit_cast<float>(static_cast<uint32_t>(word) & ~0x1fffU);
  return (type == MMATypes::f16 ? decodeF16 : decodeBF16)(word >> 16 * i);
}

/// Operands: four registers of A, two of B and four of the accumulator. In each
/// block of 8 rows by 16 bytes, lane l holds word l % 4 of row l / 4.
static void multiply(MMATypes type, size_t perWord,
                     MutableArrayRef<Thread> lanes) {
  size_t depth = 8 * perWord;
  std::array<float, kMmaRows * kMmaKBytes> a{};
  std::array<float, kMmaKBytes * kMmaColumns> b{};
  std::array<float, kMmaRows * kMmaColumns> product{};
  for (auto [l, lane] : llvm::enumerate(lanes)) {
    for (size_t i = 0; i < perWord; ++i) {
      size_t k = l % 4 * perWord + i;
      for (size_t r = 0; r < 4; ++r)
        a[(l / 4 + r % 2 * 8) * depth + k + r / 2 * depth / 2] =
            decode(type, lane.operands[r], i);
      for (size_t r = 0; r < 2; ++r)
        b[(k + r * depth / 2) * kMmaColumns + l / 4] =
            decode(type, lane.operands[4 + r], i);
    }
  }
  multiplyAdd(a.data(), b.data(), product.data(), kMmaRows, kMmaColumns, depth);
  for (auto [l, lane] : llvm::enumerate(lanes)) {
    for (size_t r = 0; r < 4; ++r) {
      float more =
          product[(l / 4 + r / 2 * 8) * kMmaColumns + l % 4 * 2 + r % 2];
      auto sum = static_cast<uint32_t>(lane.operands[6 + r]);
      lane.operands[r] =
          type == MMATypes::s8
              ? sum + static_cast<int32_t>(more)
              : llvm::bit_cast<uint32_t>(llvm::bit_cast<float>(sum) + more);
    }
  }
}

Handler sim::decodeMmaSyncOp(Operation *op) {
  auto mma = dyn_cast<NVVM::MmaOp>(op);
  if (!mma || !mma.getMultiplicandAPtxType() ||
      mma.getMultiplicandAPtxType() != mma.getMultiplicandBPtxType())
    return nullptr;
  MMATypes type = *mma.getMultiplicandAPtxType();
  if (!llvm::is_contained(
          {MMATypes::f16, MMATypes::bf16, MMATypes::tf32, MMATypes::s8},
          type) ||
      mma.getOperandA().size() != 4 || mma.getOperandB().size() != 2 ||
      mma.getOperandC().size() != 4)
    return nullptr;
  return [type, depth = static_cast<size_t>(mma.getShape().getK())](
             Machine &machine, Thread &thread) {
    machine.meetWarp(thread, [&](MutableArrayRef<Thread> lanes) {
      if (lanes.size() < kLanes)
        throw Fault(thread.getOrigin(), "divergence", "needs a whole warp");
      multiply(type, depth / 8, lanes);
      machine.multiplyAdds += kMmaRows * kMmaColumns * depth;
    });
  };
}
