//===- SharedLaunches.cpp - Which kernels run in one launch ---------------===//

#include "gemm/Schedules/Task.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr size_t kMaxCompanions = 3;
/// Kernels share a launch unless that is this many percent slower, because the
/// cost model leaves out the gap between two launches, and that they read A
/// once.
constexpr int64_t kSharingTolerance = 3;

static Value skipReshapes(Value value) {
  while (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
      value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return value;
}

static bool canHaveCompanions(const Task &task) {
  const Contraction &c = task.c;
  return !c.groups && !c.hasVirtualOperand() &&
         ShapedType::isStatic(c.sizes[c.n]) && !getMaxSms(c.op->getParentOp());
}

/// Whether a tile takes about as long in both tasks, and their kernels have the
/// same roles.
static bool areAlike(const Task &x, const Task &y) {
  auto describe = [](const Task &task) {
    return std::tuple(task.sizes.k.value, task.usesCpAsync,
                      task.usesThreadLoads(), task.common.operandBytes,
                      task.common.takesAnyLayout, task.common.usesFma,
                      task.common.isPromoted, task.common.codeBits,
                      task.common.mappedBitsOfA, task.common.mappedBitsOfB);
  };
  return describe(x) == describe(y);
}

/// Lets the first of `group` lead the others, if that is fast enough.
static void tryToShare(ArrayRef<Task *> group) {
  Count separate = 0;
  bool needsTallTiles = false;
  for (const Task *task : group) {
    separate = separate + task->estimateBest();
    needsTallTiles |= task->needsTallTiles;
  }
  for (Task *task : group)
    task->needsTallTiles = needsTallTiles;
  Task &leader = *group.front();
  leader.companions.assign(group.begin() + 1, group.end());
  if (leader.estimateBest() >
      (separate / 100 * (100 + kSharingTolerance)).value)
    leader.companions.clear();
}

void gemm::findSharedLaunches(MutableArrayRef<Task> tasks,
                              ArrayRef<KernelOp> kernels) {
  auto getKernel = [&](const Task *task) {
    return kernels[task - tasks.begin()];
  };
  llvm::MapVector<Value, SmallVector<SmallVector<Task *>>> groupsByA;
  for (Task &task : tasks) {
    if (!getKernel(&task) || !canHaveCompanions(task))
      continue;
    SmallVector<SmallVector<Task *>> &groups =
        groupsByA[skipReshapes(task.c.a.value)];
    auto fits = [&](const Task *other) {
      return areAlike(*other, task) &&
             canShareLaunch(getKernel(other), getKernel(&task));
    };
    if (groups.empty() || groups.back().size() > kMaxCompanions ||
        !llvm::all_of(groups.back(), fits))
      groups.emplace_back();
    groups.back().push_back(&task);
  }
  for (auto &[a, groups] : groupsByA)
    for (ArrayRef<Task *> group : groups)
      if (group.size() > 1)
        tryToShare(group);
}
