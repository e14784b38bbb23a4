//===- Pipelines.cpp - The order of the passes ----------------------------===//

#include "gemm/Pipelines/Pipelines.h"
#include "gemm/InitAll.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::gemm {
#define GEN_PASS_REGISTRATION
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

void gemm::addLoweringToNVGPU(OpPassManager &pm) {
  pm.addPass(createGemmLowerBlockCopies());
  pm.addPass(createGemmPrepareKernels());
  pm.addPass(createGemmLowerVariants());
  pm.addPass(createGemmAssignPhases());
  pm.addPass(createGemmLowerRings());
  pm.addPass(createGemmLowerEpilogues());
  pm.addPass(createGemmLowerCopies());
  pm.addPass(createGemmLowerMiddles());
  pm.addPass(createGemmLowerMma());
  pm.addPass(createGemmLowerRoles());
  pm.addPass(createGemmMergeKernels());
  pm.addPass(createGemmCleanUp());
}

/// Turns every function into buffers, kernels and the host code between them.
static void addHostPreparation(OpPassManager &pm) {
  pm.addPass(createGemmLowerInputOps());
  pm.addPass(memref::createResolveShapedTypeResultDimsPass());
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createGemmLowerControlFlow());
  pm.addPass(createGemmBuildMemoryKernels());
  // The ops that are now in kernels stay until nothing asks for their sizes.
  pm.addPass(memref::createResolveShapedTypeResultDimsPass());
  pm.addPass(createCanonicalizerPass());
  // Bufferization cannot see what kernels read and write, so copy before every
  // write instead of analysing which ops may work in place.
  bufferization::OneShotBufferizePassOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  options.copyBeforeWrite = true;
  pm.addPass(bufferization::createOneShotBufferizePass(options));
  pm.addPass(createCanonicalizerPass());
  pm.addPass(createGemmPassResults());
  pm.addPass(createGemmFillSplats());
  pm.addPass(createGemmLowerOtherLinalg());
  pm.addPass(createConvertComplexToStandardPass());
  pm.addPass(createGemmExpandMath());
  pm.addPass(createGemmApproximateMath());
  pm.addPass(createGemmExpandRounding());
  pm.addPass(createGemmExpandFloat8());
  addSimplification(pm);
  pm.addPass(createGemmExpandDivisions());
  pm.addPass(createCSEPass());
  pm.addPass(createGemmPrepareHost());
}

void gemm::addLoweringToNVVM(OpPassManager &pm) {
  addHostPreparation(pm);
  pm.addPass(createGemmOutlineKernels());
  pm.addPass(createGemmAdoptKernels());
  pm.addPass(createSymbolDCEPass());
  pm.addPass(createGemmLowerExpansions());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createGemmConvertToNVVM());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  addSimplification(pm);
}

static void buildToNVGPU(OpPassManager &pm, const PipelineOptions &options,
                         bool isWholeModule) {
  pm.addPass(createGemmNormalize(
      {/*everything=*/isWholeModule, /*asWritten=*/false, options.chip}));
  pm.addPass(createGemmApplySchedule({options.chip, options.schedule}));
  addLoweringToNVGPU(pm);
}

void gemm::buildToNVGPUPipeline(OpPassManager &pm,
                                const PipelineOptions &options) {
  buildToNVGPU(pm, options, /*isWholeModule=*/false);
}

void gemm::buildToNVVMPipeline(OpPassManager &pm,
                               const PipelineOptions &options) {
  buildToNVGPU(pm, options, /*isWholeModule=*/true);
  addLoweringToNVVM(pm);
}

namespace {
struct Flags : PassPipelineOptions<Flags> {
  Option<std::string> chip{*this, "chip",
                           llvm::cl::desc("The GPU to compile for")};
  Option<std::string> schedule{*this, "schedule",
                               llvm::cl::desc("A schedule file")};
};
} // namespace

void gemm::registerPassesAndPipelines() {
  registerGemmPasses();
  PassPipelineRegistration<Flags>(
      "gemm-to-nvgpu",
      "Lower linalg contractions and copies to the NVGPU level",
      [](OpPassManager &pm, const Flags &flags) {
        buildToNVGPUPipeline(pm, {flags.chip, flags.schedule});
      });
  PassPipelineRegistration<Flags>(
      "gemm-to-nvvm", "Lower any level to NVVM kernels and host code",
      [](OpPassManager &pm, const Flags &flags) {
        buildToNVVMPipeline(pm, {flags.chip, flags.schedule});
      });
}
