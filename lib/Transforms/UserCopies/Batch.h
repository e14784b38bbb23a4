//===- Batch.h - Copies that start and end together -------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_USERCOPIES_BATCH_H
#define GEMM_LIB_TRANSFORMS_USERCOPIES_BATCH_H

#include "gemm/Parts/Transfer.h"

namespace mlir::gemm {

/// One store, or loads of one kind that start and end together.
struct Batch {
  /// All transfers have the same loader, so the first speaks for them all.
  Transfer &getFirst() const { return *transfers.front(); }
  linalg::CopyOp getLast() const { return transfers.back()->copy; }

  /// Builds the copies and their wait, where the last of them is.
  void buildInPlace();

  /// Checks that the loads can run `stages - 1` trips of their loop ahead.
  LogicalResult checkPipeline(int64_t stages);
  void buildPipeline(int64_t stages);

  /// Sets up `count` barriers as the kernel starts, if the loads need any.
  Value buildBarriers(int64_t count);
  /// A number that each thread keeps for the whole kernel, starting at 0.
  Value buildCounter();
  /// Orders what the block's threads have done so far before the copies.
  void buildHandOver(KernelBuilder &b, bool isSharedOnly = false);
  /// Starts each transfer on its `ends`. Returns whether threads may have
  /// written data themselves.
  bool buildStart(KernelBuilder &b, ArrayRef<Ends> ends, SlotBarrier barrier);

  SmallVector<std::unique_ptr<Transfer>> transfers;
};

void buildBarrierWait(KernelBuilder &b, SlotBarrier barrier, Int phase);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_USERCOPIES_BATCH_H
