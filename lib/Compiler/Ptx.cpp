//===- Ptx.cpp - From the NVVM level to PTX -------------------------------===//
//
// This is the only place where inline assembly appears.
//
//===----------------------------------------------------------------------===//

#include "CodeGen.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Support/Jit.h"
#include "gemm/Target/Chip.h"
#include "mlir/Conversion/NVVMToLLVM/NVVMToLLVM.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Support/TargetSelect.h"

using namespace mlir;
using namespace mlir::gemm;

static LogicalResult convertToInlineAssembly(ModuleOp kernels) {
  PassManager pm(kernels.getContext());
  pm.addPass(createConvertNVVMToLLVMPass());
  if (failed(pm.run(kernels)))
    return failure();
  // Upstream leaves out the clobber, which lets LLVM move loads and stores
  // across an instruction that reads or guards shared memory.
  kernels.walk([](LLVM::InlineAsmOp op) {
    StringRef constraints = op.getConstraints();
    if (op.getHasSideEffects() && !constraints.contains("~{memory}"))
      op.setConstraints(
          (constraints + (constraints.empty() ? "" : ",") + "~{memory}").str());
  });
  return success();
}

FailureOr<std::string> gemm::emitPtx(ModuleOp kernels) {
  // LLVM's list of targets must not grow while another thread reads it.
  initializeHostTarget();
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });

  OwningOpRef<ModuleOp> copy = kernels.clone();
  if (failed(convertToInlineAssembly(*copy)))
    return failure();
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> code =
      translateModuleToLLVMIR(*copy, llvmContext);
  if (!code)
    return failure();
  const Chip &chip = getChip(kernels);
  return generateCode(*code, "nvptx64-nvidia-cuda", chip.name,
                      "+ptx" + std::to_string(chip.ptxVersion),
                      llvm::CodeGenFileType::AssemblyFile, kernels.getLoc());
}
