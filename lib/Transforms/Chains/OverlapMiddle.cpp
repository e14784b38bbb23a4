//===- OverlapMiddle.cpp - An MMA runs during the softmax -----------------===//
//
//   for k in 0..n:                   product(0), wait, middle(0)
//     product(k), wait               for k in 1..n:
//     middle(k)              =>        product(k)
//     scale the sums                   sums += weights(k - 1) * c(k - 1)
//     sums += weights(k) * c(k)        wait for the product, middle(k)
//     wait                             wait for the sums, scale them
//                                    sums += weights(n - 1) * c(n - 1), wait
//
// The loads move with their MMAs, so the ring's slots keep their order. No MMA
// is in flight from one step to the next: ptxas before 13.3 may then overwrite
// the registers of its first operand.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Utils.h"
#include "gemm/Transforms/Chains.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// The body of the K loop, cut into runs of ops.
struct ChainStep {
  static std::optional<ChainStep> match(scf::ForOp loop,
                                        ArrayRef<Operation *> ops);

  /// Each `issue` ends in an MMA. Each `finish` is its wait and its release.
  ArrayRef<Operation *> issueFirst, finishFirst, middle;
  /// The ops that must wait for the second MMA of the step before: they scale
  /// its accumulator, and write the registers of its operand.
  ArrayRef<Operation *> update;
  ArrayRef<Operation *> issueSecond, finishSecond;
  Value weights, sums;
};
} // namespace

std::optional<ChainStep> ChainStep::match(scf::ForOp loop,
                                          ArrayRef<Operation *> ops) {
  SmallVector<MmaOp> mmas(loop.getOps<MmaOp>());
  auto operand = mmas.back().getA().getDefiningOp<FragmentsOp>();
  if (!operand || loop.getNumResults() == 0 ||
      !loop.getInitArgs()[0].getDefiningOp<AccumulatorZeroOp>())
    return std::nullopt;
  ChainStep step;
  step.weights = operand.getElements();
  step.sums = mmas.back().getAcc();
  auto find = [&](Operation *op) { return llvm::find(ops, op); };
  const auto *first = find(mmas.front()) + 1, *second = find(mmas.back()) + 1,
             *weights = find(step.weights.getDefiningOp()),
             *update = std::min(weights, find(step.sums.getDefiningOp()));
  auto isFinish = [](ArrayRef<Operation *> run) {
    return run.size() == 2 && isa<MmaWaitOp>(run[0]) &&
           isa<RingReleaseOp>(run[1]);
  };
  if (update - first < 2 || weights >= second)
    return std::nullopt;
  step.issueFirst = {ops.begin(), first};
  step.finishFirst = {first, 2};
  step.middle = {first + 2, update};
  step.update = {update, weights + 1};
  step.issueSecond = {weights + 1, second};
  step.finishSecond = {second, ops.end()};
  auto isAvailableLater = [&](Value value) {
    return loop.isDefinedOutsideOfLoop(value) ||
           llvm::is_contained({loop.getInductionVar(), step.weights, step.sums},
                              value) ||
           llvm::is_contained(step.issueSecond, value.getDefiningOp());
  };
  if (!isFinish(step.finishFirst) || !isFinish(step.finishSecond) ||
      loop.getYieldedValues()[0] != step.finishSecond[0]->getResult(0) ||
      !llvm::all_of(step.issueSecond, [&](Operation *op) {
        return llvm::all_of(getInputs(op), isAvailableLater);
      }))
    return std::nullopt;
  return step;
}

