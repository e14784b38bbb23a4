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

/// Why TMA cannot gather these patches, whatever their image's layout. Empty if
/// it can.
StringRef findIm2colObstacle(PatchesOp patches);

/// What one TMA instruction moves: some rows of one panel of a window.
struct TmaBox {
  /// Encoded before the kernel, and prefetched as that starts. With `last`,
  /// boxes are cut down to the rows of the buffer's last one.
  Value getMap(KernelBuilder &b, bool last = false) const;
  /// The map that leaves out this box's rows past the buffer's edge.
  Value getTrimmedMap(KernelBuilder &b) const;
  /// Whether that row of the box is in the buffer.
  Int hasRow(KernelBuilder &b, int64_t number) const;
  /// In the buffer, innermost first.
  SmallVector<Value> getCoordinates(KernelBuilder &b) const;
  /// The box's place in `tile`, from the given element on.
  Value viewIn(KernelBuilder &b, TileViewOp tile, Int tileRow,
               Int tileColumn) const;
  MemRefType getType() const;
  WindowOp getWindow() const { return window; }
  bool isRagged() const { return getWindow().getEnd() != nullptr; }

  WindowOp window;
  /// In the window.
  Value row, column;
  int64_t rows, span;
  bool roundsToTf32 = false;
};

/// Calls `visit` with the boxes of `load`.
void forEachBox(KernelBuilder &b, AsyncLoadOp load,
                function_ref<void(const TmaBox &)> visit);

/// Calls `visit` with the fewest boxes that cover `window`.
void forEachBox(KernelBuilder &b, WindowOp window, int64_t span,
                function_ref<void(const TmaBox &)> visit);

} // namespace mlir::gemm

#endif // GEMM_IR_TENSORMAP_H
