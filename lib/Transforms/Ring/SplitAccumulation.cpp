//===- SplitAccumulation.cpp - Partial sums are promoted to f32 -----------===//
//
// The tensor cores accumulate a short stretch of K into partial sums, which the
// threads then scale and add to f32 totals. Each slab of rows is multiplied,
// waited for and added in turn, so one slab's registers hold all partial sums.
// While one warpgroup adds, the other multiplies.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kDefaultDepth = 128;

namespace {
/// The scales that one thread needs in one step.
struct Scales {
  /// One scale for each of the thread's accumulator rows, slab by slab, and one
  /// for each of its columns. Either list may be empty.
  SmallVector<Value> rows, columns;
  /// The ops in the K loop that load the next step's scales.
  SmallVector<Operation *> fetch;
};
} // namespace

/// Recomputes the offsets of `op` for the step of the K loop that starts at
/// `k`.
static SmallVector<Value> getOffsets(KernelBuilder &b, StepScaleOp op,
                                     Value k) {
  auto loop = cast<scf::ForOp>(op->getParentOp());
  IRMapping step;
  step.map(loop.getInductionVar(), k);
  return llvm::map_to_vector(op.getOffsets(), [&](Value offset) {
    return b.recompute(offset, loop, step);
  });
}

/// The indices of the scale for row or column `position` of the tile. They are
/// clamped to the buffer, since scales past its edge never affect the result.
static SmallVector<Value> locate(KernelBuilder &b, StepScaleOp op,
                                 ArrayRef<Value> offsets, Int position) {
  SmallVector<Value> at(offsets);
  at.back() = (position + at.back()) / op.getBlock();
  for (auto [index, size] : llvm::zip(at, b.dims(op.getScales())))
    index = b(index).min(b(size) - 1);
  return at;
}

/// Brings the scales of the step at `k` into L2, one for each thread.
static void prefetchScales(KernelBuilder &b, scf::ForOp loop,
                           AccumulatorType acc, Value k) {
  for (StepScaleOp op : loop.getOps<StepScaleOp>()) {
    int64_t count =
        op.getColumns() ? acc.getColumns() / op.getParts() : acc.getRows();
    SmallVector<Value> at =
        locate(b, op, getOffsets(b, op, k), b(TeamThreadOp::create(b)) % count);
    memref::PrefetchOp::create(b, op.getScales(), at, /*isWrite=*/false,
                               /*localityHint=*/2, /*isDataCache=*/true);
  }
}

/// Calls `load` on each of the thread's rows of `acc`, slab by slab.
static SmallVector<Value> loadRows(KernelBuilder &b, AccumulatorType acc,
                                   function_ref<Value(Int)> load) {
  Int thread = b(TeamThreadOp::create(b));
  FragmentLayout layout = acc.getLayout();
  Int first = thread / kWarpThreads * layout.warpRows;
  first = first + layout.getFirstRow(thread % kWarpThreads);
  SmallVector<Value> scales;
  for (int64_t row = 0; row < acc.getRows(); row += acc.getSlabRows())
    for (int64_t i = 0; i < layout.countLaneRows(); ++i)
      scales.push_back(load(first + (row + layout.getRowOffset(i))));
  return scales;
}

/// The tile into which stage_scales has put the scales of the rows, or null.
/// Erases the op that names the tile.
static Value takeStagedScales(RewriterBase &rewriter, Block &step) {
  for (StepScaleOp op : step.getOps<StepScaleOp>())
    if (Value tile = op.getScales(); isIn<SharedAttr>(tile.getType())) {
      rewriter.eraseOp(op);
      return tile;
    }
  return nullptr;
}

static Scales loadScales(KernelBuilder &b, scf::ForOp loop, AccumulatorType acc,
                         Value k) {
  Scales scales;
  for (StepScaleOp op : loop.getOps<StepScaleOp>()) {
    SmallVector<Value> offsets = getOffsets(b, op, k);
    auto load = [&](Int position) -> Value {
      return memref::LoadOp::create(b, op.getScales(),
                                    locate(b, op, offsets, position));
    };

    if (!op.getColumns()) {
      scales.rows = loadRows(b, acc, load);
      continue;
    }
    Int thread = b(TeamThreadOp::create(b));
    FragmentLayout layout = acc.getLayout();
    // A tile starts at a multiple of its width, so each aligned run of `run`
    // columns has one scale. If a run covers whole blocks of the fragment
    // layout, all lanes need the same scale, and one load serves the run.
    int64_t width = acc.getColumns() / op.getParts(),
            run = std::gcd(width, op.getBlock());
    if (run % layout.getBlockColumns() == 0)
      for (int64_t column = 0; column < width; column += run)
        scales.columns.append(layout.countLaneColumns(run),
                              load(b.index(column)));
    else
      for (int64_t i = 0; i < layout.countLaneColumns(width); ++i)
        scales.columns.push_back(
            load(layout.getFirstColumn(thread) + layout.getColumnOffset(i)));
  }
  return scales;
}

