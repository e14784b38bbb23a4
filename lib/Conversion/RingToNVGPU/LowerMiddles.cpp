//===- LowerMiddles.cpp - The work between two MMAs becomes scalar code ---===//

#include "KernelPass.h"
#include "Parts/Reductions.h"
#include "gemm/Analysis/Addresses.h"
#include "gemm/IR/Reals.h"
#include "gemm/IR/WindowElement.h"
#include "gemm/Parts/Parts.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <map>

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERMIDDLES
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Up to this magnitude of a row's maximum, in powers of two, one multiply-add
/// gives each exponent with an error under 2^-13. With a maximum such as -1e9,
/// its error alone would overflow the exponential.
constexpr double kLargestFusedShift = 1024;

/// Loads the fragment of `op`. If its columns are known to lie inside the
/// buffer, each row needs only one address.
static Value loadFragment(KernelBuilder &b, WindowReadOp op, bool isInside) {
  auto window = op.getWindow().getDefiningOp<WindowOp>();
  AffineMap map = op.getMap();
  FragmentLayout layout = kM16N8Layout;
  int64_t count = isPaired(window, map) &&
                          Alignment::of(window.getOffsets().back()).known > 1
                      ? 2
                      : 1;
  Int lane = b.lane(), top = b.warp() * layout.warpRows;
  top = top + layout.getFirstRow(lane);
  Int left = layout.getFirstColumn(lane);
  std::map<SmallVector<int64_t>, SmallVector<Value, 2>> loaded;
  SmallVector<Value> elements;
  for (int64_t i = 0; i < op.getType().getNumElements(); i += count) {
    int64_t row = layout.getRow(i), column = layout.getColumn(i);
    SmallVector<Value, 2> &run =
        loaded[applyPermutationMap<int64_t>(map, {row, column})];
    if (run.empty()) {
      WindowElement element(
          b, window,
          applyPermutationMap<Value>(map, {top + row, left + column}));
      SmallVector<Value> unclamped = element.indices;
      element.clamp(count);
      for (unsigned j = 0; j < map.getNumResults(); ++j)
        if (size_t at = element.firstClipped + j;
            isInside && map.getDimPosition(j) == 1)
          element.indices[at] = unclamped[at];
      if (count == 1) {
        run = {memref::LoadOp::create(b, element.buffer, element.indices)};
      } else {
        auto type = VectorType::get(2, op.getType().getElementType());
        Value pair = vector::LoadOp::create(
            b, type, element.buffer, element.indices, /*nontemporal=*/false,
            llvm::Align(2 * getElementBytes(type)));
        run = {vector::ExtractOp::create(b, pair, 0),
               vector::ExtractOp::create(b, pair, 1)};
      }
    }
    elements.append(run);
  }
  return vector::FromElementsOp::create(b, op.getType(), elements);
}

static Value lowerWindowRead(WindowReadOp op) {
  KernelBuilder b(op);
  auto window = op.getWindow().getDefiningOp<WindowOp>();
  std::optional<unsigned> along =
      op.getMap().getResultPosition(b.getAffineDimExpr(1));
  if (!along)
    return loadFragment(b, op, /*isInside=*/true);
  MemRefType buffer = window.getBuffer().getType();
  int64_t dimension = buffer.getRank() - window.getType().getRank() + *along;
  Int end =
      b(window.getOffsets()[dimension]) + window.getType().getDimSize(*along);
  return b.either(end < b.dim(window.getBuffer(), dimension) + 1,
                  [&](bool isInside) {
                    return SmallVector<Value>{loadFragment(b, op, isInside)};
                  })[0];
}

namespace {
class SoftmaxLowering {
public:
  explicit SoftmaxLowering(SoftmaxOp op) : op(op), b(op) {}
  SmallVector<Value> run();

private:
  static constexpr FragmentLayout kLayout = kM16N8Layout;
  static constexpr int64_t kRows = kLayout.countLaneRows();

  SmallVector<Value> unpack(Value vector);
  Value exp2(Value x) {
    return ApproximateOp::create(b, x.getType(), Approximation::Exp2, x);
  }
  /// Scales and rounds a score. Neither changes which score is the largest.
  Value applyScale(Value score) {
    score = b.mul(score, op.getScale());
    return op.getRounding() ? b.roundIfLarge(score, *op.getRounding()) : score;
  }
  /// Combines the `elements` of all lanes that lie in the thread's `row`.
  Value combine(Reduction kind, ArrayRef<Value> elements, int64_t row);
  SmallVector<Value> buildExponents(ArrayRef<Value> scores,
                                    ArrayRef<Value> maxima,
                                    ArrayRef<Value> shifts);

  SoftmaxOp op;
  RealBuilder b;
};
} // namespace

SmallVector<Value> SoftmaxLowering::unpack(Value vector) {
  return llvm::map_to_vector(
      llvm::seq(cast<VectorType>(vector.getType()).getNumElements()),
      [&](int64_t i) { return b.createOrFold<vector::ExtractOp>(vector, i); });
}

