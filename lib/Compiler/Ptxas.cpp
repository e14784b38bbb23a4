//===- Ptxas.cpp - From PTX to a cubin ------------------------------------===//
//
// MLIR's own serialiser runs ptxas too, but hides the messages that tell a fast
// kernel from a slow one.
//
//===----------------------------------------------------------------------===//

#include "CodeGen.h"
#include "Subprocess.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Support/Source.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::gemm;
namespace sys = llvm::sys;

static FailureOr<std::string> findPtxas(MLIRContext *context, const Chip &chip,
                                        StringRef chosen) {
  SmallVector<std::string> candidates;
  if (!chosen.empty()) {
    candidates.emplace_back(chosen);
  } else if (std::optional<std::string> named =
                 sys::Process::GetEnv("GEMM_PTXAS")) {
    candidates.push_back(*named);
  } else {
    if (std::optional<std::string> home = sys::Process::GetEnv("CUDA_HOME"))
      candidates.push_back(*home + "/bin/ptxas");
    if (llvm::ErrorOr<std::string> onPath = sys::findProgramByName("ptxas"))
      candidates.push_back(*onPath);
    candidates.append({GEMM_BUILD_PTXAS, "/usr/local/cuda/bin/ptxas"});
  }
  for (const std::string &path : candidates)
    if (sys::fs::can_execute(path))
      return path;
  InFlightDiagnostic error = emitToolError(context);
  error << "ptxas was not found; " << chip.name << " needs that of CUDA "
        << chip.cudaVersion << " or later";
  error.attachNote() << "tried " << llvm::join(candidates, ", ");
  error.attachNote() << "install a CUDA toolkit or the nvidia-cuda-nvcc wheel, "
                        "and put ptxas on PATH or name it in GEMM_PTXAS";
  return error;
}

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
  if (usage.spillBytes > 0)
    emitWarning(kernel.getLoc())
        << "the kernel spills " << usage.spillBytes
        << " bytes of registers, which is slow; a schedule with a smaller tile "
           "or more warpgroups avoids that";
  // With fewer, a role that asks for its registers would wait for ever.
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
                                StringRef chosen) {
  const Chip &chip = getChip(kernels);
  FailureOr<std::string> ptxas = findPtxas(kernels.getContext(), chip, chosen);
  if (failed(ptxas))
    return failure();
  // Older releases cannot assemble kernels side by side.
  SubprocessResult result =
      runOnFile(*ptxas, ptx, ".ptx",
                {"--gpu-name", chip.name, "--verbose", "--split-compile",
                 std::to_string(countCompilerThreads())});
  if (!result.succeeded)
    result =
        runOnFile(*ptxas, ptx, ".ptx", {"--gpu-name", chip.name, "--verbose"});
  if (!result.succeeded) {
    InFlightDiagnostic error = emitToolError(kernels.getContext());
    error << *ptxas << " failed: " << StringRef(result.log).trim().str();
    error.attachNote() << chip.name << " needs the ptxas of CUDA "
                       << chip.cudaVersion << " or later";
    return error;
  }

  Cubin cubin{std::move(result.output), {}, {}};
  if (!chip.isHopper()) {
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
