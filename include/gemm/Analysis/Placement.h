//===- Placement.h - Where ops run and where buffers live -------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_PLACEMENT_H
#define GEMM_ANALYSIS_PLACEMENT_H

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::gemm {

/// The byte alignment of a global buffer with a static offset. Entry points
/// check this alignment, and every allocator provides it.
constexpr int64_t kBufferAlignment = 16;

/// The `gpu.launch` or the function of a `gpu.module` that is or holds `op`.
/// Such a kernel is the user's, unlike a `gemm.kernel`.
Operation *getUserKernel(Operation *op);

SmallVector<gpu::LaunchFuncOp> findLaunches(gpu::GPUFuncOp kernel);

/// Whether `type` is a memref in the workgroup address space, or in space 3.
bool isInSharedMemory(Type type);

/// Whether `function` manages GPU memory itself: it is a `@main` that has no
/// arguments and returns no buffers, or it has ops such as `gpu.alloc`. In such
/// a *host program* a `memref.alloc` is host memory. In any other function
/// every buffer lives on the GPU.
bool isHostProgram(Operation *function);

/// In a host program: whether `buffer` is an argument or from `gpu.alloc`.
bool isDeviceBuffer(Value buffer);

/// Whether the compiler should turn the linalg op `op` into a kernel: `op` is
/// in no kernel yet, and works on GPU memory.
bool needsKernel(Operation *op);

/// The underlying buffers that `value` may be a view or a tensor map of. An
/// argument of a `gpu.func` is traced to the operands of its launches.
SmallVector<Value> getOrigins(Value value);
/// Whether `x` and `y` may be views of one buffer. A buffer that comes out of a
/// loop or a branch is assumed to alias any other. Upstream's `AliasAnalysis`
/// is not used: it assumes that any two arguments may alias, whereas our entry
/// points refuse overlapping arguments, and it cannot follow a tensor map or a
/// launch.
bool mayShareOrigin(Value x, Value y);

/// The functions of `module` that hold a `gemm.kernel`.
SetVector<Operation *> findFunctionsWithKernels(ModuleOp module);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_PLACEMENT_H
