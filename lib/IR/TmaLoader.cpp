//===- TmaLoader.cpp - Loads by the Tensor Memory Accelerator -------------===//

#include "gemm/IR/TensorMap.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult TmaAttr::checkLoad(MemRefType buffer, EmitError emitError) const {
  return checkTensorMap(buffer, emitError);
}

bool TmaAttr::isSingleThreaded() const { return true; }

bool TmaAttr::usesAsyncProxy() const { return true; }

bool TmaAttr::canMulticast() const { return true; }

void TmaAttr::buildLoad(KernelBuilder &b, AsyncLoadOp &load, Value barriers,
                        Value slot) const {
  auto tile = load.getTile().getDefiningOp<TileViewOp>();
  forEachBox(b, load, [&](const TmaBox &box) {
    SmallVector<Value> corner = box.getCoordinates(b);
    Int row = b(load.getRow()) + box.row;
    Value to = box.viewIn(b, tile, row, b(load.getColumn()) + box.column);
    Value map = load.getTrimmed() ? box.getTrimmedMap(b) : box.getMap(b),
          isInside = b.constant(b.getI1Type(), -1);
    // The first box of a cluster's work item always has some rows.
    if (load.getTrimmed() && (b.getKernel().getClusterSize() > 1 ||
                              box.rows < tile.getType().getDimSize(0)))
      isInside = box.hasRow(b, 0);
    b.when(isInside, [&] {
      auto op = nvgpu::TmaAsyncLoadOp::create(b, to, barriers, map, corner,
                                              slot, load.getMask(),
                                              /*predicate=*/Value());
      if (load.getEviction())
        op->setAttr(kEvictionAttrName, load.getEvictionAttr());
    });
  });
}

void TmaAttr::buildCommit(KernelBuilder &b, Value bytes, Value barriers,
                          Value slot) const {
  nvgpu::MBarrierArriveExpectTxOp::create(b, barriers, bytes, slot,
                                          /*predicate=*/Value());
}
