//===- Toolkit.cpp - Finding ptxas and libdevice --------------------------===//

#include "Toolkit.h"
#include "Subprocess.h"
#include "gemm/Runtime/Driver.h"
#include "gemm/Support/Source.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::gemm;
namespace sys = llvm::sys;

/// The path that the user chose, in `chosen` or else in the environment
/// variable `name`, as a list of one. The list is empty if neither is set.
static SmallVector<std::string> listChosen(StringRef chosen, StringRef name) {
  std::string path =
      chosen.empty() ? sys::Process::GetEnv(name).value_or("") : chosen.str();
  return SmallVector<std::string>(!path.empty(), path);
}

static SmallVector<std::string> listInstalledPtxas() {
  SmallVector<std::string> paths;
  if (std::optional<std::string> home = sys::Process::GetEnv("CUDA_HOME"))
    paths.push_back(*home + "/bin/ptxas");
  std::string searchPath = sys::Process::GetEnv("PATH").value_or("");
  for (StringRef folder : llvm::split(searchPath, sys::EnvPathSeparator))
    if (llvm::ErrorOr<std::string> found =
            sys::findProgramByName("ptxas", folder))
      paths.push_back(*found);
  paths.append({GEMM_BUILD_PTXAS, "/usr/local/cuda/bin/ptxas"});
  return paths;
}

static int askVersion(StringRef ptxas) {
  std::string text = runProgram({ptxas, "--version"}).log;
  StringRef rest = StringRef(text).split("release ").second;
  int major = 0, minor = 0;
  if (rest.consumeInteger(10, major) || !rest.consume_front(".") ||
      rest.consumeInteger(10, minor))
    return 0;
  return 1000 * major + 10 * minor;
}

FailureOr<Ptxas> gemm::findPtxas(MLIRContext *context, const Chip &chip,
                                 const Toolkit &toolkit) {
  SmallVector<std::string> paths = listChosen(toolkit.ptxas, "GEMM_PTXAS");
  if (paths.empty())
    paths = listInstalledPtxas();
  int driver = gemmrtGetDriverVersion();
  std::optional<Ptxas> first;
  for (const std::string &path : paths) {
    if (!sys::fs::can_execute(path))
      continue;
    // A driver loads only cubins from its own major CUDA release or earlier.
    Ptxas ptxas{path, askVersion(path)};
    if (driver == 0 || ptxas.version / 1000 <= driver / 1000)
      return ptxas;
    first = first.value_or(ptxas);
  }
  // Every ptxas found is newer than the driver. Use the first anyway: at run
  // time the driver will compile the image's PTX instead of loading the cubin.
  if (first)
    return *first;
  InFlightDiagnostic error = emitToolError(context);
  error << "ptxas was not found; " << chip.name << " needs that of CUDA "
        << chip.cudaVersion << " or later";
  error.attachNote() << "tried " << llvm::join(paths, ", ");
  error.attachNote() << "install a CUDA toolkit or the nvidia-cuda-nvcc wheel, "
                        "and put ptxas on PATH or name it in GEMM_PTXAS";
  return error;
}

/// Candidate paths of libdevice. CUDA toolkits and NVIDIA's wheels both keep it
/// in nvvm/libdevice, beside the bin folder that holds ptxas.
static SmallVector<std::string> listInstalledLibdevice(const Toolkit &toolkit) {
  SmallVector<std::string> assemblers = listChosen(toolkit.ptxas, "GEMM_PTXAS");
  assemblers.append(listInstalledPtxas());
  SmallVector<std::string> paths;
  for (const std::string &ptxas : assemblers)
    if (SmallString<128> real; !sys::fs::real_path(ptxas, real))
      paths.push_back((sys::path::parent_path(sys::path::parent_path(real)) +
                       "/nvvm/libdevice/libdevice.10.bc")
                          .str());
  // Debian's and Ubuntu's packages install libdevice here.
  paths.emplace_back("/usr/lib/cuda/nvvm/libdevice/libdevice.10.bc");
  return paths;
}

FailureOr<std::string> gemm::findLibdevice(Location user,
                                           const Toolkit &toolkit) {
  SmallVector<std::string> paths =
      listChosen(toolkit.libdevice, "GEMM_LIBDEVICE");
  if (paths.empty())
    paths = listInstalledLibdevice(toolkit);
  for (const std::string &path : paths)
    if (sys::fs::is_regular_file(path))
      return path;
  InFlightDiagnostic error = emitError(user);
  error << "this op needs CUDA's libdevice, which was not found";
  error.attachNote() << "tried " << llvm::join(paths, ", ");
  error.attachNote() << "install a CUDA toolkit or the nvidia-cuda-nvcc wheel, "
                        "or name libdevice.10.bc in GEMM_LIBDEVICE";
  return error;
}
