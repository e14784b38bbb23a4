//===- Im2colLoader.cpp - TMA gathers the patches of an image -------------===//

#include "gemm/IR/TensorMap.h"
#include "gemm/IR/WindowElement.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxStride = 8;

StringRef gemm::findIm2colObstacle(PatchesOp patches) {
  int64_t rank = patches.getSpatialRank(), bits = 16 / rank;
  for (int64_t i = 0; i < rank; ++i) {
    int64_t stride = patches.getStrides()[i], low = patches.getLow()[i];
    int64_t reach = (patches.getFilter()[i] - 1) * patches.getDilations()[i];
    // How far past the image's last pixel the last filter starts.
    int64_t most = patches.getHigh()[i] - reach, least = most - (stride - 1);
    int64_t size =
        patches.getImage().getType().getDimSize(patches.getGroupRank() + 1 + i);
    if (std::optional<int64_t> outputs =
            getConstantIntValue(patches.getOutputs()[i]);
        outputs && ShapedType::isStatic(size))
      most = least = (*outputs - 1) * stride - low - (size - 1);
    if (stride > kMaxStride)
      return "a stride is over 8";
    if (!llvm::isUIntN(bits, reach) || !llvm::isIntN(bits, -low) ||
        !llvm::isIntN(bits, most) || !llvm::isIntN(bits, least))
      return "the padding or the filter reaches too far";
  }
  return "";
}

LogicalResult Im2colAttr::checkLoad(MemRefType buffer,
                                    EmitError emitError) const {
  // Groups join the batch, so they add no dimension.
  auto [strides, offset] = buffer.getStridesAndOffset();
  size_t rank = std::min<size_t>(strides.size(), kMaxTMATensorDimension);
  return checkTensorMap(
      MemRefType::get(
          buffer.getShape().take_back(rank), buffer.getElementType(),
          StridedLayoutAttr::get(getContext(), offset,
                                 ArrayRef(strides).take_back(rank))),
      emitError);
}

bool Im2colAttr::isSingleThreaded() const { return true; }
bool Im2colAttr::usesAsyncProxy() const { return true; }
bool Im2colAttr::canMulticast() const { return true; }

void Im2colAttr::buildLoad(KernelBuilder &b, AsyncLoadOp &load, Value barriers,
                           Value slot) const {
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  auto patches = window.getBuffer().getDefiningOp<PatchesOp>();
  auto tile = load.getTile().getDefiningOp<TileViewOp>();
  int64_t groupRank = patches.getGroupRank();
  ValueRange offsets = window.getOffsets();
  SmallVector<Value> taps;
  for (auto [tap, dilation] :
       llvm::zip(offsets.drop_front(groupRank), patches.getDilations()))
    taps.insert(taps.begin(), (b(tap) * dilation).to(b.getI16Type()));

  Int pixels = b.dim(patches, patches.getType().getRank() - 2);
  forEachBox(b, load, [&](const TmaBox &box) {
    SmallVector<Value> corner = box.getCoordinates(b);
    // A box must start at a pixel that exists. Those after the last are
    // dropped.
    SmallVector<Value> place =
        locateFilter(b, patches, b(corner[1]).min(pixels - 1));
    if (groupRank == 1)
      place[0] = b.dim(patches.getImage(), 1) * offsets[0] + place[0];
    place.push_back(corner[0]);
    Int row = b(load.getRow()) + box.row;
    Value to = box.viewIn(b, tile, row, b(load.getColumn()) + box.column);
    Im2colLoadOp::create(b, box.getMap(b),
                         llvm::to_vector(llvm::reverse(place)), taps, to,
                         barriers, slot, load.getMask());
  });
}

void Im2colAttr::buildCommit(KernelBuilder &b, Value bytes, Value barriers,
                             Value slot) const {
  TmaAttr::get(getContext()).buildCommit(b, bytes, barriers, slot);
}
