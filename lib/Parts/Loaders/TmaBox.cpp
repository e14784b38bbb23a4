//===- TmaBox.cpp - What TMA loads, prefetches and stores share -----------===//

#include "gemm/Parts/TmaBox.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

static nvgpu::TensorMapSwizzleKind getSwizzleKind(int64_t span) {
  switch (span) {
  case 128:
    return nvgpu::TensorMapSwizzleKind::SWIZZLE_128B;
  case 64:
    return nvgpu::TensorMapSwizzleKind::SWIZZLE_64B;
  case 32:
    return nvgpu::TensorMapSwizzleKind::SWIZZLE_32B;
  default:
    return nvgpu::TensorMapSwizzleKind::SWIZZLE_NONE;
  }
}

MemRefType TmaBox::getType() const {
  MemRefType buffer = getWindow().getBuffer().getType();
  // The box has a leading 1 for each outer dimension of its tensor map. A
  // ragged map has one dimension more than its buffer (see gemm.tensor_map),
  // and the box of a gemm.im2col_map is always 2-D.
  SmallVector<int64_t> shape(isVirtual(getWindow().getBuffer())
                                 ? 0
                                 : buffer.getRank() - 2 + isRagged(),
                             1);
  shape.append({rows, span / getElementBytes(buffer)});
  return MemRefType::get(shape, buffer.getElementType(), AffineMap(),
                         kSharedSpace);
}

/// Whether `op` creates a tensor map of `type` that `kernel` already uses.
static bool isReusableMap(Operation *op, KernelOp kernel, Type type) {
  return op->getResult(0).getType() == type &&
         llvm::any_of(op->getUsers(), [&](Operation *user) {
           return kernel->isAncestor(user);
         });
}

Value TmaBox::findOrCreateMap(
    KernelBuilder &inside, function_ref<bool(Operation *)> matches,
    function_ref<Value(KernelBuilder &, Type, Value)> create) const {
  KernelOp kernel = inside.getKernel();
  Value buffer = getStorage(getWindow().getBuffer());
  auto type = nvgpu::TensorMapDescriptorType::get(
      kernel.getContext(), getType(), getSwizzleKind(span),
      kernel->hasAttr(kWideFetchAttrName)
          ? nvgpu::TensorMapL2PromoKind::L2PROMO_256B
          : nvgpu::TensorMapL2PromoKind::L2PROMO_128B,
      nvgpu::TensorMapOOBKind::OOB_ZERO,
      nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE);
  // Look for a map to reuse. A kernel's maps are created directly before it.
  for (Operation *user = kernel->getPrevNode();
       isa_and_present<TensorMapOp, Im2colMapOp>(user);
       user = user->getPrevNode()) {

    if (user->getOperand(0) == buffer && isReusableMap(user, kernel, type) &&
        user->hasAttr(kRoundsToTf32AttrName) == roundsToTf32 && matches(user))
      return user->getResult(0);
  }

  KernelBuilder b(kernel);
  Value map = create(b, type, buffer);
  if (roundsToTf32)
    map.getDefiningOp()->setAttr(kRoundsToTf32AttrName, b.getUnitAttr());
  b.setInsertionPointToStart(kernel.getBody());
  // The first warp is busy with the barriers, so the last one fetches the maps.
  b.when(b.thread() == std::max<int64_t>(kernel.getThreads() - kWarpThreads, 0),
         [&] { nvgpu::TmaPrefetchOp::create(b, map, Value()); });
  return map;
}

Value TmaBox::getMap(KernelBuilder &b, bool last) const {
  return findOrCreateMap(
      b,
      [&](Operation *op) {
        auto map = dyn_cast<TensorMapOp>(op);
        return map && map.getLast() == last;
      },
      [&](KernelBuilder &host, Type type, Value buffer) -> Value {
        return TensorMapOp::create(host, type, buffer, last, isRagged());
      });
}

Value TmaBox::getTrimmedMap(KernelBuilder &b) const {
  Value whole = getMap(b);
  return hasRow(b, rows - 1).select(whole, getMap(b, /*last=*/true));
}

Int TmaBox::hasRow(KernelBuilder &b, int64_t number) const {
  int64_t dimension = getWindow().getBuffer().getType().getRank() - 2;
  Int position = b(row) + getWindow().getOffsets()[dimension] + number;
  return position < b.dim(getWindow().getBuffer(), dimension);
}

SmallVector<Value> TmaBox::getCoordinates(KernelBuilder &b) const {
  SmallVector<Value> corner =
      llvm::to_vector(llvm::reverse(getWindow().getOffsets()));
  corner[0] = b(column) + corner[0];
  Int first = b(row) + corner[1];
  corner[1] = first;
  if (isRagged()) {
    // A ragged map hides rows past the window's end by shifting the box; see
    // gemm.tensor_map.
    Int inside = (first.max(getWindow().getEnd()) - first).min(rows);
    corner[1] = b.index(rows) - inside;
    corner.insert(&corner[1] + 1, first + inside);
  }
  return corner;
}

Value TmaBox::viewIn(KernelBuilder &b, TileViewOp tile, Int tileRow,
                     Int tileColumn) const {
  return viewTileBytes(
      b, tile, TileLayout(tile.getType()).getPlainOffset(tileRow, tileColumn),
      getType().getShape());
}

void gemm::forEachBox(KernelBuilder &b, WindowOp window, int64_t span,
                      function_ref<void(const TmaBox &)> visit) {
  MemRefType type = window.getType();
  // Use the tallest box that divides the window's rows. Its height stays a
  // multiple of 8 rows, the period of the swizzle.
  int64_t rows = std::min<int64_t>(type.getDimSize(0), kMaxTMADimension);
  while (type.getDimSize(0) % rows != 0)
    rows -= TileLayout::kRowPeriod;
  for (int64_t column = 0; column < type.getDimSize(1);
       column += span / getElementBytes(type))
    for (int64_t row = 0; row < type.getDimSize(0); row += rows)
      visit({window, b.index(row), b.index(column), rows, span});
}

void gemm::forEachBox(KernelBuilder &b, AsyncLoadOp load,
                      function_ref<void(const TmaBox &)> visit) {
  forEachBox(b, load.getWindow().getDefiningOp<WindowOp>(),
             TileLayout(load.getTile().getType()).span, [&](TmaBox box) {
               box.roundsToTf32 = load->hasAttr(kRoundsToTf32AttrName);
               visit(box);
             });
}
