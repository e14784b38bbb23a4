//===- MatchChain.cpp - Finds two contractions with a middle --------------===//

#include "Factors.h"
#include "Mask.h"
#include "Tracer.h"
#include "Transforms/Fusion/FusionPolicy.h"
#include "Transforms/MemoryBound/FusibleOps.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/IR/Reals.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

/// The most ops that are searched for the first contraction.
constexpr size_t kMaxSearchedOps = 160;
/// The most masks and biases that a kernel loads for each tile of the middle.
constexpr size_t kMaxExtras = 4;

SmallVector<int> ChainTensor::getLoops() const {
  SmallVector<int> loops;
  for (const Digits &digits : place)
    loops.append(digits);
  return loops;
}

bool Chain::skipsTiles() const { return Mask(*this).hidesTiles(); }

bool Chain::canSplit() const {
  auto fill = result.value.getDefiningOp<linalg::FillOp>();
  return hasSoftmax &&
         matchReal(fill ? fill.getInputs()[0] : result.value) == 0.0;
}

/// The ops of its block that `value` is computed from, back to contractions.
static SetVector<Operation *> searchBack(Value value, Block *block) {
  SetVector<Operation *> found;
  auto visit = [&](Value each) {
    Operation *op = each.getDefiningOp();
    if (op && op->getBlock() == block && isa<TensorType>(each.getType()))
      found.insert(op);
  };
  visit(value);
  for (size_t i = 0; i < std::min(found.size(), kMaxSearchedOps); ++i)
    if (isTensorView(found[i]) ||
        (isa<linalg::LinalgOp>(found[i]) && !isContraction(found[i])))
      llvm::for_each(found[i]->getOperands(), visit);
  return found;
}

