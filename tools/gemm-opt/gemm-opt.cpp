//===- gemm-opt.cpp - mlir-opt with the gemm dialect and passes -----------===//

#include "gemm/Conversion/Passes.h"
#include "gemm/TransformOps/TransformOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

int main(int argc, char **argv) {
  registerAllPasses();
  gemm::registerPassesAndPipelines();

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllGPUToLLVMIRTranslations(registry);
  registry.insert<gemm::GemmDialect>();
  gemm::registerTransformDialectExtension(registry);
  return asMainReturnCode(
      MlirOptMain(argc, argv, "The gemm-opt optimizer driver\n", registry));
}
