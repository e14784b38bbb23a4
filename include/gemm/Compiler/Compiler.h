//===- Compiler.h - From a module to binaries -------------------*- C++ -*-===//
//
// A function here that fails has reported an error.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_COMPILER_COMPILER_H
#define GEMM_COMPILER_COMPILER_H

#include "gemm/Conversion/EntryPoint.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <future>

namespace mlir::gemm {

/// The dialects and extensions that inputs and schedules may use.
DialectRegistry getCompilerDialects();

struct CompileOptions {
  /// Empty for the chip that the module names, or else the default.
  std::string chip;
  std::string schedulePath;
  bool tf32 = false;
  /// Where to print the schedule that is applied, if anywhere.
  raw_ostream *printSchedule = nullptr;
  /// The schedule itself, in place of the contents of `schedulePath`.
  std::string scheduleText = {};
  /// The most multiprocessors that a GEMM may use, or 0 for all.
  unsigned maxSms = 0;
  bool batchInvariant = false;
  /// Whether the block's threads carry out the copies in the user's kernels.
  bool plainCopies = false;
  /// Sees, and may change, the module at the levels "input", "ring", "nvgpu"
  /// and "nvvm".
  function_ref<void(StringRef)> onLevel = {};
};

/// A copy of `module` in normal form, as `--gemm-normalize` gives it. Null on
/// an error. With `asWritten`, no op is rewritten for speed.
OwningOpRef<ModuleOp> cloneNormalized(ModuleOp module, bool asWritten = false);

/// Lowers `module` from any level to the NVVM level.
LogicalResult lowerToNVVM(ModuleOp module, const CompileOptions &options);

/// Copies of the two halves of a module at the NVVM level.
OwningOpRef<ModuleOp> cloneKernels(ModuleOp module);
OwningOpRef<ModuleOp> cloneHostCode(ModuleOp module);

/// The files of CUDA that the compiler uses. It searches for any that is empty.
struct Toolkit {
  std::string ptxas, libdevice;
};

FailureOr<std::string> emitPtx(ModuleOp kernels, const Toolkit &toolkit = {});

struct KernelUsage {
  int64_t registers = 0;
  int64_t spillBytes = 0;
};

struct Cubin {
  std::string bytes;
  llvm::StringMap<KernelUsage> usage;
  /// What the runtime loads.
  std::string image;
};

/// Runs ptxas. A spill, or a wgmma that it had to serialise, gives a warning.
FailureOr<Cubin> assemble(ModuleOp kernels, StringRef ptx,
                          const Toolkit &toolkit = {});

/// Says what each kernel does and uses.
void printReport(ModuleOp kernels, const Cubin &cubin, raw_ostream &os);

/// An object file that exports the entry points under their functions' names.
FailureOr<std::string> emitObject(ModuleOp module, const Cubin &cubin);

/// An object file for `Jit::load`. It imports the kernels as `kImageSymbol`, so
/// another thread makes it while they are compiled.
std::future<FailureOr<std::string>> startJitObject(ModuleOp module);

/// Links `object` and the runtime archive into a shared library.
FailureOr<std::string> linkShared(MLIRContext *context, StringRef object,
                                  StringRef runtimeArchive);

/// The C header that declares `entries`.
FailureOr<std::string> emitHeader(ArrayRef<EntryPoint> entries);

} // namespace mlir::gemm

#endif // GEMM_COMPILER_COMPILER_H
