//===- Subprocess.cpp - Running a program on one file ---------------------===//

#include "Subprocess.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::gemm;
namespace sys = llvm::sys;

constexpr unsigned kTimeoutSeconds = 600;

static std::string readFile(StringRef path) {
  auto file = llvm::MemoryBuffer::getFile(path);
  return file ? (*file)->getBuffer().str() : "";
}

SubprocessResult gemm::runOnFile(StringRef program, StringRef input,
                                 StringRef extension,
                                 ArrayRef<StringRef> arguments) {
  SmallString<128> folder;
  if (std::error_code code = sys::fs::createUniqueDirectory("gemm-opt", folder))
    return {false, "", "cannot create a temporary folder: " + code.message()};
  llvm::scope_exit cleanUp(
      [&] { std::ignore = sys::fs::remove_directories(folder); });
  std::string inputPath = (folder + "/input" + extension).str();
  std::string outputPath = (folder + "/output").str();
  std::string logPath = (folder + "/log").str();
  if (std::error_code code = sys::writeFileWithEncoding(inputPath, input))
    return {false, "", "cannot write a temporary file: " + code.message()};

  SmallVector<StringRef> command{program, inputPath, "-o", outputPath};
  llvm::append_range(command, arguments);
  std::string problem;
  int status =
      sys::ExecuteAndWait(program, command, std::nullopt,
                          {StringRef(), StringRef(logPath), StringRef(logPath)},
                          kTimeoutSeconds, 0, &problem);
  std::string output = readFile(outputPath);
  return {status == 0 && !output.empty(), output, readFile(logPath) + problem};
}
