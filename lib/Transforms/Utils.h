//===- Utils.h - What the rewrites share ------------------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_UTILS_H
#define GEMM_LIB_TRANSFORMS_UTILS_H

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Target/Chip.h"
#include "gemm/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::gemm {

/// Returns the one of `ops`. Otherwise it reports that `step` needs `what`,
/// which `hint` says how to get, and returns null.
template <typename OpT>
OpT expectOne(ArrayRef<OpT> ops, KernelOp kernel, StringRef step,
              StringRef what, StringRef hint) {
  if (ops.size() == 1)
    return ops.front();
  InFlightDiagnostic error = emitError(kernel.getLoc());
  error << step << " needs one " << what << ", but the kernel has "
        << ops.size();
  error.attachNote() << hint;
  return nullptr;
}

/// Likewise for the ops of type `OpT` in `kernel`.
template <typename OpT>
OpT findOne(KernelOp kernel, StringRef step, StringRef what, StringRef hint) {
  return expectOne<OpT>(collect<OpT>(kernel), kernel, step, what, hint);
}

/// The ring that holds the operands, or null after an error.
RingCreateOp findRing(KernelOp kernel, StringRef step);

/// The loops in `root` that run over K: those with an MMA or a load in their
/// own body.
SmallVector<scf::ForOp> findKLoops(Operation *root);

/// Whether `op` only computes, so that each role may repeat it.
bool isArithmetic(Operation *op);

/// Whether `op` sets something up that all roles use.
bool isPrologue(Operation *op);

/// The products that the kernel around `tiles` computes side by side: 2 for a
/// gate, and otherwise 1.
int64_t countProducts(scf::ForallOp tiles);

/// The batches, m, n and k of that kernel. Null if the host cannot know them.
std::optional<std::array<Value, 4>> buildSizes(KernelBuilder &host,
                                               scf::ForallOp tiles);

/// The counters of the loop around `op`, each standing for itself.
IRMapping getCounters(Operation *op);

/// Checks `tile` for a kernel that serves one contraction, or the two of a
/// gate.
LogicalResult checkTileSizes(Location loc, TileSizes tile,
                             int64_t contractions);

/// Whether `loop` steps from 0 over two or more dimensions, in fixed tiles.
bool isTileLoop(scf::ForallOp loop);

/// Erases the ops in `root` that have no effect and no use.
void eraseDeadOps(RewriterBase &rewriter, Operation *root);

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

/// Moves the ops of its block that lead to `value` ahead of `op`. They must
/// have no effects.
void moveAhead(Value value, Operation *op);

/// Starts to load `part` into `tile`, which was acquired from `ring`.
AsyncLoadOp buildLoad(KernelBuilder &b, TilePart part, Value tile, Value ring);

/// Whether `source` is among the values that `value` is computed from.
bool dependsOn(Value value, Value source);

bool hasGroups(KernelOp kernel);

/// Whether one thread issues all loads of `kernel`.
bool hasOneIssuer(KernelOp kernel);

/// The fill of `buffer`, if nothing between it and `user` can touch that.
linalg::FillOp findFill(Operation *user, Value buffer);

/// Where `matmul` takes windows or tiles: its inputs, or those of the op that
/// decodes one.
SmallVector<OpOperand *> getLoadedOperands(linalg::MatmulOp matmul);

/// Whether those are all still windows.
bool readsWindows(linalg::MatmulOp matmul);

/// A tensor if `like` is one, and otherwise a dense buffer.
inline ShapedType reshapeType(Value like, ArrayRef<int64_t> shape,
                              Type element) {
  if (isa<TensorType>(like.getType()))
    return RankedTensorType::get(shape, element);
  return MemRefType::get(shape, element);
}

/// The ops of `block`, less its terminator.
SmallVector<Operation *> getBodyOps(Block *block);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_UTILS_H
