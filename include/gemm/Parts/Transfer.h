//===- Transfer.h - One way to carry out one copy ---------------*- C++ -*-===//

#ifndef GEMM_PARTS_TRANSFER_H
#define GEMM_PARTS_TRANSFER_H

#include "gemm/Analysis/Addresses.h"
#include "gemm/Analysis/UserKernel.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The global and the shared operand of a copy. In a pipelined loop these may
/// be the operands of a later iteration.
struct CopyOperands {
  static CopyOperands of(linalg::CopyOp copy);

  Value global, shared;
};

inline bool isLoad(linalg::CopyOp copy) {
  return isInSharedMemory(copy.getOutputs()[0].getType());
}

/// A loader's plan for one copy in a user's kernel. Making a plan changes no
/// IR. This base class is the fallback plan, in which the block's threads copy
/// element by element and nothing is asynchronous.
class Transfer {
public:
  explicit Transfer(linalg::CopyOp copy, Loader loader = nullptr)
      : copy(copy), loader(loader) {}
  virtual ~Transfer() = default;

  /// Builds the run-time test of what the types do not prove, such as an
  /// alignment. If the test fails, the block's threads copy the data instead.
  virtual Int buildCheck(KernelBuilder &b, CopyOperands ends) {
    return b.constant(b.getI1Type(), -1);
  }
  /// Makes earlier writes of this thread visible to the copy. With
  /// `isSharedOnly`, only writes to shared memory matter.
  virtual void buildFence(KernelBuilder &b, bool isSharedOnly) {}
  /// Starts the copy. The whole block runs this code.
  virtual void buildStart(KernelBuilder &b, CopyOperands ends,
                          SlotBarrier barrier) {
    buildByThreads(b, ends);
  }

  /// The bytes that the copy signals on an mbarrier. 0 means that the copy uses
  /// no mbarrier, and completes through the three methods below.
  virtual int64_t getBarrierBytes() const { return 0; }
  /// Waits for all the copies that this thread has started.
  virtual void buildWaitForAll(KernelBuilder &b) {}
  /// Commits, as one group, the copies that this thread has started since its
  /// previous commit.
  virtual void buildCommitGroup(KernelBuilder &b) {}
  /// Waits for all but the latest `pending` groups.
  virtual void buildWaitForGroups(KernelBuilder &b, int64_t pending) {}

  void buildByThreads(KernelBuilder &b, CopyOperands ends);

  linalg::CopyOp copy;
  /// The loader that made the plan, or null.
  Loader loader;
};

/// Builds a loop that distributes the points of the grid `counts` over the
/// block's threads.
void forEachPoint(KernelBuilder &b, ArrayRef<Value> counts,
                  function_ref<void(SmallVector<Value>)> body);

/// Builds an element-by-element loop for the fill or the copy `op`, with `from`
/// and `to` in place of the op's own operands.
void buildElementLoop(KernelBuilder &b, linalg::LinalgOp op, Value from,
                      Value to);

/// Runs `body` in the block's first thread.
void asFirstThread(KernelBuilder &b, function_ref<void()> body);

} // namespace mlir::gemm

#endif // GEMM_PARTS_TRANSFER_H
