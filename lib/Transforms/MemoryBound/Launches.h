//===- Launches.h - The host code around memory-bound kernels ---*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_LAUNCHES_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_LAUNCHES_H

#include "Partition.h"
#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// On a memory-bound kernel that runs ops of the input, until the remark about
/// such kernels is made: the name of its last op.
constexpr StringLiteral kUnfusedAttrName = "gemm.unfused";

/// Builds the kernel of each group of `partition`. The users outside the groups
/// then read the kernels' results. Ops on buffers are erased. Ops on tensors
/// are left for their sizes' sake, with no other users.
void buildMemoryKernels(const Partition &partition);

/// Makes the host check that the operands of `op` agree on its dynamic sizes.
void requireMatchingSizes(KernelBuilder &host, linalg::LinalgOp op);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_LAUNCHES_H
