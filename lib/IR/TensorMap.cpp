//===- TensorMap.cpp - What TMA loads and stores share --------------------===//

#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kTmaStrideLimit = int64_t(1) << 40;

LogicalResult gemm::checkTensorMap(MemRefType buffer, EmitError emitError) {
  auto refuse = [&] {
    return emitError() << "TMA cannot reach " << buffer << ": ";
  };
  if (buffer.getRank() < 1 || buffer.getRank() > kMaxTMATensorDimension)
    return refuse() << "it takes 1 to " << kMaxTMATensorDimension
                    << " dimensions";
  if (!buffer.getElementType().isIntOrIndexOrFloat())
    return refuse() << "its elements are not plain numbers";
  if (llvm::is_contained(buffer.getShape(), 0))
    return success();

  auto [strides, offset] = buffer.getStridesAndOffset();
  int64_t bytes = getElementBytes(buffer);
  if (strides.back() != 1 && ShapedType::isStatic(strides.back()) &&
      buffer.getShape().back() != 1)
    return refuse() << "its rows are not contiguous";
  if (ShapedType::isStatic(offset) && offset * bytes % kTmaAlignment != 0)
    return refuse() << "it starts " << offset * bytes
                    << " bytes into its buffer, not at a multiple of 16";
  for (auto [size, stride] :
       llvm::zip(buffer.getShape().drop_back(), strides)) {
    if (size == 1 || ShapedType::isDynamic(stride))
      continue;
    if (stride <= 0 || stride >= kTmaStrideLimit / bytes)
      return refuse() << "a stride must be positive and under 2^40 bytes";
    if (stride * bytes % kTmaAlignment != 0) {
      InFlightDiagnostic error = refuse();
      error << "its rows are " << stride * bytes
            << " bytes apart, not a multiple of 16";
      return error << "; repack_operands copies such an operand";
    }
  }
  return success();
}

Int gemm::buildTensorMapCheck(KernelBuilder &b, Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  bool isPossible = passes(b.getContext(), [&](EmitError error) {
    return checkTensorMap(type, error);
  });
  Int usable = b.constant(b.getI1Type(), isPossible ? -1 : 0);
  if (!isPossible || llvm::is_contained(type.getShape(), 0))
    return usable;

  auto [strides, offset] = type.getStridesAndOffset();
  auto layout = memref::ExtractStridedMetadataOp::create(b, buffer);
  int64_t bytes = getElementBytes(type), step = kTmaAlignment / bytes;
  for (auto [i, stride] : llvm::enumerate(layout.getStrides())) {
    // The strides of a dense buffer are multiples of the one of its rows.
    if (ShapedType::isStatic(strides[i]) || type.getDimSize(i) == 1 ||
        (type.getLayout().isIdentity() &&
         ShapedType::isStatic(type.getShape().back()) &&
         type.getShape().back() % step == 0))
      continue;
    Int fits = i + 1 == strides.size()
                   ? b(stride) == 1
                   : (b(stride) % step == 0) &
                         (b(stride) - 1 < kTmaStrideLimit / bytes - 1);
    usable = fits & usable;
  }
  // A buffer with a static offset has an aligned base, unless a view moves it.
  if (ShapedType::isDynamic(offset) ||
      getOffsetBase(buffer) != getBaseBuffer(buffer)) {
    Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
    usable =
        ((b(layout.getOffset()) * bytes + base) % kTmaAlignment == 0) & usable;
  }
  return usable;
}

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
  // See gemm.tensor_map for ragged maps, and gemm.im2col_map.
  SmallVector<int64_t> shape(isVirtual(getWindow().getBuffer())
                                 ? 0
                                 : buffer.getRank() - 2 + isRagged(),
                             1);
  shape.append({rows, span / getElementBytes(buffer)});
  return MemRefType::get(shape, buffer.getElementType(), AffineMap(),
                         kSharedSpace);
}

/// Whether `op` is a map of this type that `kernel` already uses.
static bool serves(Operation *op, KernelOp kernel, Type type) {
  return op->getResult(0).getType() == type &&
         llvm::any_of(op->getUsers(), [&](Operation *user) {
           return kernel->isAncestor(user);
         });
}

Value TmaBox::getMap(KernelBuilder &inside, bool last) const {
  KernelOp kernel = inside.getKernel();
  auto patches = getWindow().getBuffer().getDefiningOp<PatchesOp>();
  Value buffer = getStorage(getWindow().getBuffer());
  auto type = nvgpu::TensorMapDescriptorType::get(
      kernel.getContext(), getType(), getSwizzleKind(span),
      kernel->hasAttr(kWideFetchAttrName)
          ? nvgpu::TensorMapL2PromoKind::L2PROMO_256B
          : nvgpu::TensorMapL2PromoKind::L2PROMO_128B,
      nvgpu::TensorMapOOBKind::OOB_ZERO,
      nvgpu::TensorMapInterleaveKind::INTERLEAVE_NONE);
  // The maps of a kernel stand just before it.
  for (Operation *user = kernel->getPrevNode();
       isa_and_present<TensorMapOp, Im2colMapOp>(user);
       user = user->getPrevNode()) {
    auto tiled = dyn_cast<TensorMapOp>(user);
    if (user->getOperand(0) == buffer && serves(user, kernel, type) &&
        user->hasAttr(kRoundsToTf32AttrName) == roundsToTf32 &&
        (patches ? !tiled : tiled && tiled.getLast() == last))
      return user->getResult(0);
  }

  KernelBuilder b(kernel);
  Value map =
      patches
          ? Value(Im2colMapOp::create(b, type, buffer, patches.getOutputs(),
                                      patches.getStrides(), patches.getLow()))
          : TensorMapOp::create(b, type, buffer, last, isRagged());
  if (roundsToTf32)
    map.getDefiningOp()->setAttr(kRoundsToTf32AttrName, b.getUnitAttr());
  b.setInsertionPointToStart(kernel.getBody());
  b.asLeader([&] { nvgpu::TmaPrefetchOp::create(b, map, Value()); });
  return map;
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
  // The tallest box that divides the rows and keeps the swizzle in step.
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
