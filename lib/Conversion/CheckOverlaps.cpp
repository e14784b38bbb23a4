//===- CheckOverlaps.cpp - An op must not write over its operands ---------===//
//
// A kernel's threads run in no order, so one could overwrite what another has
// yet to read. The entry point checks that different arguments are apart. This
// file checks the views that a function makes of one buffer.
//
//===----------------------------------------------------------------------===//

#include "Normalize.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Placement.h"
#include "gemm/Runtime/Runtime.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// A buffer whose place in `base` is known, as a view for the runtime.
struct StaticView {
  Value base;
  SmallVector<int64_t> words;
};
} // namespace

static std::optional<StaticView> getStaticView(Value buffer) {
  while (auto cast = buffer.getDefiningOp<memref::CastOp>())
    buffer = cast.getSource();
  auto type = dyn_cast<MemRefType>(buffer.getType());
  if (!type || !type.isStrided() || !type.hasStaticShape())
    return std::nullopt;
  auto [strides, offset] = type.getStridesAndOffset();
  if (ShapedType::isDynamic(offset) || ShapedType::isDynamicShape(strides))
    return std::nullopt;
  int64_t bytes = getElementBytes(type), start = offset * bytes;
  Value base = getOffsetBase(buffer);
  while (auto view = base.getDefiningOp<memref::ViewOp>()) {
    std::optional<int64_t> shift = getConstantIntValue(view.getByteShift());
    if (!shift)
      break;
    start += *shift;
    base = getOffsetBase(view.getSource());
  }
  StaticView view{base, {start, bytes, type.getRank()}};
  llvm::append_range(view.words, type.getShape());
  view.words.append(strides);
  return view;
}

static LogicalResult checkPair(linalg::LinalgOp op, OpOperand &written,
                               OpOperand &other) {
  Value x = written.get(), y = getStorage(other.get());
  auto isStrided = [](Value buffer) {
    auto type = dyn_cast<MemRefType>(buffer.getType());
    return type && type.isStrided() &&
           type.getElementType().isIntOrIndexOrFloat();
  };
  if (!isStrided(x) || !isStrided(y) || !mayShareOrigin(x, y))
    return success();
  // An op may work in place if it reads each element only to replace it.
  AffineMap map = op.getMatchingIndexingMap(&written);
  bool mayCoincide =
      op.isDpsInput(&other) && y == other.get() &&
      map == op.getMatchingIndexingMap(&other) &&
      map.getNumDims() ==
          llvm::count_if(llvm::seq(map.getNumDims()), [&](unsigned loop) {
            return map.getResultPosition(
                getAffineDimExpr(loop, op.getContext()));
          });
  std::string message =
      ("the result must not overwrite an operand, but it overlaps operand " +
       Twine(other.getOperandNumber()))
          .str();

  std::optional<StaticView> first = getStaticView(x), second = getStaticView(y);
  bool overlaps = !mayCoincide;
  if (first && second && first->base == second->base) {
    overlaps =
        gemmrtOverlaps(first->words.data(), second->words.data(), mayCoincide);
  } else if (x != y) {
    KernelBuilder b(op);
    b.require(b(OverlapsOp::create(b, x, y, mayCoincide)) ^ -1, message);
    return success();
  }
  return overlaps ? emitError(op.getLoc()) << message : success();
}

LogicalResult gemm::checkOverlaps(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics() || !needsKernel(op))
    return success();
  for (OpOperand &written : op.getDpsInitsMutable())
    for (OpOperand &other :
         op->getOpOperands().take_front(written.getOperandNumber()))
      if (failed(checkPair(op, written, other)))
        return failure();
  return success();
}
