//===- FusibleOps.cpp - What memory-bound kernels can hold ----------------===//

#include "FusibleOps.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

/// A tensor of more listed elements than this is left to bufferization.
constexpr int64_t kMaxListedElements = 64;

AffineExpr Symbols::intern(Meaning meaning) {
  auto [entry, isNew] = positions.try_emplace(
      {meaning.value, meaning.dimension}, meanings.size());
  if (isNew)
    meanings.push_back(meaning);
  return getAffineSymbolExpr(entry->second, context);
}

AffineExpr Symbols::get(OpFoldResult scalar) {
  if (std::optional<int64_t> number = getConstantIntValue(scalar))
    return getAffineConstantExpr(*number, context);
  return intern({cast<Value>(scalar), -1});
}

AffineExpr Symbols::getSigned(OpFoldResult scalar) {
  AffineExpr term = get(scalar);
  if (isa<AffineSymbolExpr>(term))
    signedTerms.insert(term);
  return term;
}

bool Symbols::mayBeNegative(AffineExpr index) const {
  WalkResult result = index.walk([&](AffineExpr term) {
    auto number = dyn_cast<AffineConstantExpr>(term);
    return WalkResult(
        failure(number ? number.getValue() < 0 : signedTerms.contains(term)));
  });
  return result.wasInterrupted();
}

AffineExpr Symbols::getSize(Value shaped, int64_t dimension) {
  int64_t size = cast<ShapedType>(shaped.getType()).getDimSize(dimension);
  return ShapedType::isStatic(size) ? getAffineConstantExpr(size, context)
                                    : intern({shaped, dimension});
}

Indices gemm::delinearize(AffineExpr number, ArrayRef<AffineExpr> sizes) {
  Indices coordinates(sizes.size());
  for (size_t i = sizes.size(); i-- > 0;) {
    bool isOutermost = llvm::all_of(sizes.take_front(i),
                                    [](AffineExpr size) { return size == 1; });
    bool isUnit = sizes[i] == 1;
    coordinates[i] = isOutermost && !isUnit ? number : number % sizes[i];
    number = isOutermost && !isUnit ? number * 0 : number.floorDiv(sizes[i]);
  }
  return coordinates;
}

//===----------------------------------------------------------------------===//
// Tensor ops
//===----------------------------------------------------------------------===//

bool gemm::isTensorView(Operation *op) {
  return isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp,
                         tensor::ExtractSliceOp, tensor::CastOp>(op);
}

static Piece getExpansionPiece(tensor::ExpandShapeOp op,
                               ArrayRef<AffineExpr> at, Symbols &symbols) {
  Piece piece{{}, op.getSrc(), {}};
  SmallVector<OpFoldResult> sizes = op.getMixedOutputShape();
  for (const ReassociationIndices &group : op.getReassociationIndices()) {
    AffineExpr index = at[group.front()];
    for (int64_t dimension : llvm::drop_begin(group))
      index = index * symbols.get(sizes[dimension]) + at[dimension];
    piece.at.push_back(index);
  }
  return piece;
}

static Piece getCollapsePiece(tensor::CollapseShapeOp op,
                              ArrayRef<AffineExpr> at, Symbols &symbols) {
  Piece piece{{}, op.getSrc(), {}};
  for (auto [index, group] : llvm::zip(at, op.getReassociationIndices()))
    piece.at.append(
        delinearize(index, llvm::map_to_vector(group, [&](int64_t i) {
                      return symbols.getSize(op.getSrc(), i);
                    })));
  // A collapse to rank 0 has no groups.
  piece.at.resize(op.getSrcType().getRank(),
                  getAffineConstantExpr(0, op.getContext()));
  return piece;
}

static Piece getSlicePiece(tensor::ExtractSliceOp op, ArrayRef<AffineExpr> at,
                           Symbols &symbols) {
  Piece piece{{}, op.getSource(), {}};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [i, offset, stride] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    piece.at.push_back(symbols.get(offset));
    if (!dropped[i])
      piece.at.back() =
          at.consume_front() * symbols.getSigned(stride) + piece.at.back();
  }
  return piece;
}

/// Makes `piece` apply only where `index` lies in a range, and returns the
/// position of `index` in that range. `whole` is the size of the dimension.
static AffineExpr restrictTo(Piece &piece, AffineExpr index, AffineExpr first,
                             AffineExpr size, AffineExpr whole) {
  if (first != 0)
    piece.conditions.push_back(index - first);
  if (first + size != whole)
    piece.conditions.push_back(first + size - 1 - index);
  return index - first;
}

