//===- Rotation.cpp - RoPE, as front ends spell it ------------------------===//

#include "Rotation.h"
#include "EpilogueBuilder.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"

using namespace mlir;
using namespace mlir::gemm;

/// The limits keep the search short, and an epilogue small.
constexpr size_t kMaxRotationOps = 48, kMaxTerms = 192;
constexpr int64_t kMaxRotatedSize = 512;

namespace {
/// Follows an element of a rotation's result back to the input. It tries each
/// position along the last dimension, and leaves the other dimensions symbolic.
class RotationTracer {
public:
  RotationTracer(Rotation &rotation, const SetVector<Operation *> &ops);
  bool run();

private:
  /// The positions along the last dimension for which a term is used.
  using Live = llvm::BitVector;

  std::optional<int64_t> evaluate(AffineExpr index, int64_t position) const;
  std::optional<Term> trace(Value value, Indices at, const Live &live);
  std::optional<Term> traceInput(ArrayRef<AffineExpr> at, const Live &live);
  std::optional<Term> tracePieces(ArrayRef<Piece> pieces, Live live);
  std::optional<Term> traceBody(linalg::LinalgOp op, ArrayRef<AffineExpr> at,
                                const Live &live);

  Rotation &rotation;
  const SetVector<Operation *> &ops;
  Indices position;
  Live readsPartner;
  size_t terms = 0;
};
} // namespace

RotationTracer::RotationTracer(Rotation &rotation,
                               const SetVector<Operation *> &ops)
    : rotation(rotation), ops(ops) {
  ArrayRef<int64_t> shape =
      cast<ShapedType>(rotation.input.getType()).getShape();
  for (auto [i, size] : llvm::enumerate(shape))
    position.push_back(getAffineDimExpr(i, rotation.input.getContext()) *
                       (size == 1 ? 0 : 1));
  readsPartner.resize(shape.back());
}

/// The value of `index` at `last`, if it depends on no other dimension.
std::optional<int64_t> RotationTracer::evaluate(AffineExpr index,
                                                int64_t last) const {
  auto number = dyn_cast<AffineConstantExpr>(index.replace(
      position.back(), getAffineConstantExpr(last, index.getContext())));
  return number ? std::optional(number.getValue()) : std::nullopt;
}

std::optional<Term> RotationTracer::traceInput(ArrayRef<AffineExpr> at,
                                               const Live &live) {
  if (at.drop_back() != ArrayRef(position).drop_back())
    return std::nullopt;
  bool isOwn = true, isPartner = true;
  for (int64_t own : live.set_bits()) {
    std::optional<int64_t> read = evaluate(at.back(), own);
    if (!read)
      return std::nullopt;
    (*read == own ? isPartner : isOwn) = false;
    if (*read == own)
      continue;
    int64_t &distance = rotation.distance;
    distance = distance ? distance : std::abs(*read - own);
    if (*read != Pairing{distance, 2 * distance}.getPartner(own))
      return std::nullopt;
    readsPartner.set(own);
  }
  return Term{isOwn       ? Term::Own
              : isPartner ? Term::Partner
                          : Term::OwnOrPartner,
              nullptr,
              {at.back()}};
}

std::optional<Term> RotationTracer::tracePieces(ArrayRef<Piece> pieces,
                                                Live live) {
  const Piece &first = pieces.front();
  Live applies = live;
  for (AffineExpr condition : first.conditions)
    for (int64_t own : live.set_bits()) {
      std::optional<int64_t> margin = evaluate(condition, own);
      if (!margin)
        return std::nullopt;
      if (*margin < 0)
        applies.reset(own);
    }
  live.reset(applies);
  if (live.none())
    return trace(first.source, first.at, applies);
  std::optional<Term> rest = tracePieces(pieces.drop_front(), live);
  if (!rest || applies.none())
    return rest;
  std::optional<Term> own = trace(first.source, first.at, applies);
  if (!own)
    return std::nullopt;
  return Term{Term::Choice, nullptr, first.conditions, {*own, *rest}};
}

