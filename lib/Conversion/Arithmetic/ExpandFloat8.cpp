//===- ExpandFloat8.cpp - fp8 conversions become simpler ops --------------===//

#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Reals.h"
#include "gemm/Passes.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <cmath>

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMEXPANDFLOAT8
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// Builds scalar or vector code on the bits of an fp8 type.
struct Float8 {
  Float8(Operation *op, Type narrow)
      : b(op), shape(dyn_cast<VectorType>(narrow)),
        isE4M3(isa<Float8E4M3FNType>(getElementTypeOrSelf(narrow))) {}

  Type like(Type element) { return shape ? shape.clone(element) : element; }
  Value number(int64_t bits) {
    return createScalarOrSplatConstant(b, b.getLoc(), like(b.getI32Type()),
                                       bits);
  }
  Value real(float value) {
    return createScalarOrSplatConstant(b, b.getLoc(), like(b.getF32Type()),
                                       APFloat(value));
  }
  Value bitcast(Value value, Type element) {
    return arith::BitcastOp::create(b, like(element), value);
  }

  Value widen(Value narrow);
  /// Rounds an f32 to the nearest fp8, saturating, and returns its bits as i8.
  Value round(Value wide);

  RealBuilder b;
  VectorType shape;
  bool isE4M3;
};
} // namespace

/// Converts fp8 to f32 by way of f16. An e5m2 is the high byte of an f16. An
/// e4m3 fits once its exponent is widened to 5 bits, and multiplying by 256
/// then corrects the bias from 15 to 7.
Value Float8::widen(Value narrow) {
  Int bits = b(arith::ExtUIOp::create(b, like(b.getI32Type()),
                                      bitcast(narrow, b.getI8Type())));
  Int half = bits << number(8);
  if (isE4M3) {
    Int size = bits & number(0x7f);
    half = (size == number(0x7f))
               .select(number(0x7fff),
                       (half & number(0x8000)) | (size << number(7)));
  }
  Value word = arith::TruncIOp::create(b, like(b.getI16Type()), half);
  Value wide = arith::ExtFOp::create(b, like(b.getF32Type()),
                                     bitcast(word, b.getF16Type()));
  return isE4M3 ? arith::MulFOp::create(b, wide, real(256)) : wide;
}

Value Float8::round(Value wide) {
  int fraction = isE4M3 ? 3 : 2, bias = isE4M3 ? 7 : 15,
      dropped = 23 - fraction;
  auto bitsOf = [&](float value) {
    return number(llvm::bit_cast<int32_t>(value));
  };
  Int bits = b(bitcast(wide, b.getI32Type())), size = bits & number(INT32_MAX);
  Int isNumber = size < number(0x7f800001);
  size = size.min(bitsOf(isE4M3 ? 448 : 57344));

  Int odd = (size >> number(dropped)) & number(1);
  Int normal =
      (size + odd + number((1 << (dropped - 1)) - 1 - ((127 - bias) << 23))) >>
      number(dropped);
  // Round subnormals with a floating-point addition: one ulp of `large` is the
  // smallest fp8 subnormal, so the low bits of the sum are the fp8 code.
  float large = std::ldexp(1.0F, 1 - bias + dropped);
  Value sum =
      arith::AddFOp::create(b, bitcast(size, b.getF32Type()), real(large));
  Int subnormal = b(bitcast(sum, b.getI32Type())) - bitsOf(large);
  Int code =
      (size < bitsOf(std::ldexp(1.0F, 1 - bias))).select(subnormal, normal);
  code = isNumber.select(code, number(0x7f)) |
         ((bits >> number(24)) & number(0x80));
  return arith::TruncIOp::create(b, like(b.getI8Type()), code);
}

