//===- TmaLoader.cpp - Loads by the Tensor Memory Accelerator -------------===//

#include "Loaders.h"
#include "Parts/Registration.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/Parts/TmaBox.h"

using namespace mlir;
using namespace mlir::gemm;

static void buildBoxLoads(KernelBuilder &b, AsyncLoadOp load, Value barriers,
                          Value slot) {
  auto tile = load.getTile().getDefiningOp<TileViewOp>();
  forEachBox(b, load, [&](const TmaBox &box) {
    SmallVector<Value> corner = box.getCoordinates(b);
    Int row = b(load.getRow()) + box.row;
    Value to = box.viewIn(b, tile, row, b(load.getColumn()) + box.column);
    Value map = load.getTrimmed() ? box.getTrimmedMap(b) : box.getMap(b),
          isInside = b.constant(b.getI1Type(), -1);
    // A trimmed load skips boxes that lie wholly past the last row. The test is
    // unnecessary if one box covers the whole work item, which is never empty.
    if (load.getTrimmed() && (b.getKernel().getClusterSize() > 1 ||
                              box.rows < tile.getType().getDimSize(0)))
      isInside = box.hasRow(b, 0);
    b.when(isInside, [&] {
      auto op = nvgpu::TmaAsyncLoadOp::create(b, to, barriers, map, corner,
                                              slot, load.getMask(),
                                              /*predicate=*/Value());
      if (load.getEviction())
        op->setAttr(kEvictionAttrName, load.getEvictionAttr());
      markIfPaired(b, op);
    });
  });
}

namespace {
struct TmaLoader : Loader::ExternalModel<TmaLoader, TmaAttr> {
  Feature getRequiredFeature(Attribute) const { return Feature::Tma; }

  LogicalResult checkLoad(Attribute, MemRefType buffer,
                          EmitError emitError) const {
    return checkTensorMap(buffer, emitError);
  }
  bool canAddress(Attribute, Value buffer) const { return !isVirtual(buffer); }
  Loader adaptTo(Attribute self, Value buffer) const {
    Loader own = cast<Loader>(self);
    if (auto source = buffer.getDefiningOp<VirtualSource>())
      own = source.getBulkLoader();
    else if (cast<ShapedType>(buffer.getType()).getRank() >
             kMaxTMATensorDimension)
      own = nullptr;
    return own ? own : getThreadLoader(self.getContext());
  }
  Loader getDenseLoader(Attribute self) const { return cast<Loader>(self); }

  bool isSingleThreaded(Attribute) const { return true; }
  bool canMulticast(Attribute) const { return true; }
  bool canTrim(Attribute) const { return true; }
  bool canPrefetch(Attribute) const { return true; }
  bool takesCacheHints(Attribute) const { return true; }
  void buildLoad(Attribute, KernelBuilder &b, AsyncLoadOp &load, Value barriers,
                 Value slot) const {
    buildBoxLoads(b, load, barriers, slot);
  }
  LogicalResult planTransfer(Attribute, linalg::CopyOp copy,
                             std::unique_ptr<Transfer> &transfer,
                             EmitError emitError) const {
    return planTma(copy, transfer, emitError);
  }

  bool usesAsyncProxy(Attribute) const { return true; }
  void buildCommit(Attribute, KernelBuilder &b, Value bytes, Value barriers,
                   Value slot) const {
    nvgpu::MBarrierArriveExpectTxOp::create(b, barriers, bytes, slot,
                                            /*predicate=*/Value());
  }
};
} // namespace

void gemm::attachTmaLoader(MLIRContext &context) {
  TmaAttr::attachInterface<TmaLoader>(context);
}
