//===- FusionPolicy.cpp - Which consumers an epilogue should take ---------===//

#include "FusionPolicy.h"
#include "EpilogueBuilder.h"
#include "Transforms/MemoryBound/FusibleOps.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

bool gemm::isProduct(Operation *op) {
  return isContraction(op) && suitsTensorCores(op);
}

bool gemm::isReadThrough(Operation *op) {
  return onlyMovesElements(op, /*throughCasts=*/true) &&
         llvm::any_of(op->getUses(), [](OpOperand &use) {
           Operation *user = use.getOwner();
           return isProduct(user) ? use.getOperandNumber() < 2
                                  : isReadThrough(user);
         });
}

static bool isElementwiseOrView(Operation *op) {
  return isTensorView(op) ||
         EpilogueBuilder::isElementwise(dyn_cast<linalg::LinalgOp>(op));
}

bool gemm::feedsMemoryKernel(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isTensorView(user) || isReadThrough(user)
               ? feedsMemoryKernel(user->getResult(0))
               : isFusible(user) && !isProduct(user);
  });
}

SetVector<Operation *> gemm::findElementwiseCone(Value value) {
  // The limit keeps the search short on the residual stream of a deep model.
  constexpr size_t kMaxOps = 64;
  SetVector<Operation *> cone;
  if (Operation *root = value.getDefiningOp())
    cone.insert(root);
  for (size_t i = 0; i < std::min(cone.size(), kMaxOps); ++i)
    if (isElementwiseOrView(cone[i]))
      for (Value operand : cone[i]->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && isa<TensorType>(operand.getType()))
          cone.insert(source);
  return cone;
}

/// Whether `op` needs, through elementwise ops, the result of a reduction that
/// must follow `kernel`, whose results are `stored`. Such an op will be in a
/// memory-bound kernel.
static bool waitsForReduction(KernelOp kernel, ArrayRef<Value> stored,
                              Operation *op) {
  SetVector<Operation *> sources;
  sources.insert(op);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (isReduction(sources[i]) && !isProduct(sources[i]) &&
        (sources[i]->getNumResults() == 0 ||
         !canPrecede(sources[i]->getResult(0), kernel, stored)))
      return true;
    if (isElementwiseOrView(sources[i]))
      for (Value operand : sources[i]->getOperands())
        if (Operation *source = operand.getDefiningOp();
            source && source->getBlock() == kernel->getBlock() &&
            kernel->isBeforeInBlock(source))
          sources.insert(source);
  }
  return false;
}

/// Whether `op` concatenates tensors that all come from `stored` through
/// elementwise ops. An epilogue can store such tensors in place.
static bool joinsResults(Operation *op, ArrayRef<Value> stored) {
  return isa<tensor::ConcatOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value input) {
           SetVector<Operation *> cone = findElementwiseCone(input);
           return llvm::any_of(stored, [&](Value tensor) {
             return cone.contains(tensor.getDefiningOp());
           });
         });
}

/// Whether every path from `op` through elementwise ops ends in a memory-bound
/// kernel that exists whatever the epilogue of `kernel` fuses.
static bool feedsOnlyMemoryKernels(KernelOp kernel, ArrayRef<Value> stored,
                                   Operation *op) {
  SetVector<Operation *> reached;
  reached.insert(op);
  for (size_t i = 0; i < reached.size(); ++i) {
    for (Operation *user : reached[i]->getUsers()) {
      if (isa<tensor::DimOp>(user))
        continue;
      // Windows overlap, so the ops before them would get a kernel of their
      // own.
      if (!isFusible(user) || isProduct(user) || slidesWindow(user))
        return false;
      if ((isElementwiseOrView(user) || isa<tensor::PadOp>(user) ||
           joinsResults(user, stored)) &&
          !waitsForReduction(kernel, stored, user))
        reached.insert(user);
    }
  }
  return true;
}

/// Whether `tensor` is the result of a contraction with no kernel yet, after
/// elementwise ops, and has no other use.
static bool isOwnedByProduct(Value tensor) {
  Operation *source = tensor.getDefiningOp();
  return source && tensor.hasOneUse() &&
         (isProduct(source) ||
          (isElementwiseOrView(source) &&
           llvm::any_of(source->getOperands(), isOwnedByProduct)));
}

bool gemm::isWorthFusing(KernelOp kernel, ArrayRef<Value> stored,
                         linalg::LinalgOp consumer) {
  if (consumer->getNumResults() == 0)
    return true;
  if (isReadThrough(consumer))
    return false;
  // The epilogue of a chain cannot stage its inputs. That of the other
  // contraction can, as when an adapter's result joins its layer's.
  if (llvm::any_of(consumer.getDpsInputs(), isOwnedByProduct) &&
      KernelStructure(kernel).isChain)
    return false;
  int64_t addedBytes = 0;
  for (Type type : consumer->getResultTypes())
    addedBytes += getElementBytes(cast<ShapedType>(type));
  for (Value tensor : stored)
    if (!tensor.use_empty() &&
        llvm::all_of(tensor.getUsers(),
                     [&](Operation *user) { return user == consumer; }))
      addedBytes -= getElementBytes(cast<ShapedType>(tensor.getType()));
  // A matrix that the batch shares, such as a mask, stays in L2. A memory-bound
  // kernel gets it for nothing, whereas an epilogue needs room to stage it.
  bool readsSharedMatrix =
      llvm::any_of(consumer.getDpsInputOperands(), [&](OpOperand *input) {
        auto countLong = [&](OpOperand *operand) {
          return llvm::count_if(consumer.getShape(operand),
                                [](int64_t size) { return size != 1; });
        };
        return countLong(input) >= 2 &&
               countLong(input) < countLong(consumer.getDpsInitOperand(0));
      });
  return (addedBytes <= 0 && !readsSharedMatrix) ||
         !feedsOnlyMemoryKernels(kernel, stored, consumer);
}

/// Whether only elementwise ops read `op`, directly or through views.
static bool isNeverStored(Operation *op) {
  return llvm::all_of(op->getUsers(), [](Operation *user) {
    return isa<tensor::DimOp>(user) ||
           (isTensorView(user)
                ? isNeverStored(user)
                : !isReadThrough(user) && isElementwiseOrView(user));
  });
}

bool gemm::endsShortChain(linalg::LinalgOp op) {
  constexpr size_t kMostSteps = 16;
  if (!EpilogueBuilder::isElementwise(op) || op->getNumResults() != 1 ||
      !isNeverStored(op))
    return false;
  SetVector<Value> values;
  values.insert(op->getResult(0));
  size_t steps = 0;
  int64_t bytes = 0;
  for (size_t i = 0; i < values.size() && steps <= kMostSteps; ++i) {
    auto type = dyn_cast<ShapedType>(values[i].getType());
    Operation *source = values[i].getDefiningOp();
    auto step = dyn_cast_if_present<linalg::LinalgOp>(source);
    if (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(
            source)) {
      values.insert(source->getOperand(0));
    } else if (EpilogueBuilder::isElementwise(step)) {
      steps += step.getBlock()->getOperations().size() - 1;
      values.insert_range(step.getDpsInputs());
    } else if (step && !isProduct(step)) {
      return false;
    } else if (type && type.getRank() >= 2) {
      bytes += getElementBytes(type);
    }
  }
  return steps <= kMostSteps &&
         bytes <= getElementBytes(cast<ShapedType>(op->getResultTypes()[0]));
}
