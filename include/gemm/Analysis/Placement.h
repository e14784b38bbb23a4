//===- Placement.h - Where ops run and where buffers live -------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_PLACEMENT_H
#define GEMM_ANALYSIS_PLACEMENT_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::gemm {

/// Of a buffer in global memory with a static offset: what the entry points
/// check, and every allocator gives.
constexpr int64_t kBufferAlignment = 16;

/// The `gpu.launch` or the function of a `gpu.module` that is or holds `op`.
/// Such a kernel is the user's, unlike a `gemm.kernel`.
Operation *getUserKernel(Operation *op);

SmallVector<gpu::LaunchFuncOp> findLaunches(gpu::GPUFuncOp kernel);

/// Whether `type` is a memref in the workgroup address space, or in space 3.
bool isInSharedMemory(Type type);

/// Whether `function` manages memory itself: it is a `@main` that takes and
/// returns no buffers, or it has ops such as `gpu.alloc`. There a
/// `memref.alloc` is host memory. In any other function every buffer lives on
/// the GPU.
bool isHostProgram(Operation *function);

/// In a host program: whether `buffer` is an argument or from `gpu.alloc`.
bool isDeviceBuffer(Value buffer);

/// Whether the linalg op `op` is ours to turn into a kernel: it is in no kernel
/// yet, and works on the GPU's memory.
bool needsKernel(Operation *op);

/// The buffers that `value` may be a view or a tensor map of, followed from a
/// `gpu.func` to its launches.
SmallVector<Value> getOrigins(Value value);
/// Whether `x` and `y` may be views of one buffer. A buffer that a loop or a
/// branch passes on may be any other. Upstream's `AliasAnalysis` does not serve
/// here: it takes any two arguments to alias, whereas our entry points refuse
/// arguments that overlap, and it cannot follow a tensor map or a launch.
bool mayShareOrigin(Value x, Value y);

/// The functions of `module` that hold a `gemm.kernel`.
SetVector<Operation *> findFunctionsWithKernels(ModuleOp module);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_PLACEMENT_H
