//===- Registration.cpp - Our passes in a compiler written in C -----------===//

#include "gemm-c/Registration.h"
#include "gemm/InitAll.h"
#include "mlir/CAPI/IR.h"

void gemmRegisterAll(MlirDialectRegistry registry) {
  mlir::gemm::registerAll(*unwrap(registry));
}
