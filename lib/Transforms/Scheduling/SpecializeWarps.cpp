//===- SpecializeWarps.cpp - A producer role and a consumer role ----------===//

#include "Sides.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"

using namespace mlir;
using namespace mlir::gemm;

RegisterSplit gemm::getDefaultSplit(KernelOp kernel, int64_t consumers) {
  const Chip &chip = getChip(kernel);
  int64_t warpgroups = consumers / kWarpgroupThreads;
  int64_t producer = warpgroups <= 2 ? 40 : 32;
  // With cp.async, every producer thread keeps the addresses of its copies in
  // registers.
  if (!KernelStructure(kernel).hasOneIssuer() && warpgroups <= 2)
    producer = warpgroups == 1 ? 128 : 72;
  // All threads launch with the same number of registers. The consumers then
  // share what the producer gives up.
  int64_t launch = llvm::alignDown(
      chip.getMaxRegisters(consumers + kWarpgroupThreads), kRegisterStep);
  int64_t rest = (launch * (warpgroups + 1) - producer) / warpgroups;
  return {producer,
          std::min<int64_t>(llvm::alignDown(rest, kRegisterStep), 232)};
}

LogicalResult gemm::specializeWarps(RewriterBase &rewriter, KernelOp kernel,
                                    std::optional<RegisterSplit> registers) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (failed(requireFeature(kernel, Feature::RegisterBudgets)))
    return failure();
  KernelStructure structure(kernel);
  if (!structure.roles.empty())
    return error() << "the kernel already has roles";
  if (!structure.expectLoopRing("specialize_warps"))
    return failure();
  if (kernel.getDependent())
    return error() << "specialize_warps must come before overlap_launch";
  SmallVector<MmaOp> mmas = structure.mmas;
  if (mmas.empty())
    return error() << "specialize_warps must follow matmul_to_mma";

  const Chip &chip = getChip(kernel);
  int64_t consumers = kernel.getThreads();
  if (consumers % kWarpgroupThreads != 0)
    return error() << "specialize_warps needs an atom of whole warpgroups, not "
                   << consumers << " threads";
  RegisterSplit split = registers.value_or(getDefaultSplit(kernel, consumers));
  RoleBudget budgets[] = {{kWarpgroupThreads, split.producer},
                          {consumers, split.consumer}};
  if (failed(checkRoleBudgets(chip, budgets, error)) ||
      failed(checkProducerIsSeparable(kernel)))
    return failure();
  for (MmaOp mma : mmas)
    if (failed(checkAccumulatorFits(mma.getType(), split.consumer, error)) ||
        failed(checkFragmentFits(mma.getType(),
                                 getLaunchRegisters(chip, budgets), error)))
      return failure();

  SmallVector<Operation *> work = getBodyOps(kernel.getBody());
  work.erase(work.begin(), llvm::find_if_not(work, isPrologue));
  KernelBuilder b(kernel);
  auto addRole = [&](RoleKind kind, int64_t threads, int64_t budget,
                     bool single) {
    b.setInsertionPointToEnd(kernel.getBody());
    auto role = RoleOp::create(b, kind, threads, budget, single);
    b.createBlock(&role.getRegion());
    return role;
  };

  addRole(RoleKind::Producer, kWarpgroupThreads, split.producer,
          structure.hasOneIssuer());
  IRMapping mapping;
  cloneSide(b, work, mapping, isProducerOp);

  RoleOp consumer =
      addRole(RoleKind::Consumer, consumers, split.consumer, false);
  for (Operation *op : work)
    rewriter.moveOpBefore(op, consumer.getBody(), consumer.getBody()->end());
  eraseProducer(rewriter, consumer);

  kernel.setThreads(kWarpgroupThreads + consumers);
  eraseDeadOps(rewriter, kernel);
  return success();
}
