//===- ScheduleGroups.cpp - Work items whose number is on the device ------===//
//
// The items of all groups form one line. Each front has an equal stretch of it,
// whose items its clusters take in turn. A cluster walks the groups once, and
// carries the group's first row and first item, and its own next item.
//
//===----------------------------------------------------------------------===//

#include "ItemGrid.h"
#include "Schedulers.h"
#include "Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::gemm;

/// The end of the group `number`, which starts at `start`.
static Int buildEnd(KernelBuilder &b, GroupOp group, Int number, Int start) {
  Type i32 = b.getI32Type();
  Value offset = ReadOp::create(b, group.getOffsets(), number);
  Int end =
      b(arith::MaxSIOp::create(b, offset, start.to(i32))).to(b.getIndexType());
  return (number < b.dim(group.getOffsets(), 0))
      .select(end.min(group.getRows()), group.getRows());
}

static void replaceGroup(RewriterBase &rewriter, GroupOp group, Int number,
                         Value start, Value end) {
  KernelBuilder b(group);
  Int live = b(number) < b.dim(group.getOffsets(), 0), expert = b(number);
  // As unsigned, a negative id is out of range too.
  if (group.getExperts())
    expert =
        b(ReadOp::create(b, group.getExperts(), number)).to(b.getIndexType());
  if (group.getCount())
    live = (expert < group.getCount()) & live;
  rewriter.replaceOp(
      group, ValueRange{start, end, live.select(expert, b.index(0)), live});
}

namespace {
/// The items of one cluster: from `first` up to `end`, `step` apart.
struct Turns {
  Value first, end, step;
};

/// A loop over the groups, and what it knows of the current one.
struct Walk {
  /// Leaves `b` in the body, which has no terminator yet. The loop carries a
  /// row, an item and `state`.
  Walk(KernelBuilder &b, scf::ForallOp tiles, const ItemGrid &all,
       ValueRange state);

  GroupOp group;
  scf::ForOp loop;
  Value start, end, firstItem, endItem;
  ItemGrid grid;
};
} // namespace

Walk::Walk(KernelBuilder &b, scf::ForallOp tiles, const ItemGrid &all,
           ValueRange state)
    : group(*tiles.getOps<GroupOp>().begin()), grid(all) {
  Value zero = b.index(0), one = b.index(1);
  SmallVector<Value> carried{zero, zero};
  llvm::append_range(carried, state);
  loop = scf::ForOp::create(b, zero, tiles.getUpperBound(b)[0], one, carried);
  b.setInsertionPointToEnd(loop.getBody());
  start = loop.getRegionIterArg(0);
  firstItem = loop.getRegionIterArg(1);
  end = buildEnd(b, group, b(loop.getInductionVar()), b(start));
  grid = all.getGroup(b, group.getCount() ? Value(b(end) - start) : nullptr);
  endItem = b(firstItem) + grid.items;
}

static Turns dealItems(scf::ForallOp tiles, const ItemGrid &all,
                       int64_t fronts) {
  KernelBuilder b(tiles);
  Int cluster = b.cluster(), clusters = b.clusterCount();
  if (fronts == 1)
    return {cluster, nullptr, clusters};
  Walk count(b, tiles, all, {});
  scf::YieldOp::create(b, ValueRange{count.end, count.endItem});
  b.setInsertionPoint(tiles);
  Int items = b(count.loop.getResult(1)), width = clusters.ceilDiv(fronts);
  Int from = cluster - cluster % width, to = (from + width).min(clusters);
  Int first = items * from / clusters;
  first = first + (cluster - from);
  Value end = items * to / clusters;
  return {first, end, to - from};
}

static void buildWalk(RewriterBase &rewriter, scf::ForallOp tiles,
                      const ItemGrid &all, Turns turns) {
  KernelBuilder b(tiles);
  Walk walk(b, tiles, all, turns.first);
  Int number = b(walk.loop.getInductionVar()),
      next = b(walk.loop.getRegionIterArg(2));
  Int end = turns.end ? b(walk.endItem).min(turns.end) : b(walk.endItem);
  b.loop(next, end, turns.step, [&](Int item) {
    SmallVector<Value> offsets = walk.grid.locate(b, item - walk.firstItem);
    offsets.insert(offsets.begin(), number);
    inlineTiles(rewriter, b, tiles, offsets);
  });

  Type i32 = b.getI32Type();
  Int passed = (end.max(next) - next).to(i32);
  Int taken = passed.ceilDiv(b(turns.step).to(i32)).to(b.getIndexType());
  scf::YieldOp::create(
      b, ValueRange{walk.end, walk.endItem, taken * turns.step + next});
  replaceGroup(rewriter, walk.group, number, walk.start, walk.end);
}

void gemm::scheduleGroups(RewriterBase &rewriter, KernelOp kernel,
                          ArrayRef<scf::ForallOp> loops, int64_t fronts,
                          ItemOrder order) {
  KernelBuilder host(kernel);
  ItemGrid grid(host, loops.front(), order);
  kernel.getClustersMutable().assign(
      buildResident(host, kernel).min(grid.items));
  kernel.setPersistent(true);
  for (scf::ForallOp tiles : loops)
    buildWalk(rewriter, tiles, grid, dealItems(tiles, grid, fronts));
}
