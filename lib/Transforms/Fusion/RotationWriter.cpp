//===- RotationWriter.cpp - Rotations as one flat op ----------------------===//

#include "RotationWriter.h"
#include "Transforms/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// Writes one rotation into the body of the flat op.
class RotationWriter {
public:
  RotationWriter(linalg::GenericOp op, const Rotation &rotation, Value partner)
      : rotation(rotation), host(op), b(op.getBody()->getTerminator()),
        own(op.getBody()->getArgument(0)), partner(partner) {}
  /// The rotated element where the flat position `at` lies in the view, and
  /// `otherwise` elsewhere.
  Value write(ArrayRef<Operation *> path, ArrayRef<Value> at,
              ArrayRef<OpFoldResult> flatSizes, Value otherwise);

private:
  void pass(Operation *view);
  Int expand(AffineExpr index);
  Value lookUp(const Term &term);
  Value writeBody(const Term &term);
  Value write(const Term &term);

  const Rotation &rotation;
  KernelBuilder host, b;
  Value own, partner;
  /// The element's place in the view that `pass` has reached, the sizes of that
  /// view, and whether it has the element.
  SmallVector<Value> position, sizes;
  Value isInside;
};
} // namespace

void RotationWriter::pass(Operation *view) {
  if (auto reshape = dyn_cast<tensor::ExpandShapeOp>(view)) {
    sizes = getValueOrCreateConstantIndexOp(host, host.getLoc(),
                                            reshape.getMixedOutputShape());
    for (auto [index, group] : llvm::zip(std::exchange(position, {}),
                                         reshape.getReassociationIndices()))
      position.append(b.delinearize(
          b(index), ArrayRef(sizes).slice(group.front(), group.size())));
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(view)) {
    for (auto [i, offset, size] :
         llvm::enumerate(slice.getStaticOffsets(), slice.getStaticSizes())) {
      if (keepsDimension(slice, static_cast<int64_t>(i)))
        continue;
      position[i] = b(position[i]) - offset;
      sizes[i] = host.index(size);
      isInside = (b(position[i]) < size) & isInside;
    }
  } else {
    SmallVector<AffineMap> maps =
        cast<linalg::LinalgOp>(view).getIndexingMapsArray();
    AffineMap order = maps[1].compose(inversePermutation(maps[0]));
    position = applyPermutationMap<Value>(order, position);
    sizes = applyPermutationMap<Value>(order, sizes);
  }
}

