//===- ShieldFromUpstream.cpp - Forms that MLIR 22 would get wrong --------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether `op` may change a layout without changing the type.
static bool mayKeepType(memref::ReinterpretCastOp op) {
  if (op.getType().getLayout().isIdentity())
    return false;
  auto [strides, offset] = op.getType().getStridesAndOffset();
  return llvm::any_of(strides, ShapedType::isDynamic) ||
         (ShapedType::isDynamic(offset) && op.getStaticOffsets()[0] == 0);
}

static void protectReinterpretations(Operation *function) {
  for (auto op : llvm::filter_to_vector(
           collect<memref::ReinterpretCastOp>(function), mayKeepType))
    op.getSourceMutable().assign(KernelBuilder(op).hideLayout(op.getSource()));
}

/// Once a kernel has made a tensor, bufferization no longer protects it from
/// writes through `bufferization.to_buffer`. So those go to a copy.
static void protectTensors(Operation *function) {
  SetVector<Value> written;
  function->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (hasEffect<MemoryEffects::Write>(op, operand))
        written.insert_range(getOrigins(operand));
  });
  for (Value buffer : written) {
    auto op = buffer.getDefiningOp<bufferization::ToBufferOp>();
    if (!op || op.getTensor().getDefiningOp<bufferization::ToTensorOp>())
      continue;
    KernelBuilder b(op);
    if (auto type = dyn_cast<RankedTensorType>(op.getTensor().getType()))
      op.getTensorMutable().assign(bufferization::AllocTensorOp::create(
          b, type, ValueRange(), /*copy=*/op.getTensor()));
  }
}

/// Whether upstream misreads the named op `op`, but not its generic form. It
/// takes a `linalg.map` never to read its `outs`, and folds a fill into a
/// `linalg.copy` without the copy's cast.
static bool isMisread(linalg::LinalgOp op) {
  if (isa<linalg::MapOp>(op))
    return op.getBlock()->getNumArguments() > op.getNumDpsInputs() &&
           !op.getBlock()->getArguments().back().use_empty();
  return isa<linalg::CopyOp>(op) && op.hasPureTensorSemantics() &&
         getElementTypeOrSelf(op->getOperand(0)) !=
             getElementTypeOrSelf(op->getOperand(1));
}

/// Whether each element of the result for `init` is sure to come from the body.
static bool coversResult(linalg::LinalgOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  if (!map.isProjectedPermutation(/*allowZeroInResults=*/true))
    return false;
  for (auto [index, size] : llvm::zip(map.getResults(), op.getShape(&init)))
    if (isa<AffineConstantExpr>(index) && size != 1)
      return false;
  // A loop that the map leaves out may have no trips.
  return op.payloadUsesValueFromOperand(&init) ||
         llvm::all_of(
             llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
               return map.isFunctionOfDim(loop.index()) || loop.value() > 0;
             });
}

LogicalResult gemm::shieldFromUpstream(Operation *function) {
  protectReinterpretations(function);
  protectTensors(function);
  IRRewriter rewriter(function->getContext());
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(function)) {
    if (isMisread(op)) {
      rewriter.setInsertionPoint(op);
      FailureOr<linalg::GenericOp> generic =
          linalg::generalizeNamedOp(rewriter, op);
      if (failed(generic))
        return op->emitOpError("cannot be rewritten as a linalg.generic");
      op = *generic;
    }
    // On tensors, upstream takes every op to write its whole result. It drops
    // `outs` that the body does not read, takes the result's sizes from the
    // loops, and replaces a copy of a diagonal by its input.
    if (op.hasPureTensorSemantics() &&
        !llvm::all_of(op.getDpsInitsMutable(),
                      [&](OpOperand &init) { return coversResult(op, init); }))
      runOnBuffers(op);
  }
  return success();
}
