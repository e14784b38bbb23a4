//===- Registration.h - Our passes in a compiler written in C ---*- C++ -*-===//

#ifndef GEMM_C_REGISTRATION_H
#define GEMM_C_REGISTRATION_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

/// Adds the dialect, the transform ops and their dependencies to `registry`,
/// and registers the passes and the pipelines.
void gemmRegisterAll(MlirDialectRegistry registry);

#ifdef __cplusplus
}
#endif

#endif // GEMM_C_REGISTRATION_H
