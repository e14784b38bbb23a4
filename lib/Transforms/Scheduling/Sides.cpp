//===- Sides.cpp - The ops on one side of a kernel's rings ----------------===//

#include "Sides.h"
#include "Transforms/Utils.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::gemm;

bool gemm::isProducerOp(Operation *op) {
  std::optional<RingKind> kind = getRingKind(op);
  return isa<AsyncLoadOp>(op) ||
         (isa<RingAcquireOp, RingCommitOp, RingDrainOp>(op) &&
          (kind == RingKind::Loaded || kind == RingKind::Items));
}

/// Whether `op` receives the next work item, as every role must.
static bool takesItem(Operation *op) {
  return isa<RingWaitOp, RingReleaseOp>(op) &&
         getRingKind(op) == RingKind::Items;
}

static bool holds(Operation *op, Side side) {
  return op
      ->walk([&](Operation *inner) {
        return side(inner) ? WalkResult::interrupt() : WalkResult::advance();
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
    if (auto items =
            dyn_cast<scf::WhileOp>(value.getParentBlock()->getParentOp()))
      return llvm::all_of(
          llvm::concat<Value>(items.getInits(), items.getYieldOp().getResults(),
                              items.getConditionOp()->getOperands()),
          [&](Value state) { return isSeparable(state, root, seen); });
    auto loop = dyn_cast<scf::ForOp>(value.getParentBlock()->getParentOp());
    if (!loop || loop.getInductionVar() == value)
      return true;
    auto carried = cast<BlockArgument>(value);
    return carriesIntegers(loop) &&
           isSeparable(loop.getTiedLoopInit(carried)->get(), root, seen) &&
           isSeparable(loop.getTiedLoopYieldedValue(carried)->get(), root,
                       seen);
  }
  return isa<RingCreateOp, RingAcquireOp>(op) || takesItem(op) ||
         (isArithmetic(op) && llvm::all_of(getInputs(op), [&](Value input) {
            return isSeparable(input, root, seen);
          }));
}

LogicalResult gemm::checkProducerIsSeparable(Operation *root) {
  DenseSet<Value> seen;
  for (Operation *op : collect<Operation *>(root)) {
    if (op == root || !holds(op, isProducerOp))
      continue;
    if (!(isProducerOp(op) ||
          isa<scf::ForOp, scf::ForallOp, scf::IfOp, scf::WhileOp>(op)) ||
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

static void cloneSideInto(KernelBuilder &b, Block *from, Block *to,
                          IRMapping &mapping, Side side) {
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(to);
  mapping.map(from->getArguments(), to->getArguments());
  cloneSide(b, getBodyOps(from), mapping, side);
}

static void cloneLoop(KernelBuilder &b, scf::ForOp loop, IRMapping &mapping,
                      Side side) {
  auto mapped = [&](Value value) { return mapping.lookupOrDefault(value); };
  // The copy carries a scheduler's state, or an accumulator that it adds to.
  bool keepsState = carriesIntegers(loop) ||
                    llvm::all_of(loop.getYieldedValues(), [&](Value next) {
                      return next.getDefiningOp() && side(next.getDefiningOp());
                    });
  ValueRange state = keepsState ? ValueRange(loop.getInitArgs()) : ValueRange();
  auto copy = scf::ForOp::create(
      b, mapped(loop.getLowerBound()), mapped(loop.getUpperBound()),
      mapped(loop.getStep()), llvm::map_to_vector(state, mapped),
      [](OpBuilder &body, Location loc, Value, ValueRange same) {
        scf::YieldOp::create(body, loc, same);
      });
  cloneSideInto(b, loop.getBody(), copy.getBody(), mapping, side);
  if (!state.empty())
    copy.getBody()->getTerminator()->setOperands(
        llvm::map_to_vector(loop.getYieldedValues(), mapped));
}

static void cloneLoop(KernelBuilder &b, scf::WhileOp loop, IRMapping &mapping,
                      Side side) {
  Operation *copy = b.cloneWithoutRegions(*loop, mapping);
  OpBuilder::InsertionGuard guard(b);
  for (auto [from, to] : llvm::zip(loop->getRegions(), copy->getRegions())) {
    Block *block = b.createBlock(
        &to, {}, from.getArgumentTypes(),
        SmallVector<Location>(from.getNumArguments(), loop.getLoc()));
    cloneSideInto(b, &from.front(), block, mapping, side);
    b.clone(from.front().back(), mapping);
  }
}

void gemm::cloneSide(KernelBuilder &b, ArrayRef<Operation *> ops,
                     IRMapping &mapping, Side side) {
  auto mapped = [&](Value value) { return mapping.lookupOrDefault(value); };
  // All arithmetic is cloned. What only the other side needs is dead in the
  // clone, and is erased later.
  for (Operation *op : ops) {
    if (side(op) || takesItem(op) || isArithmetic(op)) {
      b.clone(*op, mapping);
    } else if (!holds(op, side)) {
      continue;
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      cloneLoop(b, loop, mapping, side);
    } else if (auto items = dyn_cast<scf::WhileOp>(op)) {
      cloneLoop(b, items, mapping, side);
    } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
      auto copy = scf::IfOp::create(b, mapped(branch.getCondition()),
                                    branch.elseBlock() != nullptr);
      cloneSideInto(b, branch.thenBlock(), copy.thenBlock(), mapping, side);
      if (branch.elseBlock())
        cloneSideInto(b, branch.elseBlock(), copy.elseBlock(), mapping, side);
    } else {
      auto tiles = cast<scf::ForallOp>(op);
      auto copy = scf::ForallOp::create(
          b, tiles.getMixedLowerBound(), tiles.getMixedUpperBound(),
          tiles.getMixedStep(), ValueRange(), std::nullopt);
      for (OpOperand &operand : copy->getOpOperands())
        operand.set(mapped(operand.get()));
      cloneSideInto(b, tiles.getBody(), copy.getBody(), mapping, side);
    }
  }
}

void gemm::eraseProducer(RewriterBase &rewriter, Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (isProducerOp(op) || (isa<scf::IfOp>(op) && isOpTriviallyDead(op)))
      rewriter.eraseOp(op);
  });
}
