//===- Frame.cpp - Where a kernel's tile lies in each buffer --------------===//

#include "Frame.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::gemm;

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
  if (window.getEnd())
    frame.loops.end()[-2].end = window.getEnd();
  return {frame, buffer};
}

void gemm::overlapWithNeighbours(KernelOp kernel) {
  if (!getChip(kernel).has(Feature::DependentLaunch))
    return;
  kernel.setDependent(true);
  KernelBuilder b(kernel);
  b.setInsertionPointToStart(kernel.getBody());
  DependencySignalOp::create(b);
  DependencyWaitOp::create(b);
}

Value gemm::allocateLike(KernelBuilder &b, Value shaped) {
  auto type = cast<ShapedType>(shaped.getType());
  SmallVector<Value> sizes;
  for (int64_t i = 0; i < type.getRank(); ++i)
    if (type.isDynamicDim(i))
      sizes.push_back(b.dim(shaped, i));
  return memref::AllocOp::create(
      b, MemRefType::get(type.getShape(), type.getElementType()), sizes);
}

Value gemm::allocateShared(KernelBuilder &b, ArrayRef<int64_t> shape,
                           Type element) {
  auto type = MemRefType::get(shape, element, AffineMap(), kSharedSpace);
  Value bytes = memref::AllocOp::create(
      b, MemRefType::get({type.getNumElements() * getElementBytes(type)},
                         b.getI8Type(), AffineMap(), kSharedSpace));
  return memref::ViewOp::create(b, type, bytes, b.index(0), ValueRange());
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

Value gemm::getBuffer(KernelBuilder &b, Value value) {
  auto tensor = dyn_cast<TensorType>(value.getType());
  if (!tensor)
    return value;
  if (auto wrap = value.getDefiningOp<bufferization::ToTensorOp>())
    return wrap.getBuffer();
  // Turn a slice into a subview here, because bufferization would copy the
  // slice to give it the identity layout.
  if (auto slice = value.getDefiningOp<tensor::ExtractSliceOp>()) {
    Value whole = getBuffer(b, slice.getSource());
    return memref::SubViewOp::create(
        b, getBufferType(value), whole, slice.getMixedOffsets(),
        slice.getMixedSizes(), slice.getMixedStrides());
  }
  if (auto reshape = value.getDefiningOp<tensor::ExpandShapeOp>();
      reshape && !getBufferType(value).getLayout().isIdentity())
    return memref::ExpandShapeOp::create(
        b, getBufferType(value), getBuffer(b, reshape.getSrc()),
        reshape.getReassociationIndices(), reshape.getMixedOutputShape());
  return bufferization::ToBufferOp::create(b, getBufferType(value), value,
                                           /*read_only=*/true);
}

Value gemm::getVirtualBuffer(KernelBuilder &b, Value value) {
  if (isa<MemRefType>(value.getType()))
    return value;
  IRMapping buffers;
  Operation *op = value.getDefiningOp();
  for (Value operand : op->getOperands()) {
    auto transpose = operand.getDefiningOp<linalg::TransposeOp>();
    buffers.map(operand,
                transpose && cast<VirtualSource>(op).canReplaceStorage()
                    ? b.arrange(getBuffer(b, transpose.getInput()),
                                transpose.getPermutation())
                    : getBuffer(b, operand));
  }
  Value view = b.clone(*op, buffers)->getResult(0);
  view.setType(getBufferType(value));
  return view;
}

Indexed Frame::bind(KernelBuilder &host, Indexed operand) {
  operand.value = getBuffer(host, operand.value);
  for (auto [dimension, loop] : llvm::enumerate(operand.loops))
    if (loop != kNoLoop)
      setSize(host, loop,
              host.dim(operand.value, static_cast<int64_t>(dimension)));
  return operand;
}

void Frame::bind(KernelBuilder &host, BlockScales &blocked) {
  blocked.value = getBuffer(host, blocked.value);
  for (auto [size, loop, block] :
       llvm::zip(host.dims(blocked.value), blocked.loops, blocked.block)) {
    if (loop != kNoLoop && block == 1)
      setSize(host, loop, size);
    else if (loop != kNoLoop)
      host.require(host(loops[loop].size).ceilDiv(block) == size,
                   "the scales do not have the size of their operand");
  }
}

Indexed Frame::allocate(KernelBuilder &host, Indexed tensor) const {
  SmallVector<Value> sizes;
  for (auto [loop, size] : llvm::zip(tensor.loops, tensor.getType().getShape()))
    if (ShapedType::isDynamic(size))
      sizes.push_back(loop == kNoLoop ? host.index(1) : loops[loop].size);
  tensor.value = memref::AllocOp::create(
      host,
      MemRefType::get(tensor.getType().getShape(),
                      tensor.getType().getElementType()),
      sizes);
  return tensor;
}

Indexed Frame::arrange(KernelBuilder &host, const Indexed &buffer,
                       ArrayRef<int> last) {
  SmallVector<int> inOrder =
      llvm::filter_to_vector(buffer.loops, [&](int loop) {
        return loop != kNoLoop && !llvm::is_contained(last, loop);
      });
  llvm::append_range(inOrder, last);
  SmallVector<int64_t> order;
  for (int loop : inOrder)
    order.push_back(buffer.uses(loop)
                        ? llvm::find(buffer.loops, loop) - buffer.loops.begin()
                        : -1);
  return {host.arrange(buffer.value, order), inOrder};
}

WindowOp Frame::buildWindow(KernelBuilder &b, const Indexed &buffer,
                            ArrayRef<int> tile, bool masked) const {
  KernelBuilder host(b.getKernel());
  Indexed view = arrange(host, buffer, tile);
  auto offsets = llvm::map_to_vector(
      view.loops, [&](int loop) { return loops[loop].offset; });
  auto shape =
      llvm::map_to_vector(tile, [&](int loop) { return loops[loop].extent; });
  auto type = MemRefType::get(shape, buffer.getType().getElementType(),
                              MemRefLayoutAttrInterface(),
                              ClippedAttr::get(b.getContext()));
  return WindowOp::create(b, type, view.value, offsets,
                          masked ? loops[tile[0]].end : nullptr);
}
