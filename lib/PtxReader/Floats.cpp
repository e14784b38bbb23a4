//===- Floats.cpp - Floating-point instructions and conversions -----------===//
//
// An approximate instruction gives the host's result, which is more accurate.
// 16-bit results are computed in f64, so a near tie may be rounded twice.
//
//===----------------------------------------------------------------------===//

#include "Instruction.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;
using LLVM::FCmpPredicate;

namespace {
/// The modifiers that most floating-point instructions share.
class FloatOp {
public:
  explicit FloatOp(Instruction &in)
      : in(in), b(in.b), flushes(in.take("ftz")), saturates(in.take("sat")),
        isRelu(in.take("relu")),
        rounding(in.takeAny({"rn", "rz", "rm", "rp", "approx", "full"})) {}

  void compute(StringRef name, size_t arity);
  void compare();
  void test();
  void convert();

private:
  Type getElementType(DataType type);
  Value getNumber(Type type, double value) {
    return LLVM::ConstantOp::create(b, b.getFloatAttr(type, value));
  }
  Value holds(FCmpPredicate predicate, Value value, double limit) {
    return LLVM::FCmpOp::create(b, predicate, value,
                                getNumber(value.getType(), limit));
  }
  bool isDirected() const { return rounding.size() == 2 && rounding != "rn"; }
  Value resize(Value value, Type type);
  Value flush(Value value);
  /// The elements of an operand, lowest first.
  SmallVector<Value> read(const Operand &operand, DataType type);
  /// Applies the modifiers to `elements`, rounds them and packs them.
  void write(ArrayRef<Value> elements, DataType type);
  Value apply(StringRef name, ArrayRef<Value> x);
  Value applyDirected(StringRef name, SmallVector<Value> x);
  Value roundToIntegral(Value value);
  Value toInteger(Value value, DataType type);

  Instruction &in;
  ImplicitLocOpBuilder &b;
  bool flushes, saturates, isRelu, keepsNaN = false, isConversion = false;
  StringRef rounding;
};
} // namespace

Type FloatOp::getElementType(DataType type) {
  unsigned bits = type.bits / type.count;
  if (type.kind == DataType::Kind::BFloat)
    return b.getBF16Type();
  return bits == 16   ? b.getF16Type()
         : bits == 32 ? b.getF32Type()
                      : b.getF64Type();
}

