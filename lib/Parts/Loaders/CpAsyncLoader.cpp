//===- CpAsyncLoader.cpp - Loads by cp.async from every thread ------------===//

#include "Loaders.h"
#include "Parts/Registration.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/WindowElement.h"
#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kNarrowestCopy = 4;
/// The most copies per thread that are unrolled. Each unrolled copy keeps its
/// address in registers across the K loop.
constexpr int64_t kMaxUnrolledCopies = 16;

/// The widest copy, in bytes, that is known to be aligned in every row of
/// `buffer`; 0 if the rows are not contiguous.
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
  // In a dense buffer every stride, even a dynamic one, is a multiple of the
  // row length.
  if (buffer.getLayout().isIdentity())
    strides.assign(strides.size(), buffer.getShape().back());
  for (auto [size, stride] : llvm::zip(buffer.getShape().drop_back(), strides))
    if (size != 1)
      divide(stride);
  return bytes;
}

static LogicalResult checkRows(MemRefType buffer, EmitError emitError) {
  if (getCopyBytes(buffer) >= kNarrowestCopy && buffer.isLastDimUnitStride())
    return success();
  return emitError()
         << "cp.async cannot reach " << buffer
         << ": its rows must be contiguous and known to start at multiples of "
         << kNarrowestCopy << " bytes";
}

/// Builds one cp.async of `width` elements from `source` to the buffer and
/// index `to`. Elements beyond the source's edge are filled with zeros.
static void buildCopy(KernelBuilder &b, WindowElement source,
                      std::pair<Value, Value> to, int64_t width,
                      EvictionAttr hint) {
  // A copy of 0 bytes still needs a valid address, so out-of-range indices
  // become 0. Each index is tested separately, so that loop-invariant tests can
  // be hoisted out of the K loop.
  Value zero = b.index(0);
  size_t last = source.indices.size() - 1;
  Int size = b.dim(source.buffer, static_cast<int64_t>(last));
  Int count =
      (size.max(source.indices[last]) - source.indices[last]).min(width);
  // If the row length is a multiple of `width`, a copy is either full or empty.
  // Saying so lets ptxas generate much shorter code.
  if (int64_t known =
          cast<ShapedType>(source.buffer.getType()).getShape().back();
      ShapedType::isStatic(known) && known % width == 0)
    count = source.isInside(last).select(b.index(width), zero);
  Int hasRow = source.exists();
  for (size_t i = source.firstClipped; i <= last; ++i) {
    Int inside = source.isInside(i);
    source.indices[i] = inside.select(source.indices[i], zero);
    if (i < last)
      hasRow = inside & hasRow;
  }
  bool isWhole =
      width * getElementBytes(cast<ShapedType>(to.first.getType())) ==
      TileLayout::kChunkBytes;
  auto copy = nvgpu::DeviceAsyncCopyOp::create(
      b, nvgpu::DeviceAsyncTokenType::get(b.getContext()), to.first, to.second,
      source.buffer, source.indices, b.getIndexAttr(width),
      hasRow.select(count, zero),
      /*bypassL1=*/isWhole ? b.getUnitAttr() : nullptr);
  if (hint)
    copy->setAttr(kEvictionAttrName, hint);
}

static void buildThreadCopies(KernelBuilder &b, AsyncLoadOp load) {
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  auto tile = load.getTile().getDefiningOp<TileViewOp>();
  TileLayout layout(tile.getType());
  Value storage = getStorage(window.getBuffer());
  int64_t bytes = storage.getDefiningOp<AlignedRowsOp>()
                      ? TileLayout::kChunkBytes
                      : getCopyBytes(cast<MemRefType>(storage.getType()));
  int64_t width = bytes / layout.elementBytes, threads = b.getTeam().threads;
  int64_t rows = window.getType().getDimSize(0),
          perRow = window.getType().getDimSize(1) / width;
  auto copy = [&](Int row, int64_t down, Int column) {
    Int inTile = row + load.getRow();
    auto to = locateInTile(b, tile, inTile, down, column + load.getColumn(), 0);
    buildCopy(b, WindowElement(b, window, {row + down, column}), to, width,
              load.getEvictionAttr());
  };

  Int thread = b.thread();
  // The producer role has too few registers to keep the image positions of many
  // pixels, so its copies of convolution patches are not unrolled.
  auto source = window.getBuffer().getDefiningOp<VirtualSource>();
  bool lacksRegisters =
      source && source.hasTaps() && load->getParentOfType<RoleOp>();
  if (lacksRegisters || threads % perRow != 0 || rows * perRow % threads != 0 ||
      rows * perRow > threads * kMaxUnrolledCopies) {
    Value copies = b.index(rows * perRow);
    return b.loop(thread, copies, b.index(threads), [&](Int number) {
      Int row = number / perRow;
      copy(row, 0, number % perRow * width);
    });
  }
  Int first = thread / perRow, column = thread % perRow * width;
  for (int64_t row = 0; row < rows; row += threads / perRow)
    copy(first, row, column);
}

namespace {
struct CpAsyncLoader : Loader::ExternalModel<CpAsyncLoader, CpAsyncAttr> {
  Feature getRequiredFeature(Attribute) const { return Feature::CpAsync; }

  LogicalResult checkLoad(Attribute, MemRefType buffer,
                          EmitError emitError) const {
    return checkRows(buffer, emitError);
  }
  bool trustsAlignedRows(Attribute) const { return true; }
  bool canAddress(Attribute, Value) const { return true; }
  Loader adaptTo(Attribute self, Value) const { return cast<Loader>(self); }
  Loader getDenseLoader(Attribute self) const { return cast<Loader>(self); }

  bool takesCacheHints(Attribute) const { return true; }
  void buildLoad(Attribute, KernelBuilder &b, AsyncLoadOp &load, Value,
                 Value) const {
    buildThreadCopies(b, load);
  }
  LogicalResult planTransfer(Attribute, linalg::CopyOp copy,
                             std::unique_ptr<Transfer> &transfer,
                             EmitError emitError) const {
    return planCpAsync(copy, transfer, emitError);
  }

  void buildCommit(Attribute, KernelBuilder &b, Value, Value barriers,
                   Value slot) const {
    ArriveAfterCopiesOp::create(b, barriers, slot);
  }
};
} // namespace

void gemm::attachCpAsyncLoader(MLIRContext &context) {
  CpAsyncAttr::attachInterface<CpAsyncLoader>(context);
}
