//===- Utils.h - What the rewrites share ------------------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_UTILS_H
#define GEMM_LIB_TRANSFORMS_UTILS_H

#include "gemm/Analysis/Contraction.h"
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

/// Whether `op` is pure computation, which each warp role may duplicate.
bool isArithmetic(Operation *op);

/// Whether `op` can belong to the kernel's prologue, which all roles share: an
/// allocation in shared memory, or arithmetic that reads no memory.
bool isPrologue(Operation *op);

/// Maps each argument of the block around `op` to itself, so that `recompute`
/// treats the enclosing loop's induction variables as known.
IRMapping getCounters(Operation *op);

/// Checks `tile` for a kernel that serves one contraction, or the two of a
/// gate.
LogicalResult checkTileSizes(Location loc, TileSizes tile,
                             int64_t contractions);

/// Offers each contraction in `root` to `rewrite`, which returns whether it has
/// changed the IR. Repeats that until nothing changes, at most `rounds` times.
/// Returns whether anything has changed.
bool rewriteContractions(Operation *root, int rounds,
                         function_ref<bool(Contraction &)> rewrite);

/// Erases `op`, and the tensor ops that only it needed.
void eraseWithProducers(RewriterBase &rewriter, Operation *op);

/// Erases the unused ops on tensors in `block`, except for contractions.
void eraseUnusedTensors(RewriterBase &rewriter, Block *block);

/// Sets the indexing maps of `matmul`. A is stored k x m if `transposeA`, and B
/// is stored n x k if `transposeB`.
void setTransposition(linalg::MatmulOp matmul, bool transposeA,
                      bool transposeB);

/// Rewrites `user`, an elementwise op on `whole`, to work on the shape in which
/// the dimensions of `whole` are collapsed by `groups`. Even on failure, `user`
/// may have been replaced by a `linalg.generic`.
LogicalResult flatten(RewriterBase &rewriter, Operation *user, Value whole,
                      SmallVector<ReassociationIndices> groups);

/// Moves `reshape` down to its first user, or past that user if the two are
/// adjacent. Even on failure, the user may have been replaced by a
/// `linalg.generic`.
LogicalResult sinkExpansion(RewriterBase &rewriter,
                            tensor::ExpandShapeOp reshape);

/// Rewrites one elementwise op or reduction that reads `reshape` to work on the
/// flat tensor, or erases `reshape` if it has no users. Fails if it can do
/// neither.
LogicalResult flattenOneUser(RewriterBase &rewriter,
                             tensor::ExpandShapeOp reshape);

/// Builds a `linalg.transpose` of `tensor`.
Value buildTranspose(KernelBuilder &b, Value tensor,
                     ArrayRef<int64_t> permutation);

/// Rewrites the elementwise ops that follow `transpose` to work on its input's
/// layout, so that the transpose comes after them.
void sinkTranspose(RewriterBase &rewriter, linalg::TransposeOp transpose);

/// Looks back from `use`, through elementwise ops, for a transpose that
/// `isWanted`, and sinks it. Returns the transpose that `use` then reads, or
/// null.
linalg::TransposeOp
pullTranspose(RewriterBase &rewriter, OpOperand &use,
              function_ref<bool(linalg::TransposeOp)> isWanted);

/// Makes `op` read the input of each broadcast or transpose directly.
void skipBroadcasts(linalg::GenericOp op);

/// Whether `value` exists before `op`, or `moveAhead` can move it there without
/// moving an op that reads one of `unread`.
bool canPrecede(Value value, Operation *op, ArrayRef<Value> unread = {});

/// Moves the ops that compute `value` ahead of `op`, within their block. The
/// caller has checked that this is safe. Upstream's `moveValueDefinitions`
/// would refuse a `bufferization.to_tensor`, which has a read effect, and that
/// op stands for the result of every earlier kernel.
void moveAhead(Value value, Operation *op);

/// Wraps `loop` in a test that it has at least one iteration, unless that is
/// known, so that the first iteration can be peeled.
void guardFirstStep(RewriterBase &rewriter, scf::ForOp loop);

/// Gives `kernel` what the default schedule has noted on the contraction `op`
/// for the report.
void inheritNotes(KernelOp kernel, Operation *op);

/// Builds a `gemm.join` of two windows along `dimension`.
Value buildJoin(KernelBuilder &b, Value first, Value second,
                unsigned dimension);

/// Starts to load `part` into `tile`, which was acquired from `ring`.
AsyncLoadOp buildLoad(KernelBuilder &b, TilePart part, Value tile, Value ring);

/// Whether stage_scales has put scales in a shared tile, and split_accumulation
/// has yet to read them.
bool hasStagedScales(KernelOp kernel);

/// The linalg.fill of `buffer` that precedes `user`, if no op in between can
/// access `buffer`, and otherwise null.
linalg::FillOp findFill(Operation *user, Value buffer);

/// A type with `shape` and `element`: a tensor if `like` is a tensor, and
/// otherwise a dense memref.
inline ShapedType reshapeType(Value like, ArrayRef<int64_t> shape,
                              Type element) {
  if (isa<TensorType>(like.getType()))
    return RankedTensorType::get(shape, element);
  return MemRefType::get(shape, element);
}

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_UTILS_H
