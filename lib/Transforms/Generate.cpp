//===- Generate.cpp - Tensors that are built element by element -----------===//

#include "Generate.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

Value gemm::generate(KernelBuilder &b, RankedTensorType type,
                     ArrayRef<Value> sizes, ElementFn element) {
  SmallVector<Value> dynamic;
  for (auto [size, known] : llvm::zip(sizes, type.getShape()))
    if (ShapedType::isDynamic(known))
      dynamic.push_back(size);
  Value empty = tensor::EmptyOp::create(b, type, dynamic);
  auto op = linalg::GenericOp::create(
      b, type, ValueRange(), empty, b.getMultiDimIdentityMap(sizes.size()),
      SmallVector<utils::IteratorType>(sizes.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange) {
        KernelBuilder body(loc, inner);
        SmallVector<Value> at;
        for (size_t i = 0; i < sizes.size(); ++i)
          at.push_back(linalg::IndexOp::create(body, i));
        linalg::YieldOp::create(body, element(body, at));
      });
  return op.getResult(0);
}

Value gemm::generateAs(KernelBuilder &b, Type elementType,
                       ArrayRef<Value> sizes, ElementFn element) {
  SmallVector<int64_t> shape =
      decomposeMixedValues(getAsOpFoldResult(sizes)).first;
  return generate(b, RankedTensorType::get(shape, elementType), sizes, element);
}

Value gemm::extractAlong(KernelBuilder &b, Value tensor, SmallVector<Value> at,
                         int64_t dimension, Value index) {
  at[dimension] = index;
  return tensor::ExtractOp::create(b, tensor, at);
}

Value gemm::convertFloats(KernelBuilder &b, Value value, Type elementType) {
  Type own = getElementTypeOrSelf(value);
  if (own == elementType)
    return value;
  auto shaped = dyn_cast<ShapedType>(value.getType());
  if (!shaped)
    return convertScalarToDtype(b, b.getLoc(), value, elementType,
                                /*isUnsignedCast=*/false);
  Type type = shaped.clone(elementType);
  if (own.getIntOrFloatBitWidth() < elementType.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(b, type, value);
  return arith::TruncFOp::create(b, type, value);
}

Int gemm::findFirst(KernelBuilder &b, Value from, Value to,
                    function_ref<Value(Int)> test) {
  SmallVector<Type> types(2, from.getType());
  SmallVector<Location> locs(2, b.getLoc());
  auto loop = scf::WhileOp::create(b, types, ValueRange{from, to});
  OpBuilder::InsertionGuard guard(b);
  ValueRange range =
      b.createBlock(&loop.getBefore(), {}, types, locs)->getArguments();
  scf::ConditionOp::create(b, b(range[0]) < range[1], range);
  range = b.createBlock(&loop.getAfter(), {}, types, locs)->getArguments();
  Int middle = (b(range[0]) + range[1]) >> 1;
  Int passes = b(test(middle));
  scf::YieldOp::create(b, ValueRange{passes.select(range[0], middle + 1),
                                     passes.select(middle, range[1])});
  return b(loop.getResult(0));
}
