//===- Sides.h - The ops on one side of a kernel's rings --------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_SCHEDULING_SIDES_H
#define GEMM_LIB_TRANSFORMS_SCHEDULING_SIDES_H

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Transforms/Transforms.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::gemm {

/// Tells the ops that belong to one role.
using Side = function_ref<bool(Operation *)>;

/// Whether `op` fills a ring of loaded tiles or of work items.
bool isProducerOp(Operation *op);

/// Checks that the producer ops in `root` and the loops around them depend on
/// nothing but arithmetic and work items, so that they can be cloned on their
/// own.
LogicalResult checkProducerIsSeparable(Operation *root);

/// Clones the ops of `side` among `ops`, with the arithmetic, the control flow
/// and the work items that they need.
void cloneSide(KernelBuilder &b, ArrayRef<Operation *> ops, IRMapping &mapping,
               Side side);

/// The default registers per thread for the producer warpgroup and for
/// `consumers` consumer threads, which get all that the producer can spare.
RegisterSplit getDefaultSplit(KernelOp kernel, int64_t consumers);

/// Erases the producer ops in `root`.
void eraseProducer(RewriterBase &rewriter, Operation *root);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_SCHEDULING_SIDES_H
