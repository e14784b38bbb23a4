//===- HostCode.cpp - Host code, run in this process ----------------------===//

#include "gemm/Execution/HostCode.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Runtime/Runtime.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <dlfcn.h>

using namespace mlir;
using namespace mlir::gemm;

Jit::Symbols gemm::getRuntimeSymbols() {
#define SYMBOL(name)                                                           \
  {                                                                            \
    #name, addressOf(name)                                                     \
  }
  return {SYMBOL(gemmrtBegin),
          SYMBOL(gemmrtEnd),
          SYMBOL(gemmrtRequire),
          SYMBOL(gemmrtRequireDisjoint),
          SYMBOL(gemmrtOverlaps),
          SYMBOL(gemmrtOverlapsItself),
          SYMBOL(gemmrtAllocate),
          SYMBOL(gemmrtGetConstant),
          SYMBOL(gemmrtFree),
          SYMBOL(gemmrtRead),
          SYMBOL(gemmrtHasFailed),
          SYMBOL(gemmrtEncodeTensorMap),
          SYMBOL(gemmrtEncodeIm2colMap),
          SYMBOL(gemmrtLaunch),
          SYMBOL(gemmrtLaunchGrid),
          SYMBOL(gemmrtSynchronize),
          SYMBOL(gemmrtAllocateNow),
          SYMBOL(gemmrtFreeNow),
          SYMBOL(gemmrtCopy),
          SYMBOL(gemmrtFill),
          SYMBOL(gemmrtPin),
          SYMBOL(gemmrtCountMultiprocessors)};
#undef SYMBOL
}

std::unique_ptr<Jit> gemm::compileHostCode(ModuleOp module, StringRef image) {
  Jit::Symbols symbols = getRuntimeSymbols();
  symbols.emplace_back(kImageSymbol, image.data());
  symbols.append(getRunnerSymbols());
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    std::string name = function.getName().str();
    const auto *known = llvm::find_if(
        symbols, [&](const auto &symbol) { return symbol.first == name; });
    if (!function.isExternal() && known != symbols.end()) {
      symbols.erase(known);
    } else if (function.isExternal() && known == symbols.end() &&
               !dlsym(RTLD_DEFAULT, name.c_str()) &&
               !function.symbolKnownUseEmpty(module)) {
      emitError(function.getLoc())
          << "@" << name
          << " is not defined; name its library in --shared-libs";
      return nullptr;
    }
  }
  return Jit::create(*cloneHostCode(module), symbols);
}
