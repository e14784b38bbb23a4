//===- TmaTransfer.cpp - A load or a store by TMA -------------------------===//
//
// Lowers a copy in a user's kernel to TMA. The tensor map describes a buffer
// that the host knows. The offsets of the subviews that the kernel takes of
// that buffer become the coordinates of one or more boxes.
//
//===----------------------------------------------------------------------===//

#include "Loaders.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
class TmaTransfer : public Transfer {
public:
  explicit TmaTransfer(linalg::CopyOp copy)
      : Transfer(copy, getTmaLoader(copy.getContext())), kernel(copy),
        elementBytes(
            getElementBytes(cast<ShapedType>(copy.getInputs()[0].getType()))) {}

  LogicalResult findBuffer(EmitError emitError);
  LogicalResult findExtents(EmitError emitError);
  LogicalResult chooseBox(EmitError emitError);

  Int buildCheck(KernelBuilder &b, CopyOperands ends) override;
  void buildStart(KernelBuilder &b, CopyOperands ends,
                  SlotBarrier barrier) override;
  void buildFence(KernelBuilder &b, bool isSharedOnly) override;
  int64_t getBarrierBytes() const override {
    return isLoad(copy) ? llvm::product_of(extents) * elementBytes : 0;
  }
  void buildWaitForAll(KernelBuilder &b) override;

private:
  Value getMap(MemRefType box);
  SmallVector<Value> locate(KernelBuilder &b, Value view,
                            SmallVector<Value> indices) const;
  void buildBox(KernelBuilder &b, CopyOperands ends, SlotBarrier barrier,
                const SmallVector<Value> &corner, ArrayRef<int64_t> sides);
  void buildBoxes(KernelBuilder &b, CopyOperands ends, SlotBarrier barrier,
                  SmallVector<Value> corner, SmallVector<int64_t> sides);

  UserKernel kernel;
  int64_t elementBytes;
  /// The buffer that the tensor map describes, and the number of subviews
  /// between that buffer and the copy's operand.
  Value buffer;
  int subviews = 0;
  /// For each dimension of the copy: the matching dimension of `buffer`,
  /// whether all subviews step through it by 1, the size of a whole tile, and
  /// the size of a TMA box.
  SmallVector<int64_t> dimensions;
  SmallVector<bool> isConsecutive;
  SmallVector<int64_t> extents, box;
  /// The alignment in bytes of the copy's first column within `buffer`, and of
  /// the copy's start address in shared memory.
  Alignment column = Alignment::of(0), start = Alignment::of(0);

  Value isUsable;
  DenseMap<Type, Value> maps;
};
} // namespace

/// For each dimension of the result of `view`, the matching source dimension.
static SmallVector<int64_t> getKept(memref::SubViewOp view) {
  llvm::SmallBitVector dropped = view.getDroppedDims();
  return llvm::filter_to_vector(llvm::seq(view.getSourceType().getRank()),
                                [&](int64_t i) { return !dropped[i]; });
}

LogicalResult TmaTransfer::findBuffer(EmitError emitError) {
  buffer = CopyOperands::of(copy).global;
  int64_t rank = cast<MemRefType>(buffer.getType()).getRank();
  dimensions = llvm::to_vector(llvm::seq(rank));
  isConsecutive.assign(rank, true);
  while (auto view = buffer.getDefiningOp<memref::SubViewOp>()) {
    if (!kernel.getOperation()->isAncestor(view) ||
        (!view.hasUnitStride() && kernel.isKnownToHost(view)))
      break;
    for (auto [dimension, consecutive] : llvm::zip(dimensions, isConsecutive)) {
      dimension = getKept(view)[dimension];
      consecutive &= isOneInteger(view.getMixedStrides()[dimension]);
    }
    column = column + Alignment::of(view.getMixedOffsets().back()) *
                          Alignment::of(elementBytes);
    buffer = view.getSource();
    ++subviews;
  }

  auto type = cast<MemRefType>(buffer.getType());
  if (!kernel.isKnownToHost(buffer))
    return emitError() << "TMA needs a subview of a buffer that the host "
                          "knows, and a launch at which to describe it";
  if (failed(checkTensorMap(type, emitError)))
    return failure();
  if (rank == 0 || dimensions.back() != type.getRank() - 1 ||
      !isConsecutive.back())
    return emitError() << "TMA needs rows that are contiguous in global memory";
  if ((column & Alignment::ofStart(buffer)).possible < kTmaAlignment)
    return emitError() << "TMA needs rows that start at multiples of 16 bytes";
  return success();
}

/// The size of a whole tile along `dimension`, or `ShapedType::kDynamic`.
static int64_t getExtent(Value view, int64_t dimension) {
  int64_t extent = cast<MemRefType>(view.getType()).getDimSize(dimension);
  auto part = view.getDefiningOp<memref::SubViewOp>();
  if (ShapedType::isStatic(extent) || !part)
    return extent;
  dimension = getKept(part)[dimension];
  Value size = part.getDynamicSize(dimension);
  if (std::optional<int64_t> constant = getConstantIntValue(size))
    return *constant;
  if (auto least = size.getDefiningOp<affine::AffineMinOp>())
    for (AffineExpr result : least.getMap().getResults())
      if (auto limit = dyn_cast<AffineConstantExpr>(result))
        return limit.getValue();
  if (isa_and_present<arith::MinSIOp, arith::MinUIOp>(size.getDefiningOp()))
    for (Value operand : size.getDefiningOp()->getOperands())
      if (std::optional<int64_t> limit = getConstantIntValue(operand))
        return *limit;
  return getExtent(part.getSource(), dimension);
}

