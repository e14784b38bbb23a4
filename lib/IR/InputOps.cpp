//===- InputOps.cpp - Verifiers of the ops in InputOps.td -----------------===//

#include "gemm/IR/Gemm.h"

using namespace mlir;
using namespace mlir::gemm;

static LogicalResult verifyResultShape(Operation *op,
                                       ArrayRef<int64_t> expected) {
  auto result = cast<ShapedType>(op->getResult(0).getType());
  if (result.hasRank() && result.getShape() == expected)
    return success();
  return op->emitOpError() << "must return " << result.clone(expected)
                           << ", not " << result;
}

static bool areRankedAlike(Operation *op, TypeRange operands) {
  Type result = op->getResult(0).getType();
  return isa<RankedTensorType, MemRefType>(result) &&
         llvm::all_of(operands, [&](Type type) {
           return type.getTypeID() == result.getTypeID();
         });
}

LogicalResult ByGroupOp::verify() {
  if (getExperts() && failed(verifyCompatibleShape(getExperts().getType(),
                                                   getOffsets().getType())))
    return emitOpError("needs as many experts as offsets");
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (getType().getRank() > 0)
    shape[0] = getType().getDimSize(0);
  if (failed(verifyResultShape(*this, shape)))
    return failure();
  if (getType().isDynamicDim(0) != static_cast<bool>(getRows()))
    return emitOpError(
        "takes rows(...) if, and only if, their number is dynamic");
  return success();
}

LogicalResult SplitGroupsOp::verify() {
  SmallVector<int64_t> shape(getOffsets().getType().getShape());
  llvm::append_range(shape, getSource().getType().getShape());
  return verifyResultShape(*this, shape);
}

LogicalResult GatherOp::verify() {
  auto source = cast<ShapedType>(getSource().getType()),
       rows = cast<ShapedType>(getRows().getType());
  if (!areRankedAlike(*this, getOperandTypes()) || source.getRank() != 2 ||
      rows.getRank() != 1 || !source.getElementType().isIntOrFloat())
    return emitOpError("needs a matrix of numbers and a vector of indices");
  return verifyResultShape(*this, {rows.getDimSize(0), source.getDimSize(1)});
}

LogicalResult PutOp::verify() {
  SmallVector<int64_t> shape(getType().getShape());
  shape[0] = getRows().getType().getDimSize(0);
  if (failed(verifyCompatibleShape(shape, getSource().getType().getShape())))
    return emitOpError() << "needs a source of " << getType().clone(shape)
                         << ", not " << getSource().getType();
  return success();
}

LogicalResult ScaleOp::verify() {
  ArrayRef<int64_t> sizes = getSource().getType().getShape();
  if (getBlock().size() != sizes.size())
    return emitOpError() << "needs a block of " << sizes.size()
                         << " dimensions, not " << getBlock().size();
  SmallVector<int64_t> blocks;
  for (auto [size, side] : llvm::zip(sizes, getBlock()))
    blocks.push_back(ShapedType::isDynamic(size)
                         ? size
                         : llvm::divideCeilSigned(size, side));
  if (failed(verifyCompatibleShape(blocks, getScales().getType().getShape())))
    return emitOpError() << "needs scales of "
                         << getScales().getType().clone(blocks) << ", not "
                         << getScales().getType();
  return success();
}

LogicalResult UnpackOp::verify() {
  SmallVector<int64_t> shape(getSource().getType().getShape());
  if (ShapedType::isDynamic(shape.back()))
    return emitOpError("needs a static last dimension");
  if (getInterleaved() && shape.back() % 16 != 0)
    return emitOpError("needs rows in multiples of 16 bytes to interleave");
  shape.back() *= 2;
  return verifyResultShape(*this, shape);
}

LogicalResult PatchesOp::verify() {
  size_t rank = getStrides().size();
  if (areRankedAlike(*this, getImage().getType()) && rank >= 1 && rank <= 3 &&
      llvm::all_equal({rank, getOutputs().size(), getDilations().size(),
                       getLow().size(), getHigh().size()}) &&
      getImage().getType().getRank() == getType().getRank() &&
      (getGroupRank() == 0 || getGroupRank() == 1) &&
      ShapedType::isStaticShape(getFilter()))
    return success();
  return emitOpError("needs one to three spatial dimensions in all its "
                     "operands, and a static filter");
}
