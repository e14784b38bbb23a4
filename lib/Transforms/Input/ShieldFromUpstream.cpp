//===- ShieldFromUpstream.cpp - Works around bugs in MLIR 22 --------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Utils.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether `op` may change a buffer's strides or offset without changing its
/// type. Upstream could fold such a cast away as a no-op.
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

/// Gives a copy of the tensor to each `bufferization.to_buffer` whose buffer is
/// written. Once a kernel produces the tensor, bufferization would no longer
/// insert that copy itself.
static void protectTensors(Operation *function) {
  SetVector<Value> written;
  function->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (writesTo(op, operand))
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

/// Whether fusion may compute an operand of `op` as late as `op` itself.
static bool mayDelayReads(Operation *op) {
  if (isa<bufferization::MaterializeInDestinationOp, func::ReturnOp>(op))
    return false;
  return llvm::any_of(op->getOperands(), [](Value operand) {
    return isa<TensorType>(operand.getType()) || comesFromDevice(operand);
  });
}

/// Copies each `bufferization.to_tensor` whose buffer is overwritten while ops
/// on tensors are still to come. Fusion may move a read of the tensor down to
/// them.
static void protectReads(Operation *function) {
  SmallVector<bufferization::ToTensorOp> unwritten, overwritten;
  SmallVector<bufferization::ToTensorOp> endangered;
  function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!overwritten.empty() && mayDelayReads(op))
      endangered.append(std::exchange(overwritten, {}));
    if (auto wrap = dyn_cast<bufferization::ToTensorOp>(op))
      unwritten.push_back(wrap);
    llvm::erase_if(unwritten, [&](bufferization::ToTensorOp wrap) {
      bool isWritten = llvm::any_of(op->getOperands(), [&](Value operand) {
        return isa<BaseMemRefType>(operand.getType()) &&
               writesTo(op, operand) &&
               mayShareOrigin(operand, wrap.getBuffer());
      });
      if (isWritten)
        overwritten.push_back(wrap);
      return isWritten;
    });
  });
  for (bufferization::ToTensorOp wrap : endangered) {
    auto type = dyn_cast<RankedTensorType>(wrap.getType());
    if (!type || llvm::all_of(wrap->getUsers(),
                              llvm::IsaPred<bufferization::AllocTensorOp>))
      continue;
    KernelBuilder b(wrap->getNextNode());
    auto copy = bufferization::AllocTensorOp::create(b, type, ValueRange(),
                                                     /*copy=*/wrap);
    wrap.getResult().replaceAllUsesExcept(copy, copy);
  }
}

/// Whether upstream mishandles the named op `op`, but not its generic form.
/// Upstream assumes that a `linalg.map` never reads its `outs`, and folds a
/// fill into a `linalg.copy` without applying the copy's cast.
static bool isMishandledUpstream(linalg::LinalgOp op) {
  if (isa<linalg::MapOp>(op))
    return op.getBlock()->getNumArguments() > op.getNumDpsInputs() &&
           !op.getBlock()->getArguments().back().use_empty();
  return isa<linalg::CopyOp>(op) && op.hasPureTensorSemantics() &&
         getElementTypeOrSelf(op->getOperand(0)) !=
             getElementTypeOrSelf(op->getOperand(1));
}

/// Whether the body of `op` is sure to write every element of the result that
/// is tied to `init`.
static bool coversResult(linalg::LinalgOp op, OpOperand &init) {
  AffineMap map = op.getMatchingIndexingMap(&init);
  if (!map.dropZeroResults().isProjectedPermutation())
    return false;
  for (auto [index, size] : llvm::zip(map.getResults(), op.getShape(&init)))
    if (isa<AffineConstantExpr>(index) && size != 1)
      return false;
  // If a loop that the map omits has no iterations, the body never runs.
  return op.payloadUsesValueFromOperand(&init) ||
         llvm::all_of(
             llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
               return map.isFunctionOfDim(loop.index()) || loop.value() > 0;
             });
}

LogicalResult gemm::shieldFromUpstream(Operation *function) {
  protectReinterpretations(function);
  protectTensors(function);
  protectReads(function);
  IRRewriter rewriter(function->getContext());
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(function)) {
    if (isMishandledUpstream(op)) {
      rewriter.setInsertionPoint(op);
      FailureOr<linalg::GenericOp> generic =
          linalg::generalizeNamedOp(rewriter, op);
      if (failed(generic))
        return op->emitOpError("cannot be rewritten as a linalg.generic");
      op = *generic;
    }
    // On tensors, upstream assumes that every op writes its whole result. It
    // drops `outs` that the body does not read, takes the result's sizes from
    // the loops, and replaces a copy of a diagonal by its input. So an op that
    // may write only part of its result is bufferized here.
    if (op.hasPureTensorSemantics() &&
        !llvm::all_of(op.getDpsInitsMutable(),
                      [&](OpOperand &init) { return coversResult(op, init); }))
      runOnBuffers(op);
  }
  return success();
}
