//===- ForwardLookups.cpp - Lookups skip elementwise producers ------------===//

#include "ForwardLookups.h"
#include "EpilogueBuilder.h"

using namespace mlir;
using namespace mlir::gemm;

/// Stops a long chain of producers, or one with many branches, from filling the
/// body.
constexpr int kMaxForwardedOps = 24;

/// Whether the shape `x` probably has fewer elements than `y`.
static bool isSmaller(ArrayRef<int64_t> x, ArrayRef<int64_t> y) {
  auto measure = [](ArrayRef<int64_t> shape) {
    constexpr double kAssumedSize = 4096;
    double count = 1;
    for (int64_t size : shape)
      count *= ShapedType::isDynamic(size) ? kAssumedSize
                                           : static_cast<double>(size);
    return count;
  };
  return measure(x) < measure(y);
}

/// Whether `op` only widens its input, or numbers its elements as for the
/// indices of a sort. Looking it up in memory would save nothing.
static bool isFree(linalg::LinalgOp op) {
  return llvm::all_of(op.getIndexingMapsArray(),
                      [](AffineMap map) { return map.isIdentity(); }) &&
         llvm::all_of(op.getBlock()->getOperations(), [](Operation &step) {
           return isa<linalg::IndexOp, arith::IndexCastOp, arith::IndexCastUIOp,
                      arith::ExtFOp, linalg::YieldOp>(step);
         });
}

/// Replaces `lookup` by the body of `producer`, and appends the lookups of that
/// op's operands to `pending`.
static void inlineProducer(tensor::ExtractOp lookup, linalg::LinalgOp producer,
                           SmallVectorImpl<tensor::ExtractOp> &pending) {
  KernelBuilder b(lookup);
  OpOperand *out = producer.getDpsInitOperand(
      cast<OpResult>(lookup.getTensor()).getResultNumber());
  SmallVector<Value> loops = applyPermutationMap<Value>(
      inversePermutation(producer.getMatchingIndexingMap(out)),
      llvm::to_vector(lookup.getIndices()));
  IRMapping scalars;
  for (OpOperand *operand : producer.getOpOperandsMatchingBBargs()) {
    Value element = operand->get();
    if (isa<TensorType>(element.getType()) &&
        producer.payloadUsesValueFromOperand(operand)) {
      auto at = llvm::map_to_vector(
          producer.getMatchingIndexingMap(operand).getResults(),
          [&](AffineExpr index) -> Value {
            auto loop = dyn_cast<AffineDimExpr>(index);
            return loop ? loops[loop.getPosition()] : b.index(0);
          });
      element = pending.emplace_back(tensor::ExtractOp::create(b, element, at));
    }
    scalars.map(producer.getMatchingBlockArgument(operand), element);
  }
  for (Operation &step : producer.getBlock()->without_terminator()) {
    if (auto index = dyn_cast<linalg::IndexOp>(step))
      scalars.map(index.getResult(), loops[index.getDim()]);
    else
      b.clone(step, scalars);
  }
  lookup.replaceAllUsesWith(
      scalars.lookupOrDefault(producer.getMatchingYieldValue(out)->get()));
  lookup.erase();
}

void gemm::forwardLookups(linalg::LinalgOp op) {
  SmallVector<tensor::ExtractOp> pending = collect<tensor::ExtractOp>(op);
  for (int forwarded = 0; !pending.empty() && forwarded < kMaxForwardedOps;) {
    tensor::ExtractOp lookup = pending.pop_back_val();
    auto producer = lookup.getTensor().getDefiningOp<linalg::LinalgOp>();
    if (!EpilogueBuilder::isElementwise(producer) ||
        !producer.hasPureTensorSemantics() || !isMemoryEffectFree(producer) ||
        producer.getNumLoops() == 0 ||
        !(isFree(producer) ||
          isSmaller(op.getStaticLoopRanges(), producer.getStaticLoopRanges())))
      continue;
    inlineProducer(lookup, producer, pending);
    ++forwarded;
  }
}
