//===- Factors.cpp - The stored tensor behind an operand ------------------===//

#include "Factors.h"
#include "gemm/IR/Reals.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// The range of scales that move past a product.
constexpr double kLargestMovedScale = 0x1p16;

FloatAttr gemm::roundTo(Type type, APFloat number) {
  bool isInexact = false;
  number.convert(cast<FloatType>(type).getFloatSemantics(),
                 APFloat::rmNearestTiesToEven, &isInexact);
  return FloatAttr::get(type, number);
}

bool gemm::isOptionalCast(Operation *op) {
  auto rounding = dyn_cast_if_present<arith::TruncFOp>(op);
  return rounding ? !rounding.getRoundingmode() &&
                        getElementTypeOrSelf(rounding.getType())
                                .getIntOrFloatBitWidth() >= 16
                  : isa_and_present<arith::ExtFOp>(op);
}

/// The input of `op` whose element is `scalar`, or null.
static OpOperand *getInputOf(linalg::LinalgOp op, Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  return argument && argument.getOwner() == op.getBlock() &&
                 argument.getArgNumber() < op.getNumDpsInputs()
             ? op.getMatchingOpOperand(argument)
             : nullptr;
}

/// The value of the factor `scalar`, in the body of `op`, if it is a constant.
static std::optional<double> evaluateConstant(linalg::LinalgOp op,
                                              Value scalar) {
  if (OpOperand *input = getInputOf(op, scalar))
    return matchReal(input->get());
  if (!isOptionalCast(scalar.getDefiningOp()))
    return matchReal(scalar);
  std::optional<double> number =
      evaluateConstant(op, scalar.getDefiningOp()->getOperand(0));
  if (!number)
    return std::nullopt;
  double rounded =
      roundTo(scalar.getType(), APFloat(*number)).getValueAsDouble();
  return isRoundedFactor(rounded, *number) ? *number : rounded;
}

/// If `op` only casts one input between f32 and `half`, and multiplies it by
/// constants, returns that input and multiplies `scale` by the constants. A
/// null `half` is set to the first 16-bit type on the way.
static OpOperand *passScaling(linalg::LinalgOp op, Type &half, double &scale) {
  Value scalar = op.getBlock()->getTerminator()->getOperand(0);
  while (true) {
    if (!half && isHalf(scalar.getType()))
      half = scalar.getType();
    if (scalar.getType() != half && !scalar.getType().isF32())
      return nullptr;
    Operation *step = scalar.getDefiningOp();
    if (!isOptionalCast(step) &&
        !isa_and_present<arith::MulFOp, arith::DivFOp>(step))
      return getInputOf(op, scalar);
    scalar = step->getOperand(0);
    if (step->getNumOperands() == 1)
      continue;
    Value other = step->getOperand(1);
    if (isa<arith::MulFOp>(step) && evaluateConstant(op, scalar))
      std::swap(scalar, other);
    std::optional<double> number = evaluateConstant(op, other);
    if (!number)
      return nullptr;
    scale *= isa<arith::MulFOp>(step) ? *number : 1 / *number;
  }
}

/// Moves `factor` back past the elementwise op that defines it.
static bool passElementwise(Factor &factor, Type &half) {
  auto op = factor.tensor.value.getDefiningOp<linalg::LinalgOp>();
  if (!op || op->getNumResults() != 1 || op.getNumReductionLoops() != 0 ||
      !op.hasPureTensorSemantics() || !isMemoryEffectFree(op))
    return false;
  OpOperand *out = op.getDpsInitOperand(0),
            *input = passScaling(op, half, factor.scale);
  auto type = input ? dyn_cast<RankedTensorType>(input->get().getType())
                    : RankedTensorType();
  if (!type || type.getEncoding() ||
      !op.getMatchingIndexingMap(out).isPermutation())
    return false;
  std::optional<Place> place = LoopTable::locate(
      *input, *LoopTable::getLoopIndices(*out, factor.tensor.place));
  if (place)
    factor.tensor = {input->get(), *place};
  return place.has_value();
}

Factor gemm::findFactor(LoopTable &loops, const ChainTensor &operand,
                        bool throughScales) {
  auto countWhole = [&](const ChainTensor &tensor) {
    return llvm::count_if(tensor.getLoops(), [&](int loop) {
      return loops.getKind(loop) == LoopKind::Whole;
    });
  };
  Factor best{operand}, factor = best;
  Type half;
  while (Operation *op = factor.tensor.value.getDefiningOp()) {
    if (std::optional<Place> place =
            loops.passView(op, factor.tensor.place, LoopKind::Batch))
      factor.tensor = {op->getOperand(0), *place};
    else if (!passElementwise(factor, half))
      break;
    double size = std::abs(factor.scale);
    if (countWhole(factor.tensor) != countWhole(operand) ||
        !(throughScales
              ? size <= kLargestMovedScale && size >= 1 / kLargestMovedScale
              : factor.scale == 1))
      break;
    // The kernel would have to undo a last expansion or cast.
    if (!isa<tensor::ExpandShapeOp, tensor::CastOp>(op) &&
        isHalf(getElementTypeOrSelf(factor.tensor.value)) &&
        loops.canExpand(factor.tensor.place) &&
        loops.resolve(factor.tensor.getLoops()).size() <=
            kMaxTMATensorDimension)
      best = factor;
  }
  return best;
}
