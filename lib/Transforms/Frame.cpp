//===- Frame.cpp - Where a kernel's tile lies in each buffer --------------===//

#include "Frame.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

static MemRefType getBufferType(ShapedType tensor) {
  return MemRefType::get(tensor.getShape(), tensor.getElementType());
}

std::pair<Frame, Indexed> Frame::around(WindowOp window) {
  KernelBuilder host(window->getParentOfType<KernelOp>());
  Indexed buffer{window.getBuffer(), {}};
  auto order = llvm::to_vector(llvm::seq<int64_t>(buffer.getType().getRank()));
  if (auto view = buffer.value.getDefiningOp<ArrangeOp>()) {
    buffer.value = view.getBuffer();
    order.assign(view.getOrder().begin(), view.getOrder().end());
  }
  buffer.loops.assign(buffer.getType().getRank(), kNoLoop);

  Frame frame;
  for (auto [dimension, offset] : llvm::zip(order, window.getOffsets())) {
    if (dimension >= 0)
      buffer.loops[dimension] = static_cast<int>(frame.loops.size());
    frame.loops.push_back(
        {dimension >= 0 ? host.dim(buffer.value, dimension) : host.index(1),
         offset});
  }
  for (auto [loop, extent] :
       llvm::zip(llvm::reverse(frame.loops),
                 llvm::reverse(window.getType().getShape())))
    loop.extent = extent;
  return {frame, buffer};
}

Value gemm::wrapInTensor(KernelBuilder &b, Value buffer) {
  return bufferization::ToTensorOp::create(
      b, memref::getTensorTypeFromMemRefType(buffer.getType()), buffer,
      /*restrict=*/true, /*writable=*/false);
}

void Frame::setSize(KernelBuilder &host, int loop, Value size) {
  if (Value known = loops[loop].size)
    return host.require(host(size) == known, "the operands' sizes disagree");
  loops[loop].size = size;
  host.require(host(size) < kMaxDimension + 1,
               "a dimension is over the limit of 2^30");
}

static Value getBuffer(KernelBuilder &b, Value value) {
  auto tensor = dyn_cast<TensorType>(value.getType());
  if (!tensor)
    return value;
  if (auto wrap = value.getDefiningOp<bufferization::ToTensorOp>())
    return wrap.getBuffer();
  // Bufferization would copy a slice, to give it the identity layout.
  if (auto slice = value.getDefiningOp<tensor::ExtractSliceOp>()) {
    Value whole = getBuffer(b, slice.getSource());
    MemRefType type = memref::SubViewOp::inferRankReducedResultType(
        tensor.getShape(), cast<MemRefType>(whole.getType()),
        slice.getMixedOffsets(), slice.getMixedSizes(),
        slice.getMixedStrides());
    return memref::SubViewOp::create(b, type, whole, slice.getMixedOffsets(),
                                     slice.getMixedSizes(),
                                     slice.getMixedStrides());
  }
  return bufferization::ToBufferOp::create(b, getBufferType(tensor), value,
                                           /*read_only=*/true);
}

Indexed Frame::bind(KernelBuilder &host, Indexed operand) {
  operand.value = getBuffer(host, operand.value);
  for (auto [dimension, loop] : llvm::enumerate(operand.loops))
    if (loop != kNoLoop)
      setSize(host, loop,
              host.dim(operand.value, static_cast<int64_t>(dimension)));
  return operand;
}

Indexed Frame::allocate(KernelBuilder &host, Indexed tensor) const {
  SmallVector<Value> sizes;
  for (auto [loop, size] : llvm::zip(tensor.loops, tensor.getType().getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(loop == kNoLoop ? host.index(1) : loops[loop].size);
  tensor.value =
      memref::AllocOp::create(host, getBufferType(tensor.getType()), sizes);
  return tensor;
}

WindowOp Frame::buildWindow(KernelBuilder &b, const Indexed &buffer,
                            ArrayRef<int> tile) const {
  SmallVector<int> inOrder =
      llvm::filter_to_vector(buffer.loops, [&](int loop) {
        return loop != kNoLoop && !llvm::is_contained(tile, loop);
      });
  llvm::append_range(inOrder, tile);
  SmallVector<int64_t> order, shape;
  SmallVector<Value> offsets;
  for (int loop : inOrder) {
    order.push_back(buffer.uses(loop)
                        ? llvm::find(buffer.loops, loop) - buffer.loops.begin()
                        : -1);
    offsets.push_back(loops[loop].offset);
  }
  for (int loop : tile)
    shape.push_back(loops[loop].extent);

  KernelBuilder host(b.getKernel());
  auto type = MemRefType::get(shape, buffer.getType().getElementType(),
                              MemRefLayoutAttrInterface(),
                              ClippedAttr::get(b.getContext()));
  return WindowOp::create(b, type, host.arrange(buffer.value, order), offsets);
}
