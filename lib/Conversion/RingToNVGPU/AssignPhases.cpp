//===- AssignPhases.cpp - Gives each ring op its slot and phase -----------===//
//
// An mbarrier flips its phase each time it completes, and a wait names the
// parity of the phase whose end it waits for. So the producer and the consumer
// each keep a phase bit, and flip it when their slot index wraps around. The
// producer starts at parity 1, which a new mbarrier treats as complete, so its
// first pass over the ring finds every slot free.
//
//===----------------------------------------------------------------------===//

#include "KernelPass.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"
#include <set>

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMASSIGNPHASES
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// The state of a ring: the producer's slot and phase, the consumer's slot and
/// phase, and the next slot to release, which may lag behind the consumer's.
enum Counter : uint8_t {
  FillSlot,
  FillPhase,
  WaitSlot,
  WaitPhase,
  ReleaseSlot,
  NumCounters
};
using Position = std::array<Value, NumCounters>;

/// Threads the counters of one ring, as SSA values, through loops and branches
/// to the ops that use the ring.
class PhaseAssigner {
public:
  explicit PhaseAssigner(RingCreateOp ring) : ring(ring) {}
  LogicalResult run();

private:
  /// The counters that ops inside `op` advance.
  SmallVector<Counter> getAdvanced(Operation *op);
  void advance(Operation *op, Value &slot, Value *phase);
  LogicalResult visit(Block &block, Position &position);
  LogicalResult visit(Operation *op, Position &position);
  LogicalResult visitLoop(scf::ForOp loop, Position &position);
  LogicalResult visitLoop(scf::WhileOp loop, Position &position);
  LogicalResult visitBranch(scf::IfOp branch, Position &position);

  RingWaitOp findOwnWait(RingReleaseOp release);

  RingCreateOp ring;
  /// Whether each release frees the slot of the wait before it, and so needs no
  /// counter of its own.
  bool releasesPromptly = false;
};
} // namespace

static SmallVector<Value> select(const Position &position,
                                 ArrayRef<Counter> counters) {
  return llvm::map_to_vector(counters,
                             [&](Counter which) { return position[which]; });
}

/// Sets the given `counters` of `position` from the trailing `values`.
static void assign(Position &position, ArrayRef<Counter> counters,
                   ValueRange values) {
  for (auto [which, value] :
       llvm::zip(counters, values.take_back(counters.size())))
    position[which] = value;
}

SmallVector<Counter> PhaseAssigner::getAdvanced(Operation *op) {
  llvm::SetVector<Counter, SmallVector<Counter>, std::set<Counter>> counters;
  op->walk([&](Operation *user) {
    if (!llvm::is_contained(user->getOperands(), ring.getRing()))
      return;
    if (isa<RingCommitOp>(user))
      counters.insert_range(ArrayRef{FillSlot, FillPhase});
    else if (isa<RingWaitOp>(user))
      counters.insert_range(ArrayRef{WaitSlot, WaitPhase});
    else if (isa<RingReleaseOp>(user) && !releasesPromptly)
      counters.insert(ReleaseSlot);
    else if (isa<RingSkipOp>(user))
      counters.insert_range(ArrayRef{WaitSlot, WaitPhase, ReleaseSlot});
  });
  return counters.takeVector();
}

void PhaseAssigner::advance(Operation *op, Value &slot, Value *phase) {
  KernelBuilder b(op);
  b.setInsertionPointAfter(op);
  Int next = b(slot) + 1;
  Int wraps = next == ring.getStages();
  slot = wraps.select(b.constant(b.getI32Type(), 0), next);
  if (phase)
    *phase = b(*phase) ^ wraps;
}

LogicalResult PhaseAssigner::visitLoop(scf::ForOp loop, Position &position) {
  SmallVector<Counter> carried = getAdvanced(loop);
  IRRewriter rewriter(loop);
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalIterOperands(
      rewriter, select(position, carried),
      /*replaceInitOperandUsesInLoop=*/false));
  assign(position, carried, loop.getRegionIterArgs());
  if (failed(visit(*loop.getBody(), position)))
    return failure();
  Operation *yield = loop.getBody()->getTerminator();
  yield->setOperands(yield->getNumOperands() - carried.size(), carried.size(),
                     select(position, carried));
  assign(position, carried, loop.getResults());
  return success();
}

LogicalResult PhaseAssigner::visitLoop(scf::WhileOp loop, Position &position) {
  SmallVector<Counter> carried = getAdvanced(loop);
  SmallVector<Value> inits = loop.getInits(), start = select(position, carried);
  inits.append(start);
  SmallVector<Type> types(loop.getResultTypes());
  llvm::append_range(types, ValueRange(start).getTypes());

  KernelBuilder b(loop);
  auto wider = scf::WhileOp::create(b, types, inits);
  for (auto [from, to] : llvm::zip(loop->getRegions(), wider->getRegions())) {
    to.takeBody(from);
    for (Value counter : start)
      to.addArgument(counter.getType(), counter.getLoc());
    assign(position, carried, to.getArguments());
    if (failed(visit(to.front(), position)))
      return failure();
    Operation *end = to.front().getTerminator();
    end->insertOperands(end->getNumOperands(), select(position, carried));
  }
  loop.replaceAllUsesWith(wider.getResults().drop_back(carried.size()));
  loop.erase();
  assign(position, carried, wider.getResults());
  return success();
}

