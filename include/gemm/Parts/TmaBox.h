//===- TmaBox.h - What TMA loads, prefetches and stores share ---*- C++ -*-===//

#ifndef GEMM_PARTS_TMABOX_H
#define GEMM_PARTS_TMABOX_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// What one TMA instruction moves: some rows of one panel of a window.
struct TmaBox {
  /// Encoded before the kernel, and prefetched as that starts. With `last`,
  /// boxes are cut down to the rows of the buffer's last one.
  Value getMap(KernelBuilder &b, bool last = false) const;
  /// A map of the kernel for such boxes that `matches` accepts, or else a new
  /// one that `create` builds on the host.
  Value
  findOrCreateMap(KernelBuilder &b, function_ref<bool(Operation *)> matches,
                  function_ref<Value(KernelBuilder &host, Type, Value buffer)>
                      create) const;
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

#endif // GEMM_PARTS_TMABOX_H
