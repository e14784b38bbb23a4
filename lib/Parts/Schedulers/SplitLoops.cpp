//===- SplitLoops.cpp - Scheduling parts of the K loop --------------------===//
//
// No block waits for one outside its cluster, and partial sums are added in the
// order of K. So the kernels cannot deadlock, and give the same bits on every
// run.
//
//===----------------------------------------------------------------------===//

#include "PartialSums.h"
#include "Schedulers.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/Utils.h"
#include "gemm/Parts/Epilogue.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kQuadBytes = 16;
/// How many loads of partial sums each thread of the finishing kernel keeps in
/// flight.
constexpr int64_t kLoadsAtOnce = 8;

static Value addSums(KernelBuilder &b, Value x, Value y) {
  if (isa<FloatType>(getElementTypeOrSelf(x)))
    return arith::AddFOp::create(b, x, y);
  return arith::AddIOp::create(b, x, y);
}

/// The quads in the shared memory of a block that splits K in a cluster. Each
/// thread needs one that no other thread reads. That is its own quad of sums,
/// unless the epilogue also reads partners.
static int64_t countHeldQuads(KernelOp kernel, const PartialSums &sums) {
  return sums.countQuads() +
         (collect<PartnerOp>(kernel).empty() ? 0 : kernel.getThreads());
}

namespace {
class Splitter {
public:
  Splitter(RewriterBase &rewriter, KernelOp kernel, scf::ForallOp tiles,
           scf::ForOp loop, PartialSums sums, Splitting splitting,
           ItemOrder order)
      : rewriter(rewriter), kernel(kernel), tiles(tiles), loop(loop),
        sums(sums), splitting(splitting), host(kernel),
        grid(host, tiles, order), step(host.recompute(loop.getStep(), kernel)),
        end(host.recompute(loop.getUpperBound(), kernel)),
        division(splitting.divide(host(grid.items), host(end).ceilDiv(step),
                                  buildResident(host, kernel))) {}

  void reduceInCluster();
  void reduceInWorkspace();

private:
  void narrowLoop(Int first, Int last);
  Value addSlots(KernelBuilder &b, Int first, Int last,
                 function_ref<Value(Int)> load);
  void buildFinisher(Value workspace);

  /// The index in the workspace of the first element of `quad`, in the part of
  /// `slot` that belongs to the block with cluster rank `rank`.
  Value locateQuad(Int slot, Int rank, Int quad) {
    return ((slot * kernel.getClusterSize() + rank) * sums.countQuads() +
            quad) *
           4;
  }

  RewriterBase &rewriter;
  KernelOp kernel;
  scf::ForallOp tiles;
  scf::ForOp loop;
  PartialSums sums;
  Splitting splitting;
  KernelBuilder host;
  ItemGrid grid;
  /// The K loop's step and upper bound, recomputed on the host.
  Value step, end;
  WorkSplit<Int> division;
};
} // namespace

/// Restricts the K loop to the steps in [`first`, `last`).
void Splitter::narrowLoop(Int first, Int last) {
  loop.setLowerBound(first * step);
  loop.setUpperBound((last * step).min(end));
}

