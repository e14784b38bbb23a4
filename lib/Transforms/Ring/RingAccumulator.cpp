//===- RingAccumulator.cpp - Accumulators pass through a ring -------------===//
//
//   acc = zero                       acc = acquire
//   for k:                           for k:
//     acc = mma(acc)         =>        acc = mma(acc)
//     wait for the MMA               commit
//   epilogue(acc)                    epilogue(wait)
//                                    release
//
// No thread can wait for an MMA into tensor memory except at an mbarrier. So a
// tile that threads write for the MMAs moves into a ring too.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// More accumulators than this hide no more of the epilogue.
constexpr int64_t kUsefulStages = 4;

namespace {
/// The life of one accumulator.
struct Sum {
  /// Where the zero goes into an MMA, or into a loop of them.
  OpOperand *start;
  /// The result of that op.
  Value total;
  MmaWaitOp wait;
};
} // namespace

/// The accumulator that `mma` adds to, if it starts at zero and is complete
/// after `mma` or after the loop around it.
static std::optional<Sum> matchSum(MmaOp mma) {
  auto wait =
      mma->hasOneUse() ? dyn_cast<MmaWaitOp>(*mma->user_begin()) : nullptr;
  Sum sum{&mma.getAccMutable(), mma.getResult(), wait};
  if (auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
      wait && loop && loop.getNumResults() == 1 &&
      loop.getRegionIterArg(0) == mma.getAcc() &&
      loop.getYieldedValues()[0] == wait.getResult())
    sum = {&loop.getInitArgsMutable()[0], loop.getResult(0), wait};
  if (!wait || !sum.start->get().getDefiningOp<AccumulatorZeroOp>())
    return std::nullopt;
  return sum;
}

