//===- Evaluator.cpp - Computes chunks of tensors in a kernel -------------===//

#include "Evaluator.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::gemm;

Evaluator::Evaluator(KernelBuilder &b, const Group &group, int64_t width,
                     function_ref<Value(Value)> findBuffer)
    : chunks(b, width, [this](Value value) { return getScalar(value); }), b(b),
      group(group), findBuffer(findBuffer) {}

//===----------------------------------------------------------------------===//
// Scalars
//===----------------------------------------------------------------------===//

/// Clones `op` for one element. Its reads of tensors become loads, and the
/// indices of the linalg op around it become `loops`.
SmallVector<Value> Evaluator::cloneScalarOp(Operation *op, IRMapping &scalars,
                                            ArrayRef<AffineExpr> loops) {
  // Index arithmetic is remembered, so it must be built outside any region.
  DenseMap<uint64_t, Value> indices;
  op->walk([&](linalg::IndexOp index) {
    indices[index.getDim()] = chunks.build(loops[index.getDim()]);
  });
  Operation *copy = b.clone(*op, scalars);
  SmallVector<Value> results = copy->getResults();
  copy->walk([&](Operation *step) {
    KernelBuilder here(step);
    Value replacement;
    if (auto index = dyn_cast<linalg::IndexOp>(step))
      replacement = indices[index.getDim()];
    else if (auto size = dyn_cast<tensor::DimOp>(step))
      replacement = KernelBuilder(b.getKernel())
                        .dim(size.getSource(), *size.getConstantIndex());
    else if (auto read = dyn_cast<tensor::ExtractOp>(step))
      replacement = memref::LoadOp::create(here, findBuffer(read.getTensor()),
                                           read.getIndices());
    else
      return;
    if (step == copy)
      results = {replacement};
    step->getResult(0).replaceAllUsesWith(replacement);
    step->erase();
  });
  return results;
}

/// The host passes most scalars to the kernel. One that comes from device
/// memory, such as a position in a cache, is computed in the kernel instead,
/// because the host would have to wait for it.
Value Evaluator::getScalar(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || isa<ShapedType>(value.getType()) ||
      b.getKernel()->isAncestor(op) ||
      !(op->hasTrait<OpTrait::ConstantLike>() || comesFromDevice(value)))
    return value;
  return chunks.remember(value, {}, [&] {
    IRMapping scalars;
    for (Value operand : op->getOperands())
      scalars.map(operand, getScalar(operand));
    return cloneScalarOp(op, scalars,
                         {})[cast<OpResult>(value).getResultNumber()];
  });
}

//===----------------------------------------------------------------------===//
// The body of a linalg op
//===----------------------------------------------------------------------===//

/// Computes the values of a body on demand, for one chunk of its loops.
class Evaluator::Body {
public:
  Body(Evaluator &outer, linalg::LinalgOp op, ArrayRef<AffineExpr> loops)
      : outer(outer), chunks(outer.chunks), op(op), loops(loops) {}

  /// Builds the steps that lead to `wanted`, and any assertions.
  SmallVector<Value> run(ValueRange wanted);

private:
  Value get(Value scalar);
  Value tryLoadingChunk(tensor::ExtractOp read);
  void compute(Operation *step);

  Evaluator &outer;
  ChunkBuilder &chunks;
  linalg::LinalgOp op;
  ArrayRef<AffineExpr> loops;
  IRMapping values;
};

Value Evaluator::Body::get(Value scalar) {
  if (Value known = values.lookupOrNull(scalar))
    return known;
  if (scalar.getParentBlock() != op.getBlock())
    return outer.getScalar(scalar);
  if (auto index = scalar.getDefiningOp<linalg::IndexOp>())
    return chunks.build(loops[index.getDim()]);
  OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(scalar));
  return outer.evaluate(operand->get(), getOperandIndices(*operand, loops));
}

/// An embedding reads a row that the data choose, but reads along that row.
/// This loads such a chunk as a whole, and returns null for any other gather.
Value Evaluator::Body::tryLoadingChunk(tensor::ExtractOp read) {
  Indices at;
  for (Value position : read.getIndices()) {
    if (auto index = position.getDefiningOp<linalg::IndexOp>())
      at.push_back(loops[index.getDim()]);
    else if (Value value = get(position); value.getType().isIndex())
      at.push_back(chunks.symbols.get(value));
    else
      return nullptr;
  }
  return chunks.load(outer.findBuffer(read.getTensor()), at);
}

