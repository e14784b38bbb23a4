//===- FusibleReductions.cpp - What an epilogue can reduce ----------------===//

#include "FusibleReductions.h"
#include "FusionPolicy.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

/// The epilogue takes at most this many ops and reductions, to stay in
/// registers.
constexpr size_t kMaxComputedTensors = 16, kMaxReductions = 4;

std::optional<Reduction> gemm::getReductionKind(Operation *combine) {
  return llvm::TypeSwitch<Operation *, std::optional<Reduction>>(combine)
      .Case([](arith::AddFOp) { return Reduction::Add; })
      .Case([](arith::MaximumFOp) { return Reduction::Maximum; })
      .Case([](arith::MinimumFOp) { return Reduction::Minimum; })
      .Case([](arith::MaxNumFOp) { return Reduction::MaxNum; })
      .Case([](arith::MinNumFOp) { return Reduction::MinNum; })
      .Default(std::nullopt);
}

namespace {
/// What a scalar or a tensor is of the pattern `exp(exponent - shift)`.
struct Shifted {
  Value exponent;
  Indexed shift;
  bool hasExp;
};

class ReductionFinder {
public:
  explicit ReductionFinder(KernelResults &results)
      : results(results), kernel(results.kernel) {}
  std::optional<FusibleReductions> run();

private:
  bool isAvailable(Value value) const { return canPrecede(value, kernel); }
  std::optional<SmallVector<int>> findLoops(linalg::LinalgOp op);
  bool canCompute(linalg::LinalgOp op);
  std::optional<Shifted> matchShifted(linalg::LinalgOp op, ArrayRef<int> loops,
                                      Value scalar);
  bool addReduction(linalg::LinalgOp op, ArrayRef<int> loops);
  bool addLookup(tensor::ExtractOp lookup);
  bool waitsForProduct(Operation *user) const;
  bool visit(Operation *user);
  void follow(Value tensor, ArrayRef<int> loops);

  KernelResults &results;
  KernelOp kernel;
  FusibleReductions found;
  /// The loops of every tensor that depends elementwise on the kernel's
  /// results.
  DenseMap<Value, SmallVector<int>> dependent;
  DenseMap<Value, Shifted> shifted;
  SmallVector<Operation *> pending;
};
} // namespace

void ReductionFinder::follow(Value tensor, ArrayRef<int> loops) {
  dependent[tensor].assign(loops.begin(), loops.end());
  for (Operation *user : tensor.getUsers())
    if (!llvm::is_contained(pending, user))
      pending.push_back(user);
}

/// The frame's loop for each loop of `op`, if it reads every dependent tensor
/// at the epilogue's own element.
std::optional<SmallVector<int>>
ReductionFinder::findLoops(linalg::LinalgOp op) {
  std::optional<SmallVector<int>> loops;
  for (OpOperand &operand : op->getOpOperands()) {
    auto known = dependent.find(operand.get());
    if (known == dependent.end())
      continue;
    std::optional<SmallVector<int>> own = matchLoops(operand, known->second);
    if (!own || op.isDpsInit(&operand) || (loops && *loops != *own))
      return std::nullopt;
    loops = own;
  }
  return loops;
}

/// Whether all that `op` reads is computable, or exists before the kernel.
bool ReductionFinder::canCompute(linalg::LinalgOp op) {
  return llvm::all_of(getInputs(op), [&](Value input) {
    return (found.computable.contains(input) &&
            llvm::is_contained(op.getDpsInputs(), input)) ||
           isAvailable(input);
  });
}

/// `operand`, or the tensor of which it is a broadcast.
static Indexed skipBroadcast(const Indexed &operand) {
  auto op = operand.value.getDefiningOp<linalg::LinalgOp>();
  std::optional<SmallVector<int>> loops =
      onlyMovesElements(op, /*throughCasts=*/false)
          ? matchLoops(*op.getDpsInitOperand(0), operand.loops)
          : std::nullopt;
  std::optional<Indexed> source =
      loops ? getIndexed(*op.getDpsInputOperand(0), *loops) : std::nullopt;
  return source && isa<TensorType>(source->value.getType())
             ? skipBroadcast(*source)
             : operand;
}

