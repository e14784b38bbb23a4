//===- Evaluator.h - Computes chunks of tensors in a kernel -----*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_EVALUATOR_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_EVALUATOR_H

#include "Chunks.h"
#include "Group.h"

namespace mlir::gemm {

/// Builds the code that computes a chunk of any tensor of a group, by recursion
/// through the group's ops down to loads.
class Evaluator {
public:
  /// `findBuffer` gives the buffer that holds a tensor from outside the group.
  Evaluator(KernelBuilder &b, const Group &group, int64_t width,
            function_ref<Value(Value)> findBuffer);

  /// The chunk `at` of a tensor or a buffer, or a scalar's own value.
  Value evaluate(Value tensor, ArrayRef<AffineExpr> at);

  /// The values `wanted` of the body of `op`, where its loops are `loops`.
  SmallVector<Value> evaluateBody(linalg::LinalgOp op,
                                  ArrayRef<AffineExpr> loops,
                                  ValueRange wanted);

  ChunkBuilder chunks;
  /// The results of the group's finished reductions, for the thread's own rows.
  /// The partition has made sure that no other row is asked for.
  DenseMap<Value, Value> reduced;
  /// Builds the total of the current run, for a result of one of `group.runs`.
  std::function<Value(OpResult)> reduceRun;

private:
  class Body;

  Value getScalar(Value value);
  Value evaluatePieces(ArrayRef<Piece> pieces, Type type);
  SmallVector<Value> cloneScalarOp(Operation *op, IRMapping &scalars,
                                   ArrayRef<AffineExpr> loops);

  KernelBuilder &b;
  const Group &group;
  function_ref<Value(Value)> findBuffer;
  /// The one lane that is being computed, where a chunk had to be taken apart.
  std::optional<int64_t> onlyLane;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_EVALUATOR_H