Value SoftmaxLowering::combine(Reduction kind, ArrayRef<Value> elements,
                               int64_t row) {
  // A few running results hide the latency, and keep few registers alive.
  constexpr size_t kRunning = 2;
  SmallVector<Value> running;
  size_t count = 0;
  for (auto [i, element] : llvm::enumerate(elements)) {
    if (kLayout.getRowNumber(static_cast<int64_t>(i)) != row)
      continue;
    if (size_t turn = count++ % kRunning; turn == running.size())
      running.push_back(element);
    else
      running[turn] = combineTerms(b, kind, running[turn], element);
  }
  // The sums could wait for their shuffles until the last step. LLVM would then
  // sink the additions too, and keep every weight alive for them.
  Value total = combineAll(b, kind, running);
  for (int64_t mask = 1; mask < kLayout.lanesPerRow; mask *= 2)
    total = combineTerms(b, kind, total, shuffleXor(b, total, mask));
  return total;
}

/// Builds (scale * score - shift) * log2(e) for each score. Where a maximum is
/// large or infinite, a rare branch subtracts it first.
SmallVector<Value> SoftmaxLowering::buildExponents(ArrayRef<Value> scores,
                                                   ArrayRef<Value> maxima,
                                                   ArrayRef<Value> shifts) {
  using llvm::numbers::log2e;
  Value scale = op.getScale();
  SmallVector<Value> offsets;
  Int areSmall = b.constant(b.getI1Type(), -1);
  for (Value maximum : maxima) {
    offsets.push_back(b.scale(maximum, -log2e));
    Value size = math::AbsFOp::create(b, offsets.back());
    areSmall = b.compare(size, arith::CmpFPredicate::OLT,
                         b.real(size, kLargestFusedShift)) &
               areSmall;
  }
  ValueRange parts = b.either(areSmall, [&](bool isUsual) {
    SmallVector<Value> all(scores);
    if (isUsual) {
      all.append(offsets);
      all.push_back(b.scale(scale, log2e));
      return all;
    }
    for (auto [i, score] : llvm::enumerate(all))
      score = b.sub(applyScale(score),
                    shifts[kLayout.getRowNumber(static_cast<int64_t>(i))]);
    all.append(kRows, b.real(scale, 0));
    all.push_back(b.real(scale, log2e));
    return all;
  });
  return llvm::map_to_vector(
      llvm::seq(llvm::size(scores)), [&](int64_t i) -> Value {
        return math::FmaOp::create(
            b, parts[i], parts.back(),
            parts[scores.size() + kLayout.getRowNumber(i)]);
      });
}

SmallVector<Value> SoftmaxLowering::run() {
  SmallVector<Value> scores = unpack(op.getScores()),
                     maxima = unpack(op.getMaxima()),
                     sums = unpack(op.getSums()), shifts, factors;
  // The maximum ignores NaN, which still reaches the sum through its weight.
  for (int64_t row = 0; row < kRows; ++row) {
    Value top = combine(Reduction::MaxNum, scores, row), old = maxima[row];
    top = maxima[row] =
        combineTerms(b, Reduction::MaxNum, old, applyScale(top));
    Int isEmpty =
        b.compare(top, arith::CmpFPredicate::OEQ, b.real(top, -INFINITY));
    shifts.push_back(isEmpty.select(b.real(top, 0), top));
    factors.push_back(
        exp2(b.scale(b.sub(old, shifts.back()), llvm::numbers::log2e)));
  }
  auto weights = llvm::map_to_vector(buildExponents(scores, maxima, shifts),
                                     [&](Value each) { return exp2(each); });
  for (int64_t row = 0; row < kRows; ++row)
    sums[row] = math::FmaOp::create(b, sums[row], factors[row],
                                    combine(Reduction::Add, weights, row));
  SmallVector<Value> results;
  for (auto [type, elements] : llvm::zip(
           op.getResultTypes(), std::array{&weights, &factors, &maxima, &sums}))
    results.push_back(vector::FromElementsOp::create(b, type, *elements));
  return results;
}

/// Rounds a fragment two elements at a time, as one instruction does. LLVM
/// rounds a vector whose length is no power of two element by element.
static Value roundInPairs(arith::TruncFOp op) {
  KernelBuilder b(op);
  auto type = cast<VectorType>(op.getType());
  SmallVector<Value> pairs;
  for (int64_t i = 0; i < type.getNumElements(); i += 2) {
    Value pair = b.slice(op.getIn(), i, 2);
    Operation *copy = b.clone(*op);
    copy->setOperand(0, pair);
    copy->getResult(0).setType(VectorType::get(2, type.getElementType()));
    pairs.push_back(copy->getResult(0));
  }
  return joinPairs(b, pairs);
}

static LogicalResult lowerMiddles(KernelOp kernel) {
  IRRewriter rewriter(kernel);
  for (WindowReadOp op : collect<WindowReadOp>(kernel))
    rewriter.replaceOp(op, lowerWindowRead(op));
  for (SoftmaxOp op : collect<SoftmaxOp>(kernel))
    rewriter.replaceOp(op, SoftmaxLowering(op).run());
  for (arith::TruncFOp op : collect<arith::TruncFOp>(kernel))
    if (auto type = dyn_cast<VectorType>(op.getType());
        type && type.getRank() == 1 && type.getNumElements() % 8 == 0 &&
        !llvm::isPowerOf2_64(type.getNumElements()))
      rewriter.replaceOp(op, roundInPairs(op));
  return success();
}

namespace {
struct LowerMiddles : gemm::impl::GemmLowerMiddlesBase<LowerMiddles> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerMiddles)))
      signalPassFailure();
  }
};
} // namespace