static Piece getInsertedPiece(tensor::InsertSliceOp op, ArrayRef<AffineExpr> at,
                              Symbols &symbols) {
  Piece piece{{}, op.getSource(), {}};
  llvm::SmallBitVector dropped = op.getDroppedDims();
  for (auto [i, offset, size] :
       llvm::enumerate(op.getMixedOffsets(), op.getMixedSizes())) {
    AffineExpr inside =
        restrictTo(piece, at[i], symbols.get(offset), symbols.get(size),
                   symbols.getSize(op.getDest(), static_cast<int64_t>(i)));
    if (!dropped[i])
      piece.at.push_back(symbols.get(size) == 1 ? inside * 0 : inside);
  }
  return piece;
}

static Piece getUnpaddedPiece(tensor::PadOp op, ArrayRef<AffineExpr> at,
                              Symbols &symbols) {
  Piece piece{{}, op.getSource(), {}};
  for (auto [i, low, high] :
       llvm::enumerate(op.getMixedLowPad(), op.getMixedHighPad())) {
    AffineExpr first = symbols.get(low),
               size = symbols.getSize(op.getSource(), static_cast<int64_t>(i));
    piece.at.push_back(restrictTo(piece, at[i], first, size,
                                  first + size + symbols.get(high)));
  }
  return piece;
}

static SmallVector<Piece, 2> getConcatPieces(tensor::ConcatOp op,
                                             ArrayRef<AffineExpr> at,
                                             Symbols &symbols) {
  SmallVector<Piece, 2> pieces;
  Indices rest(at);
  auto dimension = static_cast<int64_t>(op.getDim());
  for (Value input : op.getInputs()) {
    AffineExpr size = symbols.getSize(input, dimension);
    pieces.push_back({{size - 1 - rest[dimension]}, input, rest});
    rest[dimension] = rest[dimension] - size;
  }
  pieces.back().conditions.clear();
  return pieces;
}

static SmallVector<Piece, 2> getListedPieces(tensor::FromElementsOp op,
                                             ArrayRef<AffineExpr> at) {
  AffineExpr number = getAffineConstantExpr(0, op.getContext());
  for (auto [index, size] : llvm::zip(at, op.getType().getShape()))
    number = number * size + index;
  SmallVector<Piece, 2> pieces;
  for (auto [i, element] : llvm::enumerate(op.getElements()))
    pieces.push_back({{static_cast<int64_t>(i) - number}, element, {}});
  pieces.back().conditions.clear();
  return pieces;
}

SmallVector<Piece, 2> gemm::getPieces(Operation *any, ArrayRef<AffineExpr> at,
                                      Symbols &symbols) {
  using Pieces = SmallVector<Piece, 2>;
  auto whole = [&](Value source) { return Piece{{}, source, Indices(at)}; };
  return llvm::TypeSwitch<Operation *, Pieces>(any)
      .Case<tensor::CastOp, tensor::SplatOp>(
          [&](auto op) { return Pieces{whole(op->getOperand(0))}; })
      .Case([&](tensor::ExpandShapeOp op) {
        return Pieces{getExpansionPiece(op, at, symbols)};
      })
      .Case([&](tensor::CollapseShapeOp op) {
        return Pieces{getCollapsePiece(op, at, symbols)};
      })
      .Case([&](tensor::ExtractSliceOp op) {
        return Pieces{getSlicePiece(op, at, symbols)};
      })
      .Case([&](tensor::InsertSliceOp op) {
        return Pieces{getInsertedPiece(op, at, symbols), whole(op.getDest())};
      })
      .Case([&](tensor::InsertOp op) {
        Piece piece{{}, op.getScalar(), {}};
        for (auto [index, place] : llvm::zip(at, op.getIndices()))
          piece.conditions.append(
              {index - symbols.get(place), symbols.get(place) - index});
        return Pieces{piece, whole(op.getDest())};
      })
      .Case([&](tensor::PadOp op) {
        return Pieces{getUnpaddedPiece(op, at, symbols),
                      whole(op.getConstantPaddingValue())};
      })
      .Case(
          [&](tensor::ConcatOp op) { return getConcatPieces(op, at, symbols); })
      .Case([&](tensor::FromElementsOp op) { return getListedPieces(op, at); });
}

