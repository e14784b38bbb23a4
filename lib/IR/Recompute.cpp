//===- Recompute.cpp - Computing a value at another place -----------------===//

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::gemm;

SetVector<Value> gemm::getInputs(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

/// Appends the ops in `scope` that compute `value` to `slice`, definitions
/// before uses. Returns false if `value` cannot be recomputed.
static bool findSlice(Value value, Operation *scope, const IRMapping &known,
                      SetVector<Operation *> &slice) {
  Operation *op = value.getDefiningOp();
  if (known.contains(value) || slice.contains(op) ||
      !scope->isAncestor(value.getParentBlock()->getParentOp()))
    return true;
  if (!op || !isMemoryEffectFree(op) ||
      !llvm::all_of(getInputs(op), [&](Value operand) {
        return findSlice(operand, scope, known, slice);
      }))
    return false;
  slice.insert(op);
  return true;
}

bool gemm::canRecompute(Value value, Operation *scope, const IRMapping &known) {
  SetVector<Operation *> slice;
  return findSlice(value, scope, known, slice);
}

Value KernelBuilder::recompute(Value value, Operation *scope, IRMapping known) {
  SetVector<Operation *> slice;
  if (!findSlice(value, scope, known, slice))
    return nullptr;
  for (Operation *op : slice)
    clone(*op, known);
  return known.lookupOrDefault(value);
}
