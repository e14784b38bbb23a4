//===- TensorMap.h - What TMA loads and stores share ------------*- C++ -*-===//

#ifndef GEMM_IR_TENSORMAP_H
#define GEMM_IR_TENSORMAP_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Explains why no tensor map can describe `buffer`, if none can. The runtime
/// checks whatever is dynamic.
LogicalResult checkTensorMap(MemRefType buffer, EmitError emitError);

/// Builds the test of whether a tensor map can describe `buffer`. It is a
/// constant wherever the type decides.
Int buildTensorMapCheck(KernelBuilder &b, Value buffer);

/// The operands of one TMA instruction.
struct TmaBox {
  Value map;
  /// In the buffer, innermost first.
  SmallVector<Value> coordinates;
  Value shared;
};

/// Builds the box that pairs `rows` rows of one panel of `tile`, from
/// `inTile` on, with `window` from `inWindow` on.
TmaBox buildTmaBox(KernelBuilder &b, WindowOp window,
                   std::pair<Int, Int> inWindow, TileViewOp tile,
                   std::pair<Int, Int> inTile, int64_t rows);

} // namespace mlir::gemm

#endif // GEMM_IR_TENSORMAP_H
