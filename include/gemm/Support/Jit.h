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

/// A JIT compiler. Unlike mlir::ExecutionEngine, it needs no shared library of
/// MLIR's, and it passes `byval` arguments by their address without a copy, as
/// a kernel launch does.
class Jit {
public:
  /// Takes the address of each argument, and where to put the result.
  using Function = void (*)(void *const *arguments, void *result);
  using Symbols = SmallVector<std::pair<std::string, const void *>>;

  /// Compiles `module` against `symbols` and this process. Null on an error.
  static std::unique_ptr<Jit> create(ModuleOp module, const Symbols &symbols);
  /// Like `create`, but loads an object file. `addWrapper` must have been
  /// applied to each function that will be looked up.
  static std::unique_ptr<Jit> load(StringRef object, const Symbols &symbols,
                                   MLIRContext *context);
  /// Adds a wrapper of `callee` that has the signature `Function`.
  static void addWrapper(llvm::Function &callee);
  ~Jit();

  /// A public function of the module. Null on an error.
  Function lookup(StringRef name);

private:
  Jit(MLIRContext *context, std::unique_ptr<llvm::orc::LLJIT> engine);

  MLIRContext *context;
  /// Why the engine failed to compile or link, which its lookups do not say.
  std::string causes;
  std::unique_ptr<llvm::orc::LLJIT> engine;
};

/// Registers LLVM's native and NVPTX targets. Any thread may call this. Both
/// targets are registered together, because LLVM's target list must not grow
/// while another thread reads it.
void initializeTargets();

template <typename Callable>
const void *addressOf(Callable *function) {
  return reinterpret_cast<const void *>(function);
}

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_JIT_H
