//===- gemm-compile.cpp - From a .mlir file to a binary -------------------===//

#include "gemm/Compiler/Tool.h"
#include "gemm/Support/Source.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::gemm;
namespace cl = llvm::cl;
namespace path = llvm::sys::path;

namespace {
enum class Format : uint8_t { Ptx, Cubin, Object, Shared };

struct Flags {
  cl::opt<std::string> output{"o", cl::value_desc("file"),
                              cl::desc("Where to write; - for standard output"),
                              cl::cat(getToolFlags())};
  cl::opt<Format> emit{
      "emit",
      cl::desc("What to write; by default, as the output's extension says"),
      cl::values(
          clEnumValN(Format::Ptx, "ptx", "the kernels as PTX"),
          clEnumValN(Format::Cubin, "cubin", "the kernels, assembled"),
          clEnumValN(Format::Object, "object", "an object file and a C header"),
          clEnumValN(Format::Shared, "shared",
                     "a shared library and a C header")),
      cl::cat(getToolFlags())};
  cl::opt<bool> report{
      "report",
      cl::desc("Print each kernel's tile, stages, registers and shared memory"),
      cl::cat(getToolFlags())};

  Format getFormat() const {
    if (emit.getNumOccurrences() > 0)
      return emit;
    return llvm::StringSwitch<Format>(path::extension(output))
        .Case(".cubin", Format::Cubin)
        .Case(".o", Format::Object)
        .Case(".so", Format::Shared)
        .Default(Format::Ptx);
  }
};
} // namespace

static std::string findRuntimeArchive() {
  std::string tool = llvm::sys::fs::getMainExecutable(
      "gemm-compile", reinterpret_cast<void *>(findRuntimeArchive));
  return (path::parent_path(path::parent_path(tool)) + "/lib/libgemm_runtime.a")
      .str();
}

static LogicalResult writeHostCode(ModuleOp module, const Cubin &cubin,
                                   Format format, StringRef output) {
  MLIRContext *context = module.getContext();
  SmallString<128> headerPath = output;
  path::replace_extension(headerPath, "h");
  if (output == "-" || headerPath == output)
    return emitToolError(context) << "-o must name a file such as kernels.o, "
                                     "beside which the header goes";
  FailureOr<std::string> header = emitHeader(getEntryPoints(module));
  if (failed(header))
    return failure();
  FailureOr<std::string> binary = emitObject(module, cubin);
  if (succeeded(binary) && format == Format::Shared)
    binary = linkShared(context, *binary, findRuntimeArchive());
  if (llvm::sys::fs::is_directory(headerPath))
    return emitToolError(context)
           << "cannot write the header, as '" << headerPath << "' is a folder";
  if (failed(binary) || failed(writeFile(output, *binary, context)))
    return failure();
  return writeFile(headerPath, *header, context);
}

static LogicalResult compile(ModuleOp module, const CompileOptions &options,
                             const Flags &flags) {
  MLIRContext *context = module.getContext();
  // Without -o, PTX goes to standard output, unless --report or
  // --print-schedule prints there.
  StringRef output = flags.output;
  Format format = flags.getFormat();
  if (output.empty() && !flags.report && !options.printSchedule) {
    if (format != Format::Ptx)
      return emitToolError(context) << "name the output file with -o";
    output = "-";
  }

  if (path::extension(output) == ".mlir")
    return emitToolError(context)
           << "-o names a .mlir file; use gemm-opt to write IR";

  if (failed(lowerToNVVM(module, options)))
    return failure();
  OwningOpRef<ModuleOp> kernels = cloneKernels(module);
  if (kernels->getOps<LLVM::LLVMFuncOp>().empty())
    return emitError(module.getLoc())
           << "the input has no linalg op to compile";
  FailureOr<std::string> ptx = emitPtx(*kernels);
  if (failed(ptx))
    return failure();

  FailureOr<Cubin> cubin = Cubin();
  if (format != Format::Ptx || flags.report)
    cubin = assemble(*kernels, *ptx);
  if (failed(cubin))
    return failure();
  if (flags.report)
    printReport(*kernels, *cubin, output == "-" ? llvm::errs() : llvm::outs());
  llvm::outs().flush();

  if (output.empty())
    return success();
  if (format == Format::Ptx || format == Format::Cubin)
    return writeFile(output, format == Format::Ptx ? *ptx : cubin->bytes,
                     context);
  return writeHostCode(module, *cubin, format, output);
}

extern "C" int gemmCompileMain(int argc, char **argv) {
  Flags flags;
  return runTool(argc, argv, "Compiles linalg contractions for NVIDIA GPUs\n",
                 [&](ModuleOp module, const CompileOptions &options) {
                   return compile(module, options, flags);
                 });
}
