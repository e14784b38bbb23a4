//===- Bytecode.cpp - Reading bytecode that may be damaged ----------------===//
//
// MLIR's bytecode reader trusts its input, and often aborts or corrupts memory
// on damaged bytecode. That must not take down a process that embeds the
// compiler. So a child process reads the bytecode, and hands it back as text.
//
//===----------------------------------------------------------------------===//

#include "gemm/Support/Source.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/Errno.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Process.h"

#include <csignal>
#include <fcntl.h>
#include <fstream>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::gemm;

/// The child's last byte says whether its output is the module's text or an
/// error message.
constexpr char kText = 'T', kError = 'E';

/// Limits the child's memory and time, because a damaged count in the bytecode
/// can demand any amount of either.
static void limitResources(size_t inputBytes) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlim_t bytes = pages * llvm::sys::Process::getPageSizeEstimate() +
                 16 * inputBytes + (rlim_t(1) << 30);
  rlimit memory{bytes, bytes}, core{0, 0};
  if (pages > 0)
    setrlimit(RLIMIT_AS, &memory);
  setrlimit(RLIMIT_CORE, &core);
  rlim_t seconds = 10 + (inputBytes >> 20);
  rlimit time{seconds, seconds};
  setrlimit(RLIMIT_CPU, &time);
  // The child could block for ever, using no CPU time, on a lock that another
  // thread held at the fork. So limit the wall-clock time too.
  alarm(30 * seconds);
}

[[noreturn]] static void runChild(StringRef bytecode, StringRef path,
                                  MLIRContext *context, int output) {
  for (int number = 1; number < NSIG; ++number)
    std::signal(number, SIG_DFL);
  dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
  limitResources(bytecode.size());
  std::string errors;
  ScopedDiagnosticHandler collect(context, [&](Diagnostic &report) {
    errors += (errors.empty() ? "" : "; ") + report.str();
  });
  // Blobs in the bytecode expect the alignment of a new buffer.
  auto copy = llvm::WritableMemoryBuffer::getNewUninitMemBuffer(
      bytecode.size(), path, llvm::Align(4096));
  llvm::copy(bytecode, copy->getBufferStart());
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(
      copy->MemoryBuffer::getBuffer(), ParserConfig(context), path);
  llvm::raw_fd_ostream os(output, /*shouldClose=*/false);
  if (module)
    module->print(os, OpPrintingFlags().printGenericOpForm().enableDebugInfo());
  else
    os << errors;
  os << (module ? kText : kError);
  os.flush();
  _exit(0);
}

FailureOr<std::string> gemm::decodeBytecode(StringRef bytecode, StringRef path,
                                            MLIRContext *context) {
  // Load all dialects before the fork. Loading takes global locks, which
  // another thread may hold at the fork and the child could then never take.
  MLIRContext own(context->getDialectRegistry(),
                  MLIRContext::Threading::DISABLED);
  own.allowUnregisteredDialects(context->allowsUnregisteredDialects());
  own.loadAllAvailableDialects();
  int output = memfd_create("gemm-opt", MFD_CLOEXEC);
  pid_t child = output < 0 ? -1 : fork();
  if (child == 0)
    runChild(bytecode, path, &own, output);
  std::string problem = child < 0 ? std::strerror(errno) : "";
  int status = 0;
  if (child > 0)
    llvm::sys::RetryAfterSignal(-1, waitpid, child, &status, 0);
  auto file = llvm::MemoryBuffer::getOpenFile(output, path, -1);
  close(output);

  StringRef answer = file && status == 0 ? (*file)->getBuffer() : "";
  if (answer.ends_with(kText))
    return answer.drop_back().str();
  if (child > 0)
    problem = answer.ends_with(kError)
                  ? answer.drop_back().str()
                  : "it is damaged, or from another release of MLIR";
  return emitToolError(context)
         << "cannot read the bytecode in '" << path << "': " << problem;
}
