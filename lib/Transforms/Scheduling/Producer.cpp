//===- Producer.cpp - The side of a ring that fills it --------------------===//

#include "Producer.h"
#include "Transforms/Utils.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::gemm;

static bool holdsProducer(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        return isProducerOp(inner) ? WalkResult::interrupt()
                                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether `loop` carries only integers. Such values are a scheduler's state,
/// which the producer's copy of the loop must carry too.
static bool carriesIntegers(scf::ForOp loop) {
  return llvm::all_of(loop.getResultTypes(),
                      [](Type type) { return type.isIntOrIndex(); });
}

/// The operands that the producer's copy of `op` keeps.
static OperandRange getProducerOperands(Operation *op) {
  auto loop = dyn_cast<scf::ForOp>(op);
  return loop ? op->getOperands().take_front(loop.getNumControlOperands())
              : op->getOperands();
}

static bool isSeparable(Value value, Operation *root, DenseSet<Value> &seen) {
  if (!seen.insert(value).second ||
      !root->isAncestor(value.getParentBlock()->getParentOp()))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op) {
    auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
    if (!loop || loop.getInductionVar() == value)
      return true;
    auto carried = cast<BlockArgument>(value);
    return carriesIntegers(loop) &&
           isSeparable(loop.getTiedLoopInit(carried)->get(), root, seen) &&
           isSeparable(loop.getTiedLoopYieldedValue(carried)->get(), root,
                       seen);
  }
  return isa<RingCreateOp, RingAcquireOp>(op) ||
         (isArithmetic(op) && llvm::all_of(getInputs(op), [&](Value input) {
            return isSeparable(input, root, seen);
          }));
}

LogicalResult gemm::checkProducerIsSeparable(Operation *root) {
  DenseSet<Value> seen;
  for (Operation *op : collect<Operation *>(root)) {
    if (op == root || !holdsProducer(op))
      continue;
    if (!(isProducerOp(op) || isa<scf::ForOp, scf::ForallOp, scf::IfOp>(op)) ||
        !llvm::all_of(getProducerOperands(op), [&](Value input) {
          return isSeparable(input, root, seen);
        }))
      return op->emitError("the loads cannot run ahead, because they depend "
                           "on more than arithmetic and loop counters");
    if (isa<RingAcquireOp>(op) && !llvm::all_of(op->getUsers(), isProducerOp))
      return op->emitError("only loads may use the tiles of an acquired slot");
  }
  return success();
}

static void cloneProducerInto(KernelBuilder &b, Block *from, Block *to,
                              IRMapping &mapping) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPoint(to->getTerminator());
  mapping.map(from->getArguments(), to->getArguments());
  cloneProducer(b, getBodyOps(from), mapping);
}

void gemm::cloneProducer(KernelBuilder &b, ArrayRef<Operation *> ops,
                         IRMapping &mapping) {
  auto mapped = [&](Value value) { return mapping.lookupOrDefault(value); };
  // All arithmetic is cloned. What only the consumer needs is dead in the
  // clone, and is erased later.
  for (Operation *op : ops) {
    if (isProducerOp(op) || isArithmetic(op)) {
      b.clone(*op, mapping);
    } else if (!holdsProducer(op)) {
      continue;
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      ValueRange state =
          carriesIntegers(loop) ? ValueRange(loop.getInitArgs()) : ValueRange();
      auto copy = scf::ForOp::create(
          b, mapped(loop.getLowerBound()), mapped(loop.getUpperBound()),
          mapped(loop.getStep()), llvm::map_to_vector(state, mapped),
          [](OpBuilder &body, Location loc, Value, ValueRange same) {
            scf::YieldOp::create(body, loc, same);
          });
      cloneProducerInto(b, loop.getBody(), copy.getBody(), mapping);
      if (!state.empty())
        copy.getBody()->getTerminator()->setOperands(
            llvm::map_to_vector(loop.getYieldedValues(), mapped));
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      auto copy = scf::IfOp::create(b, mapped(branch.getCondition()),
                                    branch.elseBlock() != nullptr);
      cloneProducerInto(b, branch.thenBlock(), copy.thenBlock(), mapping);
      if (branch.elseBlock())
        cloneProducerInto(b, branch.elseBlock(), copy.elseBlock(), mapping);
    } else {
      auto tiles = cast<scf::ForallOp>(op);
      auto copy = scf::ForallOp::create(
          b, tiles.getMixedLowerBound(), tiles.getMixedUpperBound(),
          tiles.getMixedStep(), ValueRange(), std::nullopt);
      for (OpOperand &operand : copy->getOpOperands())
        operand.set(mapped(operand.get()));
      cloneProducerInto(b, tiles.getBody(), copy.getBody(), mapping);
    }
  }
}

void gemm::eraseProducer(RewriterBase &rewriter, Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isProducerOp(op) || (isa<scf::IfOp>(op) && isOpTriviallyDead(op)))
      rewriter.eraseOp(op);
  });
}
