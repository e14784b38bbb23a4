//===- Libdevice.cpp - Linking CUDA's math functions ----------------------===//

#include "CodeGen.h"
#include "gemm/Support/Markers.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::linkLibdevice(llvm::Module &code, StringRef path,
                                  Location loc) {
  auto isMissing = [](const llvm::Function &function) {
    return function.isDeclaration() && !function.use_empty() &&
           function.getName().starts_with(kLibdevicePrefix);
  };
  if (llvm::none_of(code, isMissing))
    return success();
  llvm::SMDiagnostic problem;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(path, problem, code.getContext());
  if (!library)
    return emitError(loc) << "cannot read libdevice from " << path << ": "
                          << problem.getMessage().str();
  library->setTargetTriple(code.getTargetTriple());
  library->setDataLayout(code.getDataLayout());

  // Inline every libdevice function: any remaining call would make ptxas
  // serialise the kernel's MMAs.
  auto makeLocal = [](llvm::Module &all, const llvm::StringSet<> &linked) {
    for (llvm::Function &function : all) {
      if (function.isDeclaration() ||
          function.getCallingConv() == llvm::CallingConv::PTX_Kernel)
        continue;
      function.removeFnAttr(llvm::Attribute::NoInline);
      function.addFnAttr(llvm::Attribute::AlwaysInline);
    }
    llvm::internalizeModule(all, [&](const llvm::GlobalValue &value) {
      return !linked.contains(value.getName());
    });
  };
  if (llvm::Linker::linkModules(code, std::move(library),
                                llvm::Linker::LinkOnlyNeeded, makeLocal))
    return emitError(loc) << "cannot link libdevice from " << path;
  if (auto missing = llvm::find_if(code, isMissing); missing != code.end())
    return emitError(loc) << path << " lacks " << missing->getName().str();

  // Kernels are compiled separately and their PTX is concatenated, so prefix
  // libdevice's tables with the kernel's name to keep them unique.
  StringRef kernel =
      llvm::find_if(code, [](const llvm::Function &function) {
        return function.getCallingConv() == llvm::CallingConv::PTX_Kernel;
      })->getName();
  for (llvm::GlobalVariable &table : code.globals())
    if (table.hasLocalLinkage())
      table.setName(kernel + "_" + table.getName());
  return success();
}
