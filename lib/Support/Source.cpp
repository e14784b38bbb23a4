//===- Source.cpp - Reading and writing files -----------------------------===//

#include "gemm/Support/Source.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Signals.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::gemm;

InFlightDiagnostic gemm::emitToolError(MLIRContext *context) {
  return emitError(UnknownLoc::get(context));
}

/// Adds the new spelling to an error about an op that MLIR has removed.
static LogicalResult addHint(Diagnostic &report) {
  std::string message = report.str();
  bool isA = StringRef(message).contains("matmul_transpose_a");
  if (isA || StringRef(message).contains("matmul_transpose_b"))
    report.attachNote()
        << "MLIR 22 writes this as linalg.matmul indexing_maps = "
           "[affine_map<(m, n, k) -> "
        << (isA ? "(k, m)" : "(m, k)") << ">, affine_map<(m, n, k) -> "
        << (isA ? "(k, n)" : "(n, k)")
        << ">, affine_map<(m, n, k) -> (m, n)>], and batch_matmul likewise";
  // Returning failure passes the diagnostic on to the handler that prints it.
  return failure();
}

OwningOpRef<ModuleOp> gemm::parseFile(StringRef path, MLIRContext *context,
                                      llvm::SourceMgr *sources) {
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(path);
  if (!file) {
    emitToolError(context) << "cannot read '" << path
                           << "': " << file.getError().message();
    return nullptr;
  }
  return parseText((*file)->getBuffer(), (*file)->getBufferIdentifier(),
                   context, sources);
}

OwningOpRef<ModuleOp> gemm::parseText(StringRef text, StringRef path,
                                      MLIRContext *context,
                                      llvm::SourceMgr *sources) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    emitToolError(context) << "'" << path << "' is UTF-16; save it as UTF-8";
    return nullptr;
  }
  text.consume_front("\xEF\xBB\xBF");
  FailureOr<std::string> decoded = std::string();
  if (isBytecode(llvm::MemoryBufferRef(text, path))) {
    decoded = decodeBytecode(text, path, context);
    if (failed(decoded))
      return nullptr;
    text = *decoded;
  }

  llvm::SourceMgr own;
  llvm::SourceMgr &manager = sources ? *sources : own;
  manager.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, path),
                             SMLoc());
  ScopedDiagnosticHandler hints(context, addHint);
  OwningOpRef<ModuleOp> module = parseSourceFile<ModuleOp>(
      manager, ParserConfig(context, /*verifyAfterParse=*/false));
  if (!module || failed(checkLimits(*module)) || failed(verify(*module)))
    return nullptr;
  return module;
}

static std::error_code writeInPlace(StringRef path, StringRef contents) {
  std::error_code code;
  llvm::raw_fd_ostream os(path, code);
  if (code)
    return code;
  os << contents;
  os.flush();
  code = os.error();
  os.clear_error();
  return code;
}

/// Writes a temporary file beside `path` and renames it to `path`. With
/// `isTrial`, the temporary file is removed instead.
static std::error_code writeAtomically(StringRef path, StringRef contents,
                                       bool isTrial = false) {
  namespace fs = llvm::sys::fs;
  SmallString<128> target, temporary;
  // Write to a symbolic link's target instead of replacing the link.
  if (fs::real_path(path, target))
    target = path;
  if (fs::is_directory(target))
    return std::make_error_code(std::errc::is_a_directory);
  std::error_code code = fs::createUniqueFile(target + ".%%%%%%", temporary);
  if (code)
    return code;
  llvm::sys::RemoveFileOnSignal(temporary);
  code = writeInPlace(temporary, contents);
  if (!code && !isTrial)
    code = fs::rename(temporary, target);
  if (code || isTrial)
    std::ignore = fs::remove(temporary);
  return code;
}

/// Whether `path` is standard output, a device or a pipe, which must be written
/// in place because a rename cannot replace it.
static bool isStream(StringRef path) {
  bool isOther = false;
  return path == "-" || (!llvm::sys::fs::is_other(path, isOther) && isOther);
}

static LogicalResult reportWrite(std::error_code code, StringRef path,
                                 MLIRContext *context) {
  if (code)
    return emitToolError(context)
           << "cannot write '" << path << "': " << code.message();
  return success();
}

LogicalResult gemm::writeFile(StringRef path, StringRef contents,
                              MLIRContext *context) {
  return reportWrite(isStream(path) ? writeInPlace(path, contents)
                                    : writeAtomically(path, contents),
                     path, context);
}

LogicalResult gemm::checkWritable(StringRef path, MLIRContext *context) {
  if (isStream(path))
    return success();
  return reportWrite(writeAtomically(path, "", /*isTrial=*/true), path,
                     context);
}

void gemm::checkStandardOutputAtExit() {
  // Construct the streams first, so that they are destroyed after the check.
  llvm::outs();
  llvm::errs();
  std::atexit([] {
    llvm::outs().flush();
    if (std::error_code code = llvm::outs().error()) {
      llvm::errs() << "error: cannot write to standard output: "
                   << code.message() << "\n";
      std::_Exit(1);
    }
  });
}
