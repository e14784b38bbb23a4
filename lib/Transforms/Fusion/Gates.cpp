//===- Gates.cpp - Two contractions that can share a kernel ---------------===//

#include "EpilogueBuilder.h"
#include "gemm/Transforms/Transforms.h"
#include "mlir/Analysis/SliceAnalysis.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// The ops that the result of `op` reaches through elementwise ops and
/// reshapes.
static SetVector<Operation *> findEpilogue(Operation *op) {
  SetVector<Operation *> slice;
  getForwardSlice(op, &slice, ForwardSliceOptions([&](Operation *user) {
                    return user == op || isa<tensor::ExpandShapeOp>(user) ||
                           EpilogueBuilder::isElementwise(
                               dyn_cast<linalg::LinalgOp>(user));
                  }));
  return slice;
}

/// Whether `value` exists before `op`, or its definition can move there.
static bool canPrecede(Value value, Operation *op) {
  Operation *source = value.getDefiningOp();
  if (!source || source->getBlock() != op->getBlock() ||
      source->isBeforeInBlock(op))
    return true;
  // A to_tensor can move up only if no op in between may write its buffer.
  if (isa<bufferization::ToTensorOp>(source))
    return canPrecede(source->getOperand(0), op) &&
           std::all_of(op->getIterator(), source->getIterator(),
                       [](Operation &between) {
                         return isa<bufferization::ToTensorOp>(between) ||
                                isMemoryEffectFree(&between);
                       });
  return !isContraction(source) && isMemoryEffectFree(source) &&
         (source->getNumRegions() == 0 ||
          isa<linalg::FillOp, linalg::BroadcastOp, linalg::TransposeOp>(
              source)) &&
         llvm::all_of(source->getOperands(),
                      [&](Value input) { return canPrecede(input, op); });
}

static bool areScaledAlike(const Contraction &x, const Contraction &y) {
  auto getKey = [](const Source &operand) {
    return operand.scales
               ? std::pair(operand.scales->value, operand.scales->block)
               : std::pair<Value, SmallVector<int64_t>>();
  };
  return getKey(x.a) == getKey(y.a) &&
         getKey(x.b).second == getKey(y.b).second &&
         (!y.b.scales || canPrecede(y.b.scales->value, x.op));
}

static bool isGate(const Contraction &x, const Contraction &y) {
  if (x.a.value != y.a.value || x.op->getBlock() != y.op->getBlock() ||
      !x.op->isBeforeInBlock(y.op))
    return false;
  bool areAlike =
      x.a.loops == y.a.loops && x.b.loops == y.b.loops &&
      x.out.loops == y.out.loops && x.b.getType() == y.b.getType() &&
      x.out.getType() == y.out.getType() && isa<TensorType>(x.out.getType()) &&
      !needsSplitting(x) && !x.factor && !y.factor && !x.decoding &&
      !y.decoding && x.groups == y.groups && x.a.groups == y.a.groups &&
      areScaledAlike(x, y);
  if (!areAlike || !canPrecede(y.b.value, x.op) ||
      !canPrecede(y.out.value, x.op))
    return false;
  SetVector<Operation *> first = findEpilogue(x.op);
  return llvm::any_of(findEpilogue(y.op),
                      [&](Operation *op) { return first.contains(op); });
}

SmallVector<SmallVector<Operation *, 2>>
gemm::pairGates(ArrayRef<Operation *> contractions) {
  SmallVector<SmallVector<Operation *, 2>> groups;
  // The contractions that have no partner yet, keyed by their operand A. Each
  // comes with its index in `groups`.
  DenseMap<Value, SmallVector<std::pair<Contraction, size_t>, 1>> singles;
  for (Operation *op : contractions) {
    // Suppress errors here; tile_to_kernel reports unsupported ops later.
    ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
    FailureOr<Contraction> c = Contraction::match(op);
    // Only contractions on tensors can form a gate.
    if (succeeded(c) && c->op.hasPureTensorSemantics()) {
      auto &others = singles[c->a.value];
      auto *partner = llvm::find_if(
          others, [&](auto &other) { return isGate(other.first, *c); });
      if (partner != others.end()) {
        groups[partner->second].push_back(op);
        others.erase(partner);
        continue;
      }
      others.emplace_back(*c, groups.size());
    }
    groups.push_back({op});
  }
  return groups;
}
