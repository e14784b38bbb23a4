//===- Compiler.h - From a module to binaries -------------------*- C++ -*-===//
//
// Every function here reports an error before it returns a failure.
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

/// The sizes of a buffer or a tensor, or the one value of an integer.
using ArgumentShape = SmallVector<int64_t>;

struct CompileOptions {
  /// Empty for the chip that the module names, or else the default.
  std::string chip;
  std::string schedulePath;
  bool tf32 = false;
  /// Where to print the schedule that is applied, if anywhere.
  raw_ostream *printSchedule = nullptr;
  /// The schedule's text. If set, it replaces the contents of `schedulePath`.
  std::string scheduleText = {};
  /// The most SMs that a GEMM may use, or 0 for all.
  unsigned maxSms = 0;
  bool batchInvariant = false;
  /// Whether copies in the user's kernels use ordinary loads and stores instead
  /// of TMA or cp.async.
  bool plainCopies = false;
  /// Called with the level's name when the module reaches "input", "ring",
  /// "nvgpu" and "nvvm". The callback may change the module.
  function_ref<void(StringRef)> onLevel = {};
  /// The GPU product, which picks the cost model's table. See `kCardAttrName`.
  std::string card = {};
  /// If set, the kernels are only those that a call with arguments of these
  /// shapes would run. Other calls are still right, but may be slower.
  SmallVector<ArgumentShape, 0> shapes = {};
};

/// A copy of `module` in normal form, as `--gemm-normalize` gives it. Null on
/// an error. With `asWritten`, no op is rewritten for speed.
OwningOpRef<ModuleOp> cloneNormalized(ModuleOp module, bool asWritten = false);

/// Lowers `module` from any level to the NVVM level.
LogicalResult lowerToNVVM(ModuleOp module, const CompileOptions &options);

/// Copies of the device code and of the host code of an NVVM-level module.
OwningOpRef<ModuleOp> cloneKernels(ModuleOp module);
OwningOpRef<ModuleOp> cloneHostCode(ModuleOp module);

/// The paths of the CUDA files that the compiler uses. The compiler searches
/// for any file whose path is empty.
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
  /// What the runtime loads: the cubin, perhaps with PTX, in the format that
  /// Runtime.h describes.
  std::string image;
};

/// Runs ptxas. Warns if ptxas spills registers or serialises a wgmma.
FailureOr<Cubin> assemble(ModuleOp kernels, StringRef ptx,
                          const Toolkit &toolkit = {});

/// Prints the kernel report: each kernel's schedule and resource usage.
void printReport(ModuleOp kernels, const Cubin &cubin, raw_ostream &os);

/// An object file that exports the entry points under their functions' names.
FailureOr<std::string> emitObject(ModuleOp module, const Cubin &cubin);

/// Starts to build an object file for `Jit::load` on another thread. The object
/// only imports the kernels, as `kImageSymbol`, so the kernels can be compiled
/// at the same time.
std::future<FailureOr<std::string>> startJitObject(ModuleOp module);

/// Links `object` and the runtime archive into a shared library.
FailureOr<std::string> linkShared(MLIRContext *context, StringRef object,
                                  StringRef runtimeArchive);

/// The C header that declares `entries`.
FailureOr<std::string> emitHeader(ArrayRef<EntryPoint> entries);

} // namespace mlir::gemm

#endif // GEMM_COMPILER_COMPILER_H
