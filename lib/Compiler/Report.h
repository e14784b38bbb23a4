//===- Report.h - What a kernel does and uses -------------------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_REPORT_H
#define GEMM_LIB_COMPILER_REPORT_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// Notes on `kernel` what the report needs and lowering would lose.
void summarize(KernelOp kernel);

} // namespace mlir::gemm

#endif // GEMM_LIB_COMPILER_REPORT_H