void Evaluator::Body::compute(Operation *step) {
  if (auto read = dyn_cast<tensor::ExtractOp>(step))
    if (Value chunk = tryLoadingChunk(read))
      return values.map(read.getResult(), chunk);

  SmallVector<std::pair<Value, Value>> inputs;
  bool varies = false;
  for (Value input : getInputs(step)) {
    Value chunk = inputs.emplace_back(input, get(input)).second;
    varies |= chunk.getType() != input.getType();
  }
  step->walk([&](linalg::IndexOp index) {
    varies |= loops[index.getDim()].isFunctionOfDim(0);
  });
  if (varies && OpTrait::hasElementwiseMappableTraits(step)) {
    IRMapping vectors;
    for (auto [input, chunk] : inputs)
      vectors.map(input, chunks.broadcast(chunk));
    Operation *copy = outer.b.clone(*step, vectors);
    auto shape = cast<VectorType>(copy->getOperand(0).getType());
    for (Value result : copy->getResults())
      result.setType(shape.clone(result.getType()));
    return values.map(step->getResults(), copy->getResults());
  }

  SmallVector<SmallVector<Value>> lanes;
  for (int64_t lane = 0; lane < (varies ? chunks.getWidth() : 1); ++lane) {
    IRMapping scalars;
    for (auto [input, chunk] : inputs)
      scalars.map(input, chunks.extract(chunk, lane));
    lanes.push_back(
        outer.cloneScalarOp(step, scalars, chunks.atLane(loops, lane)));
  }
  for (OpResult result : step->getResults()) {
    auto getLane = [&](int64_t lane) {
      return lanes[lane][result.getResultNumber()];
    };
    values.map(result, varies ? chunks.gather(getLane) : getLane(0));
  }
}

SmallVector<Value> Evaluator::Body::run(ValueRange wanted) {
  DenseSet<Value> needed(llvm::from_range, wanted);
  SmallVector<Operation *> steps;
  for (Operation &step : llvm::reverse(op.getBlock()->without_terminator())) {
    bool isAssertion = !isMemoryEffectFree(&step) && step.getNumResults() == 0;
    if (!isa<linalg::IndexOp>(step) &&
        (isAssertion || llvm::any_of(step.getResults(), [&](Value result) {
           return needed.contains(result);
         }))) {
      steps.push_back(&step);
      needed.insert_range(getInputs(&step));
    }
  }
  for (Operation *step : llvm::reverse(steps))
    compute(step);
  return llvm::map_to_vector(wanted, [&](Value scalar) { return get(scalar); });
}

SmallVector<Value> Evaluator::evaluateBody(linalg::LinalgOp op,
                                           ArrayRef<AffineExpr> loops,
                                           ValueRange wanted) {
  return Body(*this, op, loops).run(wanted);
}

//===----------------------------------------------------------------------===//
// Tensors
//===----------------------------------------------------------------------===//

/// Branches on the first piece's conditions, so that no source is read outside
/// its own bounds.
Value Evaluator::evaluatePieces(ArrayRef<Piece> pieces, Type type) {
  const Piece &first = pieces.front();
  Value applies = chunks.buildUniformTest(first.conditions);
  if (!applies)
    return chunks.gather([&](int64_t lane) {
      llvm::SaveAndRestore narrowed(onlyLane, std::optional(lane));
      return evaluatePieces(
          llvm::map_to_vector(
              pieces,
              [&](const Piece &piece) {
                return Piece{chunks.atLane(piece.conditions, lane),
                             piece.source, chunks.atLane(piece.at, lane)};
              }),
          type);
    });
  if (matchPattern(applies, m_One()))
    return evaluate(first.source, first.at);
  if (matchPattern(applies, m_Zero()))
    return evaluatePieces(pieces.drop_front(), type);

  auto branch = scf::IfOp::create(b, type, applies, /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(b);
  std::array<Value, 2> results;
  for (auto [i, result] : llvm::enumerate(results)) {
    ChunkBuilder::Memo::ScopeTy scope(chunks.memo);
    b.setInsertionPointToEnd(&branch->getRegion(i).front());
    result = i == 0 ? evaluate(first.source, first.at)
                    : evaluatePieces(pieces.drop_front(), type);
  }
  bool varies = results[0].getType() != type || results[1].getType() != type;
  for (auto [i, result] : llvm::enumerate(results)) {
    b.setInsertionPointToEnd(&branch->getRegion(i).front());
    result = varies ? chunks.broadcast(result) : result;
    scf::YieldOp::create(b, result);
  }
  branch.getResult(0).setType(results[0].getType());
  return branch.getResult(0);
}

Value Evaluator::evaluate(Value tensor, ArrayRef<AffineExpr> at) {
  if (!isa<ShapedType>(tensor.getType()))
    return getScalar(tensor);
  if (Value total = reduced.lookup(tensor))
    return onlyLane ? chunks.extract(total, *onlyLane) : total;
  Type element = getElementTypeOrSelf(tensor);
  if (SplatElementsAttr splat; matchPattern(tensor, m_Constant(&splat)))
    return buildNumber(b, element, splat.getSplatValue<Attribute>());
  Operation *source = tensor.getDefiningOp();
  if (isa_and_present<tensor::EmptyOp>(source))
    return buildZero(b, element);
  if (!group.ops.contains(source))
    return chunks.load(findBuffer(tensor), at);

  return chunks.remember(tensor, at, [&] {
    if (group.runs.contains(source))
      return reduceRun(cast<OpResult>(tensor));
    auto op = dyn_cast<linalg::LinalgOp>(source);
    if (!op)
      return evaluatePieces(getPieces(source, at, chunks.symbols), element);
    unsigned result = cast<OpResult>(tensor).getResultNumber();
    return evaluateBody(op, getLoopIndices(op, result, at),
                        op.getBlock()->getTerminator()->getOperand(result))
        .front();
  });
}