static bool isFusibleTensorOp(Operation *any) {
  return isTensorView(any) ||
         llvm::TypeSwitch<Operation *, bool>(any)
             .Case<tensor::SplatOp, tensor::InsertOp, tensor::ConcatOp>(
                 [](auto) { return true; })
             .Case([](tensor::InsertSliceOp op) { return op.hasUnitStride(); })
             .Case([](tensor::PadOp op) {
               return op.getConstantPaddingValue() != nullptr;
             })
             .Case([](tensor::FromElementsOp op) {
               return op.getType().getNumElements() <= kMaxListedElements;
             })
             .Default(false);
}

//===----------------------------------------------------------------------===//
// Linalg ops
//===----------------------------------------------------------------------===//

static SmallVector<unsigned> getMissingLoops(linalg::LinalgOp op,
                                             OpOperand &out) {
  AffineMap map = op.getMatchingIndexingMap(&out);
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  return llvm::filter_to_vector(
      llvm::seq(op.getNumLoops()), [&](unsigned loop) {
        return sizes[loop] != 1 && !map.isFunctionOfDim(loop);
      });
}

SmallVector<unsigned> gemm::getReducedLoops(linalg::LinalgOp op) {
  return getMissingLoops(op, *op.getDpsInitOperand(0));
}

std::pair<Value, int64_t> gemm::findLoopDimension(linalg::LinalgOp op,
                                                  unsigned loop) {
  // Upstream's own search skips every map that is not a projected permutation.
  for (OpOperand &operand : op->getOpOperands())
    if (std::optional<unsigned> dimension =
            op.getMatchingIndexingMap(&operand).getResultPosition(
                getAffineDimExpr(loop, op.getContext())))
      return {operand.get(), *dimension};
  llvm_unreachable("the verifier requires an operand along each loop");
}

bool gemm::isHeavyStep(Operation *step) {
  return isa<arith::DivFOp, arith::RemFOp, arith::DivSIOp, arith::RemSIOp>(
             step) ||
         isa_and_present<math::MathDialect>(step->getDialect());
}

bool gemm::isReduction(Operation *any) {
  auto op = dyn_cast<linalg::LinalgOp>(any);
  return op && !getReducedLoops(op).empty();
}

/// Whether `value`, in the body of `op`, is computed from one of its `outs`.
static bool readsAccumulator(linalg::LinalgOp op, Value value) {
  SetVector<Value> inputs;
  inputs.insert(value);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (Operation *step = inputs[i].getDefiningOp();
        step && step->getParentOp() == op)
      inputs.insert_range(getInputs(step));
  return llvm::any_of(op.getRegionOutputArgs(), [&](Value accumulator) {
    return inputs.contains(accumulator);
  });
}

std::optional<SmallVector<Combiner>> gemm::matchCombiners(linalg::LinalgOp op) {
  // An assertion on an accumulator holds only in the order that the op states.
  for (Operation &step : op.getBlock()->without_terminator())
    if (!isMemoryEffectFree(&step) &&
        llvm::any_of(getInputs(&step),
                     [&](Value input) { return readsAccumulator(op, input); }))
      return std::nullopt;
  SmallVector<Combiner> combiners;
  for (auto [i, accumulator] : llvm::enumerate(op.getRegionOutputArgs())) {
    if (op->getNumResults() > 0 && op->getResult(i).use_empty())
      continue;
    Operation *combine =
        op.getBlock()->getTerminator()->getOperand(i).getDefiningOp();
    if (!combine || combine->getNumOperands() != 2 ||
        !isa<arith::AddFOp, arith::MulFOp, arith::MaximumFOp, arith::MinimumFOp,
             arith::MaxNumFOp, arith::MinNumFOp, arith::AddIOp, arith::MulIOp,
             arith::MaxSIOp, arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp,
             arith::AndIOp, arith::OrIOp, arith::XOrIOp>(combine) ||
        !accumulator.getType().isIntOrFloat() ||
        !llvm::is_contained(combine->getOperands(), accumulator))
      return std::nullopt;
    Value term = combine->getOperand(combine->getOperand(0) == accumulator);
    if (readsAccumulator(op, term))
      return std::nullopt;
    combiners.push_back({static_cast<unsigned>(i), combine, term});
  }
  return combiners;
}

/// Whether `op` writes each element of `out`, once for each trip of the loops
/// that it reduces.
static bool isRegularOutput(linalg::LinalgOp op, OpOperand &out) {
  AffineMap map = op.getMatchingIndexingMap(&out);
  return map.dropZeroResults().isProjectedPermutation() &&
         getMissingLoops(op, out) == getReducedLoops(op) &&
         llvm::all_of(llvm::zip(map.getResults(), op.getShape(&out)),
                      [](auto pair) {
                        auto [index, size] = pair;
                        return isa<AffineDimExpr>(index) || size == 1;
                      });
}