std::optional<Term> RotationTracer::traceBody(linalg::LinalgOp op,
                                              ArrayRef<AffineExpr> at,
                                              const Live &live) {
  Term term{Term::Body, op->getResult(0), getLoopIndices(op, 0, at)};
  auto result = cast<ShapedType>(rotation.result.getType());
  for (OpOperand *input : op.getDpsInputOperands()) {
    Indices own = getOperandIndices(*input, term.at);
    std::optional<Term> operand = trace(input->get(), own, live);
    if (!operand)
      return std::nullopt;
    term.operands.push_back(*operand);
    if (!ops.contains(op) || input->get() == rotation.input ||
        ops.contains(input->get().getDefiningOp()))
      continue;
    for (auto [i, index] : llvm::enumerate(own)) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (loop && result.isDynamicDim(loop.getPosition()))
        rotation.sizes.push_back(
            {input->get(), static_cast<int64_t>(i), loop.getPosition()});
    }
  }
  return term;
}

/// Whether the body of `any` can run for any element, with any operands.
static bool hasPlainBody(Operation *any) {
  auto op = dyn_cast_if_present<linalg::LinalgOp>(any);
  return EpilogueBuilder::isElementwise(op) && isFusible(op) &&
         op.hasPureTensorSemantics() && op->getNumResults() == 1 &&
         !op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)) &&
         llvm::all_of(op.getBlock()->without_terminator(), [](Operation &step) {
           return isPure(&step) &&
                  !isa<linalg::IndexOp, tensor::ExtractOp>(step);
         });
}

std::optional<Term> RotationTracer::trace(Value value, Indices at,
                                          const Live &live) {
  if (++terms > kMaxTerms)
    return std::nullopt;
  for (auto [i, index] : llvm::enumerate(at))
    if (cast<ShapedType>(value.getType()).getShape()[i] == 1)
      index = index * 0;
  if (value == rotation.input)
    return traceInput(at, live);
  // Outside the rotation, look only through the ops that a kernel would
  // otherwise have to copy a table for.
  Operation *op = value.getDefiningOp();
  if (hasPlainBody(op) && (ops.contains(op) || isa<linalg::FillOp>(op) ||
                           onlyMovesElements(op, /*throughCasts=*/true)))
    return traceBody(cast<linalg::LinalgOp>(op), at, live);
  if (ops.contains(op) || (isTensorView(op) && isFusible(op)))
    return tracePieces(getPieces(op, at, rotation.symbols), live);
  return Term{Term::Outside, value, at};
}

bool RotationTracer::run() {
  std::optional<Term> term =
      trace(rotation.result, position, Live(readsPartner.size(), true));
  if (!term)
    return false;
  rotation.term = *term;
  rotation.rotated = readsPartner.count();
  return rotation.rotated > 0;
}

bool gemm::keepsDimension(tensor::ExtractSliceOp slice, int64_t dimension) {
  return slice.getStaticOffsets()[dimension] == 0 &&
         slice.getStaticStrides()[dimension] == 1 &&
         ValueBoundsConstraintSet::areEqual(slice.getMixedSizes()[dimension],
                                            {slice.getSource(), dimension})
             .value_or(false);
}

static bool canBeInRotation(Operation *op) {
  // With only static sizes changed, the result has the input's dynamic sizes.
  if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
    for (auto [i, size] : llvm::enumerate(slice.getStaticSizes()))
      if (ShapedType::isDynamic(size) &&
          !keepsDimension(slice, static_cast<int64_t>(i)))
        return false;
  return ((isTensorView(op) || isa<tensor::ConcatOp>(op)) && isFusible(op)) ||
         hasPlainBody(op);
}

std::optional<Rotation> Rotation::match(Value input) {
  auto type = cast<ShapedType>(input.getType());
  if (type.getShape().back() < 2 || type.getShape().back() > kMaxRotatedSize)
    return std::nullopt;
  // Take the users in the program's order, until one is all that is left.
  SetVector<Operation *> ops, pending(llvm::from_range, input.getUsers());
  while (!pending.empty() && ops.size() < kMaxRotationOps) {
    if (!llvm::all_of(pending, [&](Operation *op) {
          return op->getBlock() == input.getParentBlock();
        }))
      break;
    Operation *op = *llvm::min_element(pending, [](Operation *x, Operation *y) {
      return x->isBeforeInBlock(y);
    });
    pending.remove(op);
    if (!canBeInRotation(op))
      break;
    ops.insert(op);
    if (pending.empty() && op->getResult(0).getType() == type &&
        llvm::any_of(ops, llvm::IsaPred<tensor::ConcatOp>)) {
      Rotation rotation{input, op->getResult(0), Symbols(input.getContext())};
      if (RotationTracer(rotation, ops).run())
        return rotation;
      break;
    }
    pending.insert_range(op->getUsers());
  }
  return std::nullopt;
}
