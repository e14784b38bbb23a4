//===- Integers.cpp - Integer and bitwise instructions --------------------===//
//
// PTX defines shifts by any amount, and lets a division by 0 go on. LLVM does
// neither, so these instructions are computed in wider types or with guards.
//
//===----------------------------------------------------------------------===//

#include "Instruction.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;
using LLVM::ICmpPredicate;

namespace {
/// An integer instruction whose type has been taken.
struct IntegerOp {
  explicit IntegerOp(Instruction &in)
      : in(in), b(in.b), type(in.takeType()), bits(type.bits),
        isSigned(type.isSigned()) {}

  Value get(size_t i) { return in.read(in[i], bits); }
  /// Operand `i`, extended to twice its width.
  Value getWide(size_t i) { return in.resize(get(i), 2 * bits, isSigned); }
  /// The low byte of operand `i`, at most `limit`, as an integer of `width`.
  Value getPosition(size_t i, uint64_t limit, unsigned width) {
    return clamp(in.read(in[i], 8), limit, width);
  }
  Value clamp(Value amount, uint64_t limit, unsigned width);
  Value shiftRight(Value value, Value amount);
  /// The ones from bit 0 up to `length`, which is of twice the width.
  Value getMask(Value length);
  Value join(size_t low, size_t high);

  template <typename OpT>
  Value apply() {
    Value left = get(1);
    return OpT::create(b, left, get(2));
  }
  template <typename SignedT, typename UnsignedT>
  Value applyBySign() {
    return isSigned ? apply<SignedT>() : apply<UnsignedT>();
  }
  template <bool kSubtracts, bool kTakesCarry>
  Value add() {
    Value left = get(1);
    return sum(left, get(2), kSubtracts, kTakesCarry);
  }
  template <bool kTakesCarry>
  Value multiplyAdd() {
    Value product = multiply();
    return sum(product,
               in.read(in[3], product.getType().getIntOrFloatBitWidth()),
               /*subtracts=*/false, kTakesCarry);
  }
  template <bool kRemainder>
  Value divide();
  Value sum(Value left, Value right, bool subtracts, bool takesCarry);
  Value multiply();
  Value negate() {
    return LLVM::SubOp::create(b, in.constant(bits, 0), get(1));
  }
  Value absolute() {
    return in.select(in.compare(ICmpPredicate::slt, get(1), 0), negate(),
                     get(1));
  }
  Value invert() {
    return LLVM::XOrOp::create(b, get(1), in.constant(bits, -1));
  }
  Value shiftLeft() {
    return in.resize(
        LLVM::ShlOp::create(b, getWide(1),
                            clamp(in.read(in[2], 32), bits, 2 * bits)),
        bits);
  }
  Value shiftRight() {
    return in.resize(
        shiftRight(getWide(1), clamp(in.read(in[2], 32), bits, 2 * bits)),
        bits);
  }
  Value funnelShift();
  Value extractField();
  Value insertField();
  Value permute();
  Value applyTable();
  Value countOnes() { return LLVM::CtPopOp::create(b, get(1)); }
  Value countZeros() {
    return LLVM::CountLeadingZerosOp::create(b, b.getIntegerType(bits), get(1),
                                             false);
  }
  Value reverse() { return LLVM::BitReverseOp::create(b, get(1)); }

  Instruction &in;
  ImplicitLocOpBuilder &b;
  DataType type;
  unsigned bits;
  bool isSigned;
};
} // namespace

Value IntegerOp::clamp(Value amount, uint64_t limit, unsigned width) {
  return in.resize(
      LLVM::UMinOp::create(b, in.resize(amount, 32), in.constant(32, limit)),
      width);
}

Value IntegerOp::shiftRight(Value value, Value amount) {
  if (isSigned)
    return LLVM::AShrOp::create(b, value, amount);
  return LLVM::LShrOp::create(b, value, amount);
}

Value IntegerOp::getMask(Value length) {
  Value one = in.constant(2 * bits, 1);
  return LLVM::SubOp::create(b, LLVM::ShlOp::create(b, one, length), one);
}