LogicalResult TmaTransfer::findExtents(EmitError emitError) {
  auto [global, shared] = CopyOperands::of(copy);
  for (int64_t i = 0; i < static_cast<int64_t>(dimensions.size()); ++i) {
    int64_t size = cast<MemRefType>(global.getType()).getDimSize(i);
    extents.push_back(ShapedType::isStatic(size) ? size : getExtent(shared, i));
    if (extents.back() <= 0)
      return emitError() << "TMA needs a tile whose size is static and not 0";
  }
  if (extents.back() * elementBytes % kTmaAlignment != 0)
    return emitError()
           << "TMA needs rows that are a multiple of 16 bytes long, not "
           << extents.back() * elementBytes;
  return success();
}

/// TMA lays a box out densely in shared memory. So the box takes whole
/// dimensions from the innermost outwards, then part of one dimension, and has
/// size 1 in the rest.
LogicalResult TmaTransfer::chooseBox(EmitError emitError) {
  Value shared = CopyOperands::of(copy).shared;
  SmallVector<int64_t> strides =
      cast<MemRefType>(shared.getType()).getStridesAndOffset().first;
  if (strides.back() != 1)
    return emitError() << "TMA needs rows that are contiguous in shared memory";
  start = Alignment::ofStart(shared);
  Alignment corners = start;
  box.assign(extents.size(), 1);
  int64_t elements = 1;
  bool grows = true;
  for (size_t i = extents.size(); i-- > 0;) {
    if (extents[i] == 1)
      continue;
    if (ShapedType::isDynamic(strides[i]))
      return emitError() << "TMA needs a tile whose strides are static";
    if (grows && isConsecutive[i] && strides[i] == elements)
      box[i] = std::min<int64_t>(extents[i], kMaxTMADimension);
    elements *= box[i];
    grows &= box[i] == extents[i];
    if (box[i] != extents[i])
      corners = corners & Alignment::of(box[i] * strides[i] * elementBytes);
  }
  if (corners.possible < kBoxAlignment)
    return emitError()
           << "TMA needs each box to start at a multiple of " << kBoxAlignment
           << " bytes of shared memory, but one starts at an odd multiple of "
           << corners.possible;
  return success();
}

Int TmaTransfer::buildCheck(KernelBuilder &b, CopyOperands ends) {
  Int fits = Transfer::buildCheck(b, ends);
  auto [strides, offset] =
      cast<MemRefType>(buffer.getType()).getStridesAndOffset();
  if (ShapedType::isDynamicShape(strides) || ShapedType::isDynamic(offset) ||
      Alignment::ofStart(buffer).known < kTmaAlignment) {
    if (!isUsable)
      isUsable = kernel.import(buffer, buildTensorMapCheck);
    fits = b(isUsable);
  }
  // Only whole tiles can use TMA, which would read or write past the end of a
  // partial tile.
  for (auto [i, extent] : llvm::enumerate(extents))
    fits = (b.dim(ends.global, static_cast<int64_t>(i)) == extent) & fits;
  if (column.known < kTmaAlignment) {
    Value first =
        locate(b, ends.global, SmallVector<Value>(box.size(), b.index(0)))
            .back();
    fits = (b(first) * elementBytes % kTmaAlignment == 0) & fits;
  }
  if (start.known < kBoxAlignment)
    fits = (buildAddress(b, ends.shared) % kBoxAlignment == 0) & fits;
  // Coordinates are signed 32-bit numbers.
  for (auto [i, size] :
       llvm::enumerate(cast<MemRefType>(buffer.getType()).getShape()))
    if (ShapedType::isDynamic(size) || size > INT32_MAX)
      fits = (b.dim(buffer, static_cast<int64_t>(i)) < INT32_MAX) & fits;
  return fits;
}

/// The indices in the buffer of the element at `indices` of `view`.
SmallVector<Value> TmaTransfer::locate(KernelBuilder &b, Value view,
                                       SmallVector<Value> indices) const {
  for (int i = 0; i < subviews; ++i) {
    auto part = view.getDefiningOp<memref::SubViewOp>();
    SmallVector<Value> outer =
        getValueOrCreateConstantIndexOp(b, b.getLoc(), part.getMixedOffsets());
    SmallVector<Value> steps =
        getValueOrCreateConstantIndexOp(b, b.getLoc(), part.getMixedStrides());
    for (auto [index, dimension] : llvm::zip(indices, getKept(part)))
      outer[dimension] = b(index) * steps[dimension] + outer[dimension];
    indices = std::move(outer);
    view = part.getSource();
  }
  return indices;
}