/// Converts an f64 to f32, rounding an inexact value to the neighbour whose
/// last bit is set. Rounding that f32 to fp8 then has no double-rounding error.
static Value roundToOdd(Operation *op, Value x) {
  RealBuilder b(op);
  Value nearest = b.resize(x, b.getF32Type());
  Value size = math::AbsFOp::create(b, x);
  Value roundedSize =
      math::AbsFOp::create(b, b.resize(nearest, b.getF64Type()));
  Int bits = b(b.bitcast(nearest, b.getI32Type()));
  Value one = b.integer(bits, 1);
  Int cut = b.compare(roundedSize, arith::CmpFPredicate::OGT, size)
                .select(bits - one, bits);
  Int odd = b.compare(roundedSize, arith::CmpFPredicate::ONE, size)
                .select(cut | one, bits);
  return b.bitcast(odd, b.getF32Type());
}

/// Converts an f4E2M1FN or an f8E8M0FNU to f32.
static Value widenMicroscaled(RealBuilder &b, Value narrow) {
  unsigned width = getElementTypeOrSelf(narrow).getIntOrFloatBitWidth();
  Int bits =
      b(arith::ExtUIOp::create(b, withElement(narrow.getType(), b.getI32Type()),
                               b.bitcast(narrow, b.getIntegerType(width))));
  auto number = [&](int64_t value) { return b.integer(bits, value); };
  if (width == 8) {
    // The exponent 0 stands for 2^-127, which is subnormal, and 255 for NaN.
    Int isSpecial = (bits == number(0)) | (bits == number(0xff));
    Int power = bits << number(23);
    return b.bitcast(isSpecial.select(power | number(1 << 22), power),
                     b.getF32Type());
  }
  // Sizes 2 to 7 are normal, with an exponent bias of 1. Size 1 is 0.5.
  Int size = bits & number(7);
  Int magnitude = (size < number(2))
                      .select(size * number(126 << 23),
                              (size << number(22)) + number(126 << 23));
  return b.bitcast(magnitude | ((bits & number(8)) << number(28)),
                   b.getF32Type());
}

static void expandMicroscaled(arith::ExtFOp op) {
  if (!isa<Float4E2M1FNType, Float8E8M0FNUType>(
          getElementTypeOrSelf(op.getIn())) ||
      isa<TensorType>(op.getType()))
    return;
  RealBuilder b(op);
  op.replaceAllUsesWith(
      b.resize(widenMicroscaled(b, op.getIn()), getElementTypeOrSelf(op)));
  op.erase();
}

/// Multiplies in f32, whose range holds every scale. Upstream's expansion uses
/// the result's type.
static void expandScaling(arith::ScalingExtFOp op) {
  if (!isa<Float8E8M0FNUType>(getElementTypeOrSelf(op.getScale())) ||
      isa<TensorType>(op.getType()))
    return;
  RealBuilder b(op);
  Type result = getElementTypeOrSelf(op),
       wide = result.isF64() ? result : b.getF32Type();
  Value value = b.resize(op.getIn(), wide);
  op.replaceAllUsesWith(
      b.resize(b.mul(value, b.resize(op.getScale(), wide)), result));
  op.erase();
}

/// Applies `convert`, which maps two scalars to a vector of two `element`s, to
/// the scalar or 1-D vector `x`.
static Value convertInPairs(RealBuilder &b, Value x, Type element,
                            function_ref<Value(Value, Value)> convert) {
  SmallVector<Value> given{x}, results;
  if (isa<VectorType>(x.getType()))
    given = vector::ToElementsOp::create(b, x).getElements();
  for (size_t i = 0; i < given.size(); i += 2) {
    Value pair = convert(given[i], given[std::min(i + 1, given.size() - 1)]);
    for (int64_t half : {0, 1})
      results.push_back(vector::ExtractOp::create(b, pair, half));
  }
  results.resize(given.size());
  if (!isa<VectorType>(x.getType()))
    return results.front();
  return vector::FromElementsOp::create(b, withElement(x.getType(), element),
                                        results);
}