Value FloatOp::resize(Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (value.getType().getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
    return LLVM::FPExtOp::create(b, type, value);
  return LLVM::FPTruncOp::create(b, type, value);
}

Value FloatOp::flush(Value value) {
  // A conversion flushes only its f32 side.
  if (!flushes || (isConversion && !value.getType().isF32()))
    return value;
  Type type = value.getType();
  APFloat least =
      APFloat::getSmallestNormalized(cast<FloatType>(type).getFloatSemantics());
  Value isTiny = holds(FCmpPredicate::olt, LLVM::FAbsOp::create(b, value),
                       least.convertToDouble());
  return in.select(
      isTiny, LLVM::CopySignOp::create(b, getNumber(type, 0), value), value);
}

SmallVector<Value> FloatOp::read(const Operand &operand, DataType type) {
  Value whole = in.read(operand, type.bits);
  unsigned bits = type.bits / type.count;
  SmallVector<Value> elements;
  for (uint64_t i = 0; i < type.count; ++i) {
    Value part = in.resize(
        LLVM::LShrOp::create(b, whole, in.constant(type.bits, i * bits)), bits);
    Value element = flush(in.bitcast(part, getElementType(type)));
    elements.push_back(bits == 16 ? resize(element, b.getF64Type()) : element);
  }
  return elements;
}

void FloatOp::write(ArrayRef<Value> elements, DataType type) {
  unsigned bits = type.bits / type.count;
  Value whole = in.constant(type.bits, 0);
  for (auto [i, given] : llvm::enumerate(elements)) {
    Value value = given;
    // Saturation turns NaN into 0, but a ReLU keeps it.
    if (saturates || isRelu)
      value = in.select(
          holds(isRelu ? FCmpPredicate::ugt : FCmpPredicate::ogt, value, 0),
          value, getNumber(value.getType(), 0));
    if (saturates)
      value = in.select(holds(FCmpPredicate::olt, value, 1), value,
                        getNumber(value.getType(), 1));
    value = flush(resize(value, getElementType(type)));
    value = in.resize(in.bitcast(value, b.getIntegerType(bits)), type.bits);
    whole = LLVM::OrOp::create(
        b, whole,
        LLVM::ShlOp::create(b, value, in.constant(type.bits, i * bits)));
  }
  in.write(in[0], whole);
}

/// The host rounds only to the nearest, so the simulator models the other
/// roundings as NVVM's intrinsics.
Value FloatOp::applyDirected(StringRef name, SmallVector<Value> x) {
  Type type = x[0].getType();
  if (name == "sub") {
    x[1] = LLVM::FNegOp::create(b, x[1]);
    name = "add";
  }
  return LLVM::CallIntrinsicOp::create(
             b, type,
             b.getStringAttr("llvm.nvvm." + name + "." + rounding +
                             (type.isF32() ? ".f" : ".d")),
             x)
      .getResult(0);
}

Value FloatOp::apply(StringRef name, ArrayRef<Value> x) {
  auto invert = [&](Value value) {
    return LLVM::FDivOp::create(b, getNumber(value.getType(), 1), value);
  };
  if (name == "min" || name == "max") {
    // Either form takes -0 to be less than +0.
    Value result = name == "min" ? Value(LLVM::MinimumOp::create(b, x[0], x[1]))
                                 : LLVM::MaximumOp::create(b, x[0], x[1]);
    for (int i = 0; i < 2 && !keepsNaN; ++i)
      result = in.select(holds(FCmpPredicate::uno, x[i], 0), x[1 - i], result);
    return result;
  }
  if (name == "copysign")
    return LLVM::CopySignOp::create(b, x[1], x[0]);
  if (name == "div" && rounding == "approx") {
    // It multiplies by a reciprocal, which is 0 where it would be subnormal.
    Value isHuge =
        holds(FCmpPredicate::ogt, LLVM::FAbsOp::create(b, x[1]), 0x1p126);
    Value zero =
        LLVM::CopySignOp::create(b, getNumber(x[1].getType(), 0), x[1]);
    Value flushed = LLVM::FMulOp::create(b, x[0], zero);
    return in.select(isHuge, flushed, LLVM::FDivOp::create(b, x[0], x[1]));
  }
  if (name == "rcp")
    return invert(x[0]);
  if (name == "rsqrt")
    return invert(LLVM::SqrtOp::create(b, x[0]));
  StringRef opName = llvm::StringSwitch<StringRef>(name)
                         .Case("add", LLVM::FAddOp::getOperationName())
                         .Case("sub", LLVM::FSubOp::getOperationName())
                         .Case("mul", LLVM::FMulOp::getOperationName())
                         .Case("div", LLVM::FDivOp::getOperationName())
                         .Case("fma", LLVM::FMAOp::getOperationName())
                         .Case("neg", LLVM::FNegOp::getOperationName())
                         .Case("abs", LLVM::FAbsOp::getOperationName())
                         .Case("sqrt", LLVM::SqrtOp::getOperationName())
                         .Case("sin", LLVM::SinOp::getOperationName())
                         .Case("cos", LLVM::CosOp::getOperationName())
                         .Case("tanh", LLVM::TanhOp::getOperationName())
                         .Case("ex2", LLVM::Exp2Op::getOperationName())
                         .Case("lg2", LLVM::Log2Op::getOperationName());
  return b
      .OpBuilder::create(b.getLoc(), b.getStringAttr(opName), x, x[0].getType())
      ->getResult(0);
}

void FloatOp::compute(StringRef name, size_t arity) {
  DataType type = in.takeType();
  keepsNaN = in.take("NaN");
  SmallVector<SmallVector<Value>> arguments(type.count);
  for (size_t i = 1; i <= arity; ++i)
    for (auto [list, element] : llvm::zip(arguments, read(in[i], type)))
      list.push_back(element);
  write(llvm::map_to_vector(arguments,
                            [&](const SmallVector<Value> &x) {
                              return isDirected() ? applyDirected(name, x)
                                                  : apply(name, x);
                            }),
        type);
}

void FloatOp::compare() {
  StringRef name = in.takeAny({"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu",
                               "ltu", "leu", "gtu", "geu", "num", "nan"});
  std::string spelling = name == "num"   ? "ord"
                         : name == "nan" ? "uno"
                                         : (name.size() == 3 ? "u" : "o") +
                                               name.take_front(2).str();
  FCmpPredicate predicate = in.require(LLVM::symbolizeFCmpPredicate(spelling));
  DataType type = in.takeType();
  SmallVector<Value> left = read(in[1], type), right = read(in[2], type);
  if (type.count == 1)
    return finishComparison(
        in, LLVM::FCmpOp::create(b, predicate, left[0], right[0]));
  // A packed comparison writes one predicate for each half.
  for (auto [result, x, y] :
       llvm::zip(Instruction::getItems(in[0]), left, right))
    in.write(result, LLVM::FCmpOp::create(b, predicate, x, y));
}

void FloatOp::test() {
  StringRef name = in.takeAny({"finite", "infinite", "number", "notanumber"});
  Value size = LLVM::FAbsOp::create(b, read(in[1], in.takeType()).front());
  FCmpPredicate predicate =
      in.require(llvm::StringSwitch<std::optional<FCmpPredicate>>(name)
                     .Case("finite", FCmpPredicate::olt)
                     .Case("infinite", FCmpPredicate::oeq)
                     .Case("number", FCmpPredicate::ord)
                     .Case("notanumber", FCmpPredicate::uno)
                     .Default(std::nullopt));
  in.write(in[0], holds(predicate, size, INFINITY));
}

Value FloatOp::roundToIntegral(Value value) {
  StringRef mode = in.takeAny({"rni", "rzi", "rmi", "rpi"});
  if (mode == "rni")
    return LLVM::RintOp::create(b, value);
  if (mode == "rzi")
    return LLVM::FTruncOp::create(b, value);
  if (mode == "rmi")
    return LLVM::FFloorOp::create(b, value);
  return mode == "rpi" ? LLVM::FCeilOp::create(b, value) : value;
}

/// Clamps to the range of `type`. NaN becomes 0, unless either side has 64
/// bits, when it becomes the number with only the top bit set.
Value FloatOp::toInteger(Value value, DataType type) {
  bool isWide = type.bits == 64 || value.getType().isF64();
  value = resize(value, b.getF64Type());
  uint64_t top = uint64_t(1) << (type.bits - 1);
  double limit = std::ldexp(1.0, static_cast<int>(type.bits - type.isSigned()));
  Type integer = b.getIntegerType(type.bits);
  Value result = type.isSigned()
                     ? Value(LLVM::FPToSIOp::create(b, integer, value))
                     : LLVM::FPToUIOp::create(b, integer, value);
  auto replace = [&](FCmpPredicate predicate, double bound, uint64_t by) {
    result = in.select(holds(predicate, value, bound),
                       in.constant(type.bits, by), result);
  };
  replace(FCmpPredicate::oge, limit, type.isSigned() ? top - 1 : UINT64_MAX);
  replace(FCmpPredicate::ole, type.isSigned() ? -limit : 0,
          type.isSigned() ? top : 0);
  replace(FCmpPredicate::uno, 0, isWide ? top : 0);
  return result;
}

void FloatOp::convert() {
  isConversion = true;
  if (isDirected())
    in.refuse();
  DataType to = in.takeType(), from = in.takeType();
  if (!from.isFloat()) {
    Value integer = in.read(in[1], from.bits);
    Type type = to.bits == 32 ? b.getF32Type() : b.getF64Type();
    return write(from.isSigned()
                     ? Value(LLVM::SIToFPOp::create(b, type, integer))
                     : LLVM::UIToFPOp::create(b, type, integer),
                 to);
  }
  if (from.count != 1)
    in.refuse();
  // The first source of a packed result goes to its upper half.
  SmallVector<Value> elements;
  for (size_t i = to.count; i > 0; --i)
    elements.push_back(roundToIntegral(read(in[i], from).front()));
  if (to.isFloat())
    return write(elements, to);
  // An f32 holds every 16-bit float.
  Value value =
      from.bits == 16 ? resize(elements[0], b.getF32Type()) : elements[0];
  in.write(in[0], toInteger(value, to), to.isSigned());
}

/// Translates a `cvt` between a pair of fp8 and f16 or f32, if `in` is one.
static bool readFloat8Conversion(Instruction &in) {
  StringRef name = in.takeAny({"e4m3x2", "e5m2x2"});
  if (name.empty())
    return false;
  ImplicitLocOpBuilder &b = in.b;
  Type narrow = name == "e4m3x2" ? Type(b.getType<Float8E4M3FNType>())
                                 : b.getType<Float8E5M2Type>();
  if (!in.is("cvt") || !in.take("rn"))
    in.refuse();
  if (in.take("f16x2")) {
    Value codes =
        in.bitcast(in.read(in[1], 16), VectorType::get(2, b.getI8Type()));
    Value halves = NVVM::ConvertF8x2ToF16x2Op::create(
        b, VectorType::get(2, b.getF16Type()), codes, /*relu=*/false, narrow);
    in.write(in[0], in.bitcast(halves, b.getI32Type()));
    return true;
  }
  if (!in.take("satfinite") || !in.take("f32"))
    in.refuse();
  Value high = in.bitcast(in.read(in[1], 32), b.getF32Type()),
        low = in.bitcast(in.read(in[2], 32), b.getF32Type());
  in.write(in[0], NVVM::ConvertF32x2ToF8x2Op::create(
                      b, b.getI16Type(), high, low, NVVM::FPRoundingMode::RN,
                      NVVM::SaturationMode::SATFINITE, /*relu=*/false, narrow));
  return true;
}

bool ptx::readFloatOp(Instruction &in) {
  if (readFloat8Conversion(in))
    return true;
  if (!in.hasFloatType())
    return false;
  constexpr std::pair<StringLiteral, size_t> kArities[] = {
      {"add", 2},  {"sub", 2}, {"mul", 2},  {"div", 2},   {"fma", 3},
      {"min", 2},  {"max", 2}, {"neg", 1},  {"abs", 1},   {"copysign", 2},
      {"rcp", 1},  {"sin", 1}, {"sqrt", 1}, {"rsqrt", 1}, {"cos", 1},
      {"tanh", 1}, {"ex2", 1}, {"lg2", 1}};
  for (auto [name, arity] : kArities) {
    if (in.is(name)) {
      FloatOp(in).compute(name, arity);
      return true;
    }
  }
  if (in.is("mad"))
    FloatOp(in).compute("fma", 3);
  else if (in.is("setp"))
    FloatOp(in).compare();
  else if (in.is("testp"))
    FloatOp(in).test();
  else if (in.is("cvt"))
    FloatOp(in).convert();
  else
    return false;
  return true;
}