/// Divisions are unsigned. An index is negative only in a term that is not
/// chosen.
Int RotationWriter::expand(AffineExpr index) {
  if (auto number = dyn_cast<AffineConstantExpr>(index))
    return b.index(number.getValue());
  if (auto dimension = dyn_cast<AffineDimExpr>(index))
    return b(position[dimension.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(index)) {
    auto [value, dimension] = rotation.symbols.lookUp(symbol);
    return b(dimension < 0 ? value : Value(host.dim(value, dimension)));
  }
  auto binary = cast<AffineBinaryOpExpr>(index);
  Int x = expand(binary.getLHS()), y = expand(binary.getRHS());
  switch (index.getKind()) {
  case AffineExprKind::Add:
    return x + y;
  case AffineExprKind::Mul:
    return x * y;
  case AffineExprKind::Mod:
    return x % y;
  default:
    return x / y;
  }
}

/// Both arms of a choice are computed, so the indices are clamped.
Value RotationWriter::lookUp(const Term &term) {
  SmallVector<Value> indices;
  for (auto [index, size] : llvm::zip(term.at, host.dims(term.value))) {
    Value last = host(size) - 1;
    indices.push_back(expand(index).min(last));
  }
  return b.createOrFold<tensor::ExtractOp>(term.value, indices);
}

Value RotationWriter::writeBody(const Term &term) {
  Block *body = term.value.getDefiningOp<linalg::LinalgOp>().getBlock();
  IRMapping scalars;
  for (auto [i, operand] : llvm::enumerate(term.operands))
    scalars.map(body->getArgument(i), write(operand));
  for (Operation &step : body->without_terminator())
    b.clone(step, scalars);
  return scalars.lookupOrDefault(body->getTerminator()->getOperand(0));
}

Value RotationWriter::write(const Term &term) {
  switch (term.kind) {
  case Term::Own:
    return own;
  case Term::Partner:
    return partner;
  case Term::OwnOrPartner:
    return (expand(term.at[0]) == position.back()).select(own, partner);
  case Term::Outside:
    return isa<ShapedType>(term.value.getType()) ? lookUp(term) : term.value;
  case Term::Body:
    return writeBody(term);
  case Term::Choice:
    break;
  }
  Value element = write(term.operands[0]), rest = write(term.operands[1]);
  for (AffineExpr condition : term.at) {
    Value margin = expand(condition), zero = b.index(0);
    element =
        b(arith::CmpIOp::create(b, arith::CmpIPredicate::sge, margin, zero))
            .select(element, rest);
  }
  return element;
}

Value RotationWriter::write(ArrayRef<Operation *> path, ArrayRef<Value> at,
                            ArrayRef<OpFoldResult> flatSizes, Value otherwise) {
  position.assign(at.begin(), at.end());
  sizes = getValueOrCreateConstantIndexOp(host, host.getLoc(), flatSizes);
  isInside = b.constant(b.getI1Type(), -1);
  for (Operation *view : path)
    pass(view);
  for (auto [tensor, dimension, ofResult] : rotation.sizes)
    host.require(host.dim(tensor, dimension) == sizes[ofResult],
                 "the operands' sizes disagree");
  return b(isInside).select(write(rotation.term), otherwise);
}

/// Adds the values from outside that `term` reads to `inputs`.
static void addInputs(const Term &term, const Symbols &symbols,
                      SetVector<Value> &inputs) {
  if (term.kind == Term::Body)
    getUsedValuesDefinedAbove(term.value.getDefiningOp()->getRegions(), inputs);
  if (term.kind == Term::Outside) {
    inputs.insert(term.value);
    for (AffineExpr index : term.at)
      index.walk([&](AffineExpr part) {
        if (auto symbol = dyn_cast<AffineSymbolExpr>(part))
          inputs.insert(symbols.lookUp(symbol).value);
      });
  }
  for (const Term &operand : term.operands)
    addInputs(operand, symbols, inputs);
}

static SetVector<Value> listInputs(ArrayRef<RotatedView> views) {
  SetVector<Value> inputs;
  for (const auto &[path, rotation] : views) {
    addInputs(rotation.term, rotation.symbols, inputs);
    for (const Rotation::SameSize &size : rotation.sizes)
      inputs.insert(size.tensor);
    for (Operation *view : path)
      if (auto reshape = dyn_cast<tensor::ExpandShapeOp>(view))
        inputs.insert_range(reshape.getOutputShape());
  }
  return inputs;
}

LogicalResult gemm::writeRotations(RewriterBase &rewriter, Value flat,
                                   Value like, ArrayRef<RotatedView> views,
                                   Pairing pairing) {
  SmallVector<OpOperand *> uses =
      llvm::to_vector(llvm::make_pointer_range(flat.getUses()));
  Operation *first =
      *llvm::min_element(flat.getUsers(), [](Operation *x, Operation *y) {
        return x->isBeforeInBlock(y);
      });
  SetVector<Value> inputs = listInputs(views);
  if (!llvm::all_of(inputs, [&](Value input) {
        return input != flat && canPrecede(input, first, flat);
      }))
    return failure();
  for (Value input : inputs)
    moveAhead(input, first);

  KernelBuilder host(first);
  host.setLoc(views.front().rotation.result.getLoc());
  SmallVector<OpFoldResult> sizes =
      tensor::getMixedSizes(host, host.getLoc(), like);
  Value empty =
      tensor::EmptyOp::create(host, sizes, getElementTypeOrSelf(flat));
  auto op = linalg::GenericOp::create(
      host, flat.getType(), flat, empty,
      SmallVector<AffineMap>(2, host.getMultiDimIdentityMap(sizes.size())),
      SmallVector<utils::IteratorType>(sizes.size(),
                                       utils::IteratorType::parallel),
      [](OpBuilder &body, Location loc, ValueRange args) {
        linalg::YieldOp::create(body, loc, args[0]);
      });
  Operation *yield = op.getBody()->getTerminator();
  KernelBuilder b(yield);
  SmallVector<Value> at;
  for (size_t i = 0; i < sizes.size(); ++i)
    at.push_back(linalg::IndexOp::create(b, i));
  SmallVector<Value> other = at;
  other.back() = pairing.buildPartner(b(at.back()));
  auto partner = tensor::ExtractOp::create(b, flat, other);
  partner->setAttr(kPartnerAttrName,
                   b.getDenseI64ArrayAttr({pairing.distance, pairing.period}));
  for (const auto &[path, rotation] : views)
    yield->setOperand(0, RotationWriter(op, rotation, partner)
                             .write(path, at, sizes, yield->getOperand(0)));
  eraseDeadOps(rewriter, op);

  for (OpOperand *use : uses)
    use->set(op.getResult(0));
  for (const RotatedView &view : views)
    rewriter.replaceAllUsesWith(view.rotation.result,
                                view.path.empty() ? op.getResult(0)
                                                  : view.rotation.input);
  eraseUnusedTensors(rewriter, op->getBlock());
  return success();
}
