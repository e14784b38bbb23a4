//===- Views.cpp - Views of global buffers --------------------------------===//

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

bool gemm::isVirtual(Value buffer) {
  return isa_and_present<VirtualSource>(buffer.getDefiningOp());
}

Value gemm::getStorage(Value buffer) {
  return isVirtual(buffer) ? buffer.getDefiningOp()->getOperand(0) : buffer;
}

Value gemm::getBaseBuffer(Value value) {
  value = getStorage(value);
  if (auto view = value.getDefiningOp<ViewLikeOpInterface>())
    return getBaseBuffer(view.getViewSource());
  if (auto view = value.getDefiningOp<memref::TransposeOp>())
    return getBaseBuffer(view.getIn());
  return value;
}

Value gemm::getOffsetBase(Value view) {
  while (view != getBaseBuffer(view) && !view.getDefiningOp<memref::ViewOp>())
    view = view.getDefiningOp()->getOperand(0);
  return view;
}

SmallVector<TilePart, 2> gemm::getTileWindows(Value tile) {
  if (auto window = tile.getDefiningOp<WindowOp>())
    return {{window}};
  auto join = tile.getDefiningOp<JoinOp>();
  if (!join)
    return {};
  auto first = join.getFirst().getDefiningOp<WindowOp>(),
       second = join.getSecond().getDefiningOp<WindowOp>();
  if (!first || !second)
    return {};
  auto getShift = [&](unsigned i) {
    return join.getType().getDimSize(i) - first.getType().getDimSize(i);
  };
  return {{first}, {second, getShift(0), getShift(1)}};
}

MemRefType ArrangeOp::inferType(MemRefType buffer, ArrayRef<int64_t> order) {
  auto [oldStrides, offset] = buffer.getStridesAndOffset();
  SmallVector<int64_t> shape, strides;
  for (int64_t from : order) {
    shape.push_back(from < 0 ? 1 : buffer.getDimSize(from));
    strides.push_back(from < 0 ? 1 : oldStrides[from]);
  }
  return MemRefType::get(
      shape, buffer.getElementType(),
      StridedLayoutAttr::get(buffer.getContext(), offset, strides));
}

Int KernelBuilder::dim(Value buffer, int64_t dimension) {
  if (auto view = buffer.getDefiningOp<ArrangeOp>();
      view && view.getOrder()[dimension] >= 0)
    return dim(view.getBuffer(), view.getOrder()[dimension]);
  if (auto view = buffer.getDefiningOp<AlignedRowsOp>())
    return dim(view.getBuffer(), dimension);
  auto type = cast<ShapedType>(buffer.getType());
  if (!type.isDynamicDim(dimension))
    return index(type.getDimSize(dimension));
  if (auto source = buffer.getDefiningOp<VirtualSource>())
    return {*this, source.buildDim(*this, dimension)};
  if (isa<TensorType>(type))
    return {*this, createOrFold<tensor::DimOp>(buffer, dimension)};
  return {*this, createOrFold<memref::DimOp>(buffer, dimension)};
}

SmallVector<Value> KernelBuilder::dims(Value buffer) {
  return llvm::map_to_vector(
      llvm::seq(cast<ShapedType>(buffer.getType()).getRank()),
      [&](int64_t i) -> Value { return dim(buffer, i); });
}

Value KernelBuilder::prefix(Value buffer, ArrayRef<Value> sizes) {
  // MLIR allows no subview of a buffer that has no elements.
  if (llvm::is_contained(cast<MemRefType>(buffer.getType()).getShape(), 0))
    return buffer;
  return memref::SubViewOp::create(
      *this, buffer, SmallVector<OpFoldResult>(sizes.size(), getIndexAttr(0)),
      getAsOpFoldResult(sizes),
      SmallVector<OpFoldResult>(sizes.size(), getIndexAttr(1)));
}

Value KernelBuilder::arrange(Value buffer, ArrayRef<int64_t> order) {
  auto type = cast<MemRefType>(buffer.getType());
  if (llvm::equal(order, llvm::seq(type.getRank())))
    return buffer;
  return ArrangeOp::create(*this, ArrangeOp::inferType(type, order), buffer,
                           order);
}

Value KernelBuilder::hideLayout(Value buffer) {
  auto type = cast<BaseMemRefType>(buffer.getType());
  int64_t ones[] = {1, 1};
  Value first = memref::ReinterpretCastOp::create(
      *this,
      MemRefType::get(ones, type.getElementType(), AffineMap(),
                      type.getMemorySpace()),
      buffer, /*offset=*/0, ones, ones);
  // A transpose is the only view that no fold looks through.
  return memref::TransposeOp::create(
      *this, first,
      AffineMapAttr::get(
          AffineMap::getPermutationMap(ArrayRef<int64_t>{1, 0}, getContext())));
}

Value KernelBuilder::subwindow(WindowOp window, ArrayRef<Value> shift,
                               ArrayRef<int64_t> shape) {
  SmallVector<Value> offsets = window.getOffsets();
  for (auto [offset, by] :
       llvm::zip(MutableArrayRef(offsets).take_back(shift.size()), shift))
    offset = (*this)(offset) + by;
  return WindowOp::create(*this, window.getType().clone(shape),
                          window.getBuffer(), offsets, window.getEnd());
}

Value KernelBuilder::slice(Value values, int64_t first, int64_t count) {
  return vector::ShuffleOp::create(
      *this, values, values, llvm::to_vector(llvm::seq(first, first + count)));
}
