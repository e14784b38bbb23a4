//===- Module.h - What a GemmModule holds -----------------------*- C++ -*-===//

#ifndef GEMM_LIB_CAPI_MODULE_H
#define GEMM_LIB_CAPI_MODULE_H

#include "gemm/Compiler/Compiler.h"
#include "gemm/Execution/HostCode.h"
#include "gemm/Simulator/Simulator.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/SourceMgr.h"

#include <map>
#include <mutex>

namespace mlir::gemm::capi {

using Texts = std::map<std::string, std::string>;

/// Whether `gemmCompile` takes this option.
bool isValidOption(StringRef key, StringRef value);
/// Converts `options`, which must be valid, to the compiler's own options.
CompileOptions getCompileOptions(Texts options);
Toolkit getToolkit(Texts options);

/// A context whose diagnostics collect in `log`.
struct Session {
  explicit Session(const DialectRegistry &registry);

  std::string log;
  llvm::raw_string_ostream os{log};
  MLIRContext context;
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler{sources, &context, os};
};

/// Source text that has been parsed and lowered to the NVVM level.
struct Lowered : Session {
  /// Also prints the IR at `level` into `ir`, and the schedule into `schedule`.
  /// On an error, `module` is null.
  Lowered(StringRef source, Texts options, StringRef level = {});

  OwningOpRef<ModuleOp> module;
  std::string ir, schedule;
};

/// Runs a module's host code in this process, and its kernels on the simulator.
class Simulation {
public:
  Simulation(StringRef source, const Texts &options)
      : lowered(source, options) {}
  ~Simulation();
  int32_t run(StringRef name, const int64_t *words);

private:
  std::mutex mutex;
  Lowered lowered;
  std::unique_ptr<sim::Simulator> simulator;
  /// An empty image: only its address matters, as the runtime's key for the
  /// module.
  std::string image;
  std::unique_ptr<Jit> jit;
};

/// How many 64-bit words `argument` takes in the arguments of `gemmLaunch`.
size_t countWords(const EntryArgument &argument);
/// The JSON that `gemmModuleGetText` returns for the kind "functions".
std::string describeFunctions(ArrayRef<EntryPoint> entries);

int32_t callPacked(Jit::Function function, void *stream,
                   ArrayRef<int64_t> words);

/// Sets what `gemmLastError` returns.
std::nullptr_t fail(const Twine &message);

} // namespace mlir::gemm::capi

struct GemmFunction {
  struct GemmModule *module;
  std::string name;
  size_t words;
  bool mayAllocate;
  /// Null if the module is only for the simulator.
  mlir::gemm::Jit::Function packed;
};

/// A compiled module. The IR is not kept: it is large, seldom wanted, and quick
/// to regenerate from `source`.
struct GemmModule {

  std::string source, object, image;
  mlir::gemm::capi::Texts options, texts;

  std::mutex mutex;
  mlir::gemm::capi::Session linking{mlir::DialectRegistry()};
  std::unique_ptr<mlir::gemm::Jit> jit;
  std::map<std::string, GemmFunction> functions;
  std::unique_ptr<mlir::gemm::capi::Simulation> simulation;
};

#endif // GEMM_LIB_CAPI_MODULE_H
