//===- RepackOperands.h - Operands are copied for TMA -----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_TILE_REPACKOPERANDS_H
#define GEMM_LIB_TRANSFORMS_TILE_REPACKOPERANDS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// `source`, or a copy of it in calls where TMA cannot load its rows. The
/// insertion point of `host` must be the kernel, whose report then has `name`.
Value repackRows(KernelBuilder &host, Value source, StringRef name);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_TILE_REPACKOPERANDS_H
