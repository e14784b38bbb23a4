//===- Uniformity.cpp - Values that all threads agree on ------------------===//

#include "gemm/Analysis/UserKernel.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// Decides whether values are the same in all threads of a block, by searching
/// their definitions for thread ids, atomics and calls.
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
  bool hasUniformBranches(Region &region);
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

/// Whether all threads branch alike between the blocks of `region`.
bool Uniformity::hasUniformBranches(Region &region) {
  return llvm::all_of(region, [&](Block &block) {
    return block.getNumSuccessors() < 2 ||
           isUniform(block.getTerminator()->getOperand(0));
  });
}

/// Whether all threads take the same path through the regions of `op`.
bool Uniformity::hasUniformControl(Operation *op) {
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return isUniform(loop.getConditionOp().getCondition());
  auto loop = dyn_cast<LoopLikeOpInterface>(op);
  return op == kernel || (!isa<scf::ForallOp, scf::ParallelOp>(op) &&
                          isUniform(op->getOperands().drop_back(
                              loop ? loop.getInits().size() : 0)));
}

bool Uniformity::isReachedByAll(Operation *op) {
  return op == kernel || ((op->getBlock()->isEntryBlock() ||
                           hasUniformBranches(*op->getParentRegion())) &&
                          hasUniformControl(op->getParentOp()) &&
                          isReachedByAll(op->getParentOp()));
}

/// The values that control flow may bring to `value`, which is a result of
/// `owner` or an argument of one of its blocks.
static SmallVector<Value> getIncoming(Operation *owner, Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  unsigned i = argument ? argument.getArgNumber()
                        : cast<OpResult>(value).getResultNumber();
  if (auto loop = dyn_cast<scf::WhileOp>(owner)) {
    if (argument && argument.getOwner() == loop.getBeforeBody())
      return {loop.getInits()[i], loop.getYieldOp().getOperand(i)};
    return {loop.getConditionOp().getArgs()[i]};
  }
  if (isa<scf::ForOp, affine::AffineForOp>(owner)) {
    auto loop = cast<LoopLikeOpInterface>(owner);
    if (argument && i-- == 0)
      return {};
    return {loop.getInits()[i], loop.getYieldedValues()[i]};
  }
  SmallVector<Value> incoming;
  bool isBranch = isa<scf::IfOp, scf::IndexSwitchOp, affine::AffineIfOp>(owner);
  for (Region &region : owner->getRegions())
    for (Block &block : region)
      llvm::append_range(incoming, isBranch
                                       ? block.back().getOperands().slice(i, 1)
                                       : block.back().getOperands());
  return incoming;
}

static bool isPrivate(Value buffer) {
  auto argument = dyn_cast<BlockArgument>(buffer);
  Operation *owner = buffer.getParentBlock()->getParentOp();
  if (auto launch = dyn_cast<gpu::LaunchOp>(owner); launch && argument)
    return llvm::is_contained(launch.getPrivateAttributions(), argument);
  if (auto function = dyn_cast<gpu::GPUFuncOp>(owner); function && argument)
    return llvm::is_contained(function.getPrivateAttributions(), argument);
  return isa_and_present<memref::AllocaOp, memref::AllocOp>(
             buffer.getDefiningOp()) &&
         !isInSharedMemory(buffer.getType());
}

bool Uniformity::visit(Value value) {
  Operation *owner = value.getParentBlock()->getParentOp();
  Operation *op = value.getDefiningOp();
  if (!kernel->isAncestor(owner) || isa_and_present<gpu::AllReduceOp>(op))
    return true;
  // A private buffer counts as uniform if all threads store the same values at
  // the same places in their own copies.
  if (isPrivate(value))
    return llvm::all_of(value.getUsers(), [&](Operation *user) {
      return isa<memref::LoadOp>(user) ||
             (isa<memref::StoreOp>(user) && isUniform(user->getOperands()) &&
              isReachedByAll(user));
    });
  if (!op && value.getParentBlock() == &kernel->getRegion(0).front()) {
    auto launch = dyn_cast<gpu::LaunchOp>(kernel);
    gpu::KernelDim3 thread = launch ? launch.getThreadIds() : gpu::KernelDim3();
    return !llvm::is_contained({thread.x, thread.y, thread.z}, value);
  }
  if (op && (differsByThread(op) || op->getNumRegions() == 0))
    return !differsByThread(op) && isUniform(op->getOperands());
  owner = op ? op : owner;
  return hasUniformControl(owner) && isUniform(getIncoming(owner, value)) &&
         llvm::all_of(owner->getRegions(), [&](Region &region) {
           return hasUniformBranches(region);
         });
}

bool UserKernel::isCollective(Operation *inner) const {
  Uniformity uniformity(op);
  return uniformity.isUniform(inner->getOperands()) &&
         uniformity.isReachedByAll(inner);
}
