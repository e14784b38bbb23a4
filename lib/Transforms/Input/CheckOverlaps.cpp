//===- CheckOverlaps.cpp - An op must not write over its operands ---------===//
//
// A kernel's threads run in no fixed order, so one could overwrite what another
// has yet to read. The entry point checks that different arguments do not
// overlap. This file checks the views that a function makes of one buffer.
//
//===----------------------------------------------------------------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// A view whose position in `base` is static. `words` describes it in the
/// format of `gemmrtOverlaps`: start in bytes, element size, rank, sizes,
/// strides.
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

static bool isStridedBuffer(Value buffer) {
  auto type = dyn_cast<MemRefType>(buffer.getType());
  return type && type.isStrided() && isNumber(type.getElementType());
}

/// Requires that `written` has no byte in common with `other`, which the error
/// calls `name`. With `mayCoincide` they may also be exactly the same elements.
/// The check runs at compile time if possible, and otherwise in the host code.
static LogicalResult requireApart(Operation *op, Value written, Value other,
                                  bool mayCoincide, const Twine &name) {
  if (!isStridedBuffer(written) || !isStridedBuffer(other) ||
      !mayShareOrigin(written, other))
    return success();
  std::string message =
      ("the result must not overwrite an operand, but it overlaps " + name)
          .str();
  std::optional<StaticView> first = getStaticView(written),
                            second = getStaticView(other);
  bool overlaps = !mayCoincide;
  if (first && second && first->base == second->base) {
    overlaps =
        gemmrtOverlaps(first->words.data(), second->words.data(), mayCoincide);
  } else if (written != other) {
    KernelBuilder b(op);
    b.require(b(OverlapsOp::create(b, written, other, mayCoincide)) ^ -1,
              message);
    return success();
  }
  return overlaps ? emitError(op->getLoc()) << message : success();
}

/// Whether `view` comes from a reinterpret_cast or a subview with non-unit
/// strides. No other view can map two indices to the same element.
static bool hasArbitraryStrides(Value view) {
  for (; view != getBaseBuffer(view);
       view = view.getDefiningOp()->getOperand(0))
    if (auto part = view.getDefiningOp<memref::SubViewOp>();
        part ? !part.hasUnitStride()
             : isa<memref::ReinterpretCastOp>(view.getDefiningOp()))
      return true;
  return false;
}

static LogicalResult requireDistinctElements(Operation *op, Value written) {
  if (!isStridedBuffer(written) || !hasArbitraryStrides(written))
    return success();
  StringRef message = "the result is written, but its elements share memory";
  if (std::optional<StaticView> view = getStaticView(written))
    return gemmrtOverlapsItself(view->words.data())
               ? emitError(op->getLoc()) << message
               : success();
  KernelBuilder b(op);
  b.require(b(OverlapsItselfOp::create(b, written)) ^ -1, message);
  return success();
}

/// Whether `op` reads each element of `input` only to compute the element at
/// the same index of `output`, so that it may work in place.
static bool isUpdateInPlace(linalg::LinalgOp op, OpOperand &input,
                            OpOperand &output) {
  if (!op.isDpsInput(&input) || isVirtual(input.get()))
    return false;
  // Replace each loop of one iteration by the constant 0, so that the two forms
  // compare equal.
  SmallVector<AffineExpr> loops;
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    loops.push_back(size == 1 ? getAffineConstantExpr(0, op.getContext())
                              : getAffineDimExpr(loop, op.getContext()));
  auto getMap = [&](OpOperand &operand) {
    return op.getMatchingIndexingMap(&operand).replaceDimsAndSymbols(
        loops, {}, loops.size(), 0);
  };
  AffineMap map = getMap(output);
  return map == getMap(input) && llvm::all_of(loops, [&](AffineExpr loop) {
           return loop == 0 || map.getResultPosition(loop);
         });
}

/// Whether `load` reads exactly the element of `out` that the same iteration of
/// `op` writes.
static bool loadsOwnElement(linalg::LinalgOp op, memref::LoadOp load,
                            OpOperand &out) {
  return load.getMemRef() == out.get() &&
         op.getMatchingIndexingMap(&out).isPermutation() &&
         llvm::equal(
             load.getIndices(), op.getMatchingIndexingMap(&out).getResults(),
             [&](Value position, AffineExpr loop) {
               auto index = position.getDefiningOp<linalg::IndexOp>();
               return index &&
                      loop == getAffineDimExpr(index.getDim(), op.getContext());
             });
}

/// Checks the buffers that the body of `op` accesses with memref.load and
/// memref.store, rather than through its operands.
static LogicalResult checkBodyAccesses(linalg::LinalgOp op) {
  auto isOutside = [&](Value buffer) {
    return !op->isAncestor(buffer.getParentBlock()->getParentOp());
  };
  auto getReached = [&](Value buffer) {
    while (!isOutside(buffer) && buffer != getBaseBuffer(buffer))
      buffer = buffer.getDefiningOp()->getOperand(0);
    return buffer;
  };
  for (memref::LoadOp load : collect<memref::LoadOp>(op))
    for (OpOperand &written : op.getDpsInitsMutable())
      if (Value table = getReached(load.getMemRef());
          isOutside(table) && !loadsOwnElement(op, load, written) &&
          failed(requireApart(op, written.get(), table, /*mayCoincide=*/false,
                              "a buffer that the body loads from")))
        return failure();
  for (memref::StoreOp store : collect<memref::StoreOp>(op))
    for (OpOperand *input : op.getDpsInputOperands())
      if (Value written = getReached(store.getMemRef());
          isOutside(written) &&
          failed(requireApart(op, written, getStorage(input->get()),
                              /*mayCoincide=*/false,
                              "operand " + Twine(input->getOperandNumber()))))
        return failure();
  return success();
}

LogicalResult gemm::checkOverlaps(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics() || !needsKernel(op))
    return success();
  for (OpOperand &written : op.getDpsInitsMutable()) {
    if (failed(requireDistinctElements(op, written.get())))
      return failure();
    for (OpOperand &other :
         op->getOpOperands().take_front(written.getOperandNumber()))
      if (failed(requireApart(op, written.get(), getStorage(other.get()),
                              isUpdateInPlace(op, other, written),
                              "operand " + Twine(other.getOperandNumber()))))
        return failure();
  }
  return checkBodyAccesses(op);
}
