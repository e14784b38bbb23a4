//===- MmaSyncOps.cpp - mma.sync ------------------------------------------===//

#include "Element.h"
#include "Instructions.h"
#include "gemm/Support/Markers.h"
#include "gemm/Support/MultiplyAdd.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

constexpr size_t kMmaRows = 16, kMmaColumns = 8, kMmaMaxDepth = 64;

namespace {
/// An m16n8 MMA. Its operands are two or four registers of A, half as many of
/// B, and then the accumulator. In each block of 8 rows by 16 bytes, lane l
/// holds word l % 4 of row l / 4. A block-scaled MMA goes on with the scales
/// and two selectors for A, and the same for B.
struct MmaSync {
  void operator()(Machine &machine, Thread &thread) const;
  void multiply(MutableArrayRef<Thread> lanes) const;
  void applyScales(ArrayRef<Thread> lanes, float *a, float *b) const;
  void accumulate(Thread &lane, const std::array<float, 4> &products) const;

  Element aType, bType;
  size_t depth, bRegisters = 2;
  /// Whether the accumulator is two pairs of f16, and not four 32-bit numbers.
  bool hasHalfSums = false;
  bool saturates = false;
  /// The scales of a row along the depth.
  size_t scales = 0;
  bool scalesArePowersOfTwo = false;
};
} // namespace

void MmaSync::accumulate(Thread &lane,
                         const std::array<float, 4> &products) const {
  const uint64_t *sums = lane.operands + 3 * bRegisters;
  std::array<uint64_t, 4> results{};
  for (auto [r, more] : llvm::enumerate(products)) {
    if (hasHalfSums) {
      float sum = decodeElement(Element::F16, &sums[r / 2], r % 2) + more;
      results[r / 2] |= uint64_t{encodeF16(sum)} << 16 * (r % 2);
    } else if (isInteger(aType)) {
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

void MmaSync::applyScales(ArrayRef<Thread> lanes, float *a, float *b) const {
  constexpr size_t kScalesOfA = 10, kScalesOfB = 13;
  auto getScale = [&](size_t lane, size_t operand, size_t k) {
    const uint64_t *given = lanes[lane].operands + operand;
    if (given[1] || given[2])
      throw Fault(lanes[lane].getOrigin(), "not modelled",
                  "has a selector of scales that is not 0");
    return decodeScale(given[0] >> 8 * (k * scales / depth),
                       scalesArePowersOfTwo);
  };
  for (size_t k = 0; k < depth; ++k) {
    for (size_t row = 0; row < kMmaRows; ++row)
      a[row * depth + k] *= getScale(row % 8 * 4 + row / 8, kScalesOfA, k);
    for (size_t column = 0; column < kMmaColumns; ++column)
      b[k * kMmaColumns + column] *= getScale(4 * column, kScalesOfB, k);
  }
}

void MmaSync::multiply(MutableArrayRef<Thread> lanes) const {
  size_t blockDepth = depth / bRegisters, perWord = blockDepth / 4;
  std::array<float, kMmaRows * kMmaMaxDepth> a{};
  std::array<float, kMmaMaxDepth * kMmaColumns> b{};
  std::array<float, kMmaRows * kMmaColumns> product{};
  for (auto [l, lane] : llvm::enumerate(lanes)) {
    for (size_t i = 0; i < perWord; ++i) {
      size_t k = l % 4 * perWord + i;
      for (size_t r = 0; r < 2 * bRegisters; ++r)
        a[(l / 4 + r % 2 * 8) * depth + k + r / 2 * blockDepth] =
            decodeElement(aType, &lane.operands[r], i);
      for (size_t r = 0; r < bRegisters; ++r)
        b[(k + r * blockDepth) * kMmaColumns + l / 4] =
            decodeElement(bType, &lane.operands[2 * bRegisters + r], i);
    }
  }
  if (scales)
    applyScales(lanes, a.data(), b.data());
  multiplyAdd(a.data(), b.data(), product.data(), kMmaRows, kMmaColumns, depth);
  for (auto [l, lane] : llvm::enumerate(lanes)) {
    const float *top = &product[l / 4 * kMmaColumns + l % 4 * 2],
                *bottom = top + 8 * kMmaColumns;
    accumulate(lane, {top[0], top[1], bottom[0], bottom[1]});
  }
}

void MmaSync::operator()(Machine &machine, Thread &thread) const {
  machine.meetWarp(thread, [&](MutableArrayRef<Thread> lanes) {
    if (lanes.size() < kLanes)
      throw Fault(thread.getOrigin(), "divergence", "needs a whole warp");
    multiply(lanes);
    machine.multiplyAdds += kMmaRows * kMmaColumns * depth;
  });
}

/// The instruction for the shape and the operand types of `op`, if modelled.
template <typename OpT>
static std::optional<MmaSync> describeMmaSync(OpT op) {
  // An op whose operands are pairs of f16 need not name their type.
  auto getType = [](std::optional<NVVM::MMATypes> type, ValueRange registers) {
    if (!type)
      type = NVVM::MmaOp::inferOperandMMAType(registers[0].getType(),
                                              /*isAccumulator=*/false);
    return type ? findElement(stringifyEnum(*type)) : std::nullopt;
  };
  std::optional<Element> a = getType(op.getMultiplicandAPtxType(),
                                     op.getOperandA()),
                         b = getType(op.getMultiplicandBPtxType(),
                                     op.getOperandB());
  if (op.getShape().getM() != kMmaRows || !canMultiply(a, b))
    return std::nullopt;
  return MmaSync{*a, *b, static_cast<size_t>(op.getShape().getK()),
                 op.getOperandB().size(), op.getOperandC().size() == 2};
}

static Handler decodePlainMmaSync(NVVM::MmaOp op) {
  std::optional<MmaSync> mma = describeMmaSync(op);
  if (!mma || op.accumPtxType() != op.resultPtxType())
    return nullptr;
  mma->saturates =
      op.getIntOverflowBehavior() == NVVM::MMAIntOverflow::satfinite;
  return *mma;
}

static Handler decodeScaledMmaSync(NVVM::MmaBlockScaleOp op) {
  std::optional<MmaSync> mma = describeMmaSync(op);
  // In the kind mxf8f6f4, a 4-bit element takes a whole byte.
  if (!mma || mma->depth * getBits(mma->aType) != 256)
    return nullptr;
  mma->scales = op.getScaleVecSize() == NVVM::ScaleVecSize::X1   ? 1
                : op.getScaleVecSize() == NVVM::ScaleVecSize::X2 ? 2
                                                                 : 4;
  mma->scalesArePowersOfTwo =
      op.getBlockScaleFormat() == NVVM::BlockScaleFormat::UE8M0;
  return *mma;
}

/// `nvvm.mma.sync` rejects fp8, so such an MMA is a call of LLVM's intrinsic.
static Handler decodeFloat8MmaSync(LLVM::CallIntrinsicOp op) {
  StringRef types = op.getIntrin();
  if (!types.consume_front(kFloat8MmaPrefix) || !types.consume_back(".f32"))
    return nullptr;
  std::optional<Element> a = findElement(types.split('.').first),
                         b = findElement(types.split('.').second);
  if (!canMultiply(a, b) || getBits(*a) != 8)
    return nullptr;
  return MmaSync{*a, *b, /*depth=*/32};
}

Handler sim::decodeMmaSyncOp(Operation *op) {
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case(decodePlainMmaSync)
      .Case(decodeScaledMmaSync)
      .Case(decodeFloat8MmaSync)
      .Default([](Operation *) { return nullptr; });
}
