//===- LowerRoles.cpp - Roles become a branch -----------------------------===//

#include "KernelPass.h"
#include "gemm/IR/RoleBudget.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERROLES
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static int64_t getEndWarp(RoleOp role) {
  Team team = Team::of(role);
  return (team.firstThread + team.threads) / kWarpThreads;
}

/// Builds an if/else chain on the warp index that sends each warp to its role,
/// and calls `build` in each branch. `roles` must be in warp order.
static void branchByWarp(KernelBuilder &b, Int warp, ArrayRef<RoleOp> roles,
                         function_ref<void(RoleOp)> build) {
  if (roles.size() == 1)
    return build(roles.front());
  b.branch(
      warp < getEndWarp(roles.front()), [&] { build(roles.front()); },
      [&] { branchByWarp(b, warp, roles.drop_front(), build); });
}

static void inlineRole(KernelBuilder &b, RoleOp role, Int warp) {
  auto moveBody = [&] {
    b.getInsertionBlock()->getOperations().splice(
        b.getInsertionPoint(), role.getBody()->getOperations());
  };
  if (!role.getSingle())
    return moveBody();
  Int runs = warp == Team::of(role).firstThread / kWarpThreads;
  if (role.getLeader())
    runs = runs & (b.rank() % 2 == 0);
  b.when(runs, [&] { b.asElected(moveBody); });
}

static LogicalResult lowerRoles(KernelOp kernel) {
  for (TeamThreadOp op : collect<TeamThreadOp>(kernel)) {
    op.replaceAllUsesWith(Value(KernelBuilder(op).thread()));
    op.erase();
  }

  SmallVector<RoleOp> roles = KernelStructure(kernel).roles;
  if (roles.empty())
    return success();
  int64_t atLaunch =
      getLaunchRegisters(getChip(kernel), getRoleBudgets(kernel));

  // All warps of a warpgroup must run the same setmaxnreg instruction. So the
  // outer branches split only at warpgroup boundaries, and roles that share a
  // warpgroup split after the setmaxnreg.
  SmallVector<RoleOp> lastRoles =
      llvm::filter_to_vector(roles, [](RoleOp role) {
        return getEndWarp(role) * kWarpThreads % kWarpgroupThreads == 0;
      });
  KernelBuilder b(roles.front());
  Int warp = b.warp();
  ArrayRef<RoleOp> rest = roles;
  branchByWarp(b, warp, lastRoles, [&](RoleOp last) {
    size_t count = llvm::find(rest, last) - rest.begin() + 1;
    SetRegistersOp::create(b, atLaunch, last.getRegisters());
    branchByWarp(b, warp, rest.take_front(count),
                 [&](RoleOp role) { inlineRole(b, role, warp); });
    rest = rest.drop_front(count);
  });
  for (RoleOp role : roles)
    role.erase();
  return success();
}

namespace {
struct LowerRoles : gemm::impl::GemmLowerRolesBase<LowerRoles> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerRoles)))
      signalPassFailure();
  }
};
} // namespace