/// Two 32-bit operands as one i64.
Value IntegerOp::join(size_t low, size_t high) {
  if (bits != 32)
    in.refuse();
  Value top = LLVM::ShlOp::create(b, getWide(high), in.constant(64, 32));
  return LLVM::OrOp::create(b, in.resize(get(low), 64), top);
}

Value IntegerOp::sum(Value left, Value right, bool subtracts, bool takesCarry) {
  unsigned width = left.getType().getIntOrFloatBitWidth();
  bool setsCarry = in.take("cc");
  unsigned wide = setsCarry ? 2 * width : width;
  auto combine = [&](Value x, Value y) -> Value {
    y = in.resize(y, wide);
    if (subtracts)
      return LLVM::SubOp::create(b, x, y);
    return LLVM::AddOp::create(b, x, y);
  };
  Value result = combine(in.resize(left, wide), right);
  if (takesCarry)
    result = combine(
        result, LLVM::LoadOp::create(b, b.getI1Type(), in.kernel.getCarry()));
  if (setsCarry) {
    Value above = LLVM::LShrOp::create(b, result, in.constant(wide, width));
    LLVM::StoreOp::create(b, in.resize(above, 1), in.kernel.getCarry());
  }
  return in.resize(result, width);
}

Value IntegerOp::multiply() {
  StringRef part = in.takeAny({"lo", "hi", "wide"});
  if (part == "lo")
    return apply<LLVM::MulOp>();
  if (part.empty())
    in.refuse();
  Value left = getWide(1), product = LLVM::MulOp::create(b, left, getWide(2));
  return part == "wide"
             ? product
             : in.resize(shiftRight(product, in.constant(2 * bits, bits)),
                         bits);
}

template <bool kRemainder>
Value IntegerOp::divide() {
  Value left = get(1), right = get(2);
  // The host would trap on a divisor of 0, and on the lowest number over -1.
  Value isZero = in.compare(ICmpPredicate::eq, right, 0);
  Value isMinusOne =
      isSigned ? in.compare(ICmpPredicate::eq, right, -1) : in.constant(1, 0);
  left = in.select(isMinusOne, negate(), left);
  right = in.select(LLVM::OrOp::create(b, isZero, isMinusOne),
                    in.constant(bits, 1), right);
  using Signed = std::conditional_t<kRemainder, LLVM::SRemOp, LLVM::SDivOp>;
  using Unsigned = std::conditional_t<kRemainder, LLVM::URemOp, LLVM::UDivOp>;
  Value result = isSigned ? Value(Signed::create(b, left, right))
                          : Unsigned::create(b, left, right);
  return in.select(isZero, in.constant(bits, -1), result);
}

Value IntegerOp::funnelShift() {
  bool isLeft = in.takeAny({"l", "r"}) == "l";
  Value both = join(1, 2), amount = get(3);
  amount = in.takeAny({"wrap", "clamp"}) == "wrap"
               ? in.resize(in.resize(amount, 5), 64)
               : clamp(amount, 32, 64);
  if (isLeft)
    amount = LLVM::SubOp::create(b, in.constant(64, 32), amount);
  return in.resize(LLVM::LShrOp::create(b, both, amount), 32);
}

Value IntegerOp::extractField() {
  unsigned wide = 2 * bits;
  Value field = shiftRight(getWide(1), getPosition(2, bits, wide));
  Value length = getPosition(3, bits, wide);
  field = LLVM::AndOp::create(b, field, getMask(length));
  if (isSigned) {
    Value sign = LLVM::LShrOp::create(
        b, LLVM::ShlOp::create(b, in.constant(wide, 1), length),
        in.constant(wide, 1));
    field = LLVM::SubOp::create(b, LLVM::XOrOp::create(b, field, sign), sign);
  }
  return in.resize(field, bits);
}

Value IntegerOp::insertField() {
  Value start = getPosition(3, bits, 2 * bits);
  Value mask =
      LLVM::ShlOp::create(b, getMask(getPosition(4, bits, 2 * bits)), start);
  Value old = getWide(2), field = LLVM::ShlOp::create(b, getWide(1), start);
  Value change =
      LLVM::AndOp::create(b, LLVM::XOrOp::create(b, old, field), mask);
  return in.resize(LLVM::XOrOp::create(b, old, change), bits);
}