/// The first and the last op in the block of `total` that read it, directly or
/// through views.
static std::pair<Operation *, Operation *> findReaders(Value total) {
  SetVector<Operation *> users(llvm::from_range, total.getUsers());
  for (size_t i = 0; i < users.size(); ++i)
    if (isa<AccumulatorViewOp>(users[i]))
      users.insert_range(users[i]->getUsers());
  SmallVector<Operation *> readers =
      llvm::map_to_vector(users, [&](Operation *op) {
        return total.getParentBlock()->findAncestorOpInBlock(*op);
      });
  auto [first, last] = std::minmax_element(
      readers.begin(), readers.end(),
      [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return {*first, *last};
}

/// `sums` if `loop` has any iteration. Otherwise no MMA has written the slot,
/// and the result is zero.
static Value zeroUnlessRun(KernelBuilder &b, scf::ForOp loop, Value sums) {
  Value runs = b(loop.getLowerBound()) < loop.getUpperBound();
  if (matchPattern(runs, m_One()))
    return sums;
  auto branch =
      scf::IfOp::create(b, sums.getType(), runs, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, sums);
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, Value(AccumulatorZeroOp::create(b, sums.getType())));
  return branch.getResult(0);
}

static void passThrough(RewriterBase &rewriter, Sum sum, Value ring) {
  rewriter.replaceOp(sum.wait, sum.wait.getAcc());
  Operation *writer = sum.start->getOwner();
  Type type = sum.total.getType();
  Value none;
  KernelBuilder b(writer);
  sum.start->set(RingAcquireOp::create(b, type, ring, none, none).getResult(0));

  auto [first, last] = sum.total.use_empty() ? std::pair(writer, writer)
                                             : findReaders(sum.total);
  // The commit follows the release of the operands. The arrivals of one thread
  // keep their order, so none is in flight when the block exits.
  b.setInsertionPointAfter(writer);
  for (Operation *op = writer; op != first; op = op->getNextNode())
    if (isa<RingReleaseOp>(op))
      b.setInsertionPointAfter(op);
  RingCommitOp::create(b, ring, none);
  if (first != writer)
    b.setInsertionPoint(first);
  Value sums = RingWaitOp::create(b, type, ring, none, none).getResult(0);
  if (auto loop = dyn_cast<scf::ForOp>(writer))
    sums = zeroUnlessRun(b, loop, sums);
  rewriter.replaceAllUsesWith(sum.total, sums);
  if (last != writer)
    b.setInsertionPointAfter(last);
  RingReleaseOp::create(b, ring, none);
}

/// The operands of `mmas` that are not in a ring.
static SetVector<Value> findWrittenOperands(ArrayRef<MmaOp> mmas) {
  SetVector<Value> operands;
  for (MmaOp mma : mmas)
    for (Value operand : mma->getOperands())
      if (isa<MemRefType>(operand.getType()) &&
          !operand.getDefiningOp<RingWaitOp>())
        operands.insert(operand);
  return operands;
}

/// The op that computes or copies `operand`, if it is the only one, and lies in
/// the block of `mma`.
static Operation *findWriter(Value operand, MmaOp mma) {
  SmallVector<Operation *> writers = llvm::filter_to_vector(
      operand.getUsers(), [](Operation *op) { return !isa<MmaOp>(op); });
  if (auto source = operand.getDefiningOp<ComputedSource>())
    writers.push_back(source);
  return writers.size() == 1 &&
                 isa<ComputedSource, linalg::CopyOp>(writers[0]) &&
                 writers[0]->getBlock() == mma->getBlock()
             ? writers[0]
             : nullptr;
}

static Type getSharedType(Value operand) {
  auto type = cast<MemRefType>(operand.getType());
  if (isSharedTile(type))
    return type;
  return TileLayout::getType(
      type.getShape(), type.getElementType(),
      TileLayout::getWidestSpan(type.getDimSize(1) * getElementBytes(type)));
}

static void ringWrittenOperands(KernelOp kernel, ArrayRef<MmaOp> mmas,
                                ArrayRef<Value> operands) {
  SmallVector<Type> types = llvm::map_to_vector(operands, getSharedType);
  SmallVector<Operation *> writers = llvm::map_to_vector(
      operands, [&](Value operand) { return findWriter(operand, mmas[0]); });
  // Plain copies stand between barriers, so they gain nothing from two slots.
  int64_t stages =
      llvm::all_of(writers, llvm::IsaPred<ComputedSource>) ? kWrittenStages : 1;
  KernelBuilder b(&kernel.getBody()->front());
  Value ring =
      RingCreateOp::create(b, Loader(), stages, b.getTypeArrayAttr(types));
  Value none;

  b.setInsertionPoint(
      *llvm::min_element(writers, [](Operation *x, Operation *y) {
        return x->isBeforeInBlock(y);
      }));
  auto empty = RingAcquireOp::create(b, types, ring, none, none);
  b.setInsertionPoint(mmas.front());
  SmallVector<Value> unused;
  for (auto [operand, writer, tile] :
       llvm::zip(operands, writers, empty.getTiles())) {
    auto source = dyn_cast<ComputedSource>(writer);
    if (!source) {
      unused.push_back(operand);
      writer->replaceUsesOfWith(operand, tile);
    } else if (Value old = source.getDestination()) {
      unused.push_back(old);
      source.setDestination(tile);
    } else {
      linalg::CopyOp::create(b, operand, tile);
    }
  }
  RingCommitOp::create(b, ring, none);
  auto full = RingWaitOp::create(b, types, ring, none, none);
  for (MmaOp mma : mmas)
    for (auto [operand, tile] : llvm::zip(operands, full.getTiles()))
      mma->replaceUsesOfWith(operand, tile);
  b.setInsertionPointAfter(mmas.back());
  RingReleaseOp::create(b, ring, none);
  for (Value tile : unused)
    if (tile.use_empty())
      tile.getDefiningOp()->erase();
}

LogicalResult gemm::ringAccumulator(RewriterBase &rewriter, KernelOp kernel,
                                    std::optional<int64_t> stages) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  KernelStructure structure(kernel);
  ArrayRef<MmaOp> mmas = structure.mmas;
  if (!mmas.empty() && !structure.usesTensorMemory())
    return success();
  if (mmas.empty() || !kernel.getClusters() || structure.accumulatorRing)
    return error() << "ring_accumulator must follow matmul_to_mma and "
                      "schedule, and can be applied only once";

  MmaOp first = mmas.front();
  SmallVector<Sum> sums;
  for (MmaOp mma : mmas) {
    std::optional<Sum> sum = matchSum(mma);
    if (!sum || mma.getType() != first.getType() ||
        mma->getBlock() != first->getBlock())
      return mma.emitError("expected MMAs of one type in one K loop, each of "
                           "which adds to zeros and is waited for");
    sums.push_back(*sum);
  }
  SetVector<Value> written = findWrittenOperands(mmas);
  if (!llvm::all_of(written,
                    [&](Value operand) { return findWriter(operand, first); }))
    return first.emitError("expected operands that come from a ring, or that "
                           "the K loop copies or computes");

  int64_t columns = countTensorColumns(first.getType()),
          ofScales = countScaleColumns(first),
          fit = (kTensorMemoryColumns - ofScales) / columns,
          count = stages.value_or(std::clamp<int64_t>(fit, 1, kUsefulStages));
  if (count < 1 || count > kUsefulStages)
    return error() << "a ring has 1 to " << kUsefulStages
                   << " accumulators, not " << count;
  if (count > fit) {
    InFlightDiagnostic diagnostic = error();
    diagnostic << count << " accumulator(s) need " << count * columns + ofScales
               << " columns of tensor memory, but there are "
               << kTensorMemoryColumns;
    diagnostic.attachNote() << "at most " << fit << " fit";
    return diagnostic;
  }
  if (failed(checkSharedBytes(kernel, 0, "its rings")))
    return failure();

  KernelBuilder b(&kernel.getBody()->front());
  Value ring = RingCreateOp::create(b, Loader(), count,
                                    b.getTypeArrayAttr(first.getType()));
  for (const Sum &sum : sums)
    passThrough(rewriter, sum, ring);
  if (!written.empty())
    ringWrittenOperands(kernel, mmas, written.getArrayRef());
  addNote(kernel, "accumulators", Twine(count) + ", in tensor memory");
  eraseDeadOps(rewriter, kernel);
  return success();
}
