//===- CpAsyncLoader.cpp - Loads by cp.async from every thread ------------===//

#include "gemm/IR/TileLayout.h"
#include "gemm/IR/WindowElement.h"
#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kNarrowestCopy = 4;

/// The widest copy that is known to be aligned in every row of `buffer`.
static int64_t getCopyBytes(MemRefType buffer) {
  auto [strides, offset] = buffer.getStridesAndOffset();
  if (strides.back() != 1 && buffer.getShape().back() != 1)
    return 0;
  int64_t bytes = TileLayout::kChunkBytes;
  auto divide = [&](int64_t elements) {
    bytes =
        std::gcd(bytes, getElementBytes(buffer) *
                            (ShapedType::isStatic(elements) ? elements : 1));
  };
  divide(offset);
  for (auto [size, stride] : llvm::zip(buffer.getShape().drop_back(), strides))
    if (size != 1)
      divide(stride);
  return bytes;
}

LogicalResult CpAsyncAttr::checkLoad(MemRefType buffer, MemRefType tile,
                                     EmitError emitError) const {
  if (getCopyBytes(buffer) >= kNarrowestCopy && buffer.isLastDimUnitStride())
    return success();
  return emitError()
         << "cp.async cannot reach " << buffer
         << ": its rows must be contiguous and known to start at multiples of "
         << kNarrowestCopy << " bytes";
}

bool CpAsyncAttr::isSingleThreaded() const { return false; }

bool CpAsyncAttr::usesAsyncProxy() const { return false; }

bool CpAsyncAttr::canMulticast() const { return false; }

void CpAsyncAttr::buildLoad(KernelBuilder &b, AsyncLoadOp &load, Value,
                            Value) const {
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  auto tile = load.getTile().getDefiningOp<TileViewOp>();
  TileLayout layout(tile.getType());
  int64_t bytes = getCopyBytes(window.getBuffer().getType());
  int64_t width = bytes / layout.elementBytes;
  int64_t perRow = window.getType().getDimSize(1) / width;

  Value first = b.thread(),
        copies = b.index(window.getType().getDimSize(0) * perRow);
  b.loop(first, copies, b.index(b.getTeam().threads), [&](Int copy) {
    Int row = copy / perRow, column = copy % perRow * width;
    WindowElement source(b, window, {row, column});
    // A copy fills what it does not read with zeros. One that reads nothing
    // still needs a valid address.
    Int inside = source.isInside();
    Int rest =
        b.dim(source.buffer, static_cast<int64_t>(source.indices.size()) - 1) -
        source.indices.back();
    Value zero = b.index(0), count = inside.select(rest.min(width), zero);
    for (Value &index : MutableArrayRef(source.indices).take_back(2))
      index = inside.select(index, zero);
    Value to = viewTileBytes(
        b, tile,
        layout.getOffset(row + load.getRow(), column + load.getColumn()),
        width);
    nvgpu::DeviceAsyncCopyOp::create(
        b, nvgpu::DeviceAsyncTokenType::get(b.getContext()), to, zero,
        source.buffer, source.indices, b.getIndexAttr(width), count,
        /*bypassL1=*/bytes == TileLayout::kChunkBytes ? b.getUnitAttr()
                                                      : nullptr);
  });
}

void CpAsyncAttr::buildCommit(KernelBuilder &b, Value, Value barriers,
                              Value slot) const {
  ArriveAfterCopiesOp::create(b, barriers, slot);
}