Value TmaTransfer::getMap(MemRefType boxType) {
  auto type = nvgpu::TensorMapDescriptorType::get(
      boxType.getContext(), boxType, nvgpu::TensorMapSwizzleKind::SWIZZLE_NONE,
      nvgpu::TensorMapL2PromoKind::L2PROMO_128B,
      nvgpu::TensorMapOOBKind::OOB_ZERO,
      nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE);
  auto describe = [&](KernelBuilder &host, Value source) -> Value {
    // Encoding a map must not fail, so a buffer that TMA cannot address is
    // described as empty. The kernel then copies with threads instead.
    Int usable = buildTensorMapCheck(host, source);
    SmallVector<Value> sizes = host.dims(source);
    for (Value size : sizes)
      usable = (host(size) < INT32_MAX) & usable;
    if (!matchPattern(Value(usable), m_One())) {
      sizes[0] = usable.select(sizes[0], host.index(0));
      source = host.prefix(source, sizes);
    }
    auto ranked = cast<MemRefType>(source.getType());
    source =
        memref::CastOp::create(host,
                               UnrankedMemRefType::get(ranked.getElementType(),
                                                       ranked.getMemorySpace()),
                               source);
    return nvgpu::TmaCreateDescriptorOp::create(
        host, type, source,
        llvm::map_to_vector(boxType.getShape(), [&](int64_t side) -> Value {
          return host.index(side);
        }));
  };
  Value &map = maps[type];
  if (!map)
    map = kernel.import(buffer, describe);
  return map;
}

void TmaTransfer::buildBox(KernelBuilder &b, CopyOperands ends,
                           SlotBarrier barrier,
                           const SmallVector<Value> &corner,
                           ArrayRef<int64_t> sides) {
  SmallVector<Value> coordinates = locate(b, ends.global, corner);
  SmallVector<int64_t> shape(coordinates.size(), 1);
  for (auto [dimension, side] : llvm::zip(dimensions, sides))
    shape[dimension] = side;
  std::reverse(coordinates.begin(), coordinates.end());

  auto type = cast<MemRefType>(ends.shared.getType());
  Value tile = type.getShape() == ArrayRef(shape)
                   ? ends.shared
                   : buildDenseView(b, ends.shared, corner, shape);
  Value map = getMap(MemRefType::get(shape, type.getElementType(),
                                     MemRefLayoutAttrInterface(),
                                     type.getMemorySpace()));
  if (isLoad(copy))
    nvgpu::TmaAsyncLoadOp::create(b, tile, barrier.barriers, map, coordinates,
                                  barrier.slot, /*multicastMask=*/Value(),
                                  /*predicate=*/Value());
  else
    nvgpu::TmaAsyncStoreOp::create(b, tile, map, coordinates,
                                   /*predicate=*/Value());
}

/// Builds the boxes that cover the tile, recursing over its dimensions.
/// `corner` and `sides` hold the box's offset and size in the dimensions so
/// far.
void TmaTransfer::buildBoxes(KernelBuilder &b, CopyOperands ends,
                             SlotBarrier barrier, SmallVector<Value> corner,
                             SmallVector<int64_t> sides) {
  size_t i = corner.size();
  if (i == box.size())
    return buildBox(b, ends, barrier, corner, sides);
  auto buildAt = [&](Value index, int64_t side) {
    corner.resize(i + 1);
    sides.resize(i + 1);
    corner[i] = index;
    sides[i] = side;
    buildBoxes(b, ends, barrier, corner, sides);
  };
  int64_t rest = extents[i] % box[i];
  Value zero = b.index(0), end = b.index(extents[i] - rest);
  if (extents[i] < 2 * box[i])
    buildAt(zero, box[i]);
  else
    b.loop(zero, end, b.index(box[i]),
           [&](Int index) { buildAt(index, box[i]); });
  if (rest > 0)
    buildAt(end, rest);
}

void TmaTransfer::buildStart(KernelBuilder &b, CopyOperands ends,
                             SlotBarrier barrier) {
  asFirstThread(b, [&] { buildBoxes(b, ends, barrier, {}, {}); });
}

void TmaTransfer::buildFence(KernelBuilder &b, bool isSharedOnly) {
  if (isSharedOnly)
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        NVVM::SharedSpaceAttr::get(b.getContext(),
                                   NVVM::SharedSpace::shared_cta));
  else
    NVVM::FenceProxyOp::create(b, NVVM::ProxyKind::async, nullptr);
}

void TmaTransfer::buildWaitForAll(KernelBuilder &b) {
  asFirstThread(b, [&] {
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
    NVVM::CpAsyncBulkWaitGroupOp::create(b, /*group=*/0, /*read=*/UnitAttr());
  });
}

LogicalResult gemm::planTma(linalg::CopyOp copy,
                            std::unique_ptr<Transfer> &transfer,
                            EmitError emitError) {
  auto plan = std::make_unique<TmaTransfer>(copy);
  if (failed(plan->findBuffer(emitError)) ||
      failed(plan->findExtents(emitError)) ||
      failed(plan->chooseBox(emitError)))
    return failure();
  transfer = std::move(plan);
  return success();
}
