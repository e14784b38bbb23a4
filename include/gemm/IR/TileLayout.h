//===- TileLayout.h - Where a shared tile keeps its elements ----*- C++ -*-===//
//
// A tile is cut into panels whose rows are `span` bytes long. The panels follow
// each other, and each is stored row by row. An 8x64 f16 tile with a span of 64
// has two panels of 512 bytes: columns 0 to 31, then columns 32 to 63.
//
// The swizzle then permutes the 16-byte chunks of each row: it XORs a chunk's
// number with the number of the 128-byte line that holds the chunk. In the
// first panel of that 8x64 tile:
//
//   rows 0, 1   line 0   chunks 0 1 2 3
//   rows 2, 3   line 1   chunks 1 0 3 2
//   rows 4, 5   line 2   chunks 2 3 0 1
//   rows 6, 7   line 3   chunks 3 2 1 0
//
// So the same chunk of eight rows falls into eight different groups of banks.
// One panel is what one TMA box writes and what a wgmma descriptor describes.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_TILELAYOUT_H
#define GEMM_IR_TILELAYOUT_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

struct TileLayout {
  /// The swizzle depends on the address and repeats at least every 1024 bytes,
  /// so tiles are aligned to this many bytes.
  static constexpr int64_t kAlignment = 1024;
  /// The span of a tile that is not swizzled.
  static constexpr int64_t kChunkBytes = 16;
  /// The rows after which the swizzle repeats.
  static constexpr int64_t kRowPeriod = 8;

  explicit TileLayout(MemRefType tile);

  static bool isSpan(int64_t bytes) {
    return llvm::is_contained({16, 32, 64, 128}, bytes);
  }
  /// The widest span that divides a row of `rowBytes`.
  static int64_t getWidestSpan(int64_t rowBytes);
  static MemRefType getType(ArrayRef<int64_t> shape, Type element,
                            int64_t span);

  int64_t getPanelColumns() const { return span / elementBytes; }
  int64_t getPanelBytes() const { return rows * span; }
  int64_t getBytes() const { return rows * columns * elementBytes; }
  /// The tile's bytes, rounded up so that the next tile is aligned.
  int64_t getPaddedBytes() const {
    return llvm::alignTo(getBytes(), kAlignment);
  }

  /// An element's byte offset before the swizzle, as TMA and wgmma take it.
  template <typename T>
  T getPlainOffset(T row, T column) const {
    return column / getPanelColumns() * getPanelBytes() + row * span +
           column % getPanelColumns() * elementBytes;
  }
  /// An element's byte offset after the swizzle.
  Int getOffset(Int row, Int column) const;

  int64_t rows, columns, elementBytes, span;
};

/// Views the shared memory `offset` bytes into `tile` as a plain memref.
Value viewTileBytes(KernelBuilder &b, TileViewOp tile, Int offset,
                    ArrayRef<int64_t> shape);

/// Returns a flat view and an index into that view, for the element of `tile`
/// at `row + down` and `column + across`. Whole swizzle periods of the
/// constants `down` and `across` go into the index, so many elements share one
/// computed view address.
std::pair<Value, Value> locateInTile(KernelBuilder &b, TileViewOp tile, Int row,
                                     int64_t down, Int column, int64_t across);

} // namespace mlir::gemm

#endif // GEMM_IR_TILELAYOUT_H
