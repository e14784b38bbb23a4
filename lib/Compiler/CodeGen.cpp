//===- CodeGen.cpp - Running LLVM's back ends -----------------------------===//

#include "CodeGen.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/Threading.h"
#include "llvm/Target/TargetMachine.h"

using namespace mlir;

static void optimize(llvm::Module &code, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  // The schedule has already shaped the loops, so unrolling or vectorising them
  // would only add compile time.
  llvm::PipelineTuningOptions tuning;
  tuning.LoopUnrolling = false;
  tuning.LoopVectorization = false;
  llvm::PassBuilder builder(&machine, tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder.buildPerModuleDefaultPipeline(llvm::OptimizationLevel::O2)
      .run(code, modules);
}

FailureOr<std::string> gemm::generateCode(llvm::Module &code, StringRef triple,
                                          StringRef cpu, StringRef features,
                                          llvm::CodeGenFileType type,
                                          Location loc) {
  code.setTargetTriple(llvm::Triple(triple));
  std::string problem;
  const llvm::Target *target =
      llvm::TargetRegistry::lookupTarget(code.getTargetTriple(), problem);
  if (!target)
    return emitError(loc) << problem;
  std::unique_ptr<llvm::TargetMachine> machine(target->createTargetMachine(
      code.getTargetTriple(), cpu, features, {}, llvm::Reloc::PIC_));
  code.setDataLayout(machine->createDataLayout());
  optimize(code, *machine);

  SmallString<0> file;
  llvm::raw_svector_ostream os(file);
  llvm::legacy::PassManager passes;
  if (machine->addPassesToEmitFile(passes, os, nullptr, type))
    return emitError(loc) << "LLVM cannot emit code for " << triple;
  passes.run(code);
  return std::string(file);
}

unsigned gemm::countCompilerThreads() {
  constexpr unsigned kMostThreads = 16;
  return std::min(llvm::hardware_concurrency().compute_thread_count(),
                  kMostThreads);
}