static void rotate(RewriterBase &rewriter, scf::ForOp loop,
                   const ChainStep &step) {
  Operation *next = loop->getNextNode();
  guardFirstStep(rewriter, loop);
  KernelBuilder b(loop);
  auto repeat = [&](ArrayRef<Operation *> ops, IRMapping &mapping) {
    for (Operation *op : ops)
      b.clone(*op, mapping);
  };
  // The state is that of the old loop, followed by the weights.
  auto getState = [&](const IRMapping &mapping) {
    SmallVector<Value> state = loop.getYieldedValues();
    state.front() = step.sums;
    state.push_back(step.weights);
    return llvm::map_to_vector(
        state, [&](Value value) { return mapping.lookupOrDefault(value); });
  };
  auto enter = [&](Value k, ValueRange state) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), k);
    mapping.map(loop.getRegionIterArgs(), state);
    return mapping;
  };
  auto issueSecond = [&](Value k, ValueRange state) {
    IRMapping mapping = enter(k, state);
    mapping.map(step.sums, state.front());
    mapping.map(step.weights, state.back());
    repeat(step.issueSecond, mapping);
    return mapping;
  };
  Value finished = loop.getYieldedValues()[0];

  IRMapping first = enter(loop.getLowerBound(), loop.getInitArgs());
  for (auto ops : {step.issueFirst, step.finishFirst, step.middle, step.update})
    repeat(ops, first);
  SmallVector<Value> state = getState(first);
  // Zeros need no scaling.
  state.front() = loop.getInitArgs()[0];
  Int from = b(loop.getLowerBound()), size = b(loop.getStep());
  auto rotated =
      scf::ForOp::create(b, from + size, loop.getUpperBound(), size, state);

  b.setInsertionPointToEnd(rotated.getBody());
  IRMapping now = enter(rotated.getInductionVar(), rotated.getRegionIterArgs());
  repeat(step.issueFirst, now);
  IRMapping before = issueSecond(b(rotated.getInductionVar()) - size,
                                 rotated.getRegionIterArgs());
  repeat(step.finishFirst, now);
  cast<MmaWaitOp>(now.lookup(step.finishFirst[0])).setPending(1);
  repeat(step.middle, now);
  repeat(step.finishSecond, before);
  now.map(loop.getRegionIterArg(0), before.lookup(finished));
  repeat(step.update, now);
  scf::YieldOp::create(b, getState(now));

  b.setInsertionPoint(loop);
  // The first product is done with the tile that it has held, so the next one
  // can be on its way.
  if (isa<RingReleaseOp>(next)) {
    if (next->getBlock() != loop->getBlock())
      OpBuilder(cast<scf::IfOp>(loop->getParentOp()).elseYield()).clone(*next);
    rewriter.moveOpBefore(next, loop);
  }
  Int last = (b(loop.getUpperBound()) - from - 1) / size * size + from;
  IRMapping tail = issueSecond(last, rotated.getResults());
  repeat(step.finishSecond, tail);
  state.assign(rotated.result_begin(), std::prev(rotated.result_end()));
  state.front() = tail.lookup(finished);
  rewriter.replaceOp(loop, state);
}

LogicalResult gemm::overlapMiddle(RewriterBase &rewriter, KernelOp kernel) {
  KernelStructure structure(kernel);
  if (!structure.isChain)
    return emitError(kernel.getLoc())
           << "overlap_middle needs a kernel from chain_to_kernel";
  auto *loop = llvm::find_if(structure.kLoops, [](scf::ForOp each) {
    return llvm::range_size(each.getOps<MmaOp>()) == 2;
  });
  if (structure.hasSynchronousMma() || loop == structure.kLoops.end())
    return success();
  RingCreateOp ring = structure.expectLoopRing("overlap_middle");
  if (!ring)
    return failure();
  SmallVector<Operation *> ops = getBodyOps(loop->getBody());
  std::optional<ChainStep> step = ChainStep::match(*loop, ops);
  if (!step || ring.getStages() < 2 || structure.mmas.size() != 2 ||
      !structure.roles.empty() || structure.kLoops.size() != 1)
    return emitError(kernel.getLoc())
           << "overlap_middle needs two stages, must come before "
              "specialize_warps and pipeline, and can be applied only once";
  rotate(rewriter, *loop, *step);
  eraseDeadOps(rewriter, kernel);
  return success();
}
