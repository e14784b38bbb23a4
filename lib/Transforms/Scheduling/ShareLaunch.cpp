//===- ShareLaunch.cpp - Independent kernels move together ----------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/RoleBudget.h"

using namespace mlir;
using namespace mlir::gemm;

/// The buffers that `root` writes or frees, or nullopt if host code in it has
/// unknown effects.
static std::optional<SmallVector<Value>> findWritten(Operation *root) {
  SmallVector<Value> written;
  WalkResult result = root->walk([&](Operation *op) {
    if (!isa<MemoryEffectOpInterface, KernelOp, VariantsOp>(op) &&
        !op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
        !op->getParentOfType<KernelOp>())
      return WalkResult::interrupt();
    for (Value operand : op->getOperands()) {
      if (!isa<MemRefType>(operand.getType()) ||
          !(writesTo(op, operand) ||
            hasEffect<MemoryEffects::Free>(op, operand)))
        continue;
      auto window = operand.getDefiningOp<WindowOp>();
      Value buffer = window ? window.getBuffer() : operand;
      if (!root->isAncestor(buffer.getParentBlock()->getParentOp()))
        written.push_back(buffer);
    }
    return WalkResult::advance();
  });
  return result.wasInterrupted() ? std::nullopt : std::optional(written);
}

/// The ops between `first` and `last` that must stay after `first`. Returns
/// nullopt if one of the `fixed` ops must, or if that is not known.
static std::optional<SmallVector<Operation *>>
findDependants(Operation *first, Operation *last, ArrayRef<Operation *> fixed) {
  SetVector<Operation *> moved;
  SmallVector<Value> touched, written;
  auto overlap = [](ArrayRef<Value> some, ArrayRef<Value> others) {
    return llvm::any_of(some, [&](Value x) {
      return llvm::any_of(others,
                          [&](Value y) { return mayShareOrigin(x, y); });
    });
  };
  for (Operation &op :
       llvm::make_range(first->getIterator(), std::next(last->getIterator()))) {
    std::optional<SmallVector<Value>> own = findWritten(&op);
    if (!own)
      return std::nullopt;
    SetVector<Value> inputs = getInputs(&op);
    SmallVector<Value> buffers;
    // Making a view does not touch a buffer. Wrapping it in a tensor does,
    // because the tensor's users do not name the buffer.
    if (!isMemoryEffectFree(&op) ||
        llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>))
      buffers = llvm::filter_to_vector(
          inputs, [](Value input) { return isa<MemRefType>(input.getType()); });
    if (&op != first && !overlap(buffers, written) && !overlap(*own, touched) &&
        llvm::none_of(inputs, [&](Value input) {
          return moved.contains(input.getDefiningOp());
        }))
      continue;
    if (llvm::is_contained(fixed, &op))
      return std::nullopt;
    moved.insert(&op);
    touched.append(buffers);
    written.append(*own);
  }
  return SmallVector<Operation *>(moved.getArrayRef().drop_front());
}

bool gemm::canShareLaunch(KernelOp first, KernelOp last) {
  Operation *early = first, *late = last;
  if (early->getBlock() != late->getBlock())
    return false;
  if (late->isBeforeInBlock(early))
    std::swap(early, late);
  return findDependants(early, late, late).has_value();
}

/// The first kernel of each variant of `launch`, which is a kernel or a
/// `gemm.variants`.
static SmallVector<KernelOp> listKernels(Operation *launch) {
  if (auto kernel = dyn_cast<KernelOp>(launch))
    return {kernel};
  return llvm::map_to_vector(launch->getRegions(), [](Region &variant) {
    auto kernels = variant.getOps<KernelOp>();
    return kernels.empty() ? nullptr : *kernels.begin();
  });
}

static WorkAttr getWork(KernelOp kernel) {
  return kernel ? kernel->getAttrOfType<WorkAttr>(kWorkAttrName) : nullptr;
}

