//===- TmaBox.h - What TMA loads, prefetches and stores share ---*- C++ -*-===//

#ifndef GEMM_PARTS_TMABOX_H
#define GEMM_PARTS_TMABOX_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// What one TMA instruction moves: some rows of one panel of a window.
struct TmaBox {
  /// The tensor map for this box. The host encodes the map, and the kernel
  /// prefetches it on entry. With `last`, the map's box has only as many rows
  /// as the buffer's last, partial box.
  Value getMap(KernelBuilder &b, bool last = false) const;
  /// Returns an existing tensor map of the kernel that fits this box and that
  /// `matches` accepts. If there is none, `create` builds one on the host.
  Value
  findOrCreateMap(KernelBuilder &b, function_ref<bool(Operation *)> matches,
                  function_ref<Value(KernelBuilder &host, Type, Value buffer)>
                      create) const;
  /// Selects, at run time, a tensor map that skips this box's rows past the
  /// buffer's edge.
  Value getTrimmedMap(KernelBuilder &b) const;
  /// Whether row `number` of the box is inside the buffer.
  Int hasRow(KernelBuilder &b, int64_t number) const;
  /// The box's coordinates in the buffer, innermost first.
  SmallVector<Value> getCoordinates(KernelBuilder &b) const;
  /// The shared memory that the box occupies in `tile`, starting at element
  /// (`tileRow`, `tileColumn`).
  Value viewIn(KernelBuilder &b, TileViewOp tile, Int tileRow,
               Int tileColumn) const;
  MemRefType getType() const;
  WindowOp getWindow() const { return window; }
  bool isRagged() const { return getWindow().getEnd() != nullptr; }

  WindowOp window;
  /// The box's position in the window.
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
