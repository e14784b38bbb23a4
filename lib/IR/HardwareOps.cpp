//===- HardwareOps.cpp - Verifiers of instructions ------------------------===//

#include "gemm/IR/Gemm.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/ScaleLayout.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult TensorMapOp::verify() {
  MemRefType buffer = getBuffer().getType(), box = getType().getTensor();
  if (!box.hasStaticShape() ||
      box.getRank() != buffer.getRank() + getRagged() ||
      box.getElementType() != buffer.getElementType() ||
      ((getLast() || getRagged()) && buffer.getRank() < 2) ||
      box.getRank() > kMaxTMATensorDimension)
    return emitOpError("needs a static box of the buffer's rank and type");
  return checkTensorMap(buffer, [&] { return emitOpError(); });
}

LogicalResult Im2colMapOp::verify() {
  MemRefType box = getType().getTensor();
  size_t rank = getOutputs().size(),
         others = getBuffer().getType().getRank() - rank;
  if (box.hasStaticShape() && box.getRank() == 2 && rank >= 1 && rank <= 3 &&
      getStrides().size() == rank && getLow().size() == rank &&
      (others == 2 || others == 3))
    return success();
  return emitOpError("needs a static box of pixels and channels, and one to "
                     "three spatial dimensions");
}

LogicalResult FragmentExtractOp::verify() {
  FragmentType fragment = getFragment().getType();
  if (getOffset() + getType().getNumElements() <= fragment.getSize() &&
      getType().getElementType() == fragment.getElementType())
    return success();
  return emitOpError() << "reads outside " << fragment;
}

LogicalResult FragmentWriteOp::verify() {
  if (getValues().getType() ==
      VectorType::get(getType().getSize(), getType().getElementType()))
    return success();
  return emitOpError() << "needs a value for each register of " << getType();
}

static LogicalResult verifyScaledTypes(Operation *op, Type a, Type b,
                                       Type scale) {
  if (canShareMma(a, b) && countInstructionScales(a, scale) > 0)
    return success();
  return op->emitOpError() << "cannot scale " << a << " and " << b << " by "
                           << scale;
}

LogicalResult ScaledMmaOp::verify() {
  return verifyScaledTypes(*this, getElementTypeOrSelf(getA()),
                           getElementTypeOrSelf(getB()), getScaleType());
}

LogicalResult Tcgen05MmaOp::verify() {
  constexpr int64_t kMaxColumns = 256;
  int64_t rows = getShape()[0], columns = getShape()[1];
  if ((rows != kTensorMemoryLanes && rows != kTensorMemoryLanes / 2) ||
      columns < 8 || columns > kMaxColumns || columns % 8 != 0)
    return emitOpError("needs 64 or 128 rows, and 8 to 256 columns in eights");
  if (getScales().size() != (getScaleType() ? 2 : 0) ||
      getFirstScale() >= ScaleLayout::kChunkScales)
    return emitOpError("needs scales for both operands or for neither, from "
                       "byte 0 to 3 on");
  if (std::optional<Type> scale = getScaleType())
    return verifyScaledTypes(*this, getAType(), getBType(), *scale);
  return success();
}

LogicalResult WgmmaDescriptorOp::verify() {
  constexpr int64_t kLimit = 1 << 18;
  for (int64_t bytes : {getLeading(), getStride()})
    if (bytes % TileLayout::kChunkBytes != 0 || bytes >= kLimit)
      return emitOpError() << "needs offsets that are multiples of 16 below "
                           << kLimit << ", not " << bytes;
  return SharedAttr::verify([&] { return emitOpError(); }, getSpan());
}
