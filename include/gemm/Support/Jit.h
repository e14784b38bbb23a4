//===- Jit.h - Running LLVM-dialect code in this process --------*- C++ -*-===//

#ifndef GEMM_SUPPORT_JIT_H
#define GEMM_SUPPORT_JIT_H

#include "mlir/IR/BuiltinOps.h"

namespace llvm {
class Function;
} // namespace llvm

namespace llvm::orc {
class LLJIT;
} // namespace llvm::orc

namespace mlir::gemm {

/// Unlike mlir::ExecutionEngine, this needs no shared library of MLIR's and
/// takes by-value arguments in place, as a kernel launch does.
class Jit {
public:
  /// Takes the address of each argument, and where to put the result.
  using Function = void (*)(void *const *arguments, void *result);
  using Symbols = SmallVector<std::pair<std::string, const void *>>;

  /// Compiles `module` against `symbols` and this process. Null on an error.
  static std::unique_ptr<Jit> create(ModuleOp module, const Symbols &symbols);
  /// Likewise for an object file, whose functions have had `addWrapper`.
  static std::unique_ptr<Jit> load(StringRef object, const Symbols &symbols,
                                   MLIRContext *context);
  static void addWrapper(llvm::Function &callee);
  ~Jit();

  /// A public function of the module. Null on an error.
  Function lookup(StringRef name);

private:
  Jit(MLIRContext *context, std::unique_ptr<llvm::orc::LLJIT> engine);

  MLIRContext *context;
  std::unique_ptr<llvm::orc::LLJIT> engine;
};

/// Lets LLVM generate code for this machine and for GPUs. Any thread may call
/// it. Both come at once, as LLVM's list must not grow while a thread reads it.
void initializeTargets();

template <typename Callable>
const void *addressOf(Callable *function) {
  return reinterpret_cast<const void *>(function);
}

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_JIT_H
