//===- Plugin.cpp - Our dialect and passes in stock mlir-opt --------------===//

#include "gemm/InitAll.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

using namespace mlir;

DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "gemm", GEMM_VERSION,
          [](DialectRegistry *registry) { gemm::registerAll(*registry); }};
}

PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "gemm", GEMM_VERSION, [] {
            DialectRegistry unused;
            gemm::registerAll(unused);
          }};
}
