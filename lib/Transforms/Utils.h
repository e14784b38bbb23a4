//===- Utils.h - What the rewrites share ------------------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_UTILS_H
#define GEMM_LIB_TRANSFORMS_UTILS_H

#include "gemm/Analysis/KernelStructure.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Utils.h"
#include "gemm/Target/Chip.h"
#include "gemm/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::gemm {

/// Whether `op` only computes, so that each role may repeat it.
bool isArithmetic(Operation *op);

/// Whether `op` sets something up that all roles use.
bool isPrologue(Operation *op);

/// The counters of the loop around `op`, each standing for itself.
IRMapping getCounters(Operation *op);

/// Checks `tile` for a kernel that serves one contraction, or the two of a
/// gate.
LogicalResult checkTileSizes(Location loc, TileSizes tile,
                             int64_t contractions);

/// Erases `op`, and the tensor ops that only it needed.
void eraseWithProducers(RewriterBase &rewriter, Operation *op);

/// Says whether A is stored k x m, and whether B is stored n x k.
void setTransposition(linalg::MatmulOp matmul, bool transposeA,
                      bool transposeB);

/// Makes an elementwise `user` of `whole` work on it with its dimensions merged
/// into `groups`. On failure it may have become a `linalg.generic`.
LogicalResult flatten(RewriterBase &rewriter, Operation *user, Value whole,
                      SmallVector<ReassociationIndices> groups);

/// Moves `reshape` a step towards the end of its elementwise users. On failure
/// the first of them may have become a `linalg.generic`.
LogicalResult sinkExpansion(RewriterBase &rewriter,
                            tensor::ExpandShapeOp reshape);

/// Moves the ops that compute `value` ahead of `op`, within their block. The
/// caller has checked that this is safe. Upstream's `moveValueDefinitions`
/// would refuse a `bufferization.to_tensor`, which has a read effect, and that
/// op stands for the result of every earlier kernel.
void moveAhead(Value value, Operation *op);

/// Starts to load `part` into `tile`, which was acquired from `ring`.
AsyncLoadOp buildLoad(KernelBuilder &b, TilePart part, Value tile, Value ring);

/// The fill of `buffer`, if nothing between it and `user` can touch that.
linalg::FillOp findFill(Operation *user, Value buffer);

/// A tensor if `like` is one, and otherwise a dense buffer.
inline ShapedType reshapeType(Value like, ArrayRef<int64_t> shape,
                              Type element) {
  if (isa<TensorType>(like.getType()))
    return RankedTensorType::get(shape, element);
  return MemRefType::get(shape, element);
}

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_UTILS_H
