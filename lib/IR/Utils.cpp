//===- Utils.cpp - Small helpers for any IR -------------------------------===//

#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace mlir::gemm;

SmallVector<Operation *> gemm::getBodyOps(Block *block) {
  return llvm::to_vector(llvm::make_pointer_range(block->without_terminator()));
}

void gemm::eraseDeadOps(RewriterBase &rewriter, Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      rewriter.eraseOp(op);
  });
}

bool gemm::dependsOn(Value value, Value source) {
  SetVector<Value> inputs;
  inputs.insert(value);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (Operation *op = inputs[i].getDefiningOp())
      inputs.insert_range(op->getOperands());
  return inputs.contains(source);
}

Value gemm::buildNumber(ImplicitLocOpBuilder &b, Type type, Attribute value) {
  if (auto parts = dyn_cast<ArrayAttr>(value))
    return complex::ConstantOp::create(b, type, parts);
  if (!type.isInteger() || type.isSignlessInteger())
    return arith::ConstantOp::create(b, cast<TypedAttr>(value));
  // The arith dialect has only signless integers.
  Value bits = arith::ConstantOp::create(
      b, b.getIntegerAttr(b.getIntegerType(type.getIntOrFloatBitWidth()),
                          cast<IntegerAttr>(value).getValue()));
  return UnrealizedConversionCastOp::create(b, type, bits).getResult(0);
}

Value gemm::buildZero(ImplicitLocOpBuilder &b, Type type) {
  auto pair = dyn_cast<ComplexType>(type);
  Attribute zero = b.getZeroAttr(pair ? pair.getElementType() : type);
  return buildNumber(b, type, pair ? b.getArrayAttr({zero, zero}) : zero);
}

bool gemm::comesFromDevice(Value value) {
  SetVector<Value> inputs;
  inputs.insert(value);
  for (size_t i = 0; i < inputs.size(); ++i) {
    Operation *op = inputs[i].getDefiningOp();
    if (isa_and_present<tensor::ExtractOp>(op))
      return true;
    if (op && op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
        llvm::none_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>))
      inputs.insert_range(op->getOperands());
  }
  return false;
}

bool gemm::writesTo(Operation *op, Value buffer) {
  return !isa<memref::PrefetchOp>(op) &&
         hasEffect<MemoryEffects::Write>(op, buffer);
}

bool gemm::tryHoisting(ValueRange values, Operation *place) {
  for (Value value : values) {
    Operation *source = value.getDefiningOp();
    if (!source || source->getBlock() != place->getBlock() ||
        source->isBeforeInBlock(place))
      continue;
    if (source == place || source->getNumRegions() > 0 ||
        !isMemoryEffectFree(source) ||
        !tryHoisting(source->getOperands(), place))
      return false;
    source->moveBefore(place);
  }
  return true;
}
