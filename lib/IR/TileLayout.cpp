//===- TileLayout.cpp - Where a shared tile keeps its elements ------------===//

#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kLineBytes = 128;

bool gemm::isSharedTile(Type type) {
  if (!isIn<SharedAttr>(type))
    return false;
  auto tile = cast<MemRefType>(type);
  if (tile.getRank() != 2 || !tile.hasStaticShape() ||
      !tile.getElementType().isIntOrFloat() || tile.getNumElements() == 0)
    return false;
  TileLayout layout(tile);
  return layout.rows % TileLayout::kRowPeriod == 0 &&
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
  Int line = row * span / kLineBytes % (span / kChunkBytes);
  return getPlainOffset(row, column) ^ (line * kChunkBytes);
}

Value gemm::viewTileBytes(KernelBuilder &b, TileViewOp tile, Int offset,
                          ArrayRef<int64_t> shape) {
  auto type = MemRefType::get(shape, tile.getType().getElementType(),
                              MemRefLayoutAttrInterface(),
                              tile.getBytes().getType().getMemorySpace());
  return memref::ViewOp::create(b, type, tile.getBytes(),
                                offset + tile.getOffset(), ValueRange());
}
