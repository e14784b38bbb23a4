//===- CombineParts.cpp - Joins the parts of a split softmax --------------===//

#include "CombineParts.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

Value gemm::buildNormalizer(RealBuilder &b, Value sum, Value allowsZero) {
  Value inverse = arith::DivFOp::create(b, b.real(sum, 1), sum),
        zero = b.real(sum, 0);
  Int isZero = b.compare(sum, arith::CmpFPredicate::OEQ, zero);
  return b(allowsZero).select(isZero.select(zero, inverse), inverse);
}

Value gemm::combineParts(RealBuilder &b, const SoftmaxParts &parts,
                         Value allowsZero, Type type) {
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(b, b.getLoc(), parts.totals);
  AffineMap all = b.getMultiDimIdentityMap(shape.size()),
            rows = all.dropResult(parts.columns + 1),
            result = all.dropResult(0);
  SmallVector<utils::IteratorType> kinds(shape.size(),
                                         utils::IteratorType::parallel);
  kinds.front() = utils::IteratorType::reduction;
  shape.erase(shape.begin());
  auto fill = [&](float number) {
    Value scalar = arith::ConstantOp::create(b, b.getF32FloatAttr(number));
    Value empty = tensor::EmptyOp::create(b, shape, b.getF32Type());
    return linalg::FillOp::create(b, scalar, empty).getResult(0);
  };
  using Body = function_ref<SmallVector<Value>(RealBuilder &, ValueRange)>;
  auto generic = [&](ValueRange inputs, ValueRange outputs,
                     ArrayRef<AffineMap> maps, Body body) {
    return linalg::GenericOp::create(
        b, outputs.getTypes(), inputs, outputs, maps,
        ArrayRef(kinds).take_back(maps.front().getNumDims()),
        [&](OpBuilder &inside, Location loc, ValueRange elements) {
          RealBuilder scalars(loc, inside);
          linalg::YieldOp::create(scalars, body(scalars, elements));
        });
  };

  // Each column repeats its row's small reductions, so that all three ops have
  // the same loops and become one kernel.
  Value maximum = generic(parts.maxima, fill(-INFINITY), {rows, result},
                          [](RealBuilder &s, ValueRange x) {
                            return SmallVector<Value>{
                                arith::MaxNumFOp::create(s, x[0], x[1])};
                          })
                      .getResult(0);
  auto weigh = [](RealBuilder &s, ValueRange x) {
    Value weight = math::ExpOp::create(s, s.sub(x[0], x[1]));
    Int isEmpty =
        s.compare(x[0], arith::CmpFPredicate::OEQ, s.real(weight, -INFINITY));
    weight = isEmpty.select(s.real(weight, 0), weight);
    return SmallVector<Value>{s.add(s.mul(x[2], weight), x[4]),
                              s.add(s.mul(x[3], weight), x[5])};
  };
  linalg::GenericOp added = generic(
      {parts.maxima, maximum, parts.totals, parts.sums}, {fill(0), fill(0)},
      {rows, result, all, rows, result, result}, weigh);
  auto normalize = [&](RealBuilder &s, ValueRange x) {
    return SmallVector<Value>{
        s.resize(s.mul(x[0], buildNormalizer(s, x[1], allowsZero)), type)};
  };
  AffineMap same = b.getMultiDimIdentityMap(shape.size());
  linalg::GenericOp last = generic(
      added.getResults(), Value(tensor::EmptyOp::create(b, shape, type)),
      {same, same, same}, normalize);
  markAsHelper(last, "combines the parts of a softmax");
  return last.getResult(0);
}