std::optional<Shifted> ReductionFinder::matchShifted(linalg::LinalgOp op,
                                                     ArrayRef<int> loops,
                                                     Value scalar) {
  auto getOperand = [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && argument.getOwner() == op.getBlock()
               ? op.getMatchingOpOperand(argument)
               : nullptr;
  };
  if (OpOperand *operand = getOperand(scalar)) {
    auto known = shifted.find(operand->get());
    return known == shifted.end() ? std::nullopt : std::optional(known->second);
  }
  Operation *step = scalar.getDefiningOp();
  if (isa_and_present<arith::ExtFOp, math::ExpOp>(step)) {
    std::optional<Shifted> inner = matchShifted(op, loops, step->getOperand(0));
    if (inner && isa<math::ExpOp>(step) && std::exchange(inner->hasExp, true))
      return std::nullopt;
    return inner;
  }
  if (!isa_and_present<arith::SubFOp>(step) ||
      scalar.getType().getIntOrFloatBitWidth() > 32)
    return std::nullopt;
  OpOperand *left = getOperand(step->getOperand(0)),
            *right = getOperand(step->getOperand(1));
  if (!left || !right || !found.computable.contains(left->get()) ||
      !isa<TensorType>(right->get().getType()))
    return std::nullopt;
  Indexed shift = skipBroadcast(*getIndexed(*right, loops));
  if (shift.uses(results.n))
    return std::nullopt;
  return Shifted{left->get(), shift, /*hasExp=*/false};
}

bool ReductionFinder::addReduction(linalg::LinalgOp op, ArrayRef<int> loops) {
  SmallVector<Combiner> combiners = *matchCombiners(op);
  for (const Combiner &combiner : combiners) {
    std::optional<Reduction> kind = getReductionKind(combiner.combine);
    Indexed out = *getIndexed(*op.getDpsInitOperand(combiner.result), loops);
    if (!kind || (out.uses(results.n) && out.uses(results.n - 1)) ||
        !llvm::is_contained({16U, 32U},
                            combiner.term.getType().getIntOrFloatBitWidth()))
      return false;
    FusibleReduction reduction{op, combiner, *kind, SmallVector<int>(loops),
                               !out.uses(results.n)};
    if (!canCompute(op)) {
      std::optional<Shifted> term = matchShifted(op, loops, combiner.term);
      if (!term || !term->hasExp || kind != Reduction::Add ||
          !reduction.reducesN)
        return false;
      reduction.exponent = term->exponent;
      reduction.shift = term->shift;
    }
    found.reductions.push_back(reduction);
  }
  return true;
}

/// Takes `lookup` if it reads one element from each row of a result: every
/// index but the column's is a whole loop of its op, and the op has no other
/// loop.
bool ReductionFinder::addLookup(tensor::ExtractOp lookup) {
  auto op = dyn_cast<linalg::GenericOp>(lookup->getParentOp());
  const KernelResults::Output *output = results.findOutput(lookup.getTensor());
  if (!op || !output || op->getBlock() != kernel->getBlock() ||
      !isFusible(op) || !op.hasPureTensorSemantics() ||
      !isa<Float16Type, BFloat16Type, Float32Type>(lookup.getType()))
    return false;
  // The size of each loop of the op, or 1 once a dimension has claimed the
  // loop.
  SmallVector<int64_t> unclaimed = op.getStaticLoopRanges();
  SetVector<Value> needed;
  for (auto [index, loop, size] :
       llvm::zip(lookup.getIndices(), output->buffer.loops,
                 output->buffer.getType().getShape())) {
    auto counter = index.getDefiningOp<linalg::IndexOp>();
    if (loop == results.n)
      needed.insert(index);
    else if (!counter || std::exchange(unclaimed[counter.getDim()], 1) != size)
      return false;
  }
  if (needed.empty() ||
      !llvm::all_of(unclaimed, [](int64_t size) { return size == 1; }))
    return false;
  // The op's inputs, and all else that tells the column, must precede the
  // kernel.
  needed.insert_range(op.getDpsInputs());
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *step = needed[i].getDefiningOp();
    bool isInBody = step && step->getParentOp() == op;
    if (isInBody && step->getNumRegions() == 0)
      needed.insert_range(step->getOperands());
    else if (isInBody ||
             llvm::is_contained(op.getRegionOutputArgs(), needed[i]) ||
             !isAvailable(needed[i]))
      return false;
  }
  // The op's own sizes give the shape of the columns.
  if (!isAvailable(op.getOutputs()[0]) ||
      !op.getIndexingMapsArray()[op.getNumDpsInputs()].isIdentity())
    return false;
  found.lookups.push_back(lookup);
  return true;
}

