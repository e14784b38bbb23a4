//===- Report.h - What a kernel does and uses -------------------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_REPORT_H
#define GEMM_LIB_COMPILER_REPORT_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// Records the tile, stages, loader and roles of `kernel` as notes on the op,
/// since `--report` needs them after lowering has erased that structure.
void summarize(KernelOp kernel);

} // namespace mlir::gemm

#endif // GEMM_LIB_COMPILER_REPORT_H
