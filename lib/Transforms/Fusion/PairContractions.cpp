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
         (!y.b.scales || canPrecede(y.b.scales->value, x.op));
}

static bool canShareKernel(const Contraction &x, const Contraction &y) {
  if (x.a.value != y.a.value || x.op->getBlock() != y.op->getBlock() ||
      !x.op->isBeforeInBlock(y.op))
    return false;
  bool areAlike =
      x.a.loops == y.a.loops && x.b.loops == y.b.loops &&
      x.out.loops == y.out.loops && x.b.getType() == y.b.getType() &&
      x.out.getType() == y.out.getType() && isa<TensorType>(x.out.getType()) &&
      !needsSplitting(x) && !x.factor && !y.factor && !x.decoding &&
      !y.decoding && x.groups == y.groups && x.a.groups == y.a.groups &&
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

/// Whether two contractions with separate epilogues lose nothing by sharing a
/// kernel. Virtual operands have tiles of their own that a pair cannot use.
static bool arePlainAndAlike(const Contraction &x, const Contraction &y) {
  // Only A's own loops are sure to have one dynamic size in both contractions.
  for (auto [loop, size] : llvm::enumerate(x.sizes))
    if (ShapedType::isDynamic(size) && !x.a.uses(static_cast<int>(loop)))
      return false;
  return x.sizes == y.sizes && canShareKernel(x, y) && !x.hasVirtualOperand() &&
         !y.hasVirtualOperand() && !x.groups &&
         getBufferType(x.b.value) == getBufferType(y.b.value);
}

using Pairing = SmallVector<SmallVector<Operation *, 2>>;

/// Merges the single contractions in `groups` into pairs for which `fit` holds.
static void
pairUp(Pairing &groups,
       function_ref<bool(const Contraction &, const Contraction &)> fit) {
  // The contractions that have no partner yet, keyed by their operand A. Each
  // comes with its index in `groups`.
  DenseMap<Value, SmallVector<std::pair<Contraction, size_t>, 1>> singles;
  for (auto [i, group] : llvm::enumerate(groups)) {
    // Suppress errors here; tile_to_kernel reports unsupported ops later.
    ScopedDiagnosticHandler quiet(group[0]->getContext(), [](Diagnostic &) {});
    FailureOr<Contraction> c = Contraction::match(group[0]);
    if (group.size() > 1 || failed(c) || !c->op.hasPureTensorSemantics())
      continue;
    auto &others = singles[c->a.value];
    auto *partner = llvm::find_if(
        others, [&](auto &other) { return fit(other.first, *c); });
    if (partner == others.end()) {
      others.emplace_back(*c, i);
      continue;
    }
    groups[partner->second].push_back(group.pop_back_val());
    others.erase(partner);
  }
  llvm::erase_if(groups, [](const auto &group) { return group.empty(); });
}

Pairing gemm::pairContractions(ArrayRef<Operation *> contractions,
                               bool together) {
  Pairing groups;
  for (Operation *op : contractions)
    groups.push_back({op});
  pairUp(groups, isGate);
  if (together)
    pairUp(groups, arePlainAndAlike);
  return groups;
}
