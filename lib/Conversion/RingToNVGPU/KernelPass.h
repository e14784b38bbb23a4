//===- KernelPass.h - Helpers shared by kernel passes -----------*- C++ -*-===//

#ifndef GEMM_LIB_CONVERSION_RINGTONVGPU_KERNELPASS_H
#define GEMM_LIB_CONVERSION_RINGTONVGPU_KERNELPASS_H

#include "gemm/Analysis/KernelStructure.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm {

/// Checks that `tile`, an operand of `user`, is a `TileViewOp`, which means
/// that it has been assigned bytes of shared memory.
LogicalResult checkPlaced(Operation *user, Value tile);

/// Whether the ring op `user` has the slot operand that AssignPhases adds.
bool hasSlot(Operation *user);

/// Allocates `bytes` of shared memory, aligned for any tile.
Value allocateSharedBytes(KernelBuilder &b, int64_t bytes);

/// Runs `lower` on each kernel of `module`, stopping at the first failure.
/// First checks that every window, tile and ring operand in the kernel is the
/// direct result of the op that creates it.
LogicalResult lowerKernels(ModuleOp module,
                           function_ref<LogicalResult(KernelOp)> lower);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_RINGTONVGPU_KERNELPASS_H
