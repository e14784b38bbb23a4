//===- Im2colLoader.cpp - TMA gathers the patches of an image -------------===//

#include "Loaders.h"
#include "Parts/Registration.h"
#include "Parts/Sources/Patches.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/Parts/TmaBox.h"

using namespace mlir;
using namespace mlir::gemm;

static LogicalResult checkImage(MemRefType buffer, EmitError emitError) {
  // Groups that exceed the tensor map's rank are merged into the batch.
  auto [strides, offset] = buffer.getStridesAndOffset();
  size_t rank = std::min<size_t>(strides.size(), kMaxTMATensorDimension);
  return checkTensorMap(
      MemRefType::get(
          buffer.getShape().take_back(rank), buffer.getElementType(),
          StridedLayoutAttr::get(buffer.getContext(), offset,
                                 ArrayRef(strides).take_back(rank))),
      emitError);
}

static Value getIm2colMap(KernelBuilder &b, const TmaBox &box,
                          PatchesOp patches) {
  return box.findOrCreateMap(
      b, llvm::IsaPred<Im2colMapOp>,
      [&](KernelBuilder &host, Type type, Value image) -> Value {
        size_t extra = keepsGroupsApart(patches);
        SmallVector<Value> outputs(extra, extra ? host.dim(image, 1) : Value());
        SmallVector<int64_t> strides(extra, 1), low(extra, 0);
        llvm::append_range(outputs, patches.getOutputs());
        llvm::append_range(strides, patches.getStrides());
        llvm::append_range(low, patches.getLow());
        return Im2colMapOp::create(host, type, image, outputs, strides, low);
      });
}

static void buildPatchLoads(KernelBuilder &b, AsyncLoadOp load, Value barriers,
                            Value slot) {
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  auto patches = window.getBuffer().getDefiningOp<PatchesOp>();
  auto tile = load.getTile().getDefiningOp<TileViewOp>();
  int64_t groupRank = patches.getGroupRank();
  ValueRange offsets = window.getOffsets();
  SmallVector<Value> taps;
  for (auto [tap, dilation] :
       llvm::zip(offsets.drop_front(groupRank), patches.getDilations()))
    taps.insert(taps.begin(), (b(tap) * dilation).to(b.getI16Type()));
  bool areApart = keepsGroupsApart(patches);
  if (areApart)
    taps.push_back(b.constant(b.getI16Type(), 0));

  Int pixels = b.dim(patches, patches.getType().getRank() - 2);
  forEachBox(b, load, [&](const TmaBox &box) {
    SmallVector<Value> corner = box.getCoordinates(b);
    // An im2col box must start at a pixel that exists, so clamp to the last
    // one. The results for rows past the last pixel are dropped anyway.
    SmallVector<Value> place =
        locateFilter(b, patches, b(corner[1]).min(pixels - 1));
    if (areApart)
      place.insert(place.begin(), offsets[0]);
    else if (groupRank == 1)
      place[0] = b.dim(patches.getImage(), 1) * offsets[0] + place[0];
    place.push_back(corner[0]);
    Int row = b(load.getRow()) + box.row;
    Value to = box.viewIn(b, tile, row, b(load.getColumn()) + box.column);
    markIfPaired(b, Im2colLoadOp::create(b, getIm2colMap(b, box, patches),
                                         llvm::to_vector(llvm::reverse(place)),
                                         taps, to, barriers, slot,
                                         load.getMask()));
  });
}

namespace {
struct Im2colLoader : Loader::ExternalModel<Im2colLoader, Im2colAttr> {
  Feature getRequiredFeature(Attribute) const { return Feature::Tma; }

  LogicalResult checkLoad(Attribute, MemRefType buffer,
                          EmitError emitError) const {
    return checkImage(buffer, emitError);
  }
  bool canAddress(Attribute, Value buffer) const {
    return isa_and_present<PatchesOp>(buffer.getDefiningOp());
  }
  Loader adaptTo(Attribute self, Value buffer) const {
    return getDenseLoader(self).adaptTo(buffer);
  }
  Loader getDenseLoader(Attribute self) const {
    return getTmaLoader(self.getContext());
  }

  bool isSingleThreaded(Attribute) const { return true; }
  bool canMulticast(Attribute) const { return true; }
  void buildLoad(Attribute, KernelBuilder &b, AsyncLoadOp &load, Value barriers,
                 Value slot) const {
    buildPatchLoads(b, load, barriers, slot);
  }
  LogicalResult planTransfer(Attribute, linalg::CopyOp copy,
                             std::unique_ptr<Transfer> &transfer,
                             EmitError emitError) const {
    return planTma(copy, transfer, emitError);
  }

  bool usesAsyncProxy(Attribute) const { return true; }
  void buildCommit(Attribute self, KernelBuilder &b, Value bytes,
                   Value barriers, Value slot) const {
    getDenseLoader(self).buildCommit(b, bytes, barriers, slot);
  }
};
} // namespace

void gemm::attachIm2colLoader(MLIRContext &context) {
  Im2colAttr::attachInterface<Im2colLoader>(context);
}
