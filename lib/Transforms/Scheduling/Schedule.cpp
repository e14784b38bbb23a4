//===- Schedule.cpp - Assigns work items to clusters ----------------------===//

#include "Transforms/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxBand = 1024;

/// Records the problem sizes, the work item's size and the epilogue's cost for
/// the cost model, which cannot recover them from the scheduled loops.
static WorkAttr describeWork(const KernelStructure &structure,
                             Scheduler scheduler) {
  KernelBuilder host(structure.kernel);
  std::optional<std::array<Value, 4>> sizes = structure.buildSizes(host);
  int64_t products = structure.countProducts();
  if (!sizes || structure.epilogues.empty())
    return nullptr;
  ArrayRef<int64_t> steps =
      scf::ForallOp(structure.tileLoops.front()).getStaticStep();
  EpilogueSummary epilogue = structure.summarizeEpilogue();
  return WorkAttr::get(
      host.getContext(),
      host.getDenseI64ArrayAttr(llvm::map_to_vector(
          *sizes,
          [](Value size) {
            return getConstantIntValue(size).value_or(ShapedType::kDynamic);
          })),
      host.getDenseI64ArrayAttr({steps.end()[-2], steps.back() * products}),
      scheduler, KernelOp(structure.kernel).getSwapped(), epilogue.bytes,
      epilogue.arithmeticOps);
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

  if (hasInheritedAttr(kernel, kBatchInvariantAttrName) &&
      scheduler.getSplitting().kind != Splitting::None)
    return error() << scheduler
                   << " splits K, which batch-invariant mode rules out";
  // After specialize_warps, each role has its own copy of the tile loop.
  KernelStructure structure(kernel);
  ArrayRef<scf::ForallOp> loops = structure.tileLoops;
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

  if (structure.hasGroups != scheduler.walksGroups())
    return error() << "#gemm.grouped is the scheduler of grouped contractions, "
                      "and of those alone";

  WorkAttr work = describeWork(structure, scheduler);
  if (failed(scheduler.buildLoops(rewriter, kernel, loops, order)))
    return failure();
  if (work)
    kernel->setAttr(kWorkAttrName, work);
  for (scf::ForallOp loop : loops)
    rewriter.eraseOp(loop);
  eraseDeadOps(rewriter, kernel);
  return success();
}
