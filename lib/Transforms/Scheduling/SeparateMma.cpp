//===- SeparateMma.cpp - A role that only issues MMAs ---------------------===//
//
//   producer   loads 0    | loads 1    | loads 2
//   consumer     MMAs 0     | MMAs 1     | MMAs 2
//   epilogue                  epilogue 0 | epilogue 1 | epilogue 2
//
//===----------------------------------------------------------------------===//

#include "Sides.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::gemm;

/// The registers of a warpgroup that holds nothing but the MMAs' role.
constexpr int64_t kIssuerRegisters = 40;

/// Whether `op` is an MMA, takes its operands from a ring, or passes its
/// accumulator to one.
static bool isMmaOp(Operation *op) {
  std::optional<RingKind> kind = getRingKind(op);
  if (kind == RingKind::Accumulators)
    return isa<RingAcquireOp, RingCommitOp>(op);
  return isa<MmaOp>(op) ||
         (isa<RingWaitOp, RingReleaseOp>(op) &&
          (kind == RingKind::Loaded || kind == RingKind::Written));
}

/// Erases the ops that have moved to the MMAs' role. A wait stays if the team
/// computes an operand from its tiles.
static void eraseMmas(RewriterBase &rewriter, RoleOp role) {
  role->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (auto mma = dyn_cast<MmaOp>(op)) {
      rewriter.replaceOp(mma, mma.getAcc());
    } else if (isMmaOp(op) && op->use_empty()) {
      rewriter.eraseOp(op);
    } else if (isMmaOp(op) && isa<RingAcquireOp>(op)) {
      KernelBuilder b(op);
      rewriter.replaceOp(
          op, AccumulatorZeroOp::create(b, op->getResult(0).getType()));
    }
  });
}

LogicalResult gemm::separateMma(RewriterBase &rewriter, KernelOp kernel) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  KernelStructure structure(kernel);
  if (structure.getAtom() && !structure.usesTensorMemory())
    return success();
  if (structure.roles.size() != 2 || !structure.accumulatorRing ||
      structure.roles[0].getThreads() != kWarpgroupThreads ||
      kernel.getDependent())
    return error() << "separate_mma must follow specialize_warps and "
                      "ring_accumulator, come before overlap_launch, and can "
                      "be applied only once";
  RoleOp producer = structure.roles[0], epilogue = structure.roles[1];

  // A producer of one thread shares its warpgroup with the new role. Any other
  // producer keeps it, and the epilogue pays for the registers of one more.
  const Chip &chip = getChip(kernel);
  RoleBudget budgets[] = {
      {kWarpThreads, producer.getRegisters()},
      {kWarpgroupThreads - kWarpThreads, producer.getRegisters()},
      {epilogue.getThreads(), epilogue.getRegisters()}};
  auto &[loads, mmas, rest] = budgets;
  if (!producer.getSingle()) {
    loads.threads = kWarpgroupThreads;
    mmas = {kWarpgroupThreads, kIssuerRegisters};
    int64_t threads = loads.threads + mmas.threads + rest.threads,
            spare = threads * getLaunchRegisters(chip, budgets) -
                    kWarpgroupThreads * (loads.registers + mmas.registers);
    rest.registers = std::min(
        rest.registers, spare / rest.threads / kRegisterStep * kRegisterStep);
  }
  if (failed(checkRoleBudgets(chip, budgets, error)))
    return failure();

  producer.setThreads(loads.threads);
  KernelBuilder b(epilogue);
  auto role =
      RoleOp::create(b, RoleKind::Consumer, mmas.threads, mmas.registers,
                     /*single=*/true, /*leader=*/kernel.getPaired());
  b.createBlock(&role.getRegion());
  IRMapping mapping;
  cloneSide(b, getBodyOps(epilogue.getBody()), mapping, isMmaOp);
  eraseDeadOps(rewriter, role);

  eraseMmas(rewriter, epilogue);
  epilogue.setKind(RoleKind::Epilogue);
  epilogue.setRegisters(rest.registers);
  kernel.setThreads(loads.threads + mmas.threads + rest.threads);
  eraseDeadOps(rewriter, kernel);
  return success();
}
