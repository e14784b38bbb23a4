//===- Pipelines.cpp - The order of the passes ----------------------------===//

#include "gemm/Conversion/Passes.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::gemm {
#define GEN_PASS_REGISTRATION
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static void addCleanUp(OpPassManager &pm) {
  pm.addPass(createCSEPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createCSEPass());
}

void gemm::addNormalization(OpPassManager &pm) {
  pm.addPass(createGemmNormalize());
  pm.addPass(createConvertElementwiseToLinalgPass());
  pm.addPass(createCSEPass());
}

void gemm::addLoweringToNVGPU(OpPassManager &pm) {
  pm.addPass(createGemmPrepareKernels());
  pm.addPass(createGemmLowerVariants());
  pm.addPass(createGemmAssignPhases());
  pm.addPass(createGemmLowerRings());
  pm.addPass(createGemmLowerCopies());
  pm.addPass(createGemmLowerEpilogues());
  pm.addPass(createGemmLowerMma());
  pm.addPass(createGemmLowerRoles());
  pm.addPass(memref::createResolveShapedTypeResultDimsPass());
  addCleanUp(pm);

  // What is left of the tensors. The analysis cannot see into kernels, so no op
  // may work in place.
  pm.addPass(createLinalgElementwiseOpFusionPass());
  bufferization::OneShotBufferizePassOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  options.copyBeforeWrite = true;
  pm.addPass(bufferization::createOneShotBufferizePass(options));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createGemmPassResults());
  pm.addPass(createGemmLowerOtherLinalg());
  pm.addPass(createGemmExpandMath());
  addCleanUp(pm);
  pm.addPass(createGemmPrepareHost());
}

void gemm::addLoweringToNVVM(OpPassManager &pm) {
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createGemmOutlineKernels());
  pm.addPass(createGemmLowerExpansions());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createGemmConvertToNVVM());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  addCleanUp(pm);
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> chip{*this, "chip",
                           llvm::cl::desc("The GPU to compile for")};
  Option<std::string> schedule{*this, "schedule",
                               llvm::cl::desc("A schedule file")};
};
} // namespace

static void buildToNVGPU(OpPassManager &pm, const PipelineOptions &options) {
  addNormalization(pm);
  pm.addPass(createGemmApplySchedule({options.chip, options.schedule}));
  addLoweringToNVGPU(pm);
}

void gemm::registerPassesAndPipelines() {
  registerGemmPasses();
  PassPipelineRegistration<PipelineOptions>(
      "gemm-to-nvgpu", "Lower linalg contractions to the NVGPU level",
      buildToNVGPU);
  PassPipelineRegistration<PipelineOptions>(
      "gemm-to-nvvm", "Lower any level to NVVM kernels and host code",
      [](OpPassManager &pm, const PipelineOptions &options) {
        buildToNVGPU(pm, options);
        addLoweringToNVVM(pm);
      });
}