static SetVector<Value> getDistinct(const Scales &scales) {
  SetVector<Value> all(llvm::from_range, scales.rows);
  all.insert_range(scales.columns);
  return all;
}

/// Loads each step's scales during the step before. Returns the new loop, and
/// sets `scales` to the values that it carries.
static scf::ForOp carryScales(RewriterBase &rewriter, scf::ForOp loop,
                              AccumulatorType acc, int64_t prefetch,
                              Scales &scales) {
  KernelBuilder b(loop);
  b.setInsertionPointToStart(loop.getBody());
  Int k = b(loop.getInductionVar()), step = b(loop.getStep());
  scales = loadScales(b, loop, acc, k + step);
  if (prefetch > 0)
    prefetchScales(b, loop, acc, step * prefetch + k);
  scales.fetch = llvm::to_vector(llvm::make_pointer_range(
      llvm::make_range(loop.getBody()->begin(), b.getInsertionPoint())));
  SetVector<Value> next = getDistinct(scales);
  if (next.empty())
    return loop;

  b.setInsertionPoint(loop);
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  // Load the first step's scales only if the loop runs, because with K = 0 the
  // buffers of scales are empty.
  Value runs = b(loop.getLowerBound()) < loop.getUpperBound();
  auto start =
      scf::IfOp::create(b, SmallVector<Type>(next.size(), zero.getType()), runs,
                        /*withElseRegion=*/true);
  b.setInsertionPointToEnd(start.thenBlock());
  Int first = b(loop.getLowerBound());
  Scales firstScales = loadScales(b, loop, acc, first);
  for (int64_t early = 1; early < prefetch; ++early)
    prefetchScales(b, loop, acc, step * early + first);
  scf::YieldOp::create(b, getDistinct(firstScales).getArrayRef());
  b.setInsertionPointToEnd(start.elseBlock());
  scf::YieldOp::create(b, SmallVector<Value>(next.size(), zero));
  for (StepScaleOp op : llvm::to_vector(loop.getOps<StepScaleOp>()))
    rewriter.eraseOp(op);

  IRMapping current;
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, start.getResults(), /*replaceInitOperandUsesInLoop=*/false,
      [&](OpBuilder &, Location, ArrayRef<BlockArgument> carried) {
        current.map(next, carried);
        return llvm::to_vector(next);
      }));
  for (Value &scale : llvm::concat<Value>(scales.rows, scales.columns))
    scale = current.lookup(scale);
  return loop;
}

