//===- Source.h - Reading and writing files ---------------------*- C++ -*-===//

#ifndef GEMM_SUPPORT_SOURCE_H
#define GEMM_SUPPORT_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace llvm {
class SourceMgr;
} // namespace llvm

namespace mlir::gemm {

/// Parses text or bytecode from `path`, where "-" is standard input. A
/// byte-order mark is skipped. The text is added to `sources`, if given, so
/// that diagnostics can quote it. Null on an error.
/// Returns the text form of MLIR bytecode, or reports that it is damaged.
FailureOr<std::string> decodeBytecode(StringRef bytecode, StringRef path,
                                      MLIRContext *context);

/// Refuses types that are absurdly large or that no GPU has. `root` need not
/// have been verified.
LogicalResult checkLimits(Operation *root);

/// Read text or bytecode, and report any error.
OwningOpRef<ModuleOp> parseFile(StringRef path, MLIRContext *context,
                                llvm::SourceMgr *sources = nullptr);
/// Likewise for the contents of a file, which locations call `path`.
OwningOpRef<ModuleOp> parseText(StringRef text, StringRef path,
                                MLIRContext *context,
                                llvm::SourceMgr *sources = nullptr);

/// Replaces `path` with `contents` in one step, or leaves it as it was. "-" is
/// standard output.
LogicalResult writeFile(StringRef path, StringRef contents,
                        MLIRContext *context);
/// Fails as `writeFile` would, before the work of making the contents.
LogicalResult checkWritable(StringRef path, MLIRContext *context);

/// Makes a failed write to `llvm::outs()` a plain error when the process exits.
/// LLVM would abort instead.
void checkStandardOutputAtExit();

InFlightDiagnostic emitToolError(MLIRContext *context);

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_SOURCE_H