/// Converts `in` to `element` with the `cvt` instructions for pairs of fp8.
static Value convertInHardware(Operation *op, Value in, Type element) {
  RealBuilder b(op);
  Type from = getElementTypeOrSelf(in), byte = b.getI8Type(),
       half = b.getF16Type();
  auto bytes = VectorType::get(2, byte);
  if (!isFloat8(from)) {
    auto round = [&](Value low, Value high) -> Value {
      return NVVM::ConvertF32x2ToF8x2Op::create(
          b, bytes, high, low, NVVM::FPRoundingMode::RN,
          NVVM::SaturationMode::SATFINITE, /*relu=*/false, element);
    };
    return b.bitcast(
        convertInPairs(b, b.resize(in, b.getF32Type()), byte, round), element);
  }
  auto widen = [&](Value low, Value high) -> Value {
    Value pair =
        vector::FromElementsOp::create(b, bytes, ValueRange{low, high});
    return NVVM::ConvertF8x2ToF16x2Op::create(b, VectorType::get(2, half), pair,
                                              /*relu=*/false, from);
  };
  Value halves = convertInPairs(b, b.bitcast(in, byte), half, widen);
  return b.resize(element.isBF16() ? b.resize(halves, b.getF32Type()) : halves,
                  element);
}

static bool hasInstruction(Operation *op) {
  auto vector = dyn_cast<VectorType>(op->getResult(0).getType());
  return op->getParentOfType<KernelOp>() && getChip(op).has(Feature::Fp8Mma) &&
         (!vector || vector.getRank() == 1);
}

static bool holdsFloat8(Type type) {
  return isFloat8(getElementTypeOrSelf(type));
}

static LogicalResult expand(Operation *op) {
  if (!isa_and_present<arith::ArithDialect, math::MathDialect>(
          op->getDialect()) ||
      isa<arith::ConstantOp, arith::BitcastOp, arith::SelectOp>(op))
    return success();
  bool reads = llvm::any_of(op->getOperandTypes(), holdsFloat8);
  if (!reads && llvm::none_of(op->getResultTypes(), holdsFloat8))
    return success();
  // Canonicalization folds a truncf into a conversion from an integer.
  if (isa<arith::SIToFPOp, arith::UIToFPOp>(op) &&
      !isa<TensorType>(op->getResultTypes()[0])) {
    OpBuilder b(op->getNextNode());
    Value result = op->getResult(0);
    Type type = result.getType();
    result.setType(isa<VectorType>(type)
                       ? Type(cast<VectorType>(type).clone(b.getF32Type()))
                       : b.getF32Type());
    auto rounding = arith::TruncFOp::create(b, op->getLoc(), type, result);
    result.replaceAllUsesExcept(rounding, rounding);
    return expand(rounding);
  }
  if (!isa<arith::ExtFOp, arith::TruncFOp>(op) ||
      isa<TensorType>(op->getResultTypes()[0]))
    return emitError(op->getLoc())
           << "'" << op->getName()
           << "' on fp8 is not supported; widen with arith.extf first";

  Value in = op->getOperand(0), out = op->getResult(0);
  if (getElementTypeOrSelf(in).isF64())
    in = roundToOdd(op, in);
  Type element = getElementTypeOrSelf(out);
  Float8 narrow(op, reads ? in.getType() : out.getType());
  if (hasInstruction(op))
    out.replaceAllUsesWith(convertInHardware(op, in, element));
  else if (reads)
    out.replaceAllUsesWith(narrow.b.resize(narrow.widen(in), element));
  else
    out.replaceAllUsesWith(narrow.bitcast(
        narrow.round(narrow.b.resize(in, narrow.b.getF32Type())), element));
  op->erase();
  return success();
}

namespace {
struct ExpandFloat8 : gemm::impl::GemmExpandFloat8Base<ExpandFloat8> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<GemmDialect, NVVM::NVVMDialect>();
  }

  void runOnOperation() override {
    llvm::for_each(collect<arith::ScalingExtFOp>(getOperation()),
                   expandScaling);
    llvm::for_each(collect<arith::ExtFOp>(getOperation()), expandMicroscaled);
    for (Operation *op : collect<Operation *>(getOperation()))
      if (failed(expand(op)))
        return signalPassFailure();
  }
};
} // namespace
