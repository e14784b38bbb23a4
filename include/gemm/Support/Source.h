//===- Source.h - Reading and writing files ---------------------*- C++ -*-===//

#ifndef GEMM_SUPPORT_SOURCE_H
#define GEMM_SUPPORT_SOURCE_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace llvm {
class SourceMgr;
} // namespace llvm

namespace mlir::gemm {

/// Returns the text form of MLIR bytecode, or reports that it is damaged.
FailureOr<std::string> decodeBytecode(StringRef bytecode, StringRef path,
                                      MLIRContext *context);

/// Refuses types that are absurdly large or that no GPU has. `root` need not
/// have been verified.
LogicalResult checkLimits(Operation *root);

/// Parses text or bytecode from `path`, where "-" is standard input. A
/// byte-order mark is skipped. The text is added to `sources`, if given, so
/// that diagnostics can quote it. Reports any error and returns null.
OwningOpRef<ModuleOp> parseFile(StringRef path, MLIRContext *context,
                                llvm::SourceMgr *sources = nullptr);
/// Like `parseFile`, but parses `text`. `path` is the file name in locations.
OwningOpRef<ModuleOp> parseText(StringRef text, StringRef path,
                                MLIRContext *context,
                                llvm::SourceMgr *sources = nullptr);

/// Replaces the file at `path` with `contents` atomically: on failure the file
/// is unchanged. "-" is standard output.
LogicalResult writeFile(StringRef path, StringRef contents,
                        MLIRContext *context);
/// Fails if `writeFile` could not write to `path`, so that a tool can stop
/// before it computes the contents.
LogicalResult checkWritable(StringRef path, MLIRContext *context);

/// Makes a failed write to `llvm::outs()` a plain error when the process exits.
/// LLVM would abort instead.
void checkStandardOutputAtExit();

InFlightDiagnostic emitToolError(MLIRContext *context);

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_SOURCE_H