/// The ops among `searched` that depend on `first`, in program order.
static SmallVector<Operation *>
findMiddle(Operation *first, const SetVector<Operation *> &searched) {
  SetVector<Operation *> reached;
  reached.insert(first);
  for (size_t i = 0; i < reached.size(); ++i)
    for (Operation *user : reached[i]->getUsers())
      if (searched.contains(user) && !isContraction(user))
        reached.insert(user);
  auto middle = llvm::to_vector(llvm::drop_begin(reached));
  llvm::sort(middle,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  return middle;
}

/// Whether only `operand` of the second contraction needs the elements of the
/// middle, and nothing in between could change what the first one reads.
static bool isSealed(const Chain &chain, OpOperand &operand) {
  auto staysInside = [&](Operation *op) {
    return llvm::all_of(op->getUses(), [&](OpOperand &use) {
      auto size = dyn_cast<tensor::DimOp>(use.getOwner());
      return &use == &operand || (size && size.getConstantIndex()) ||
             llvm::is_contained(chain.middle, use.getOwner());
    });
  };
  return staysInside(chain.first) && llvm::all_of(chain.middle, staysInside) &&
         std::all_of(chain.first->getIterator(), chain.second->getIterator(),
                     [](Operation &op) {
                       return isMemoryEffectFree(&op) ||
                              isa<cf::AssertOp, memref::AllocOp, KernelOp,
                                  bufferization::ToTensorOp>(op) ||
                              (isa<linalg::LinalgOp>(op) &&
                               collect<memref::StoreOp>(&op).empty() &&
                               op.getNumResults() > 0);
                     });
}

/// The sizes of the loops of `op`, if it sums along one loop, and its kernel
/// would read its operands as they are stored.
static std::optional<SmallVector<int64_t>> matchPlainProduct(Operation *op) {
  // Suppress errors here; tile_to_kernel reports unsupported ops later.
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  FailureOr<Contraction> c = Contraction::match(op);
  if (failed(c) || !c->op.hasPureTensorSemantics() || c->factor || c->groups ||
      c->decoding || c->a.scales || c->b.scales || isVirtual(c->a.value) ||
      isVirtual(c->b.value) || getReducedLoops(c->op).size() != 1 ||
      !isa<FloatType>(c->out.getType().getElementType()) ||
      llvm::is_contained(c->sizes, 0))
    return std::nullopt;
  c->sizes.truncate(c->op.getNumLoops());
  return c->sizes;
}

namespace {
/// Each step returns what prevents the chain, or an empty string.
class ChainMatcher {
public:
  ChainMatcher(Chain &chain, OpOperand &operand)
      : chain(chain), operand(operand) {}
  std::string run();

private:
  std::string createLoops();
  std::string traceMiddle(bool inlinesExtras);
  std::string assignRoles();
  std::string checkSizes() const;

  Chain &chain;
  /// The operand of the second contraction that is the middle.
  OpOperand &operand;
  LoopTable loops;
  /// The index of each loop of the second contraction.
  Place indices;
  Type weightType;
};
} // namespace

std::string ChainMatcher::createLoops() {
  linalg::LinalgOp op = chain.second;
  std::optional<SmallVector<int64_t>> before = matchPlainProduct(chain.first),
                                      after = matchPlainProduct(op);
  if (!before || !after)
    return "each contraction must sum along one dimension of dense floats";
  AffineMap own = op.getMatchingIndexingMap(&operand),
            other = op.getIndexingMapsArray()[1 - operand.getOperandNumber()];
  Digits columns;
  for (auto [loop, size] : llvm::enumerate(*after)) {
    bool isSummed = loop == getReducedLoops(op).front(),
         isColumn = !own.isFunctionOfDim(loop);
    indices.push_back(loops.add(size, isSummed || isColumn ? LoopKind::Whole
                                      : other.isFunctionOfDim(loop)
                                          ? LoopKind::Batch
                                          : LoopKind::Row));
    if (isSummed && size != 1)
      chain.k = indices.back().front();
    else if (isColumn)
      columns.append(indices.back());
  }
  Digits depth = loops.add((*before)[getReducedLoops(chain.first).front()],
                           LoopKind::Whole);
  if (columns.size() != 1 || depth.empty() ||
      indices[getReducedLoops(op).front()].empty())
    return "the result must have one dimension of columns";
  chain.n = columns.front();
  chain.depth = depth.front();
  return "";
}

std::string ChainMatcher::traceMiddle(bool inlinesExtras) {
  linalg::LinalgOp op = chain.second;
  OpOperand &other = op->getOpOperand(1 - operand.getOperandNumber()),
            &out = *op.getDpsInitOperand(0);
  // Tracing splits loops. Repeat it, so that in the end all of the body is in
  // terms of the same loops.
  while (true) {
    int count = loops.count();
    Place now = loops.resolve(indices);
    std::optional<Place> own = LoopTable::locate(operand, now),
                         others = LoopTable::locate(other, now);
    Tracer tracer(chain, loops, inlinesExtras);
    Value weight = own && others ? tracer.trace(operand.get(), *own) : nullptr;
    if (weight)
      chain.c = findFactor(loops, {other.get(), *others},
                           /*throughScales=*/false)
                    .tensor;
    if (loops.count() != count)
      continue;
    if (!weight || !chain.product)
      return "the ops between them do more than work on each row";

    chain.result = {out.get(), *LoopTable::locate(out, now)};
    chain.score = weight = skipWidening(weight);
    weightType = weight.getType();
    chain.hasSoftmax = chain.zeroesHiddenRows = false;
    matchSoftmax(chain, weight, tracer.reductions);
    if (llvm::any_of(tracer.reductions, [&](auto &reduction) {
          return dependsOn(chain.score, reduction.first);
        }))
      return "the reductions between them are not one softmax, with nothing "
             "but casts after it";
    chain.extras.remove_if(
        [&](auto &extra) { return !dependsOn(chain.score, extra.first); });
    return chain.extras.size() <= kMaxExtras
               ? ""
               : llvm::formatv("the ops between them read more than {0} other "
                               "tensors",
                               kMaxExtras)
                     .str();
  }
}

std::string ChainMatcher::assignRoles() {
  for (int loop = 0; loop < loops.count(); ++loop)
    chain.sizes.push_back(loops.getSize(loop));
  chain.batch = chain.result.getLoops();
  llvm::erase(chain.batch, chain.n);
  // The rows are the longest loop that only `a` has. As an unsigned number, a
  // dynamic size is the longest.
  chain.m = static_cast<int>(chain.sizes.size());
  chain.sizes.push_back(1);
  for (int loop : chain.batch)
    if (chain.a.uses(loop) && !chain.b.uses(loop) && !chain.c.uses(loop) &&
        static_cast<uint64_t>(chain.sizes[loop]) >=
            static_cast<uint64_t>(chain.sizes[chain.m]))
      chain.m = loop;
  llvm::erase(chain.batch, chain.m);

  std::array factors{&chain.a, &chain.b, &chain.c};
  auto hasSize = [&](int loop) {
    return ShapedType::isStatic(chain.sizes[loop]) ||
           llvm::any_of(factors, [&](auto *each) { return each->uses(loop); });
  };
  auto isAddressable = [&](const ChainTensor *tensor) {
    return loops.canExpand(tensor->place) &&
           tensor->getLoops().size() +
                   (tensor == &chain.a && !tensor->uses(chain.m)) <=
               kMaxTMATensorDimension;
  };
  auto hasOnlyOuterDynamic = [&](ArrayRef<int> digits) {
    return digits.empty() || llvm::all_of(digits.drop_front(), [&](int loop) {
             return ShapedType::isStatic(chain.sizes[loop]);
           });
  };
  if (chain.a.uses(chain.k) || !chain.a.uses(chain.depth) ||
      !chain.b.uses(chain.k) || !chain.b.uses(chain.depth) ||
      !chain.c.uses(chain.k) || !llvm::all_of(chain.batch, hasSize) ||
      !llvm::all_of(factors, isAddressable) ||
      !llvm::all_of(chain.result.place, hasOnlyOuterDynamic))
    return "their dimensions do not form one batch of at most three loops, "
           "rows and columns";
  return "";
}

std::string ChainMatcher::checkSizes() const {
  Type a = getElementTypeOrSelf(chain.a.value);
  if (!isHalf(a) || a != getElementTypeOrSelf(chain.b.value) ||
      !isHalf(weightType) || weightType != getElementTypeOrSelf(chain.c.value))
    return "both must multiply f16 by f16, or bf16 by bf16";
  auto isWithin = [&](int loop, int64_t limit) {
    return static_cast<uint64_t>(chain.sizes[loop]) <=
           static_cast<uint64_t>(limit);
  };
  if (!isWithin(chain.depth, kMaxHeldDepth) &&
      (chain.hasSoftmax || !isWithin(chain.k, kMaxHeldMiddle)))
    return llvm::formatv("the first must sum over a static size of at most {0}",
                         kMaxHeldDepth);
  return "";
}

std::string ChainMatcher::run() {
  if (!isSealed(chain, operand))
    return "another op needs a tensor that lies between them";
  std::string obstacle = createLoops();
  if (obstacle.empty() && !traceMiddle(/*inlinesExtras=*/true).empty())
    obstacle = traceMiddle(/*inlinesExtras=*/false);
  if (obstacle.empty())
    obstacle = assignRoles();
  return obstacle.empty() ? checkSizes() : obstacle;
}

static bool resemblesSoftmax(ArrayRef<Operation *> middle) {
  return llvm::any_of(middle, isReduction) &&
         llvm::any_of(middle, [](Operation *op) {
           return !collect<math::ExpOp>(op).empty();
         });
}

std::optional<Chain> Chain::match(Operation *second, std::string *obstacle) {
  if (!isProduct(second))
    return std::nullopt;
  for (OpOperand &operand : second->getOpOperands().take_front(2)) {
    SetVector<Operation *> searched =
        searchBack(operand.get(), second->getBlock());
    for (Operation *first : llvm::make_filter_range(searched, isProduct)) {
      Chain chain;
      chain.first = cast<linalg::LinalgOp>(first);
      chain.second = cast<linalg::LinalgOp>(second);
      chain.middle = findMiddle(first, searched);
      std::string reason = ChainMatcher(chain, operand).run();
      if (reason.empty())
        return chain;
      if (obstacle && obstacle->empty() && resemblesSoftmax(chain.middle))
        *obstacle = reason;
    }
  }
  return std::nullopt;
}

SmallVector<Operation *> gemm::findChains(Operation *root) {
  SmallVector<Operation *> contractions = findContractions(root);
  // The first and the second contraction of chains without and with a softmax.
  std::array<SmallVector<std::pair<Operation *, Operation *>>, 2> found;
  for (Operation *op : contractions)
    if (std::optional<Chain> chain = Chain::match(op))
      found[chain->hasSoftmax].emplace_back(chain->first, op);
  DenseSet<Operation *> taken, seconds;
  for (auto &chains : llvm::reverse(found)) {
    for (auto [first, second] : chains) {
      if (taken.contains(first) || taken.contains(second))
        continue;
      taken.insert_range(std::array{first, second});
      seconds.insert(second);
    }
  }
  return llvm::filter_to_vector(
      contractions, [&](Operation *op) { return seconds.contains(op); });
}
