//===- RoleBudget.h - How warp roles share the register file ----*- C++ -*-===//

#ifndef GEMM_IR_ROLEBUDGET_H
#define GEMM_IR_ROLEBUDGET_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

struct RoleBudget {
  int64_t threads;
  int64_t registers;
};

/// The registers per thread at launch, before `roles` redistribute them with
/// `setmaxnreg`.
int64_t getLaunchRegisters(const Chip &chip, ArrayRef<RoleBudget> roles);

/// The budget of each role of `kernel`, in the order of their threads.
SmallVector<RoleBudget> getRoleBudgets(KernelOp kernel);

/// Checks that the register file is large enough for `roles`. Otherwise the
/// last role to raise its budget would block in `setmaxnreg` for ever.
LogicalResult checkRoleBudgets(const Chip &chip, ArrayRef<RoleBudget> roles,
                               EmitError emitError);

} // namespace mlir::gemm

#endif // GEMM_IR_ROLEBUDGET_H
