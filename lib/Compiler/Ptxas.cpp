//===- Ptxas.cpp - From PTX to a cubin ------------------------------------===//
//
// MLIR's own serialiser runs ptxas too, but hides its messages about register
// spills and serialised MMAs, which are what reveal a slow kernel.
//
//===----------------------------------------------------------------------===//

#include "CodeGen.h"
#include "Subprocess.h"
#include "Toolkit.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Support/Source.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::gemm;

/// Every supported driver loads cubins from CUDA 12. From CUDA 13 on, the image
/// also carries PTX, for drivers that are too old for the cubin.
constexpr int kFirstUnportableVersion = 13000;

static std::optional<int64_t> matchNumber(StringRef pattern, StringRef line) {
  SmallVector<StringRef> groups;
  int64_t number = 0;
  if (llvm::Regex(pattern).match(line, &groups) &&
      !groups[1].getAsInteger(10, number))
    return number;
  return std::nullopt;
}

static void readLog(ModuleOp kernels, StringRef log, Cubin &cubin) {
  SymbolTable symbols(kernels);
  StringRef current;
  for (StringRef line : llvm::split(log, '\n')) {
    StringRef named = line.split("function '").second.split('\'').first;
    if (line.contains("Compiling entry function"))
      current = named;
    if (auto count = matchNumber("Used ([0-9]+) registers", line))
      cubin.usage[current].registers = *count;
    if (auto bytes = matchNumber("([0-9]+) bytes spill stores", line))
      cubin.usage[current].spillBytes = *bytes;
    if (line.contains("(C75")) {
      Operation *kernel = symbols.lookup(named);
      emitWarning(kernel ? kernel->getLoc() : kernels.getLoc())
          << "the kernel will be slow; ptxas says: "
          << line.split(':').second.trim();
    }
  }
}

static LogicalResult checkUsage(LLVM::LLVMFuncOp kernel, KernelUsage usage) {
  // With no limit from us, ptxas may spill a few words to fit one more block.
  constexpr int64_t kChosenSpillBytes = 32;
  bool isLimited = kernel->hasAttr(NVVM::NVVMDialect::getMinctasmAttrName()) ||
                   kernel->hasAttr(NVVM::NVVMDialect::getMaxnregAttrName());
  if (usage.spillBytes > (isLimited ? 0 : kChosenSpillBytes))
    emitWarning(kernel.getLoc())
        << "the kernel spills " << usage.spillBytes
        << " bytes of registers, which is slow; a schedule with a smaller tile "
           "or more warpgroups avoids that";
  // With fewer registers at launch, a role's setmaxnreg would block for ever.
  auto needed = kernel->getAttrOfType<IntegerAttr>(
      NVVM::NVVMDialect::getMaxnregAttrName());
  if (needed && needed.getInt() != usage.registers)
    return emitError(kernel.getLoc())
           << "the roles need " << needed.getInt()
           << " registers per thread at launch, but ptxas gave "
           << usage.registers;
  return success();
}

FailureOr<Cubin> gemm::assemble(ModuleOp kernels, StringRef ptx,
                                const Toolkit &toolkit) {
  const Chip &chip = getChip(kernels);
  FailureOr<Ptxas> ptxas = findPtxas(kernels.getContext(), chip, toolkit);
  if (failed(ptxas))
    return failure();
  MemoryFile input(ptx), output;
  std::string threads = std::to_string(countCompilerThreads());
  SmallVector<StringRef> command{ptxas->path,      input.getPath(),   "-o",
                                 output.getPath(), "--gpu-name",      chip.name,
                                 "--verbose",      "--split-compile", threads};
  SubprocessResult result = runProgram(command);
  // Older releases of ptxas lack --split-compile, so retry without it.
  if (!result.succeeded)
    result = runProgram(ArrayRef(command).drop_back(2));
  if (!result.succeeded || output.read().empty()) {
    InFlightDiagnostic error = emitToolError(kernels.getContext());
    error << ptxas->path << " failed: " << StringRef(result.log).trim().str();
    error.attachNote() << chip.name << " needs the ptxas of CUDA "
                       << chip.cudaVersion << " or later";
    return error;
  }

  Cubin cubin{output.read(), {}, {}};
  if (chip.has(Feature::ForwardCompatiblePtx) ||
      ptxas->version >= kFirstUnportableVersion) {
    cubin.image = ptx;
    cubin.image.resize(llvm::alignTo(ptx.size() + 1, GEMMRT_IMAGE_ALIGNMENT));
  }
  cubin.image += cubin.bytes;
  readLog(kernels, result.log, cubin);
  for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>())
    if (failed(checkUsage(kernel, cubin.usage.lookup(kernel.getName()))))
      return failure();
  return cubin;
}
