//===- Producer.h - The side of a ring that fills it ------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_SCHEDULING_PRODUCER_H
#define GEMM_LIB_TRANSFORMS_SCHEDULING_PRODUCER_H

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Transforms/Transforms.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::gemm {

/// Whether `op` belongs to the side of a ring that fills it.
inline bool isProducerOp(Operation *op) {
  return isa<RingAcquireOp, AsyncLoadOp, RingCommitOp, RingDrainOp>(op);
}

/// Checks that the producer ops in `root` and the loops around them depend on
/// nothing but arithmetic, so that they can be cloned on their own.
LogicalResult checkProducerIsSeparable(Operation *root);

/// Clones the producer ops among `ops`, with the arithmetic and the control
/// flow that they need.
void cloneProducer(KernelBuilder &b, ArrayRef<Operation *> ops,
                   IRMapping &mapping);

/// The default registers per thread for the producer warpgroup and for
/// `consumers` consumer threads, which get all that the producer can spare.
RegisterSplit getDefaultSplit(KernelOp kernel, int64_t consumers);

/// Erases the producer ops in `root`.
void eraseProducer(RewriterBase &rewriter, Operation *root);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_SCHEDULING_PRODUCER_H
