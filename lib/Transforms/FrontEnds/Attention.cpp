//===- Attention.cpp - tm_tensor.attention is spelled out -----------------===//
//
// The result is two contractions around a softmax, which fuse as a chain.
//
//===----------------------------------------------------------------------===//

#include "ForeignOp.h"
#include "Transforms/Generate.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

using Arithmetic = function_ref<Value(KernelBuilder &, ValueRange)>;

static Value buildEmpty(KernelBuilder &b, ArrayRef<Value> sizes, Type type) {
  return tensor::EmptyOp::create(b, getAsOpFoldResult(sizes), type);
}

static Value buildFilled(KernelBuilder &b, ArrayRef<Value> sizes, Value value) {
  return linalg::FillOp::create(b, value, buildEmpty(b, sizes, value.getType()))
      .getResult(0);
}

static Value buildReal(KernelBuilder &b, Type type, double number) {
  return arith::ConstantOp::create(b, b.getFloatAttr(type, number));
}

/// A linalg.generic over a batch of matrices. An operand of rank 2 has one
/// element for each row.
static Value buildGeneric(KernelBuilder &host, ValueRange ins, Value out,
                          Arithmetic arithmetic) {
  SmallVector<AffineMap> maps;
  for (Value operand : llvm::concat<Value>(ins, ValueRange(out)))
    maps.push_back(host.getMultiDimIdentityMap(3).getMajorSubMap(
        cast<ShapedType>(operand.getType()).getRank()));
  SmallVector<utils::IteratorType> loops(3, utils::IteratorType::parallel);
  if (!maps.back().isIdentity())
    loops.back() = utils::IteratorType::reduction;
  return linalg::GenericOp::create(
             host, out.getType(), ins, out, maps, loops,
             [&](OpBuilder &inner, Location loc, ValueRange arguments) {
               KernelBuilder b(loc, inner);
               linalg::YieldOp::create(b, arithmetic(b, arguments));
             })
      .getResult(0);
}

/// The batched product of `a` and `b`, which is stored n x k if `transposeB`.
static Value multiply(KernelBuilder &host, Value a, Value b, bool transposeB,
                      ArrayRef<Value> sizes, Type type) {
  AffineExpr batch, m, n, k;
  bindDims(host.getContext(), batch, m, n, k);
  SmallVector<AffineMap, 4> maps = AffineMap::inferFromExprList(
      ArrayRef<ArrayRef<AffineExpr>>{
          {batch, m, k},
          {batch, transposeB ? n : k, transposeB ? k : n},
          {batch, m, n}},
      host.getContext());
  Value out = buildFilled(host, sizes, buildZero(host, type));
  return linalg::ContractOp::create(host, out.getType(), ValueRange{a, b}, out,
                                    host.getAffineMapArrayAttr(maps))
      .getResult(0);
}

/// The attribute `scale`, or else the inverse root of the size of a head.
static Value buildScale(KernelBuilder &b, ForeignOp op, Value head, Type type) {
  if (auto scale = op->getAttrOfType<FloatAttr>("scale"))
    return buildReal(b, type, scale.getValueAsDouble());
  Value size =
      b.createOrFold<arith::UIToFPOp>(type, Value(b(head).to(b.getI64Type())));
  Value root = b.createOrFold<math::SqrtOp>(size);
  return b.createOrFold<arith::DivFOp>(buildReal(b, type, 1), root);
}

/// As in PyTorch, a row whose scores are all minus infinity gives zeros.
static Value zeroHiddenRows(KernelBuilder &host, Value weights, Value scores,
                            ArrayRef<Value> sizes) {
  Type type = getElementTypeOrSelf(scores);
  Value isHidden = buildGeneric(
      host, scores,
      buildFilled(host, sizes.drop_back(), host.constant(host.getI1Type(), 1)),
      [&](KernelBuilder &b, ValueRange x) -> Value {
        return b(arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, x[0],
                                       buildReal(b, type, -INFINITY))) &
               x[1];
      });
  return buildGeneric(host, {isHidden, weights}, buildEmpty(host, sizes, type),
                      [&](KernelBuilder &b, ValueRange x) -> Value {
                        return b(x[0]).select(buildZero(b, type), x[1]);
                      });
}

static LogicalResult checkTypes(ForeignOp op) {
  ValueRange ins = op.getIns();
  Type type = getElementTypeOrSelf(op->getResult(0));
  auto isValid = [&](OpOperand &operand) {
    auto own = cast<ShapedType>(operand.get().getType());
    bool isMask = ins.size() == 4 && operand.getOperandNumber() == 3;
    Type element = own.getElementType();
    return own.getRank() == 3 &&
           (element == type ||
            (isMask && (element.isInteger(1) || element.isF32())));
  };
  Attribute scale = op->getAttr("scale");
  if (ins.size() < 3 || ins.size() > 4 || op->getNumResults() != 1 ||
      !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) ||
      !llvm::all_of(op->getOpOperands(), isValid) ||
      (scale && !isa<FloatAttr>(scale)))
    return op.emitError()
           << "must take Q, K and V of rank 3 and of the result's float type, "
              "and may take a mask and a float scale";
  return success();
}

Lowered gemm::lowerAttention(KernelBuilder &host, ForeignOp op) {
  if (failed(checkTypes(op)))
    return failure();
  ValueRange ins = op.getIns();
  Value q = ins[0], k = ins[1], v = ins[2];
  ValueRange mask = ins.drop_front(3);
  Value batch = host.dim(q, 0), queries = host.dim(q, 1), head = host.dim(q, 2),
        keys = host.dim(k, 1), width = host.dim(v, 2);
  SmallVector<Value> sizes{batch, queries, keys}, result{batch, queries, width};
  if (failed(op.requireSizes(host, k, {batch, keys, head})) ||
      failed(op.requireSizes(host, v, {batch, keys, width})) ||
      failed(op.requireSizes(host, op.getOuts()[0], result)) ||
      (!mask.empty() && failed(op.requireSizes(host, mask[0], sizes))))
    return failure();

  Type type = getElementTypeOrSelf(q),
       wide = type.isF64() ? type : host.getF32Type();
  SmallVector<Value> terms{
      multiply(host, q, k, /*transposeB=*/true, sizes, wide)};
  llvm::append_range(terms, mask);
  Value scores = buildGeneric(
      host, terms, buildEmpty(host, sizes, wide),
      [&](KernelBuilder &b, ValueRange x) -> Value {
        Value score =
            arith::MulFOp::create(b, x[0], buildScale(b, op, head, wide));
        if (mask.empty())
          return score;
        if (x[1].getType().isInteger(1))
          return b(x[1]).select(score, buildReal(b, wide, -INFINITY));
        return arith::AddFOp::create(b, score, convertFloats(b, x[1], wide));
      });
  Value weights = linalg::SoftmaxOp::create(host, scores.getType(), scores,
                                            buildEmpty(host, sizes, wide), 2)
                      ->getResult(0);
  if (!mask.empty())
    weights = zeroHiddenRows(host, weights, scores, sizes);
  auto round = [&](Value tensor, ArrayRef<Value> own) {
    if (type == wide)
      return tensor;
    return buildGeneric(host, tensor, buildEmpty(host, own, type),
                        [&](KernelBuilder &b, ValueRange x) {
                          return convertFloats(b, x[0], type);
                        });
  };
  Value sums = multiply(host, round(weights, sizes), v, /*transposeB=*/false,
                        result, wide);
  return SmallVector<Value>{round(sums, result)};
}
