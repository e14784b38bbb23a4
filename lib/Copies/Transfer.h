//===- Transfer.h - One way to carry out one copy ---------------*- C++ -*-===//

#ifndef GEMM_LIB_COPIES_TRANSFER_H
#define GEMM_LIB_COPIES_TRANSFER_H

#include "Addresses.h"
#include "UserKernel.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The operands of a copy, perhaps as a later trip of its loop will have them.
struct Ends {
  static Ends of(linalg::CopyOp copy);

  Value global, shared;
};

/// One barrier of a group of mbarriers.
struct BarrierSlot {
  Value barriers, slot;
};

inline bool isLoad(linalg::CopyOp copy) {
  return isInSharedMemory(copy.getOutputs()[0].getType());
}

/// Making a transfer changes no IR.
class Transfer {
public:
  enum class Kind : uint8_t { Tma, CpAsync, Threads };

  Transfer(Kind kind, linalg::CopyOp copy) : kind(kind), copy(copy) {}
  virtual ~Transfer() = default;

  /// Builds the test of what the types have left open. Where that fails, the
  /// block's threads move the data.
  virtual Int buildCheck(KernelBuilder &b, Ends ends) {
    return b.constant(b.getI1Type(), -1);
  }
  /// Starts the copy. The whole block runs this code.
  virtual void buildStart(KernelBuilder &b, Ends ends, BarrierSlot barrier) {
    buildByThreads(b, ends);
  }
  /// The bytes that a load signals on its barrier.
  virtual int64_t getBytes() const { return 0; }

  void buildByThreads(KernelBuilder &b, Ends ends);

  const Kind kind;
  linalg::CopyOp copy;
};

/// Each explains why it cannot carry out `copy`, if it returns null.
std::unique_ptr<Transfer> planTma(linalg::CopyOp copy, EmitError emitError);
std::unique_ptr<Transfer> planCpAsync(linalg::CopyOp copy, EmitError emitError);

/// Deals the points of `counts` out to the block's threads.
void forEachPoint(KernelBuilder &b, ArrayRef<Value> counts,
                  function_ref<void(SmallVector<Value>)> body);

/// Carries out the fill or the copy `op` on other operands, element by element.
void buildElementLoop(KernelBuilder &b, linalg::LinalgOp op, Value from,
                      Value to);

/// Runs `body` in the block's first thread.
void asFirstThread(KernelBuilder &b, function_ref<void()> body);

} // namespace mlir::gemm

#endif // GEMM_LIB_COPIES_TRANSFER_H
