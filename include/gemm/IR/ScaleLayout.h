//===- ScaleLayout.h - Where a tile keeps its block scales ------*- C++ -*-===//
//
// The tensor cores take block scales in chunks of 512 bytes. A chunk holds four
// scales along k for each of 128 rows, and has scale j of row r at byte
//
//   r % 32 * 16 + r / 32 * 4 + j.
//
// In a shared tile a chunk is 8 rows of 64 bytes. The chunks of further rows of
// the operand lie below it, and those of further k to its right. TMA loads rows
// of 64 bytes only with a swizzle, so the scales in global memory are swizzled
// in advance, and the load's swizzle undoes that.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_SCALELAYOUT_H
#define GEMM_IR_SCALELAYOUT_H

#include "gemm/IR/TileLayout.h"

namespace mlir::gemm {

/// The scales that one MMA instruction uses for each row, or 0 if no MMA takes
/// these types. An `operand` of i8 holds pairs of fp4.
inline int64_t countInstructionScales(Type operand, Type scale) {
  if (isa<Float8E8M0FNUType>(scale))
    return isFloat8(operand) ? 1 : operand.isSignlessInteger(8) ? 2 : 0;
  return isa<Float8E4M3FNType>(scale) && operand.isSignlessInteger(8) ? 4 : 0;
}

struct ScaleLayout {
  static constexpr int64_t kChunkRows = 128, kChunkScales = 4,
                           kChunkBytes = kChunkRows * kChunkScales;
  /// A chunk's shape in a tile.
  static constexpr int64_t kSpan = 64, kTileRows = kChunkBytes / kSpan;
  /// The columns of tensor memory that hold a chunk.
  static constexpr int64_t kChunkColumns = 4;

  /// The layout for `rows` rows of an operand, with `scales` scales in each.
  ScaleLayout(int64_t rows, int64_t scales)
      : down(llvm::divideCeilSigned(rows, kChunkRows)),
        across(llvm::divideCeilSigned(scales, kChunkScales)) {}
  explicit ScaleLayout(MemRefType tile)
      : down(tile.getDimSize(0) / kTileRows),
        across(tile.getDimSize(1) / kSpan) {}

  MemRefType getType(Type element) const {
    return TileLayout::getType({down * kTileRows, across * kSpan}, element,
                               kSpan);
  }
  int64_t countChunks() const { return down * across; }
  /// The number of the chunk that holds scale `scale` of row `row`.
  template <typename T>
  T getChunk(T row, int64_t scale) const {
    return row / kChunkRows + scale / kChunkScales * down;
  }
  /// The byte offset of the four scales of `row` that include `scale`.
  template <typename T>
  T getWordOffset(T row, int64_t scale) const {
    return getChunk(row, scale) * kChunkBytes + row % 32 * 16 +
           row % kChunkRows / 32 * kChunkScales;
  }

  /// The chunks along the operand's rows, and along k.
  int64_t down, across;
};

} // namespace mlir::gemm

#endif // GEMM_IR_SCALELAYOUT_H
