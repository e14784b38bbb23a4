//===- gemm-opt.cpp - mlir-opt with the gemm dialect and passes -----------===//

#include "gemm/InitAll.h"
#include "mlir/IR/DialectRegistry.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/InitAllPasses.h"
#include "mlir/Target/LLVMIR/Dialect/All.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

extern "C" int gemmOptMain(int argc, char **argv) {
  registerAllPasses();

  DialectRegistry registry;
  registerAllDialects(registry);
  registerAllExtensions(registry);
  registerAllGPUToLLVMIRTranslations(registry);
  gemm::registerAll(registry);
  return asMainReturnCode(
      MlirOptMain(argc, argv, "The gemm-opt optimizer driver\n", registry));
}