/// Gives each block of a cluster one part of K. The blocks exchange their
/// partial sums through distributed shared memory, and share the epilogue.
void Splitter::reduceInCluster() {
  kernel.setClusterSize(splitting.parts);
  kernel.getClustersMutable().assign(division.clusters);
  KernelBuilder b(&kernel.getBody()->front());
  int64_t held = countHeldQuads(kernel, sums);
  Value bytes = memref::AllocOp::create(
      b, MemRefType::get({held * kQuadBytes}, b.getI8Type(), AffineMap(),
                         kSharedSpace));
  b.setInsertionPoint(tiles);
  Int first = b.rank() * division.share;
  narrowLoop(first, first + division.share);
  inlineTiles(rewriter, b, tiles, grid.locate(b, b.cluster()));

  b.setInsertionPoint(sums.epilogue);
  Type element = sums.getQuadType().getElementType();
  Value zero = b.index(0);
  Value words = memref::ViewOp::create(
      b, MemRefType::get({held * 4}, element, AffineMap(), kSharedSpace), bytes,
      zero, ValueRange());
  sums.buildStores(b, [&](Value values, Int quad) {
    vector::StoreOp::create(b, values, words, Value(quad * 4),
                            /*nontemporal=*/false, llvm::Align(kQuadBytes));
  });
  ClusterBarrierOp::create(b, /*ordered=*/true);

  Value allTotals;
  auto load = [&](Int quad) {
    Value total;
    for (int64_t rank = 0; rank < splitting.parts; ++rank) {
      Value offset = quad * kQuadBytes;
      Value part = RemoteLoadOp::create(b, sums.getQuadType(), bytes, offset,
                                        b.index(rank));
      total = total ? addSums(b, total, part) : part;
    }
    allTotals = allTotals ? addSums(b, allTotals, total) : total;
    return total;
  };
  int64_t threads = kernel.getThreads();
  Int own = b.rank() * threads;
  Int thread = b(TeamThreadOp::create(b));
  own = own + thread;
  Value quads = b.index(sums.countResultQuads());
  b.loop(own, quads, b.index(threads * splitting.parts), [&](Int quad) {
    sums.buildFinish(b, quad, load, [](Value value) { return value; });
    // The barrier's fence covers only this block's shared memory, and nothing
    // else waits for the loads of a quad beyond the result's edge. Storing
    // their sum makes them end before the barrier. No other thread reads it.
    Int place = held > sums.countQuads() ? thread + sums.countQuads() : quad;
    vector::StoreOp::create(b, allTotals, words, Value(place * 4),
                            /*nontemporal=*/false, llvm::Align(kQuadBytes));
  });
  // No block may exit while another still reads its shared memory.
  ClusterBarrierOp::create(b, /*ordered=*/true);
  rewriter.eraseOp(sums.epilogue);
}

/// Adds the partial sums in workspace slots `first` to `last` inclusive, in
/// that order.
Value Splitter::addSlots(KernelBuilder &b, Int first, Int last,
                         function_ref<Value(Int)> load) {
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(sums.getQuadType()));
  Value after = last + 1;
  auto slots = scf::ForOp::create(b, first, after, b.index(kLoadsAtOnce), zero);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(slots.getBody());
  Value total = slots.getRegionIterArg(0);
  for (int64_t i = 0; i < kLoadsAtOnce; ++i) {
    Int slot = b(slots.getInductionVar()) + i;
    Value more = addSums(b, total, load(slot.min(last)));
    total = (slot < after).select(more, total);
  }
  scf::YieldOp::create(b, total);
  return slots.getResult(0);
}

/// Builds the second kernel, which adds up the partial sums in `workspace` and
/// runs the epilogue, with one thread per result quad.
void Splitter::buildFinisher(Value workspace) {
  Value rest = host(grid.items) - division.whole;
  SmallVector<Value> counts{rest, host.index(kernel.getClusterSize()),
                            host.index(sums.countResultQuads())};
  KernelBuilder after(
      kernel.getLoc(),
      OpBuilder(kernel->getBlock(), std::next(kernel->getIterator())));
  bool overlaps = getChip(kernel).has(Feature::DependentLaunch);
  KernelOp finisher = after.flatKernel(counts, [&](KernelBuilder &b,
                                                   SmallVector<Value> at) {
    Int item = b(at[0]), rank = b(at[1]);
    IRMapping known;
    known.map(tiles.getInductionVars(), grid.locate(b, item + division.whole));
    for (gpu::BlockIdOp block : collect<gpu::BlockIdOp>(kernel))
      known.map(block.getResult(), Value(rank));
    Int start = item * division.pitch;
    Int first = start / division.share + item,
        last = (start + division.pitch - 1) / division.share + item;
    // Wait for the main kernel only here, so that the index arithmetic above
    // overlaps it.
    if (overlaps)
      DependencyWaitOp::create(b);
    auto load = [&](Int quad) {
      return addSlots(b, first, last, [&](Int slot) -> Value {
        return vector::LoadOp::create(
            b, sums.getQuadType(), workspace, locateQuad(slot, rank, quad),
            /*nontemporal=*/false, llvm::Align(kQuadBytes));
      });
    };
    sums.buildFinish(b, b(at[2]), load, [&](Value value) {
      return b.recompute(value, kernel, known);
    });
  });
  addNote(finisher, "purpose", "adds partial sums and runs the epilogue");
  finisher.setDependent(overlaps);
  after.setInsertionPointToStart(finisher.getBody());
  if (overlaps)
    DependencySignalOp::create(after);
  eraseDeadOps(rewriter, finisher);
}

