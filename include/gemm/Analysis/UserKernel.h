//===- UserKernel.h - A gpu.launch or a gpu.func ----------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_USERKERNEL_H
#define GEMM_ANALYSIS_USERKERNEL_H

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// What TMA asks of an address in shared memory.
constexpr int64_t kBoxAlignment = 128;

class UserKernel {
public:
  /// The kernel that holds `inner`.
  explicit UserKernel(Operation *inner) : op(getUserKernel(inner)) {}

  Operation *getOperation() const { return op; }
  Block &getEntry() const { return op->getRegion(0).front(); }

  /// Whether every thread of a block reaches `inner` with the same operands.
  bool isCollective(Operation *inner) const;

  /// Whether each launch could compute `value` beforehand.
  bool isKnownToHost(Value value) const;
  /// Runs `build` ahead of each launch, on the host's copy of `input`. Returns
  /// its result as the kernel sees it.
  Value import(Value input,
               function_ref<Value(KernelBuilder &, Value)> build) const;

  /// New shared memory, as bytes in `space`.
  Value allocateShared(int64_t bytes, Attribute space) const;

private:
  Operation *op;
};

/// The thread's number in a block of any shape, and that block's size.
Int buildThreadNumber(KernelBuilder &b);
Int buildThreadCount(KernelBuilder &b);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_USERKERNEL_H
