//===- Batch.h - Neighbouring copies, and how they are waited for -*- C++
//-*-===//

#ifndef GEMM_LIB_COPIES_BATCH_H
#define GEMM_LIB_COPIES_BATCH_H

#include "Transfer.h"

namespace mlir::gemm {

/// One store, or loads of one kind that start and end together.
struct Batch {
  Transfer::Kind getKind() const { return transfers.front()->kind; }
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
  /// Starts each transfer on its `ends`. Returns whether threads may have
  /// written data themselves.
  bool buildStart(KernelBuilder &b, ArrayRef<Ends> ends, BarrierSlot barrier);

  SmallVector<std::unique_ptr<Transfer>> transfers;
};

/// Orders what the block's threads have done before what TMA does next.
void buildHandOver(KernelBuilder &b, Transfer::Kind kind,
                   bool isSharedOnly = false);
void buildBarrierWait(KernelBuilder &b, BarrierSlot barrier, Int phase);

} // namespace mlir::gemm

#endif // GEMM_LIB_COPIES_BATCH_H
