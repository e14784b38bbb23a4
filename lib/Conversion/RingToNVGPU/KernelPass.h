//===- KernelPass.h - What the passes over kernels share --------*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_RINGTONVGPU_KERNELPASS_H
#define GEMM_LIB_CONVERSION_RINGTONVGPU_KERNELPASS_H

#include "gemm/Analysis/KernelStructure.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

/// Checks that `tile`, an operand of `user`, has its place in shared memory.
LogicalResult checkPlaced(Operation *user, Value tile);

/// Whether a user of a ring has been told its slot.
bool hasSlot(Operation *user);

/// Allocates `bytes` of shared memory, aligned for any tile.
Value allocateSharedBytes(KernelBuilder &b, int64_t bytes);

/// Runs `lower` on each kernel of `module`, until it fails. Windows, tiles and
/// rings are first checked to come straight from the ops that create them.
LogicalResult lowerKernels(ModuleOp module,
                           function_ref<LogicalResult(KernelOp)> lower);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_RINGTONVGPU_KERNELPASS_H
