//===- PatchesSource.cpp - The patches of an image, for a convolution -----===//

#include "Parts/Registration.h"
#include "Patches.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/WindowElement.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

using namespace mlir;
using namespace mlir::gemm;

SmallVector<Value> gemm::locateFilter(KernelBuilder &b, PatchesOp op,
                                      Int pixel) {
  // There are fewer than 2^31 pixels, and 64-bit division is slow.
  Type i32 = b.getI32Type();
  SmallVector<Value> counts{nullptr};
  for (Value size : op.getOutputs())
    counts.push_back(b(size).to(i32));
  SmallVector<Value> place = b.delinearize(pixel.to(i32), counts);
  for (Value &index : place)
    index = b(index).to(b.getIndexType());
  for (auto [index, stride, low] :
       llvm::zip(llvm::drop_begin(place), op.getStrides(), op.getLow()))
    index = b(index) * stride - low;
  return place;
}

/// The reason why TMA's im2col mode cannot load these patches, or an empty
/// string if it can. The image's memory layout is checked separately. The map
/// has `extra` more spatial dimensions than the image.
static StringRef findIm2colObstacle(PatchesOp patches, int64_t extra = 0) {
  constexpr int64_t kMaxStride = 8;
  // An im2col map has 16 bits for offsets, which the spatial dimensions share.
  int64_t rank = patches.getSpatialRank(), bits = 16 / (rank + extra);
  for (int64_t i = 0; i < rank; ++i) {
    int64_t stride = patches.getStrides()[i], low = patches.getLow()[i];
    int64_t reach = (patches.getFilter()[i] - 1) * patches.getDilations()[i];
    // The offset of the last filter position from the image's last pixel lies
    // between `least` and `most`. The tensor map has only `bits` bits for it.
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

static bool hasDenseImage(PatchesOp op) {
  return cast<MemRefType>(op.getImage().getType()).getLayout().isIdentity();
}

bool gemm::keepsGroupsApart(PatchesOp op) {
  return op.getGroupRank() == 1 && !hasDenseImage(op) &&
         op.getImage().getType().getRank() <= kMaxTMATensorDimension &&
         findIm2colObstacle(op, /*extra=*/1).empty();
}

namespace {
struct PatchesSource : VirtualSource::ExternalModel<PatchesSource, PatchesOp> {
  Value buildDim(Operation *self, KernelBuilder &b, int64_t dimension) const {
    auto op = cast<PatchesOp>(self);
    if (dimension != op.getType().getRank() - 2)
      return b.dim(op.getImage(), dimension);
    Int pixels = b.dim(op.getImage(), op.getGroupRank());
    for (Value size : op.getOutputs())
      pixels = pixels * size;
    return pixels;
  }

  void locate(Operation *self, WindowElement &element) const {
    auto op = cast<PatchesOp>(self);
    KernelBuilder &b = element.b;
    element.firstClipped = op.getGroupRank();
    MutableArrayRef<Value> taps =
        MutableArrayRef(element.indices).drop_front(element.firstClipped);
    SmallVector<Value> place = locateFilter(b, op, b(taps.end()[-2]));
    for (auto [i, dilation] : llvm::enumerate(op.getDilations()))
      place[i + 1] = b(taps[i]) * dilation + place[i + 1];
    llvm::copy(place, taps.begin());
  }

  /// Any layout will do, because repack_operands copies an image that no loader
  /// can address.
  bool canBeLoaded(Operation *, MemRefType) const { return true; }

  Loader getBulkLoader(Operation *self) const {
    if (!findIm2colObstacle(cast<PatchesOp>(self)).empty())
      return nullptr;
    return cast<Loader>(Im2colAttr::get(self->getContext()));
  }

  StringRef explainLoader(Operation *self) const {
    StringRef obstacle = findIm2colObstacle(cast<PatchesOp>(self));
    return obstacle.empty() ? "it is the patches of an image" : obstacle;
  }

  bool hasTaps(Operation *) const { return true; }

  /// The image may be replaced by a repacked copy, or by a stack of bf16 terms
  /// whose extra dimension is treated as the convolution's groups.
  bool canReplaceStorage(Operation *) const { return true; }

  StorageCheck buildStorageCheck(Operation *self, KernelBuilder &host) const {
    auto op = cast<PatchesOp>(self);
    if (op.getGroupRank() == 1 && !hasDenseImage(op) && !keepsGroupsApart(op))
      return {host.constant(host.getI1Type(), 0), "the image",
              "its groups must be apart"};
    return {buildTensorMapCheck(host, op.getImage()), "the image",
            "its channels are not contiguous and 16-byte aligned"};
  }
};
} // namespace

void gemm::attachPatchesSource(MLIRContext &context) {
  PatchesOp::attachInterface<PatchesSource>(context);
}
