//===- ForeignOp.cpp - An op of a front end's own dialect -----------------===//

#include "ForeignOp.h"
#include "Transforms/Generate.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

InFlightDiagnostic ForeignOp::emitError() const {
  return mlir::emitError(op->getLoc()) << "'" << op->getName() << "' ";
}

FailureOr<int64_t> ForeignOp::getDimension(Value tensor) const {
  auto dimension = op->getAttrOfType<IntegerAttr>("dimension");
  if (!dimension ||
      dimension.getValue().uge(cast<ShapedType>(tensor.getType()).getRank()))
    return emitError() << "needs a dimension of " << tensor.getType();
  return static_cast<int64_t>(dimension.getValue().getZExtValue());
}

LogicalResult ForeignOp::requireSizes(KernelBuilder &host, Value tensor,
                                      ArrayRef<Value> sizes) const {
  auto fits = [&](Value own, Value expected) {
    Value isEqual = host(own) == expected;
    host.require(isEqual, "the operands' sizes disagree");
    return !matchPattern(isEqual, m_Zero());
  };
  if (!llvm::equal(host.dims(tensor), sizes, fits))
    return emitError() << "has an operand of " << tensor.getType()
                       << ", whose shape does not fit the others";
  return success();
}

LogicalResult ForeignOp::checkBody(TypeRange arguments, Type result) const {
  auto isScalar = [](Operation &step) {
    // The verifier checks no dominance within the body of an unregistered op.
    auto comesLater = [&](Value operand) {
      Operation *source = operand.getDefiningOp();
      return source && source->getBlock() == step.getBlock() &&
             !source->isBeforeInBlock(&step);
    };
    return isPure(&step) && step.getNumRegions() == 0 &&
           llvm::none_of(step.getOperands(), comesLater) &&
           llvm::none_of(step.getOperandTypes(), llvm::IsaPred<ShapedType>) &&
           llvm::none_of(step.getResultTypes(), llvm::IsaPred<ShapedType>);
  };
  if (op->getNumRegions() == 1 && op->getRegion(0).hasOneBlock() &&
      !getBody().empty() && getBody().getArgumentTypes() == arguments &&
      getBody().back().getName().stripDialect() == "yield" &&
      getBody().back().getNumResults() == 0 &&
      getBody().back().getOperandTypes() == TypeRange(result) &&
      llvm::all_of(llvm::drop_end(getBody()), isScalar))
    return success();
  return emitError() << "needs a body of scalar arithmetic, of type "
                     << FunctionType::get(op->getContext(), arguments, result);
}

Operation *ForeignOp::getOnlyStep() const {
  Block &body = getBody();
  Operation *step = body.back().getOperand(0).getDefiningOp();
  return step == &body.front() && step->getNumOperands() == 2 &&
                 step->getNumResults() == 1 &&
                 llvm::is_contained(step->getOperands(), body.getArgument(0)) &&
                 llvm::is_contained(step->getOperands(), body.getArgument(1))
             ? step
             : nullptr;
}

bool ForeignOp::isKnownAssociative() const {
  Operation *step = getOnlyStep();
  return step && arith::getNeutralElement(step).has_value();
}

Type ForeignOp::getAccumulatorType() const {
  Type type = getBody().back().getOperand(0).getType();
  auto steps = llvm::drop_end(getBody());
  auto isArithmetic = [&](Operation &step) {
    return isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::DivFOp,
               arith::ConstantOp>(step) &&
           step.getResult(0).getType() == type;
  };
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() < 32 &&
                 !steps.empty() && llvm::all_of(steps, isArithmetic)
             ? Float32Type::get(op->getContext())
             : type;
}

Value ForeignOp::applyBody(KernelBuilder &b, ValueRange arguments) const {
  Type type = arguments[0].getType();
  bool isWide = type != getBody().getArgument(0).getType();
  IRMapping mapping;
  mapping.map(getBody().getArguments(), arguments);
  for (Operation &step : llvm::drop_end(getBody())) {
    if (!isWide || isa<arith::ConstantOp>(step)) {
      b.clone(step, mapping);
      continue;
    }
    for (Value operand : step.getOperands())
      mapping.map(operand,
                  convertFloats(b, mapping.lookupOrDefault(operand), type));
    b.clone(step, mapping)->getResult(0).setType(type);
  }
  Value result = mapping.lookupOrDefault(getBody().back().getOperand(0));
  return isWide ? convertFloats(b, result, type) : result;
}
