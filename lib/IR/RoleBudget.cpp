//===- RoleBudget.cpp - How warp roles share the register file ------------===//

#include "gemm/IR/RoleBudget.h"

using namespace mlir;
using namespace mlir::gemm;

/// The range that setmaxnreg accepts.
constexpr int64_t kMinRoleRegisters = 24, kMaxRoleRegisters = 256;

SmallVector<RoleBudget> gemm::getRoleBudgets(KernelOp kernel) {
  return llvm::map_to_vector(kernel.getOps<RoleOp>(), [](RoleOp role) {
    return RoleBudget{role.getThreads(), role.getRegisters()};
  });
}

int64_t gemm::getLaunchRegisters(const Chip &chip, ArrayRef<RoleBudget> roles) {
  int64_t threads = 0, most = 0;
  for (RoleBudget role : roles) {
    threads += role.threads;
    most = std::max(most, role.registers);
  }
  return llvm::alignDown(std::min(most, chip.getMaxRegisters(threads)),
                         kRegisterStep);
}

LogicalResult gemm::checkRoleBudgets(const Chip &chip,
                                     ArrayRef<RoleBudget> roles,
                                     EmitError emitError) {
  int64_t threads = 0, registers = 0, previous = 0;
  for (RoleBudget role : roles) {
    if (role.threads % kWarpThreads != 0)
      return emitError() << "a role needs whole warps, not " << role.threads
                         << " threads";
    if (threads % kWarpgroupThreads != 0 && role.registers != previous)
      return emitError() << "roles that share a warpgroup need the same "
                            "registers, not "
                         << previous << " and " << role.registers;
    previous = role.registers;
    if (role.registers < kMinRoleRegisters ||
        role.registers > kMaxRoleRegisters ||
        role.registers % kRegisterStep != 0)
      return emitError() << "a role's registers must be a multiple of "
                         << kRegisterStep << " from " << kMinRoleRegisters
                         << " to " << kMaxRoleRegisters << ", not "
                         << role.registers;
    threads += role.threads;
    registers += role.threads * role.registers;
  }
  if (threads % kWarpgroupThreads != 0)
    return emitError() << "the roles must fill whole warpgroups of "
                       << kWarpgroupThreads << " threads, but they have "
                       << threads;
  int64_t limit = getLaunchRegisters(chip, roles);
  if (registers <= threads * limit)
    return success();
  InFlightDiagnostic error = emitError() << "roles of ";
  llvm::interleave(
      roles,
      [&](RoleBudget role) {
        error << role.threads << " x " << role.registers;
      },
      [&] { error << " and "; });
  return error << " registers need " << registers << ", but " << chip.name
               << " gives " << threads << " threads at most "
               << threads * limit;
}
