//===- Schedule.cpp - Work items are dealt out ----------------------------===//

#include "Schedulers.h"
#include "gemm/Transforms/Contraction.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxBand = 1024;

void gemm::inlineTiles(RewriterBase &rewriter, KernelBuilder &b,
                       scf::ForallOp tiles, ValueRange offsets) {
  rewriter.eraseOp(tiles.getTerminator());
  rewriter.inlineBlockBefore(tiles.getBody(), b.getInsertionBlock(),
                             b.getInsertionPoint(), offsets);
}

Int gemm::buildResident(KernelBuilder &host, KernelOp kernel) {
  Int sms = countUsable(host(MultiprocessorsOp::create(host)),
                        kernel.getClusterSize());
  if (std::optional<int64_t> limit = getMaxSms(kernel))
    sms = sms.min(*limit);
  return (sms / kernel.getClusterSize()).max(1);
}

static WorkAttr describeWork(KernelOp kernel, scf::ForallOp tiles,
                             Scheduler scheduler) {
  KernelBuilder host(kernel);
  std::optional<std::array<Value, 4>> sizes = buildSizes(host, tiles);
  SmallVector<linalg::GenericOp> epilogues = collect<linalg::GenericOp>(kernel);
  int64_t products = countProducts(tiles), bytes = 0;
  if (!sizes || epilogues.empty() || products == 0)
    return nullptr;
  for (Value operand : epilogues[0]->getOperands())
    if (auto type = cast<ShapedType>(operand.getType());
        type.getRank() == 2 && !isIn<RegistersAttr>(type))
      bytes += getElementBytes(type);
  ArrayRef<int64_t> steps = tiles.getStaticStep();
  return WorkAttr::get(
      kernel.getContext(),
      host.getDenseI64ArrayAttr(llvm::map_to_vector(
          *sizes,
          [](Value size) {
            return getConstantIntValue(size).value_or(ShapedType::kDynamic);
          })),
      host.getDenseI64ArrayAttr({steps.end()[-2], steps.back() * products}),
      scheduler, isSwapped(kernel), bytes / products,
      countArithmetic(epilogues[0]) / products);
}

static void scheduleWhole(RewriterBase &rewriter, KernelOp kernel,
                          ArrayRef<scf::ForallOp> loops, bool isPersistent,
                          ItemOrder order) {
  KernelBuilder host(kernel);
  ItemGrid grid(host, loops.front(), order);
  Int clusters = host(grid.items);
  if (std::optional<int64_t> limit = getMaxSms(kernel))
    clusters =
        clusters.min(std::max<int64_t>(*limit / kernel.getClusterSize(), 1));
  kernel.getClustersMutable().assign(clusters);
  kernel.setPersistent(isPersistent);

  for (scf::ForallOp loop : loops) {
    KernelBuilder b(loop);
    auto run = [&](Int item) {
      inlineTiles(rewriter, b, loop, grid.locate(b, item));
    };
    Int first = b.cluster();
    if (isPersistent)
      b.loop(first, grid.items, b.clusterCount(), run);
    else
      run(first);
  }
}

LogicalResult gemm::schedule(RewriterBase &rewriter, KernelOp kernel,
                             Scheduler scheduler, ItemOrder order) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (order.band < 1 || order.band > kMaxBand)
    return error() << "a band has 1 to " << kMaxBand << " rows, not "
                   << order.band;
  if (getMaxSms(kernel) && !scheduler.canBeLimited())
    return error() << scheduler
                   << " cannot keep to a number of multiprocessors";
  Splitting splitting = scheduler.getSplitting();
  if (isAsked(kernel, kBatchInvariantAttrName) &&
      splitting.kind != Splitting::None)
    return error() << scheduler
                   << " splits K, which batch-invariant mode rules out";
  // Each role has its own copy of the loop.
  SmallVector<scf::ForallOp> loops = collect<scf::ForallOp>(kernel);
  if (kernel.getClusters() || loops.empty())
    return error() << "the kernel is already scheduled";
  scf::ForallOp first = loops.front();
  for (scf::ForallOp loop : loops)
    if (!isTileLoop(loop) || !isa<KernelOp, RoleOp>(loop->getParentOp()) ||
        loop.getMixedUpperBound() != first.getMixedUpperBound() ||
        loop.getStaticStep() != first.getStaticStep() ||
        llvm::any_of(loop->getOperands(), [&](Value size) {
          return kernel.getRegion().isAncestor(size.getParentRegion());
        }))
      return loop.emitError("expected a loop over the tiles of the result, "
                            "with sizes that the host knows");

  if (hasGroups(kernel) != isa<GroupedAttr>(scheduler))
    return error() << "#gemm.grouped is the scheduler of grouped contractions, "
                      "and of those alone";
  if (hasGroups(kernel) && !llvm::all_of(loops, [](scf::ForallOp loop) {
        return loop.getRank() == 3 &&
               llvm::hasSingleElement(loop.getOps<GroupOp>());
      }))
    return error()
           << "expected a loop over groups and tiles, with one gemm.group";

  WorkAttr work = describeWork(kernel, first, scheduler);
  if (hasGroups(kernel))
    scheduleGroups(rewriter, kernel, loops, order);
  else if (splitting.kind == Splitting::None)
    scheduleWhole(rewriter, kernel, loops, scheduler.isPersistent(), order);
  else if (failed(scheduleSplit(rewriter, kernel, first, splitting, order)))
    return failure();
  if (work)
    kernel->setAttr(kWorkAttrName, work);
  for (scf::ForallOp loop : loops)
    rewriter.eraseOp(loop);
  eraseDeadOps(rewriter, kernel);
  return success();
}
