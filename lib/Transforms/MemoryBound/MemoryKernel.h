//===- MemoryKernel.h - Builds the kernel of a group ------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_MEMORYKERNEL_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_MEMORYKERNEL_H

#include "ThreadPlan.h"

namespace mlir::gemm {

/// Builds the body and the grid of `kernel`. `buffers` has the buffer of each
/// tensor that some kernel stores. If `plan` assumes anything of dynamic sizes,
/// returns the host's test of that.
Value buildMemoryKernel(KernelOp kernel, const Group &group,
                        const ThreadPlan &plan,
                        const DenseMap<Value, Value> &buffers);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_MEMORYKERNEL_H
