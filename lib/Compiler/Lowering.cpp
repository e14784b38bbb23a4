//===- Lowering.cpp - From any level to the NVVM level --------------------===//

#include "OneCall.h"
#include "Report.h"
#include "gemm/Analysis/Launches.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Pipelines/Pipelines.h"
#include "gemm/Schedules/Schedules.h"
#include "gemm/Target/Chip.h"
#include "gemm/Transforms/UserCopies.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Transform/IR/TransformDialect.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::lowerToNVVM(ModuleOp module,
                                const CompileOptions &options) {
  MLIRContext *context = module.getContext();
  context->loadDialect<GemmDialect, transform::TransformDialect>();
  if (failed(setChip(module, options.chip)))
    return failure();
  if (!options.card.empty())
    module->setAttr(kCardAttrName, StringAttr::get(context, options.card));
  if (options.tf32)
    module->setAttr(kTf32AttrName, UnitAttr::get(context));
  if (options.batchInvariant)
    module->setAttr(kBatchInvariantAttrName, UnitAttr::get(context));
  if (options.maxSms > 0)
    module->setAttr(kMaxSmsAttrName,
                    Builder(context).getI64IntegerAttr(options.maxSms));
  auto reach = [&](StringRef level, function_ref<void(OpPassManager &)> add) {
    PassManager pm(context);
    add(pm);
    // Lowering to NVVM runs many passes on large IR, so verify only its result.
    bool isLast = level == "nvvm";
    pm.enableVerifier(!isLast);
    LogicalResult outcome = pm.run(module);
    if (succeeded(outcome) && isLast)
      outcome = verify(module);
    if (succeeded(outcome) && options.onLevel)
      options.onLevel(level);
    return outcome;
  };
  if (failed(reach("input", [](OpPassManager &pm) {
        pm.addPass(createGemmNormalize(
            {/*everything=*/true, /*asWritten=*/false, /*chip=*/""}));
      })))
    return failure();

  OwningOpRef<ModuleOp> schedule =
      takeSchedule(module, options.schedulePath, options.scheduleText);
  if (!schedule)
    return failure();
  if (options.printSchedule)
    *options.printSchedule << *schedule << "\n";
  if (options.plainCopies) {
    IRRewriter rewriter(context);
    lowerBlockCopies(rewriter, findBlockCopies(module), /*isPlain=*/true);
    schedule = takeSchedule(module, "");
  }
  if (!schedule || failed(applySchedule(module, *schedule)))
    return failure();
  if (!options.shapes.empty())
    pinVariants(module, options.shapes);
  module.walk(summarize);
  if (options.onLevel)
    options.onLevel("ring");
  return failure(failed(reach("nvgpu", addLoweringToNVGPU)) ||
                 failed(reach("nvvm", addLoweringToNVVM)));
}

OwningOpRef<ModuleOp> gemm::cloneNormalized(ModuleOp module, bool asWritten) {
  OwningOpRef<ModuleOp> copy = module.clone();
  PassManager pm(module.getContext());
  pm.addPass(
      createGemmNormalize({/*everything=*/true, asWritten, /*chip=*/""}));
  return succeeded(pm.run(*copy)) ? std::move(copy) : nullptr;
}

OwningOpRef<ModuleOp> gemm::cloneKernels(ModuleOp module) {
  OwningOpRef<ModuleOp> copy = ModuleOp::create(module.getLoc());
  for (StringRef name : {kChipAttrName, kCardAttrName})
    if (Attribute value = module->getAttr(name))
      (*copy)->setAttr(name, value);
  auto kernels = module.lookupSymbol<gpu::GPUModuleOp>(kKernelModuleName);
  if (!kernels)
    return copy;
  if (Attribute launches = kernels->getAttr(kLaunchesAttrName))
    (*copy)->setAttr(kLaunchesAttrName, launches);
  for (Operation &op : *kernels.getBody())
    copy->push_back(op.clone());
  return copy;
}

OwningOpRef<ModuleOp> gemm::cloneHostCode(ModuleOp module) {
  OwningOpRef<ModuleOp> copy = ModuleOp::create(module.getLoc());
  for (Operation &op : *module.getBody())
    if (isa_and_present<LLVM::LLVMDialect>(op.getDialect()))
      copy->push_back(op.clone());
  return copy;
}
