//===- PtxReader.h - From PTX to the LLVM and NVVM dialects -----*- C++ -*-===//

#ifndef GEMM_PTXREADER_PTXREADER_H
#define GEMM_PTXREADER_PTXREADER_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace mlir::gemm {

/// Translates the kernels in `text` to a module that the simulator can run, so
/// that PTX from any compiler meets the same checks as the NVVM level. Each op
/// is located at its instruction, in a file called `path`. Reports an error and
/// returns null if the text has an instruction that the reader does not know.
OwningOpRef<ModuleOp> readPtx(StringRef text, StringRef path,
                              MLIRContext *context);

} // namespace mlir::gemm

#endif // GEMM_PTXREADER_PTXREADER_H
