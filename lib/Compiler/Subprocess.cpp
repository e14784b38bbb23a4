//===- Subprocess.cpp - Running other programs ----------------------------===//

#include "Subprocess.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <sys/mman.h>
#include <unistd.h>

using namespace mlir;
using namespace mlir::gemm;

constexpr unsigned kTimeoutSeconds = 600;

MemoryFile::MemoryFile(StringRef contents)
    : descriptor(memfd_create("gemm-opt", 0)) {
  if (descriptor < 0)
    return;
  llvm::raw_fd_ostream os(descriptor, /*shouldClose=*/false);
  os << contents;
  os.flush();
  if (!os.has_error())
    path = "/proc/self/fd/" + std::to_string(descriptor);
  os.clear_error();
}

MemoryFile::~MemoryFile() { close(descriptor); }

std::string MemoryFile::read() const {
  auto file = llvm::MemoryBuffer::getFile(path);
  return file ? (*file)->getBuffer().str() : "";
}

SubprocessResult gemm::runProgram(ArrayRef<StringRef> command) {
  MemoryFile log;
  std::string problem;
  int status =
      llvm::sys::ExecuteAndWait(command.front(), command, std::nullopt,
                                {StringRef(), log.getPath(), log.getPath()},
                                kTimeoutSeconds, 0, &problem);
  return {status == 0, log.read() + problem};
}
