//===- Constants.cpp - Constant weights in another layout -----------------===//

#include "Constants.h"
#include "Transforms/Tile/Frame.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

ArrayRef<char> gemm::getConstantBytes(Attribute constant) {
  ArrayRef<char> bytes;
  if (auto resource = dyn_cast<DenseResourceElementsAttr>(constant))
    bytes = resource.getData();
  else if (auto dense = dyn_cast<DenseIntOrFPElementsAttr>(constant))
    bytes = dense.getRawData();
  else
    return {};
  ShapedType type = cast<ElementsAttr>(constant).getShapedType();
  int64_t bits =
      type.getElementType().isIntOrFloat() ? type.getElementTypeBitWidth() : 0;
  bool isWhole = bits % 8 == 0 && static_cast<int64_t>(bytes.size()) ==
                                      type.getNumElements() * bits / 8;
  return isWhole ? bytes : ArrayRef<char>();
}

/// The bytes of the constant that the strides and offset of `view` refer to.
static ArrayRef<char> findBytes(Value view) {
  while (isa_and_present<ArrangeOp, memref::SubViewOp, memref::ExpandShapeOp,
                         memref::CollapseShapeOp>(view.getDefiningOp()))
    view = view.getDefiningOp()->getOperand(0);
  auto wrap = view.getDefiningOp<bufferization::ToBufferOp>();
  if (!wrap || !wrap.getReadOnly() ||
      !cast<MemRefType>(view.getType()).getLayout().isIdentity())
    return {};
  Value tensor = wrap.getTensor();
  while (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
      tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  Attribute constant;
  return matchPattern(tensor, m_Constant(&constant))
             ? getConstantBytes(constant)
             : ArrayRef<char>();
}

Value gemm::copyIfConstant(KernelBuilder &host, Value view, int64_t columns) {
  auto type = cast<MemRefType>(view.getType());
  ArrayRef<char> source = findBytes(view);
  if (source.empty() || !type.hasStaticShape() || type.getNumElements() == 0)
    return nullptr;
  auto [strides, offset] = type.getStridesAndOffset();
  if (!ShapedType::isStaticShape(strides) || ShapedType::isDynamic(offset))
    return nullptr;

  SmallVector<int64_t> shape(type.getShape());
  int64_t bytes = getElementBytes(type), used = shape.pop_back_val(),
          step = strides.pop_back_val(), rows = computeProduct(shape);
  SmallVector<int64_t> basis = computeSuffixProduct(shape);
  std::vector<char> copy(rows * columns * bytes);
  for (int64_t row = 0; row < rows; ++row) {
    int64_t first = offset + linearize(delinearize(row, basis), strides);
    for (int64_t i = 0; i < used; ++i)
      std::memcpy(&copy[(row * columns + i) * bytes],
                  &source[(first + i * step) * bytes], bytes);
  }
  shape.push_back(columns);
  auto elements = DenseElementsAttr::getFromRawBuffer(
      RankedTensorType::get(shape, type.getElementType()), copy);
  return getBuffer(host, arith::ConstantOp::create(host, elements));
}
