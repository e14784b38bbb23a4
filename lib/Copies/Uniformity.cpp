//===- Uniformity.cpp - What a block's threads have in common -------------===//

#include "UserKernel.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// Searches what a value depends on for anything that tells threads apart.
class Uniformity {
public:
  explicit Uniformity(Operation *kernel) : kernel(kernel) {}

  bool isUniform(ValueRange values) {
    return llvm::all_of(values, [&](Value value) {
      return !seen.insert(value).second || visit(value);
    });
  }

  bool isReachedByAll(Operation *op);

private:
  bool visit(Value value);
  bool visitCarried(Operation *owner, Value value);
  bool hasUniformControl(Operation *op);

  Operation *kernel;
  DenseSet<Value> seen;
};
} // namespace

static bool differsByThread(Operation *op) {
  using namespace NVVM;
  if (isa_and_present<NVVMDialect>(op->getDialect()))
    return !isa<BlockIdXOp, BlockIdYOp, BlockIdZOp, BlockDimXOp, BlockDimYOp,
                BlockDimZOp, GridDimXOp, GridDimYOp, GridDimZOp>(op);
  return isa<gpu::ThreadIdOp, gpu::LaneIdOp, gpu::SubgroupIdOp, gpu::GlobalIdOp,
             memref::AtomicRMWOp, memref::GenericAtomicRMWOp, CallOpInterface>(
      op);
}

/// Whether all threads take the same path through the regions of `op`.
bool Uniformity::hasUniformControl(Operation *op) {
  for (Region &region : op->getRegions())
    for (Block &block : region)
      if (block.getNumSuccessors() > 1 &&
          !isUniform(block.getTerminator()->getOperand(0)))
        return false;
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return isUniform(
        op->getOperands().take_front(loop.getNumControlOperands()));
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return isUniform(loop.getConditionOp().getCondition());
  return op == kernel || (!isa<scf::ForallOp, scf::ParallelOp>(op) &&
                          isUniform(op->getOperands()));
}

bool Uniformity::isReachedByAll(Operation *op) {
  return op == kernel || (hasUniformControl(op->getParentOp()) &&
                          isReachedByAll(op->getParentOp()));
}

/// For a result of `owner`, or an argument of one of its blocks.
bool Uniformity::visitCarried(Operation *owner, Value value) {
  if (!hasUniformControl(owner))
    return false;
  auto argument = dyn_cast<BlockArgument>(value);
  if (auto loop = dyn_cast<scf::ForOp>(owner)) {
    if (value == loop.getInductionVar())
      return true;
    unsigned i = argument ? argument.getArgNumber() - 1
                          : cast<OpResult>(value).getResultNumber();
    return isUniform({loop.getInitArgs()[i], loop.getYieldedValues()[i]});
  }
  for (Region &region : owner->getRegions())
    for (Block &block : region)
      if (block.mightHaveTerminator() && !isUniform(block.back().getOperands()))
        return false;
  return isUniform(owner->getOperands());
}

bool Uniformity::visit(Value value) {
  Operation *owner = value.getParentBlock()->getParentOp();
  if (!kernel->isAncestor(owner))
    return true;
  Operation *op = value.getDefiningOp();
  if (!op && owner == kernel && value.getParentBlock()->isEntryBlock()) {
    auto launch = dyn_cast<gpu::LaunchOp>(kernel);
    if (!launch)
      return true;
    gpu::KernelDim3 thread = launch.getThreadIds();
    return !llvm::is_contained({thread.x, thread.y, thread.z}, value);
  }
  if (!op || op->getNumRegions() != 0)
    return !(op && differsByThread(op)) && visitCarried(op ? op : owner, value);
  // Each thread has its own, but all may keep the same things in it.
  if (isa<memref::AllocaOp>(op) && !isInSharedMemory(value.getType()))
    return llvm::all_of(value.getUsers(), [&](Operation *user) {
      return isa<memref::LoadOp>(user) ||
             (isa<memref::StoreOp>(user) && isUniform(user->getOperands()) &&
              isReachedByAll(user));
    });
  return !differsByThread(op) && isUniform(op->getOperands());
}

bool UserKernel::isCollective(Operation *inner) const {
  Uniformity uniformity(op);
  return uniformity.isUniform(inner->getOperands()) &&
         uniformity.isReachedByAll(inner);
}
