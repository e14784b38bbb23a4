//===- OneCall.h - Compiling only what one call needs -----------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_ONECALL_H
#define GEMM_LIB_COMPILER_ONECALL_H

#include "gemm/Compiler/Compiler.h"

namespace mlir::gemm {

/// Replaces the sizes of each `gemm.variants` by those that it has when the
/// arguments have `shapes`, so that only the variant for that call is lowered.
/// Sizes that the shapes do not determine stay as they are.
void pinVariants(ModuleOp module, ArrayRef<ArgumentShape> shapes);

} // namespace mlir::gemm

#endif // GEMM_LIB_COMPILER_ONECALL_H
