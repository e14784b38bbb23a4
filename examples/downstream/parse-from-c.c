// Adds gemm-opt's dialects to a context of MLIR's own C API.
#include "gemm-c/Registration.h"

static const char source[] =
    "func.func @f(%bytes: tensor<8x16xi8>) -> tensor<8x32xi4> {\n"
    "  %codes = gemm.unpack %bytes : tensor<8x16xi8> to tensor<8x32xi4>\n"
    "  return %codes : tensor<8x32xi4>\n"
    "}\n";

int main(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  gemmRegisterAll(registry);
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  MlirModule module =
      mlirModuleCreateParse(context, mlirStringRefCreateFromCString(source));
  if (mlirModuleIsNull(module))
    return 1;
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);
  return 0;
}
