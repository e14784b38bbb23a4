//===- Batch.h - Copies that start and end together -------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_USERCOPIES_BATCH_H
#define GEMM_LIB_TRANSFORMS_USERCOPIES_BATCH_H

#include "gemm/Parts/Transfer.h"

namespace mlir::gemm {

/// One store, or several loads with the same loader that start together and
/// share one wait.
struct Batch {
  /// The transfer that builds the fences and waits for the whole batch. Any
  /// would do, since all have the same loader.
  Transfer &getFirst() const { return *transfers.front(); }
  linalg::CopyOp getLast() const { return transfers.back()->copy; }

  /// Starts the copies and waits for them at the position of the last copy,
  /// with no pipelining.
  void buildInPlace();

  /// Checks that the loads can run `stages - 1` iterations ahead in their loop.
  LogicalResult checkPipeline(int64_t stages);
  void buildPipeline(int64_t stages);

  /// Creates `count` mbarriers at the start of the kernel. Returns null if the
  /// loader uses none.
  Value buildBarriers(int64_t count);
  /// Allocates a per-thread counter that starts at 0 and lives for the whole
  /// kernel.
  Value buildCounter();
  /// Builds a fence and a block barrier, which order the threads' earlier
  /// memory accesses before the copies.
  void buildHandOver(KernelBuilder &b, bool isSharedOnly = false);
  /// Starts each transfer between its `ends`. Returns whether any transfer may
  /// fall back at run time to ordinary loads and stores by the threads.
  bool buildStart(KernelBuilder &b, ArrayRef<CopyOperands> ends,
                  SlotBarrier barrier);

  SmallVector<std::unique_ptr<Transfer>> transfers;
};

void buildBarrierWait(KernelBuilder &b, SlotBarrier barrier, Int phase);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_USERCOPIES_BATCH_H
