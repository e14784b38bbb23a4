//===- Input.h - Rewrites that put the input in normal form -----*- C++ -*-===//

#ifndef GEMM_TRANSFORMS_INPUT_H
#define GEMM_TRANSFORMS_INPUT_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

/// Inlines all calls in `functions`. Callees that are no longer used are erased
/// and removed from `functions`. Unless `mustInline`, calls to a function of
/// several blocks are left in place.
LogicalResult inlineCalls(ModuleOp module, SetVector<Operation *> &functions,
                          bool mustInline);

/// Rewrites the ops in `function` that cannot be bufferized: `linalg.pack`,
/// `linalg.unpack`, affine loops on tensors, and loads of immutable
/// `ml_program` globals.
LogicalResult lowerUnbufferizable(Operation *function);

/// Folds the arithmetic by which front ends compute dynamic sizes, and turns
/// each `tensor.reshape` into a `tensor.collapse_shape` and a
/// `tensor.expand_shape`.
/// With `describesResults`, records which argument gives each size of a result.
void simplifyShapes(Operation *function, bool describesResults);

/// Writes concatenations as `tensor.concat`, and drops broadcasts that change
/// nothing, so that fusion need know only one form of each.
void raiseIdioms(RewriterBase &rewriter, Operation *function);

/// Rewrites the forms in `function` that MLIR 22's folds, elementwise fusion or
/// bufferization would get wrong.
LogicalResult shieldFromUpstream(Operation *function);

/// Adds a run-time check for each dynamic size in `function` that a linalg op
/// or a cast equates with a static one.
void requireStaticSizes(Operation *function);

/// Refuses `op` if it writes a buffer that overlaps another of its operands.
/// Where the types cannot decide, adds a run-time check to the host code.
LogicalResult checkOverlaps(linalg::LinalgOp op);

/// Makes the contraction `op` read its operands directly, bypassing any ops
/// that widen them. Otherwise the epilogue of an earlier kernel could fuse a
/// widening op, and leave `op` with other types than its schedule was chosen
/// for.
void absorbWidening(RewriterBase &rewriter, Operation *op);

/// Folds the taps of each convolution with few channels into its channels.
void foldStems(RewriterBase &rewriter, Operation *root);

/// Gives the operands of each depthwise convolution the layout of its result.
void arrangeStencils(RewriterBase &rewriter, Operation *root);

/// Whether `op` is a pool, a depthwise convolution or a concatenation.
bool mayKeepChannelsLast(Operation *op);

/// If such an `op` reads the transpose of a channels-last image, makes it work
/// on that image, and transposes its result instead.
void keepChannelsLast(RewriterBase &rewriter, Operation *op);

/// Replaces `op`, for which `isConvolution` holds, with a contraction over
/// `gemm.patches`.
void convolutionToContraction(RewriterBase &rewriter, linalg::LinalgOp op);

/// Makes each i4 argument of `function` a packed one, with two numbers in a
/// byte. Also rewrites a dequantisation that has a separate dimension for its
/// quantisation groups, followed by a `tensor.collapse_shape`, to work on the
/// collapsed shape directly.
void prepareQuantized(RewriterBase &rewriter, Operation *function);

/// Unpacks 4-bit numbers after their slices and reshapes, and packs constant
/// fp4 numbers, so that a kernel can read the bytes.
void unpackLate(RewriterBase &rewriter, Operation *root);

/// Replaces `op`, which is on tensors, by the same op on buffers. Each result
/// starts as a copy of its `outs`.
void runOnBuffers(linalg::LinalgOp op);

/// If `op`, which is on buffers, accumulates sums or products in a float type
/// of at most 16 bits, makes `op` accumulate in a temporary of type `wide`. New
/// ops widen the initial values before `op` and round the results after it.
/// Returns whether it has changed `op`.
FailureOr<bool> widenSums(linalg::LinalgOp op, FloatType wide);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_INPUT_H