static bool haveOneLaunch(KernelOp x, KernelOp y) {
  auto canJoin = [](KernelOp kernel) {
    WorkAttr work = getWork(kernel);
    return work && work.getSizes().size() == 4 && work.getItem().size() == 2 &&
           !work.getScheduler().walksGroups() &&
           !work.getScheduler().cancelsClusters() && !getMaxSms(kernel) &&
           llvm::is_contained({Splitting::None, Splitting::InCluster},
                              work.getScheduler().getSplitting().kind);
  };
  auto describe = [](KernelOp kernel) {
    SmallVector<RoleBudget> budgets = getRoleBudgets(kernel);
    return std::tuple(
        kernel.getThreads(), kernel.getClusterSize(), kernel.getPersistent(),
        kernel.getDependent(), kernel.getPaired(),
        budgets.empty() ? 0 : getLaunchRegisters(getChip(kernel), budgets));
  };
  return canJoin(x) && canJoin(y) && describe(x) == describe(y);
}

/// A group that no kernel of `block` has, in a variant or on its own.
static uint64_t findUnusedGroup(Block &block) {
  uint64_t last = 0;
  block.walk<WalkOrder::PreOrder>([&](KernelOp kernel) {
    last = std::max(last, kernel.getGroup());
    return WalkResult::skip();
  });
  return last + 1;
}

/// Lets `next` join `kernel`, whose sizes for the cost model then include the
/// columns of both.
static void joinKernels(KernelOp kernel, KernelOp next, uint64_t group) {
  kernel.setGroup(group);
  kernel.setJoined(false);
  next.setGroup(group);
  next.setJoined(true);
  WorkAttr work = getWork(kernel), more = getWork(next);
  SmallVector<int64_t> sizes(work.getSizes().asArrayRef());
  if (ShapedType::isDynamic(sizes[2]) ||
      ShapedType::isDynamic(more.getSizes()[2]))
    return;
  sizes[2] = llvm::alignTo(sizes[2], work.getItem()[1]) + more.getSizes()[2];
  kernel->setAttr(
      kWorkAttrName,
      WorkAttr::get(kernel.getContext(),
                    DenseI64ArrayAttr::get(kernel.getContext(), sizes),
                    work.getItem(), work.getScheduler(), work.getSwapped(),
                    work.getResultBytes(), work.getEpilogueOps()));
}

LogicalResult gemm::shareLaunch(RewriterBase &rewriter,
                                ArrayRef<KernelOp> kernels) {
  SetVector<Operation *> distinct;
  for (KernelOp kernel : kernels) {
    if (!kernel.getClusters())
      return emitError(kernel.getLoc()) << "share_launch must follow schedule";
    distinct.insert(isa<VariantsOp>(kernel->getParentOp())
                        ? kernel->getParentOp()
                        : kernel);
  }
  SmallVector<Operation *> launches = distinct.takeVector();
  if (launches.empty() ||
      !llvm::all_equal(llvm::map_range(
          launches, [](Operation *op) { return op->getBlock(); })))
    return success();
  llvm::sort(launches,
             [](Operation *x, Operation *y) { return y->isBeforeInBlock(x); });

  // Each launch, from the last but one to the first, moves down to the front of
  // `shared`.
  SmallVector<Operation *> shared{launches.front()};
  uint64_t group = findUnusedGroup(*launches.front()->getBlock());
  for (Operation *launch : llvm::drop_begin(launches)) {
    Operation *front = shared.back(), *last = shared.front();
    SmallVector<KernelOp> own = listKernels(launch), next = listKernels(front);
    std::optional<SmallVector<Operation *>> dependants =
        findDependants(launch, last, shared);
    if (!dependants || launch->getName() != front->getName() ||
        !llvm::equal(own, next, haveOneLaunch))
      continue;
    for (Operation *op : llvm::reverse(*dependants))
      rewriter.moveOpAfter(op, last);
    for (auto [kernel, other] : llvm::zip(own, next))
      joinKernels(kernel, other, group);
    if (isa<KernelOp>(launch)) {
      rewriter.moveOpBefore(launch, front);
      shared.push_back(launch);
      continue;
    }
    // The cost model's sizes are those of the first kernel.
    front->setOperands(launch->getOperands());
    for (auto [from, to] : llvm::zip(launch->getRegions(), front->getRegions()))
      to.front().getOperations().splice(to.front().begin(),
                                        from.front().getOperations());
    rewriter.eraseOp(launch);
  }
  return success();
}