/// Whether `user` is elementwise and needs a later contraction, whose epilogue
/// will then take it, as with a residual sum.
bool ReductionFinder::waitsForProduct(Operation *user) const {
  return user->getNumResults() == 1 &&
         EpilogueBuilder::isElementwise(dyn_cast<linalg::LinalgOp>(user)) &&
         llvm::any_of(findElementwiseCone(user->getResult(0)), isProduct);
}

/// Sorts `user`, which reads a tensor that depends on the kernel. Returns false
/// if it needs that tensor in memory, and the kernel would not store it
/// otherwise or a memory-bound kernel would read it. Fusing then gains nothing.
bool ReductionFinder::visit(Operation *user) {
  if (auto lookup = dyn_cast<tensor::ExtractOp>(user))
    return addLookup(lookup);
  bool readsOnlyStored = llvm::all_of(user->getOperands(), [&](Value operand) {
    return !dependent.contains(operand) || results.findOutput(operand);
  });
  if (isTensorView(user))
    return readsOnlyStored &&
           llvm::none_of(user->getUsers(), [](Operation *next) {
             return isFusible(next) && !isContraction(next);
           });
  if (!isFusible(user) || isContraction(user) || waitsForProduct(user))
    return readsOnlyStored;

  auto op = dyn_cast<linalg::LinalgOp>(user);
  std::optional<SmallVector<int>> loops =
      op && op->getBlock() == kernel->getBlock() &&
              op.hasPureTensorSemantics() && isMemoryEffectFree(op) &&
              EpilogueBuilder::canCompute(op)
          ? findLoops(op)
          : std::nullopt;
  if (!loops)
    return false;
  if (isReduction(op))
    return addReduction(op, *loops);
  if (!EpilogueBuilder::isElementwise(op) || op->getNumResults() != 1)
    return false;
  Value result = op->getResult(0);
  SmallVector<int> own = getIndexed(*op.getDpsInitOperand(0), *loops)->loops;
  if (canCompute(op))
    found.computable[result] = own;
  else if (std::optional<Shifted> part = matchShifted(
               op, *loops, op.getBlock()->getTerminator()->getOperand(0)))
    shifted[result] = *part;
  else
    return false;
  follow(result, own);
  return true;
}

std::optional<FusibleReductions> ReductionFinder::run() {
  for (const KernelResults::Output &output : results.outputs) {
    if (!output.tensor || !output.buffer.uses(results.n) ||
        !output.buffer.uses(results.n - 1))
      return std::nullopt;
    found.computable[output.tensor] = output.buffer.loops;
    follow(output.tensor, output.buffer.loops);
  }
  // Visit the users in program order, so that each comes after its operands.
  Block *block = kernel->getBlock();
  while (!pending.empty()) {
    if (!llvm::all_of(pending, [&](Operation *user) {
          return block->findAncestorOpInBlock(*user);
        }))
      return std::nullopt;
    auto *first = llvm::min_element(pending, [&](Operation *x, Operation *y) {
      return block->findAncestorOpInBlock(*x)->isBeforeInBlock(
          block->findAncestorOpInBlock(*y));
    });
    Operation *user = *first;
    pending.erase(first);
    if ((!isOpTriviallyDead(user) && !isa<tensor::DimOp>(user) &&
         !visit(user)) ||
        dependent.size() > kMaxComputedTensors)
      return std::nullopt;
  }
  if (found.reductions.empty() ||
      found.reductions.size() + found.lookups.size() > kMaxReductions)
    return std::nullopt;
  return std::move(found);
}

std::optional<FusibleReductions>
FusibleReductions::find(KernelResults &results) {
  return ReductionFinder(results).run();
}
