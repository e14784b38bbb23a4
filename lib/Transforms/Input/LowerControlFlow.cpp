//===- LowerControlFlow.cpp - Host loops and branches on tensors ----------===//
//
// Each tensor that a loop carries gets one buffer, its *carrier*, which is
// allocated before the loop. The body reads the carrier, and ends by copying
// the next value into it. The loop then no longer needs to carry the tensor
// itself.
//
//===----------------------------------------------------------------------===//

#include "Transforms/MemoryBound/FusibleOps.h"
#include "Transforms/Tile/Frame.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERCONTROLFLOW
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static bool isCarriedTensor(Value value) {
  return isa<RankedTensorType>(value.getType());
}

static void buildCopy(KernelBuilder &b, Value from, Value to) {
  for (auto [own, other] : llvm::zip(b.dims(from), b.dims(to)))
    b.require(b(own) == other,
              "a loop must not change the sizes of a tensor that it carries");
  markAsHelper(linalg::CopyOp::create(b, from, to),
               "copies a tensor that a loop or a branch carries");
}

static Value copyToNewBuffer(KernelBuilder &b, Value tensor) {
  Value from = getBuffer(b, tensor), to = allocateLike(b, from);
  buildCopy(b, from, to);
  return to;
}

/// Makes the users of `tensor` read `buffer` as it is where `tensor` is
/// defined.
static void readFrom(Value tensor, Value buffer) {
  OpBuilder at(tensor.getContext());
  at.setInsertionPointAfterValue(tensor);
  KernelBuilder b(tensor.getLoc(), at);
  tensor.replaceAllUsesWith(wrapInTensor(b, buffer));
}

/// The buffer that `readFrom` has given `tensor`, or null.
static Value findCarrier(Value tensor) {
  auto wrap = tensor.getDefiningOp<bufferization::ToTensorOp>();
  return wrap ? wrap.getBuffer() : nullptr;
}