/// Whether the body of `op` may run any number of times for an element. An op
/// on tensors may also run later than it stands, so it must not read buffers.
static bool hasRepeatableBody(linalg::LinalgOp op) {
  WalkResult result = op.getBlock()->walk([&](Operation *step) {
    if (auto size = dyn_cast<tensor::DimOp>(step))
      return WalkResult(success(size.getConstantIndex().has_value()));
    if (isa<tensor::ExtractOp, cf::AssertOp>(step) ||
        (isa<memref::LoadOp>(step) && op.hasPureBufferSemantics()))
      return WalkResult::advance();
    bool hasNoEffect = step->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
                       isMemoryEffectFree(step);
    return WalkResult(success(
        hasNoEffect &&
        llvm::none_of(step->getResultTypes(), llvm::IsaPred<TensorType>) &&
        llvm::none_of(step->getOperandTypes(), llvm::IsaPred<TensorType>)));
  });
  return !result.wasInterrupted();
}

static bool isFusibleLinalgOp(linalg::LinalgOp op) {
  if (op.getNumDpsInits() == 0 ||
      !(op.hasPureTensorSemantics() || op.hasPureBufferSemantics()) ||
      !llvm::all_of(op.getDpsInitsMutable(),
                    [&](OpOperand &out) { return isRegularOutput(op, out); }) ||
      llvm::any_of(op.getIndexingMapsArray(),
                   [](AffineMap map) { return map.getNumSymbols() > 0; }) ||
      !hasRepeatableBody(op))
    return false;
  return !isReduction(op) || matchCombiners(op).has_value();
}

/// Whether `type` is a scalar, or a plain tensor or buffer that is not empty.
static bool isPlainOperand(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return true;
  auto memref = dyn_cast<MemRefType>(type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  return (memref ? memref.isStrided() : tensor && !tensor.getEncoding()) &&
         !isa<ShapedType>(shaped.getElementType()) &&
         !llvm::is_contained(shaped.getShape(), 0);
}

bool gemm::isFusible(Operation *op) {
  auto linalgOp = dyn_cast<linalg::LinalgOp>(op);
  return (linalgOp || isFusibleTensorOp(op)) &&
         llvm::all_of(op->getOperandTypes(), isPlainOperand) &&
         llvm::all_of(op->getResultTypes(), isPlainOperand) &&
         (!linalgOp || isFusibleLinalgOp(linalgOp));
}

bool gemm::slidesWindow(Operation *any) {
  auto op = dyn_cast<linalg::LinalgOp>(any);
  return op && op.getNumDpsInputs() > 0 && op.getNumReductionLoops() > 0 &&
         llvm::any_of(op.getIndexingMapsArray()[0].getResults(),
                      [](AffineExpr index) {
                        return index.getKind() == AffineExprKind::Add;
                      });
}

SmallVector<Value> gemm::getOutputs(Operation *op) {
  if (op->getNumResults() > 0)
    return llvm::to_vector_of<Value>(op->getResults());
  return cast<linalg::LinalgOp>(op).getDpsInits();
}

Indices gemm::getLoopIndices(linalg::LinalgOp op, unsigned result,
                             ArrayRef<AffineExpr> at,
                             ArrayRef<AffineExpr> reduced) {
  AffineExpr zero = getAffineConstantExpr(0, op.getContext());
  Indices loops(op.getNumLoops(), zero);
  OpOperand *out = op.getDpsInitOperand(result);
  for (auto [index, value] :
       llvm::zip(op.getMatchingIndexingMap(out).getResults(), at))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      loops[loop.getPosition()] = value;
  if (!reduced.empty())
    for (auto [loop, value] : llvm::zip(getReducedLoops(op), reduced))
      loops[loop] = value;
  for (auto [loop, size] : llvm::zip(loops, op.getStaticLoopRanges()))
    if (size == 1)
      loop = zero;
  return loops;
}

Indices gemm::getOperandIndices(OpOperand &operand,
                                ArrayRef<AffineExpr> loops) {
  AffineMap map = cast<linalg::LinalgOp>(operand.getOwner())
                      .getMatchingIndexingMap(&operand);
  return llvm::map_to_vector(map.getResults(), [&](AffineExpr index) {
    return index.replaceDims(loops);
  });
}