LogicalResult PhaseAssigner::visitBranch(scf::IfOp branch, Position &position) {
  SmallVector<Counter> carried = getAdvanced(branch);
  SmallVector<Type> types(branch.getResultTypes());
  for (Counter which : carried)
    types.push_back(position[which].getType());

  KernelBuilder b(branch);
  auto wider =
      scf::IfOp::create(b, types, branch.getCondition(),
                        /*addThenBlock=*/false, /*addElseBlock=*/false);
  for (auto [from, to] : llvm::zip(branch->getRegions(), wider->getRegions())) {
    to.takeBody(from);
    scf::IfOp::ensureTerminator(to, b, branch.getLoc());
    Position inside = position;
    if (failed(visit(to.front(), inside)))
      return failure();
    Operation *yield = to.front().getTerminator();
    yield->insertOperands(yield->getNumOperands(), select(inside, carried));
  }
  branch.replaceAllUsesWith(wider.getResults().drop_back(carried.size()));
  branch.erase();
  assign(position, carried, wider.getResults());
  return success();
}

LogicalResult PhaseAssigner::visit(Operation *op, Position &at) {
  if (llvm::none_of(ring->getUsers(),
                    [&](Operation *user) { return op->isAncestor(user); }))
    return success();
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return visitLoop(loop, at);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return visitLoop(loop, at);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return visitBranch(branch, at);
  if (auto role = dyn_cast<RoleOp>(op)) {
    Position own = at;
    return visit(*role.getBody(), own);
  }
  if (op->getNumRegions() != 0)
    return op->emitOpError("cannot carry the position of a ring");

  llvm::TypeSwitch<Operation *>(op)
      .Case<RingAcquireOp, RingDrainOp>(
          [&](auto) { op->setOperands({ring, at[FillSlot], at[FillPhase]}); })
      .Case(
          [&](AsyncLoadOp load) { load.getSlotMutable().assign(at[FillSlot]); })
      .Case([&](RingCommitOp commit) {
        commit.getSlotMutable().assign(at[FillSlot]);
        advance(op, at[FillSlot], &at[FillPhase]);
      })
      .Case([&](RingWaitOp) {
        op->setOperands({ring, at[WaitSlot], at[WaitPhase]});
        advance(op, at[WaitSlot], &at[WaitPhase]);
      })
      .Case([&](RingReleaseOp release) {
        if (releasesPromptly)
          return release.getSlotMutable().assign(
              findOwnWait(release).getSlot());
        release.getSlotMutable().assign(at[ReleaseSlot]);
        advance(op, at[ReleaseSlot], nullptr);
      })
      .Case([&](RingSkipOp skip) {
        KernelBuilder b(skip);
        Int end = b(skip.getCount()).to(b.getI32Type()) + at[WaitSlot];
        at[WaitSlot] = at[ReleaseSlot] = end % ring.getStages();
        at[WaitPhase] = (end / ring.getStages() % 2 == 1) ^ at[WaitPhase];
        skip.erase();
      });
  return success();
}

LogicalResult PhaseAssigner::visit(Block &block, Position &position) {
  for (Operation &op : llvm::make_early_inc_range(block))
    if (failed(visit(&op, position)))
      return failure();
  return success();
}

/// The consumer's op on the ring just before `release`, if that is a wait in
/// the same block.
RingWaitOp PhaseAssigner::findOwnWait(RingReleaseOp release) {
  for (Operation *op = release->getPrevNode(); op; op = op->getPrevNode())
    if (llvm::any_of(ring->getUsers(), [&](Operation *user) {
          return isa<RingWaitOp, RingReleaseOp, RingSkipOp>(user) &&
                 op->isAncestor(user);
        }))
      return dyn_cast<RingWaitOp>(op);
  return nullptr;
}

LogicalResult PhaseAssigner::run() {
  releasesPromptly = llvm::all_of(ring->getUsers(), [&](Operation *user) {
    auto release = dyn_cast<RingReleaseOp>(user);
    return !release || findOwnWait(release);
  });
  KernelBuilder b(ring);
  Value zero = b.constant(b.getI32Type(), 0);
  Position start{zero, b.constant(b.getI1Type(), -1), zero,
                 b.constant(b.getI1Type(), 0), zero};
  return visit(*ring->getBlock(), start);
}

static LogicalResult assignPhases(KernelOp kernel) {
  for (RingCreateOp ring : collect<RingCreateOp>(kernel))
    if (!llvm::all_of(ring->getUsers(), hasSlot) &&
        failed(PhaseAssigner(ring).run()))
      return failure();
  return success();
}

namespace {
struct AssignPhases : gemm::impl::GemmAssignPhasesBase<AssignPhases> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), assignPhases)))
      signalPassFailure();
  }
};
} // namespace