/// Whether `tensor` will be in memory that the copies at the end of `body` do
/// not overwrite.
static bool survivesUpdates(Value tensor, Block *body) {
  while (isTensorView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  if (tensor.getParentBlock() != body)
    return true;
  if (Value buffer = findCarrier(tensor))
    return buffer.getDefiningOp<memref::AllocOp>() &&
           buffer.getParentBlock() == body;
  return tensor.getDefiningOp() && isFusible(tensor.getDefiningOp());
}

/// Before `terminator`, copies each of `tensors` to its entry of `buffers`, as
/// if all at once. A tensor that only inserts a slice into its own buffer's old
/// contents, as a scan does with its outputs, costs a copy of that slice alone.
static void updateBuffers(Operation *terminator, ValueRange tensors,
                          ArrayRef<Value> buffers) {
  KernelBuilder b(terminator);
  SmallVector<std::pair<Value, Value>> copies;
  for (auto [next, buffer] : llvm::zip(tensors, buffers)) {
    if (!buffer || findCarrier(next) == buffer)
      continue;
    Value from = next, to = buffer;
    if (auto insert = from.getDefiningOp<tensor::InsertSliceOp>();
        insert && findCarrier(insert.getDest()) == buffer) {
      from = insert.getSource();
      MemRefType slice = memref::SubViewOp::inferRankReducedResultType(
          insert.getSourceType().getShape(), cast<MemRefType>(buffer.getType()),
          insert.getMixedOffsets(), insert.getMixedSizes(),
          insert.getMixedStrides());
      to = memref::SubViewOp::create(b, slice, buffer, insert.getMixedOffsets(),
                                     insert.getMixedSizes(),
                                     insert.getMixedStrides());
    }
    copies.emplace_back(survivesUpdates(from, terminator->getBlock())
                            ? getBuffer(b, from)
                            : copyToNewBuffer(b, from),
                        to);
  }
  for (auto [from, to] : copies)
    buildCopy(b, from, to);
}

/// Gives each tensor among the initial values of `loop` a buffer. The entry of
/// a scalar is null.
static SmallVector<Value> startBuffers(LoopLikeOpInterface loop) {
  KernelBuilder b(loop);
  SmallVector<Value> buffers;
  for (auto [initial, argument] :
       llvm::zip(loop.getInits(), loop.getRegionIterArgs())) {
    buffers.push_back(isCarriedTensor(initial) ? copyToNewBuffer(b, initial)
                                               : nullptr);
    if (buffers.back())
      readFrom(argument, buffers.back());
  }
  return buffers;
}

/// Turns a tensor that is carried from `sources` to `targets`, and that nothing
/// reads any more, into a constant scalar. Canonicalization then removes it.
static void retire(ArrayRef<OpOperand *> sources, ValueRange targets) {
  for (OpOperand *source : sources)
    source->set(KernelBuilder(source->getOwner()).index(0));
  for (Value target : targets)
    target.setType(IndexType::get(target.getContext()));
}

static void lowerFor(scf::ForOp loop) {
  SmallVector<Value> buffers = startBuffers(loop);
  Operation *yield = loop.getBody()->getTerminator();
  updateBuffers(yield, yield->getOperands(), buffers);
  for (auto [i, buffer] : llvm::enumerate(buffers)) {
    if (!buffer)
      continue;
    readFrom(loop.getResult(i), buffer);
    retire({&loop.getInitArgsMutable()[i], &yield->getOpOperand(i)},
           {loop.getRegionIterArg(i), loop.getResult(i)});
  }
}

/// The buffer for the tensor `passed`, which the condition of `loop` passes on
/// in `position`. That is one of the loop's `own` buffers if the tensor is
/// unchanged.
static FailureOr<Value> findExitBuffer(scf::WhileOp loop, Value passed,
                                       size_t position, ArrayRef<Value> own) {
  if (Value buffer = findCarrier(passed);
      buffer && llvm::is_contained(own, buffer))
    return buffer;
  KernelBuilder b(loop);
  auto type = cast<RankedTensorType>(passed.getType());
  auto dense = MemRefType::get(type.getShape(), type.getElementType());
  if (type.hasStaticShape())
    return Value(memref::AllocOp::create(b, dense));
  // Take the sizes of the carried tensor that `passed` is written over, or else
  // of the one in its position.
  while (auto producer = passed.getDefiningOp<DestinationStyleOpInterface>())
    passed = producer.getTiedOpOperand(cast<OpResult>(passed))->get();
  for (Value buffer :
       {findCarrier(passed), position < own.size() ? own[position] : Value()})
    if (buffer && buffer.getType() == dense && llvm::is_contained(own, buffer))
      return allocateLike(b, buffer);
  return emitError(loop.getLoc())
         << "the loop passes on a " << type
         << ", whose sizes are not known before it starts";
}

static LogicalResult lowerWhile(scf::WhileOp loop) {
  SmallVector<Value> buffers = startBuffers(loop), exits;
  scf::ConditionOp condition = loop.getConditionOp();
  for (Value passed : condition.getArgs()) {
    FailureOr<Value> buffer =
        isCarriedTensor(passed)
            ? findExitBuffer(loop, passed, exits.size(), buffers)
            : Value();
    if (failed(buffer))
      return failure();
    exits.push_back(*buffer);
  }
  updateBuffers(condition, condition.getArgs(), exits);
  for (auto [i, buffer] : llvm::enumerate(exits)) {
    if (!buffer)
      continue;
    Value targets[] = {loop.getAfterArguments()[i], loop.getResult(i)};
    for (Value target : targets)
      readFrom(target, buffer);
    retire(&condition.getArgsMutable()[i], ArrayRef(targets));
  }
  Operation *yield = loop.getYieldOp();
  updateBuffers(yield, yield->getOperands(), buffers);
  for (auto [i, buffer] : llvm::enumerate(buffers))
    if (buffer)
      retire({&loop.getInitsMutable()[i], &yield->getOpOperand(i)},
             loop.getBeforeArguments()[i]);
  return success();
}

static void lowerBranch(Operation *branch) {
  for (OpResult result : branch->getResults()) {
    if (!isCarriedTensor(result))
      continue;
    Value buffer;
    for (Region &arm : branch->getRegions()) {
      OpOperand &yielded =
          arm.front().getTerminator()->getOpOperand(result.getResultNumber());
      KernelBuilder b(yielded.getOwner());
      buffer = copyToNewBuffer(b, yielded.get());
      yielded.set(buffer);
    }
    result.setType(buffer.getType());
    KernelBuilder b(branch->getNextNode());
    Value tensor = wrapInTensor(b, result);
    result.replaceAllUsesExcept(tensor, tensor.getDefiningOp());
  }
}

namespace {
struct LowerControlFlow
    : gemm::impl::GemmLowerControlFlowBase<LowerControlFlow> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>()) {
      // In a host program, tensors are in the CPU's memory.
      if (isHostProgram(function))
        continue;
      WalkResult result = function.walk<WalkOrder::PreOrder>([](Operation *op) {
        if (auto loop = dyn_cast<scf::ForOp>(op))
          lowerFor(loop);
        else if (auto other = dyn_cast<scf::WhileOp>(op))
          return WalkResult(lowerWhile(other));
        else if (isa<scf::IfOp, scf::IndexSwitchOp>(op))
          lowerBranch(op);
        return isa<KernelOp, gpu::LaunchOp, linalg::LinalgOp>(op)
                   ? WalkResult::skip()
                   : WalkResult::advance();
      });
      if (result.wasInterrupted())
        return signalPassFailure();
    }
  }
};
} // namespace