/// Makes the kernel write the partial sums of split work items to a workspace
/// in global memory. gemm/IR/Splitting.h shows how the slots are numbered.
void Splitter::reduceInWorkspace() {
  Int line = (host(grid.items) - division.whole) * division.pitch;
  Int slots =
      line.ceilDiv(division.share) + (host(grid.items) - division.whole);
  Value size = locateQuad(slots, host.index(0), host.index(0));
  Value workspace =
      memref::AllocOp::create(host, getAsOpFoldResult(ValueRange(size)),
                              sums.getQuadType().getElementType());
  kernel.getClustersMutable().assign(division.clusters);
  buildFinisher(workspace);

  // Each cluster first computes its unsplit work items, and then parts of at
  // most two split items.
  KernelBuilder b(tiles);
  Int cluster = b.cluster(), clusters = b(division.clusters),
      whole = b(division.whole);
  Int wholeTrips = (whole.max(cluster) - cluster).ceilDiv(clusters);
  Int from = cluster * division.share, to = (from + division.share).min(line);
  Int firstItem = from / division.pitch;
  Int parts = to.ceilDiv(division.pitch) - firstItem;
  parts = (from < to).select(parts, b.index(0));
  Value zero = b.index(0), trips = wholeTrips + parts;
  b.loop(zero, trips, b.index(1), [&](Int trip) {
    Int isWhole = splitting.kind == Splitting::Parts
                      ? b.constant(b.getI1Type(), 0)
                      : trip < wholeTrips;
    Int item = trip - wholeTrips + firstItem, start = item * division.pitch;
    Int first = isWhole.select(zero, from.max(start) - start);
    narrowLoop(first, isWhole.select(division.pitch, to - start));
    Value wholeItem = trip * clusters + cluster;
    inlineTiles(rewriter, b, tiles,
                grid.locate(b, isWhole.select(wholeItem, item + whole)));

    auto storeParts = [&] {
      Int rank = b.rank();
      sums.buildStores(b, [&](Value values, Int quad) {
        vector::StoreOp::create(b, values, workspace,
                                locateQuad(cluster + item, rank, quad),
                                /*nontemporal=*/false, llvm::Align(kQuadBytes));
      });
    };
    if (splitting.kind != Splitting::Parts)
      return b.branch(
          isWhole,
          [&] {
            rewriter.moveOpBefore(sums.epilogue, &*b.getInsertionPoint());
          },
          storeParts);
    storeParts();
    rewriter.eraseOp(sums.epilogue);
  });
}

LogicalResult gemm::buildSplitLoops(RewriterBase &rewriter, KernelOp kernel,
                                    Splitting splitting, ItemOrder order) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  KernelStructure structure(kernel);
  scf::ForallOp tiles = structure.tileLoops.front();
  SmallVector<scf::ForOp> &loops = structure.kLoops;
  ArrayRef<EpilogueOp> epilogues = structure.epilogues;
  if (!collect<ReducePartOp>(kernel).empty() ||
      !collect<ReduceRunOp>(kernel).empty())
    return error() << "a kernel whose epilogue reduces cannot split K";
  std::optional<PartialSums> sums =
      epilogues.size() == 1 ? PartialSums::match(epilogues[0]) : std::nullopt;
  if (!sums || tiles->getParentOp() != kernel || structure.mmas.size() != 1 ||
      loops.size() != 1 || !isZeroInteger(loops[0].getLowerBound()) ||
      !canRecompute(loops[0].getUpperBound(), kernel) ||
      !canRecompute(loops[0].getStep(), kernel))
    return error()
           << "to split K, schedule must follow matmul_to_mma, and come before "
              "stage_output, specialize_warps, pipeline and overlap_mma";

  if (failed(checkPartners(epilogues[0], /*isExchanged=*/true)))
    return failure();
  if (loops[0]->getBlock() == epilogues[0]->getBlock())
    prefetchVectors(epilogues[0], loops[0]);
  if (splitting.kind != Splitting::InCluster) {
    Splitter(rewriter, kernel, tiles, loops[0], *sums, splitting, order)
        .reduceInWorkspace();
    return success();
  }
  if (failed(requireFeature(kernel, Feature::Clusters)))
    return failure();
  const Chip &chip = getChip(kernel);
  if (kernel.getClusterSize() != 1 || splitting.parts > chip.blocksPerCluster)
    return error() << "a split in a cluster takes at most "
                   << chip.blocksPerCluster << " parts, and no multicast";
  if (failed(checkSharedBytes(kernel,
                              countHeldQuads(kernel, *sums) * kQuadBytes,
                              "its partial sums")))
    return failure();
  Splitter(rewriter, kernel, tiles, loops[0], *sums, splitting, order)
      .reduceInCluster();
  return success();
}
