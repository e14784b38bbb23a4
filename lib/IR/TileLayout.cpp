//===- TileLayout.cpp - Where a shared tile keeps its elements ------------===//

#include "gemm/IR/TileLayout.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

bool gemm::isSharedTile(Type type) {
  if (!isIn<SharedAttr>(type))
    return false;
  auto tile = cast<MemRefType>(type);
  if (tile.getRank() != 2 || !tile.hasStaticShape() ||
      !tile.getElementType().isIntOrFloat() || tile.getNumElements() == 0)
    return false;
  TileLayout layout(tile);
  // A tile of scales may have fewer than 8 rows, if it is a single panel or
  // each panel is a whole number of 128-byte lines.
  bool isThin = layout.rows < TileLayout::kRowPeriod &&
                (layout.getPanelBytes() % kLineBytes == 0 ||
                 layout.columns == layout.getPanelColumns());
  return (layout.rows % TileLayout::kRowPeriod == 0 || isThin) &&
         layout.span % layout.elementBytes == 0 &&
         layout.columns % layout.getPanelColumns() == 0;
}

TileLayout::TileLayout(MemRefType tile)
    : rows(tile.getDimSize(0)), columns(tile.getDimSize(1)),
      elementBytes(getElementBytes(tile)),
      span(cast<SharedAttr>(tile.getMemorySpace()).getSpan()) {}

int64_t TileLayout::getWidestSpan(int64_t rowBytes) {
  int64_t span = kLineBytes;
  while (span > kChunkBytes && rowBytes % span != 0)
    span /= 2;
  return span;
}

MemRefType TileLayout::getType(ArrayRef<int64_t> shape, Type element,
                               int64_t span) {
  return MemRefType::get(shape, element, MemRefLayoutAttrInterface(),
                         SharedAttr::get(element.getContext(), span));
}

Int TileLayout::getOffset(Int row, Int column) const {
  Int plain = getPlainOffset(row, column);
  // A panel's offset affects the swizzle only if the panel has fewer than 8
  // rows. Taller panels start at multiples of the swizzle's period.
  Int line = (rows < kRowPeriod ? plain : row * span) / kLineBytes %
             (span / kChunkBytes);
  return plain ^ (line * kChunkBytes);
}

Value gemm::viewTileBytes(KernelBuilder &b, TileViewOp tile, Int offset,
                          ArrayRef<int64_t> shape) {
  auto type = MemRefType::get(shape, tile.getType().getElementType(),
                              MemRefLayoutAttrInterface(),
                              tile.getBytes().getType().getMemorySpace());
  return memref::ViewOp::create(b, type, tile.getBytes(),
                                offset + tile.getOffset(), ValueRange());
}

std::pair<Value, Value> gemm::locateInTile(KernelBuilder &b, TileViewOp tile,
                                           Int row, int64_t down, Int column,
                                           int64_t across) {
  TileLayout layout(tile.getType());
  int64_t rows = down - down % TileLayout::kRowPeriod;
  int64_t columns = layout.rows < TileLayout::kRowPeriod
                        ? 0
                        : across - across % layout.getPanelColumns();
  Int near = row + (down - rows);
  Value view = viewTileBytes(
      b, tile, layout.getOffset(near, column + (across - columns)),
      tile.getType().getNumElements());
  return {view,
          b.index(layout.getPlainOffset(rows, columns) / layout.elementBytes)};
}
