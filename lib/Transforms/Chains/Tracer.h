//===- Tracer.h - The middle of a chain as scalar ops -----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_TRACER_H
#define GEMM_LIB_TRANSFORMS_CHAINS_TRACER_H

#include "LoopTable.h"
#include "gemm/IR/KernelBuilder.h"

#include <map>

namespace mlir::gemm {

/// A reduction of a row of the middle. `combine` is its op in the program, and
/// the values are in the chain's body.
struct RowReduction {
  Operation *combine;
  Value initial, term;
};
/// Each reduction, by the argument of the body that stands for its result.
using RowReductions = DenseMap<Value, RowReduction>;

/// Follows an element back to the first contraction, and writes what happens on
/// the way into the chain's body. However a front end has spread that work over
/// ops and shapes, the body comes out the same.
class Tracer {
public:
  /// Starts a new body in `chain`, which must have its ops, `k` and `depth`.
  /// With `inlinesExtras`, cheap ops that compute masks and biases join the
  /// body.
  Tracer(Chain &chain, LoopTable &loops, bool inlinesExtras);

  /// The element `place` of `value`, or null if the body cannot compute it.
  Value trace(Value value, const Place &place);

  RowReductions reductions;

private:
  Value traceOp(OpResult result, const Place &place);
  Value traceProduct(const Place &place);
  Value traceReduction(OpResult result, Place indices);
  /// The value `wanted` of the body of `op`, where its loops are `indices`.
  Value traceScalar(linalg::LinalgOp op, const Place &indices, Value wanted,
                    IRMapping &known);
  Value import(Value scalar);
  Value getPosition(ArrayRef<int> digits);
  Value addArgument(Type type);
  Value fold(Operation *step, ValueRange operands);
  Value scaleExactly(Operation *step, ValueRange operands);
  Value copyStep(Operation *step, SmallVector<Value> operands);

  Chain &chain;
  LoopTable &loops;
  KernelBuilder b;
  /// How many more scalar ops of masks and biases may join the body.
  int64_t budget;
  std::map<std::pair<void *, Place>, Value> elements;
  DenseMap<int, Value> positions;
  /// What each constant that `fold` has rounded was before.
  DenseMap<Value, double> unrounded;
};

/// If `weight` is a softmax of the chain's `reductions`, sets the chain's
/// `score` and its flags.
bool matchSoftmax(Chain &chain, Value weight, const RowReductions &reductions);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_TRACER_H
