//===- PairContractions.cpp - Two contractions that can share a kernel ----===//

#include "EpilogueBuilder.h"
#include "Transforms/Utils.h"
#include "mlir/Analysis/SliceAnalysis.h"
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

static bool areScaledAlike(const Contraction &x, const Contraction &y) {
  auto getKey = [](const Source &operand) {
    return operand.scales
               ? std::pair(operand.scales->value, operand.scales->block)
               : std::pair<Value, SmallVector<int64_t>>();
  };
  return getKey(x.a) == getKey(y.a) &&
         getKey(x.b).second == getKey(y.b).second &&
         (!x.hasMmaScales() ||
          (x.b.scales->getType() == y.b.scales->getType() &&
           x.b.scales->loops == y.b.scales->loops)) &&
         (!y.b.scales || canPrecede(y.b.scales->value, x.op));
}

/// Whether neither contraction dequantises B, or both do so in the same way.
static bool areDecodedAlike(const Contraction &x, const Contraction &y) {
  if (!x.decoding || !y.decoding)
    return !x.decoding && !y.decoding;
  auto areAlike = [](const BlockScales &first, const BlockScales &second) {
    return first.getType() == second.getType() && first.loops == second.loops &&
           first.block == second.block;
  };
  Decoding first = *x.decoding, second = *y.decoding;
  return first.position == second.position &&
         first.isInterleaved == second.isInterleaved &&
         areAlike(first.codes, second.codes) &&
         llvm::equal(first.sides, second.sides, areAlike) &&
         OperationEquivalence::isRegionEquivalentTo(
             &first.op.getRegion(), &second.op.getRegion(),
             OperationEquivalence::IgnoreLocations);
}

static bool canShareKernel(const Contraction &x, const Contraction &y) {
  if (x.a.value != y.a.value || x.op->getBlock() != y.op->getBlock() ||
      !x.op->isBeforeInBlock(y.op))
    return false;
  bool areAlike =
      x.a.loops == y.a.loops && x.b.loops == y.b.loops &&
      x.out.loops == y.out.loops && x.b.getType() == y.b.getType() &&
      x.out.getType() == y.out.getType() && isa<TensorType>(x.out.getType()) &&
      !needsSplitting(x) && !x.factor && !y.factor && areDecodedAlike(x, y) &&
      x.groups == y.groups && x.a.groups == y.a.groups &&
      areScaledAlike(x, y) && x.a.isUnsigned == y.a.isUnsigned &&
      x.b.isUnsigned == y.b.isUnsigned;
  return areAlike && canPrecede(y.b.value, x.op) &&
         canPrecede(y.out.value, x.op);
}

static bool isGate(const Contraction &x, const Contraction &y) {
  if (!canShareKernel(x, y))
    return false;
  SetVector<Operation *> first = findEpilogue(x.op);
  return llvm::any_of(findEpilogue(y.op),
                      [&](Operation *op) { return first.contains(op); });
}

SmallVector<SmallVector<Operation *, 2>>
gemm::pairContractions(ArrayRef<Operation *> contractions) {
  SmallVector<SmallVector<Operation *, 2>> groups;
  // The contractions that have no partner yet, keyed by their operand A. Each
  // comes with its index in `groups`.
  DenseMap<Value, SmallVector<std::pair<Contraction, size_t>, 1>> singles;
  for (Operation *op : contractions) {
    groups.push_back({op});
    // Suppress errors here; tile_to_kernel reports unsupported ops later.
    ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
    FailureOr<Contraction> c = Contraction::match(op);
    if (failed(c) || !c->op.hasPureTensorSemantics())
      continue;
    auto &others = singles[c->a.value];
    auto *partner = llvm::find_if(
        others, [&](auto &other) { return isGate(other.first, *c); });
    if (partner == others.end()) {
      others.emplace_back(*c, groups.size() - 1);
      continue;
    }
    groups.pop_back();
    groups[partner->second].push_back(op);
    others.erase(partner);
  }
  return groups;
}
