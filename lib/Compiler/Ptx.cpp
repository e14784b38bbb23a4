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
#include "llvm/Support/Regex.h"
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

/// Spells each 32-bit mul.hi as half of a mul.wide. ptxas 13.0 folds a 64-bit
/// subtraction into mul.hi and loses the borrow, so that `x / 3 - y` comes out
/// negative where y is 0.
static std::string avoidMulHi(StringRef ptx) {
  llvm::Regex mulHi(
      R"(^[[:blank:]]mul\.hi\.([su]32)[[:blank:]]+([^,]+),(.*);$)");
  std::string result;
  llvm::raw_string_ostream os(result);
  llvm::interleave(
      llvm::split(ptx, '\n'), os,
      [&](StringRef line) {
        os << mulHi.sub(R"(\t{ .reg .b64 wide; .reg .b32 low; )"
                        R"(mul.wide.\1 wide,\3; mov.b64 {low, \2}, wide; })",
                        line);
      },
      "\n");
  return result;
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
  FailureOr<std::string> ptx =
      generateCode(*code, "nvptx64-nvidia-cuda", chip.name,
                   "+ptx" + std::to_string(chip.ptxVersion),
                   llvm::CodeGenFileType::AssemblyFile, kernels.getLoc());
  if (failed(ptx))
    return failure();
  return avoidMulHi(*ptx);
}