/// Each nibble of the selector picks one of eight bytes, or that byte's sign.
Value IntegerOp::permute() {
  Value bytes = join(1, 2), selector = get(3), result = in.constant(32, 0);
  for (uint64_t i = 0; i < 4; ++i) {
    Value nibble =
        in.resize(LLVM::LShrOp::create(b, selector, in.constant(32, 4 * i)), 4);
    Value start = LLVM::ShlOp::create(b, in.resize(in.resize(nibble, 3), 64),
                                      in.constant(64, 3));
    Value byte = in.resize(LLVM::LShrOp::create(b, bytes, start), 8);
    Value sign = LLVM::AShrOp::create(b, byte, in.constant(8, 7));
    byte = in.select(in.compare(ICmpPredicate::slt, nibble, 0), sign, byte);
    byte = in.resize(byte, 32);
    result = LLVM::OrOp::create(
        b, result, LLVM::ShlOp::create(b, byte, in.constant(32, 8 * i)));
  }
  return result;
}

/// Bit 4a + 2b + c of lop3's table is its result for the bits a, b and c.
Value IntegerOp::applyTable() {
  uint64_t table = in.getImmediate(in[4]);
  Value ones = in.constant(bits, -1), result = in.constant(bits, 0);
  for (unsigned row = 0; row < 8; ++row) {
    if (!(table >> row & 1))
      continue;
    Value term = ones;
    for (size_t i = 1; i <= 3; ++i) {
      Value input = get(i);
      if (!(row >> (3 - i) & 1))
        input = LLVM::XOrOp::create(b, input, ones);
      term = LLVM::AndOp::create(b, term, input);
    }
    result = LLVM::OrOp::create(b, result, term);
  }
  return result;
}

static void compareIntegers(Instruction &in) {
  IntegerOp op(in);
  std::string name = in.takeAny({"eq", "ne", "lt", "le", "gt", "ge"}).str();
  if (name != "eq" && name != "ne")
    name.insert(0, op.isSigned ? "s" : "u");
  Value left = op.get(1);
  finishComparison(in, LLVM::ICmpOp::create(
                           in.b, in.require(LLVM::symbolizeICmpPredicate(name)),
                           left, op.get(2)));
}

static void convertInteger(Instruction &in) {
  DataType to = in.takeType(), from = in.takeType();
  in.write(in[0],
           in.resize(in.read(in[1], from.bits), to.bits, from.isSigned()),
           to.isSigned());
}

bool ptx::readIntegerOp(Instruction &in) {
  using Op = IntegerOp;
  constexpr std::pair<StringLiteral, Value (Op::*)()> kOps[] = {
      {"add", &Op::add<false, false>},
      {"addc", &Op::add<false, true>},
      {"sub", &Op::add<true, false>},
      {"subc", &Op::add<true, true>},
      {"mul", &Op::multiply},
      {"mad", &Op::multiplyAdd<false>},
      {"madc", &Op::multiplyAdd<true>},
      {"div", &Op::divide<false>},
      {"rem", &Op::divide<true>},
      {"neg", &Op::negate},
      {"abs", &Op::absolute},
      {"min", &Op::applyBySign<LLVM::SMinOp, LLVM::UMinOp>},
      {"max", &Op::applyBySign<LLVM::SMaxOp, LLVM::UMaxOp>},
      {"and", &Op::apply<LLVM::AndOp>},
      {"or", &Op::apply<LLVM::OrOp>},
      {"xor", &Op::apply<LLVM::XOrOp>},
      {"not", &Op::invert},
      {"shl", &Op::shiftLeft},
      {"shr", &Op::shiftRight},
      {"shf", &Op::funnelShift},
      {"bfe", &Op::extractField},
      {"bfi", &Op::insertField},
      {"prmt", &Op::permute},
      {"lop3", &Op::applyTable},
      {"popc", &Op::countOnes},
      {"clz", &Op::countZeros},
      {"brev", &Op::reverse}};
  for (auto [name, build] : kOps) {
    if (in.is(name)) {
      Op op(in);
      in.write(in[0], (op.*build)());
      return true;
    }
  }
  if (in.is("setp"))
    compareIntegers(in);
  else if (in.is("cvt"))
    convertInteger(in);
  else
    return false;
  return true;
}
