//===- GroupedScheduler.cpp - Work items whose number is on the device ----===//
//
// The work items of all groups form one sequence, which the clusters take
// round-robin. Each cluster loops over the groups once. The loop carries the
// group's first row, and the index within the group of the cluster's next item.
//
//===----------------------------------------------------------------------===//

#include "Schedulers.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::gemm;

/// The row after the last of group `number`, clamped to lie between `start` and
/// the total number of rows. The extra last group ends at that total.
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
  // The range check below is unsigned, so it also rejects negative expert ids.
  if (group.getExperts())
    expert =
        b(ReadOp::create(b, group.getExperts(), number)).to(b.getIndexType());
  if (group.getCount())
    live = (expert < group.getCount()) & live;
  rewriter.replaceOp(
      group, ValueRange{start, end, live.select(expert, b.index(0)), live});
}

static void buildWalk(RewriterBase &rewriter, scf::ForallOp tiles,
                      const ItemGrid &all) {
  GroupOp group = *tiles.getOps<GroupOp>().begin();
  KernelBuilder b(tiles);
  Type i32 = b.getI32Type();
  Value zero = b.index(0), one = b.index(1), clusters = b.clusterCount();
  auto groups = scf::ForOp::create(b, zero, tiles.getUpperBound(b)[0], one,
                                   ValueRange{zero, b.cluster()});
  b.setInsertionPointToEnd(groups.getBody());
  Int number = b(groups.getInductionVar()),
      start = b(groups.getRegionIterArg(0)),
      next = b(groups.getRegionIterArg(1));
  Int end = buildEnd(b, group, number, start);
  ItemGrid grid =
      all.getGroup(b, group.getCount() ? Value(end - start) : nullptr);
  b.loop(next, grid.items, clusters, [&](Int item) {
    SmallVector<Value> offsets = grid.locate(b, item);
    offsets.insert(offsets.begin(), number);
    inlineTiles(rewriter, b, tiles, offsets);
  });

  // Make the cluster's next item relative to the next group: subtract this
  // group's items, modulo the number of clusters.
  Int passed =
      (b(grid.items).to(i32) % b(clusters).to(i32)).to(b.getIndexType());
  next = (next < passed).select(next + clusters, next) - passed;
  scf::YieldOp::create(b, ValueRange{end, next});
  replaceGroup(rewriter, group, number, start, end);
}

namespace {
struct GroupedScheduler
    : Scheduler::ExternalModel<GroupedScheduler, GroupedAttr> {
  bool canBeLimited(Attribute) const { return true; }
  bool walksGroups(Attribute) const { return true; }

  LogicalResult buildLoops(Attribute, RewriterBase &rewriter, KernelOp &kernel,
                           ArrayRef<scf::ForallOp> tileLoops,
                           const ItemOrder &order) const {
    for (scf::ForallOp tiles : tileLoops)
      if (tiles.getRank() != 3 ||
          !llvm::hasSingleElement(tiles.getOps<GroupOp>()))
        return emitError(kernel.getLoc())
               << "expected a loop over groups and tiles, with one gemm.group";
    KernelBuilder host(kernel);
    ItemGrid grid(host, tileLoops.front(), order);
    kernel.getClustersMutable().assign(
        buildResident(host, kernel).min(grid.items));
    kernel.setPersistent(true);
    for (scf::ForallOp tiles : tileLoops)
      buildWalk(rewriter, tiles, grid);
    return success();
  }
};
} // namespace

void gemm::attachGroupedScheduler(MLIRContext &context) {
  GroupedAttr::attachInterface<GroupedScheduler>(context);
}
