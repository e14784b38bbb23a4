//===- LowerRoles.cpp - Roles become a branch -----------------------------===//

#include "KernelPass.h"
#include "gemm/IR/Resources.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERROLES
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static void inlineRole(KernelBuilder &b, RoleOp role, Int warp,
                       int64_t firstWarp) {
  auto moveBody = [&] {
    b.getInsertionBlock()->getOperations().splice(
        b.getInsertionPoint(), role.getBody()->getOperations());
  };
  if (role.getSingle())
    b.when(warp == firstWarp, [&] { b.asElected(moveBody); });
  else
    moveBody();
}

static LogicalResult lowerRoles(KernelOp kernel) {
  for (TeamThreadOp op : collect<TeamThreadOp>(kernel)) {
    op.replaceAllUsesWith(Value(KernelBuilder(op).thread()));
    op.erase();
  }

  SmallVector<RoleOp> roles = collect<RoleOp>(kernel);
  if (roles.empty())
    return success();
  int64_t atLaunch = getLaunchRegisters(
      getChip(kernel), llvm::map_to_vector(roles, [](RoleOp role) {
        return RoleBudget{role.getThreads(), role.getRegisters()};
      }));

  KernelBuilder b(roles.front());
  Int warp = b.warp();
  int64_t firstWarp = 0;
  for (RoleOp role : roles) {
    int64_t endWarp = firstWarp + role.getThreads() / kWarpThreads;
    scf::IfOp branch;
    if (role != roles.back()) {
      branch = scf::IfOp::create(b, warp < endWarp, /*withElseRegion=*/true);
      b.setInsertionPoint(branch.thenYield());
    }
    SetRegistersOp::create(b, atLaunch, role.getRegisters());
    inlineRole(b, role, warp, firstWarp);
    if (branch)
      b.setInsertionPoint(branch.elseYield());
    firstWarp = endWarp;
  }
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
