//===- UserKernel.h - A gpu.launch or a gpu.func ----------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_USERKERNEL_H
#define GEMM_ANALYSIS_USERKERNEL_H

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The byte alignment that TMA requires of an address in shared memory.
constexpr int64_t kBoxAlignment = 128;

class UserKernel {
public:
  /// The kernel that holds `inner`.
  explicit UserKernel(Operation *inner) : op(getUserKernel(inner)) {}

  Operation *getOperation() const { return op; }
  Block &getEntry() const { return op->getRegion(0).front(); }

  /// Whether every thread of a block reaches `inner` with the same operands.
  bool isCollective(Operation *inner) const;

  /// Whether the host can compute `value` before each launch of the kernel.
  bool isKnownToHost(Value value) const;
  /// Recomputes `input` on the host before each launch, and calls `build` on
  /// that copy. Returns the value through which the kernel sees the result of
  /// `build`, which is a new argument for a `gpu.func`.
  Value import(Value input,
               function_ref<Value(KernelBuilder &, Value)> build) const;

  /// Allocates shared memory, as an i8 memref in the memory space `space`.
  Value allocateShared(int64_t bytes, Attribute space) const;

private:
  Operation *op;
};

/// The thread's linear index in a block of any shape, and the number of threads
/// in the block.
Int buildThreadNumber(KernelBuilder &b);
Int buildThreadCount(KernelBuilder &b);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_USERKERNEL_H
