//===- TmaLoader.cpp - Loads by the Tensor Memory Accelerator -------------===//

#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult TmaAttr::checkLoad(MemRefType buffer, MemRefType tile,
                                 EmitError emitError) const {
  return checkTensorMap(buffer, emitError);
}

bool TmaAttr::isSingleThreaded() const { return true; }

bool TmaAttr::usesAsyncProxy() const { return true; }

bool TmaAttr::canMulticast() const { return true; }

/// The tallest box that divides `rows` and keeps the swizzle in step.
static int64_t getBoxRows(int64_t rows) {
  int64_t boxRows = std::min<int64_t>(rows, kMaxTMADimension);
  while (rows % boxRows != 0)
    boxRows -= TileLayout::kRowPeriod;
  return boxRows;
}

void TmaAttr::buildLoad(KernelBuilder &b, AsyncLoadOp &load, Value barriers,
                        Value slot) const {
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  auto tile = load.getTile().getDefiningOp<TileViewOp>();
  int64_t rows = window.getType().getDimSize(0);
  int64_t columns = window.getType().getDimSize(1);
  int64_t boxRows = getBoxRows(rows);
  int64_t boxColumns = TileLayout(tile.getType()).getPanelColumns();

  for (int64_t column = 0; column < columns; column += boxColumns) {
    for (int64_t row = 0; row < rows; row += boxRows) {
      TmaBox box = buildTmaBox(
          b, window, {b.index(row), b.index(column)}, tile,
          {b(load.getRow()) + row, b(load.getColumn()) + column}, boxRows);
      auto op = nvgpu::TmaAsyncLoadOp::create(
          b, box.shared, barriers, box.map, box.coordinates, slot,
          load.getMask(), /*predicate=*/Value());
      if (load.getEviction())
        op->setAttr(kEvictionAttrName, load.getEvictionAttr());
    }
  }
}

void TmaAttr::buildCommit(KernelBuilder &b, int64_t bytes, Value barriers,
                          Value slot) const {
  nvgpu::MBarrierArriveExpectTxOp::create(b, barriers, b.index(bytes), slot,
                                          /*predicate=*/Value());
}