static void split(RewriterBase &rewriter, MmaOp mma, int64_t every,
                  int64_t prefetch) {
  AccumulatorType acc = mma.getType();
  auto wait = cast<MmaWaitOp>(mma->getNextNode());
  int64_t laneRows = acc.getLayout().countLaneRows();
  Scales scales;

  Value staged = takeStagedScales(rewriter, *mma->getBlock());
  scf::ForOp loop = carryScales(rewriter, cast<scf::ForOp>(mma->getParentOp()),
                                acc, prefetch, scales);
  for (StepFactorOp op : llvm::to_vector(loop.getOps<StepFactorOp>())) {
    scales.rows.assign(laneRows * acc.getSlabs(), op.getFactor());
    rewriter.eraseOp(op);
  }
  auto promoted = AccumulatorType::get(mma.getContext(), acc.getRows(),
                                       acc.getColumns(), acc.getElementType(),
                                       acc.getAtom(), /*promoted=*/true);
  for (Value sums : std::array<Value, 3>{
           loop.getInitArgs()[0], loop.getRegionIterArg(0), loop.getResult(0)})
    sums.setType(promoted);

  // With several slabs, ptxas would sink the loads of the scales to the last
  // MMA, and the next step would wait for them. It sinks nothing past the
  // ring's wait. Beside staged scales, few loads are left to hold up the MMAs.
  if (acc.getSlabs() > 1 || staged)
    scales.fetch.clear();

  KernelBuilder b(mma);
  if (staged)
    scales.rows = loadRows(b, acc, [&](Int row) -> Value {
      return LoadScaleOp::create(b, staged, row);
    });
  Value total = loop.getRegionIterArg(0),
        zero = AccumulatorZeroOp::create(b, acc.getSlabType());
  for (int64_t k = 0; k < mma.getK(); k += every) {
    for (int64_t slab = 0; slab < acc.getSlabs(); ++slab) {
      Value partial = MmaOp::create(
          b, mma.getA(), mma.getB(), zero, mma.getTransposeA(),
          mma.getTransposeB(),
          b.getDenseI64ArrayAttr({slab * acc.getSlabRows(), k, k + every}),
          /*scales=*/ValueRange(), /*depth=*/Value());
      // The next scales are fetched while the first MMA runs.
      for (Operation *op : std::exchange(scales.fetch, {}))
        op->moveBefore(mma);
      partial = MmaWaitOp::create(b, partial, /*pending=*/0);
      ValueRange rows =
          scales.rows.empty()
              ? ValueRange()
              : ValueRange(scales.rows).slice(laneRows * slab, laneRows);
      total = AccumulatorAddOp::create(b, partial, total, slab, rows,
                                       scales.columns);
    }
  }
  // Release the slot before the last addition, which reads only registers.
  if (isa<RingReleaseOp>(wait->getNextNode()))
    rewriter.moveOpBefore(wait->getNextNode(), total.getDefiningOp());
  rewriter.replaceOp(wait, total);
  rewriter.eraseOp(mma);
}

/// Whether `mma` is still in the form that matmul_to_mma built, with an f32
/// accumulator and both operands in shared memory.
static bool isUnsplitMma(MmaOp mma) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  auto wait = dyn_cast<MmaWaitOp>(mma->getNextNode());
  // The accumulator starts at zero, or, after `pipeline` has split the K loop
  // in two, at the first loop's result.
  return loop && wait && !mma.getPart() && mma.getScales().empty() &&
         !isIn<RegistersAttr>(mma.getA().getType()) && wait.getPending() == 0 &&
         wait.getAcc() == mma && loop.getNumResults() == 1 &&
         isa_and_present<AccumulatorZeroOp, scf::ForOp>(
             loop.getInitArgs()[0].getDefiningOp()) &&
         loop.getInitArgs()[0].hasOneUse() &&
         mma.getType().getElementType().isF32();
}

LogicalResult gemm::splitAccumulation(RewriterBase &rewriter, KernelOp kernel,
                                      std::optional<int64_t> asked,
                                      int64_t prefetch) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  SmallVector<MmaOp> mmas = KernelStructure(kernel).mmas;
  if (!kernel.getClusters() || mmas.empty() ||
      !llvm::all_of(mmas, isUnsplitMma))
    return error() << "split_accumulation must follow matmul_to_mma on floats "
                      "and schedule, and does not go with overlap_mma, an "
                      "earlier ring_accumulator or scales that the MMA applies";
  MmaOp mma = mmas.front();
  int64_t k = mma.getK(), every = asked.value_or(std::gcd(k, kDefaultDepth));
  if (every < 1 || k % every != 0)
    return error()
           << "sums can be promoted only at a divisor of the tile's K of " << k
           << ", not " << every;
  for (StepScaleOp scale : collect<StepScaleOp>(kernel))
    if (scale.getDepth() % k != 0)
      return error() << "scales for " << scale.getDepth()
                     << " elements of k need a tile whose K divides that, not "
                     << k;

  AccumulatorType acc = mma.getType();
  auto both = AccumulatorType::get(
      kernel.getContext(), acc.getRows() + acc.getSlabRows(), acc.getColumns(),
      acc.getElementType(), acc.getAtom(), /*promoted=*/true);
  auto role = mma->getParentOfType<RoleOp>();
  if (failed(acc.getAtom().checkTile(
          acc.getRows(), acc.getColumns(), every,
          mma.getA().getType().getElementType(),
          !mma.getTransposeA() && mma.getTransposeB(), error)) ||
      failed(checkAccumulatorFits(
          both,
          role ? role.getRegisters()
               : getChip(kernel).getMaxRegisters(kernel.getThreads()),
          [&] { return error() << "with the partial sums, "; })))
    return failure();

  for (MmaOp each : mmas)
    split(rewriter, each, every, prefetch);
  addNote(kernel, "promoted", "to f32, every " + Twine(every) + " of k");
  eraseDeadOps(rewriter, kernel);
  return success();
}
