//===- ArgReductions.cpp - Arg-max as a plain reduction -------------------===//
//
// Front ends write these with a body that carries the best value and its index,
// and they differ on ties and on NaNs. Trying the body on a few samples tells
// its rules. The value and the position are then packed into one integer key,
// whose maximum can be taken in any order and gives exactly what the body
// would.
//
//===----------------------------------------------------------------------===//

#include "ArgReductions.h"
#include "FusibleOps.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

/// A position has 31 bits of a key.
constexpr int64_t kMaxPositions = (int64_t(1) << 31) - 1;

namespace {
/// What a NaN among the values does.
enum class NanRule {
  /// It is skipped.
  Ignored,
  /// It beats every number.
  Wins,
  /// It becomes the value, and freezes the index, as in torch-mlir's form.
  Freezes,
};

/// What the body makes of the best element so far and the next one.
struct Step {
  double value;
  bool takesNext;
};

struct ArgReduction {
  static std::optional<ArgReduction> match(linalg::LinalgOp op);
  bool findTerms();
  bool findRules();
  std::optional<Step> tryBody(double best, double next) const;

  void rewrite();
  Value
  reduce(KernelBuilder &b, Type type, Value firstNan,
         function_ref<Value(KernelBuilder &, Value, Value, Value)> buildTerm);
  Value encode(KernelBuilder &b, Value value, Value position);
  std::pair<Value, Value> decode(KernelBuilder &b, Value key);
  SmallVector<Value> finish(KernelBuilder &b, Value key, Value firstNan,
                            ValueRange initial);

  linalg::LinalgOp op;
  unsigned loop = 0;
  /// Which results are the value and the index.
  unsigned valueResult = 0, indexResult = 1;
  /// The body's accumulators, and the element's own value and index.
  Value bestValue = {}, bestIndex = {}, value = {}, index = {};
  bool seeksGreatest = true, isUnsigned = false, prefersLast = false,
       prefersLastNan = false;
  NanRule nanRule = NanRule::Ignored;
};
} // namespace

//===----------------------------------------------------------------------===//
// Matching
//===----------------------------------------------------------------------===//

/// Whether `scalar`, in the body of `op`, is the index of `loop`.
static bool countsLoop(linalg::LinalgOp op, Value scalar, unsigned loop) {
  if (scalar.getType().isInteger() &&
      scalar.getType().getIntOrFloatBitWidth() < 32)
    return false;
  if (isa_and_present<arith::IndexCastOp, arith::IndexCastUIOp>(
          scalar.getDefiningOp()))
    scalar = scalar.getDefiningOp()->getOperand(0);
  if (auto index = scalar.getDefiningOp<linalg::IndexOp>())
    return index.getDim() == loop;
  auto argument = dyn_cast<BlockArgument>(scalar);
  if (!argument || argument.getOwner() != op.getBlock())
    return false;
  OpOperand *operand = op.getMatchingOpOperand(argument);
  auto iota = operand->get().getDefiningOp<linalg::LinalgOp>();
  std::optional<unsigned> dimension =
      op.getMatchingIndexingMap(operand).getResultPosition(
          getAffineDimExpr(loop, op.getContext()));
  return iota && dimension && iota->getNumResults() == 1 &&
         iota.getIndexingMapsArray().back().isIdentity() &&
         countsLoop(iota, iota.getBlock()->getTerminator()->getOperand(0),
                    *dimension);
}

bool ArgReduction::findTerms() {
  bestValue = op.getRegionOutputArgs()[valueResult];
  bestIndex = op.getRegionOutputArgs()[indexResult];
  auto choice = op.getBlock()
                    ->getTerminator()
                    ->getOperand(indexResult)
                    .getDefiningOp<arith::SelectOp>();
  if (!choice || (choice.getTrueValue() == bestIndex) ==
                     (choice.getFalseValue() == bestIndex))
    return false;
  index = choice.getTrueValue() == bestIndex ? choice.getFalseValue()
                                             : choice.getTrueValue();
  for (Operation *user : bestValue.getUsers())
    if (isa<arith::CmpFOp, arith::CmpIOp>(user) &&
        user->getOperand(0) != user->getOperand(1))
      value = user->getOperand(user->getOperand(0) == bestValue);
  Type type = bestValue.getType();
  return value && !dependsOn(value, bestValue) &&
         !dependsOn(value, bestIndex) && countsLoop(op, index, loop) &&
         (type.isSignlessInteger()
              ? type.getIntOrFloatBitWidth() <= 64
              : isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type));
}

/// Runs the body on the values `best` and `next`, where `next` has the higher
/// index. The body may only compare and choose, so that a few samples tell all
/// it does.
std::optional<Step> ArgReduction::tryBody(double best, double next) const {
  DenseMap<Value, double> numbers{
      {bestValue, best}, {value, next}, {bestIndex, 0}, {index, 1}};
  DenseSet<Value> indices{bestIndex, index};
  Block *body = linalg::LinalgOp(op).getBlock();
  for (Operation &step : body->without_terminator()) {
    if (step.getNumResults() != 1 || step.getNumOperands() < 2 ||
        numbers.contains(step.getResult(0)) ||
        !llvm::all_of(step.getOperands(),
                      [&](Value operand) { return numbers.contains(operand); }))
      continue;
    ValueRange pair = step.getOperands().take_back(2);
    if (indices.contains(pair[0]) != indices.contains(pair[1]))
      return std::nullopt;
    double x = numbers[pair[0]], y = numbers[pair[1]];
    bool hasNan = std::isnan(x) || std::isnan(y),
         areFlags = pair[0].getType().isInteger(1);
    auto toInteger = [](double number) {
      return APInt(8, static_cast<uint64_t>(number));
    };
    std::optional<double> result =
        llvm::TypeSwitch<Operation *, std::optional<double>>(&step)
            .Case([&](arith::CmpFOp test) {
              return arith::applyCmpPredicate(test.getPredicate(), APFloat(x),
                                              APFloat(y));
            })
            .Case([&](arith::CmpIOp test) {
              return arith::applyCmpPredicate(test.getPredicate(), toInteger(x),
                                              toInteger(y));
            })
            .Case([&](arith::SelectOp choice) {
              return numbers[choice.getCondition()] != 0 ? x : y;
            })
            .Case([&](arith::AndIOp) {
              return areFlags ? std::optional(std::min(x, y)) : std::nullopt;
            })
            .Case([&](arith::OrIOp) {
              return areFlags ? std::optional(std::max(x, y)) : std::nullopt;
            })
            .Case([&](arith::MaximumFOp) {
              return hasNan ? NAN : std::max(x, y);
            })
            .Case([&](arith::MinimumFOp) {
              return hasNan ? NAN : std::min(x, y);
            })
            .Case<arith::MaxNumFOp, arith::MaxSIOp, arith::MaxUIOp>(
                [&](auto) { return std::fmax(x, y); })
            .Case<arith::MinNumFOp, arith::MinSIOp, arith::MinUIOp>(
                [&](auto) { return std::fmin(x, y); })
            .Default(std::nullopt);
    if (!result)
      return std::nullopt;
    numbers[step.getResult(0)] = *result;
    if (indices.contains(pair[0]) && !step.getResult(0).getType().isInteger(1))
      indices.insert(step.getResult(0));
  }
  Value newValue = body->getTerminator()->getOperand(valueResult),
        newIndex = body->getTerminator()->getOperand(indexResult);
  if (!numbers.contains(newValue) || !numbers.contains(newIndex) ||
      indices.contains(newValue))
    return std::nullopt;
  return {{numbers[newValue], numbers[newIndex] != 0}};
}

bool ArgReduction::findRules() {
  auto higher = tryBody(0, 1), lower = tryBody(1, 0), equal = tryBody(0, 0);
  if (!higher || higher->takesNext == lower->takesNext ||
      higher->value != lower->value ||
      (higher->value == 1) != higher->takesNext)
    return false;
  seeksGreatest = higher->takesNext;
  prefersLast = equal->takesNext;
  if (!isa<FloatType>(value.getType())) {
    // All ops that order the values must agree on their signs.
    std::set<bool> signs;
    for (Operation *user : bestValue.getUsers()) {
      auto test = dyn_cast<arith::CmpIOp>(user);
      if (test && test.getPredicate() > arith::CmpIPredicate::ne)
        signs.insert(test.getPredicate() >= arith::CmpIPredicate::ult);
      else if (!test && !isa<arith::SelectOp>(user))
        signs.insert(isa<arith::MaxUIOp, arith::MinUIOp>(user));
    }
    isUnsigned = signs.count(true) > 0;
    return signs.size() == 1;
  }
  auto nanArrives = *tryBody(0, NAN), nanIsBest = *tryBody(NAN, 0),
       bothAreNan = *tryBody(NAN, NAN);
  prefersLastNan = bothAreNan.takesNext;
  if (!std::isnan(nanArrives.value)) {
    auto fill = op.getDpsInits()[valueResult].getDefiningOp<linalg::FillOp>();
    APFloat initial(0.0);
    return !nanArrives.takesNext && fill &&
           matchPattern(fill.getInputs()[0], m_ConstantFloat(&initial)) &&
           !initial.isNaN();
  }
  nanRule = nanArrives.takesNext ? NanRule::Wins : NanRule::Freezes;
  return std::isnan(nanIsBest.value) && !nanIsBest.takesNext &&
         (nanArrives.takesNext || !bothAreNan.takesNext);
}

std::optional<ArgReduction> ArgReduction::match(linalg::LinalgOp op) {
  if (op->getNumResults() != 2 || !op.hasPureTensorSemantics() ||
      !isMemoryEffectFree(op) ||
      op.getBlock()->getNumArguments() != op->getNumOperands() ||
      getReducedLoops(op).size() != 1 || matchCombiners(op))
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  unsigned loop = getReducedLoops(op).front();
  if (maps.back() != maps.end()[-2] ||
      !maps.back().isProjectedPermutation(/*allowZeroInResults=*/true) ||
      op.getShape(op.getDpsInitOperand(0)) !=
          op.getShape(op.getDpsInitOperand(1)) ||
      op.getStaticLoopRanges()[loop] > kMaxPositions)
    return std::nullopt;
  for (unsigned valueResult : {0, 1}) {
    ArgReduction found{op, loop, valueResult, 1 - valueResult};
    if (found.findTerms() && found.findRules())
      return found;
  }
  return std::nullopt;
}

//===----------------------------------------------------------------------===//
// Rewriting
//===----------------------------------------------------------------------===//

static Int resizeInteger(KernelBuilder &b, Value number, Type type,
                         bool isUnsigned = true) {
  return b(convertScalarToDtype(b, b.getLoc(), number, type, isUnsigned));
}

static Int isNan(KernelBuilder &b, Value value) {
  return b(arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, value, value));
}

static Value buildInteger(KernelBuilder &b, const APInt &number) {
  return arith::ConstantOp::create(
      b, b.getIntegerAttr(b.getIntegerType(number.getBitWidth()), number));
}

static IntegerType getKeyType(Value value) {
  return IntegerType::get(value.getContext(),
                          value.getType().getIntOrFloatBitWidth() <= 32 ? 64
                                                                        : 128);
}

/// The key of an element holds its value's rank above bit 32, then its
/// position, and in bit 0 whether the value is -0. The greatest key wins, and 0
/// is no key.
Value ArgReduction::encode(KernelBuilder &b, Value number, Value position) {
  unsigned width = number.getType().getIntOrFloatBitWidth();
  Type own = b.getIntegerType(width), key = getKeyType(number);
  Value sign = buildInteger(b, APInt::getSignMask(width)),
        ones = buildInteger(b, APInt::getAllOnes(width));
  Int bits = b(b.createOrFold<arith::BitcastOp>(own, number)),
      isMinusZero = b.constant(b.getI1Type(), 0);
  bool isFloat = isa<FloatType>(number.getType());
  Int rank = isUnsigned ? bits : bits ^ sign;
  if (isFloat) {
    isMinusZero = bits == sign;
    rank = isMinusZero.select(sign, (bits < sign).select(rank, bits ^ ones));
  }
  if (!seeksGreatest)
    rank = rank ^ ones;
  Int forward = b(position).to(key) + 1,
      backward = b.constant(key, kMaxPositions + 1) - forward;
  Int order = prefersLast ? forward : backward;
  if (nanRule == NanRule::Wins) {
    rank = isNan(b, number).select(ones, rank);
    order = isNan(b, number).select(prefersLastNan ? forward : backward, order);
  }
  Int whole = resizeInteger(b, rank, key) << 32;
  whole = whole | (order << 1);
  whole = whole | resizeInteger(b, isMinusZero, key);
  return isFloat && nanRule != NanRule::Wins
             ? isNan(b, number).select(b.constant(key, 0), whole)
             : whole;
}

/// The value and the position that `key` holds.
std::pair<Value, Value> ArgReduction::decode(KernelBuilder &b, Value key) {
  Type type = value.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  Value sign = buildInteger(b, APInt::getSignMask(width)),
        ones = buildInteger(b, APInt::getAllOnes(width));
  Int stored = resizeInteger(b, b(key) >> 32, sign.getType());
  Int rank = seeksGreatest ? stored : stored ^ ones;
  Int bits = isUnsigned ? rank : rank ^ sign;
  Int order = (b(key) >> 1) & kMaxPositions;
  Int forward = order - 1,
      backward = b.constant(key.getType(), kMaxPositions) - order;
  Int position = prefersLast ? forward : backward;
  if (isa<FloatType>(type)) {
    bits = (rank < sign).select(rank ^ ones, bits);
    bits = ((b(key) & 1) == 1).select(sign, bits);
  }
  // The highest rank decodes to a NaN, which is the only value that has it.
  if (nanRule == NanRule::Wins)
    position =
        (stored == ones).select(prefersLastNan ? forward : backward, position);
  return {b.createOrFold<arith::BitcastOp>(type, bits),
          resizeInteger(b, position, b.getI64Type())};
}

/// Builds the unsigned maximum of `buildTerm(value, position, firstNan)` along
/// the loop. `firstNan` is null, or has an element for each result.
Value ArgReduction::reduce(
    KernelBuilder &b, Type type, Value firstNan,
    function_ref<Value(KernelBuilder &, Value, Value, Value)> buildTerm) {
  Value empty = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), op.getDpsInits()[0]), type);
  Value zeros =
      linalg::FillOp::create(b, Value(b.constant(type, 0)), empty).getResult(0);
  SmallVector<Value> inputs = op.getDpsInputs();
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (firstNan)
    inputs.push_back(firstNan);
  else
    maps.pop_back();
  return linalg::GenericOp::create(
             b, zeros.getType(), inputs, zeros, maps,
             op.getIteratorTypesArray(),
             [&](OpBuilder &inner, Location loc, ValueRange args) {
               KernelBuilder body(loc, inner);
               IRMapping scalars;
               scalars.map(op.getRegionInputArgs(),
                           args.take_front(op.getNumDpsInputs()));
               for (Operation &step : op.getBlock()->without_terminator())
                 if (llvm::all_of(getInputs(&step), [&](Value input) {
                       return input.getParentBlock() != op.getBlock() ||
                              scalars.contains(input);
                     }))
                   body.clone(step, scalars);
               Value position = linalg::IndexOp::create(body, loop);
               Value term =
                   buildTerm(body, scalars.lookupOrDefault(value), position,
                             firstNan ? args[inputs.size() - 1] : nullptr);
               linalg::YieldOp::create(body,
                                       Value(body(args.back()).max(term)));
             })
      .getResult(0);
}

/// Runs the body once, on the `initial` results and the element that has won.
SmallVector<Value> ArgReduction::finish(KernelBuilder &b, Value key,
                                        Value firstNan, ValueRange initial) {
  auto [number, position] = decode(b, key);
  IRMapping scalars;
  scalars.map(op.getRegionOutputArgs(), initial);
  scalars.map(value, number);
  scalars.map(index, getValueOrCreateCastToIndexLike(
                         b, b.getLoc(), index.getType(), position));
  for (Operation &step : op.getBlock()->without_terminator())
    if (step.getNumOperands() > 1 && !scalars.contains(step.getResult(0)) &&
        llvm::all_of(step.getOperands(),
                     [&](Value operand) { return scalars.contains(operand); }))
      b.clone(step, scalars);
  SmallVector<Value> results;
  for (auto [yielded, old] :
       llvm::zip(op.getBlock()->getTerminator()->getOperands(), initial))
    results.push_back((b(key) == 0).select(old, scalars.lookup(yielded)));
  if (firstNan) {
    auto type = cast<FloatType>(value.getType());
    Value nan = arith::ConstantFloatOp::create(
        b, type, APFloat::getNaN(type.getFloatSemantics()));
    results[valueResult] = (b(firstNan) == 0).select(results[valueResult], nan);
  }
  return results;
}

void ArgReduction::rewrite() {
  KernelBuilder b(op);
  auto [operand, dimension] = findLoopDimension(op, loop);
  b.require(b.dim(operand, dimension) < kMaxPositions + 1,
            "an arg-max or arg-min takes at most 2^31 - 1 elements");
  // A NaN's distance from the last possible position is greatest for the first.
  auto getDistance = [](KernelBuilder &body, Value position) {
    return body.constant(body.getI32Type(), kMaxPositions) -
           body(position).to(body.getI32Type());
  };
  Value firstNan;
  if (nanRule == NanRule::Freezes)
    firstNan = reduce(
        b, b.getI32Type(), nullptr,
        [&](KernelBuilder &body, Value number, Value position, Value) -> Value {
          return isNan(body, number)
              .select(getDistance(body, position),
                      body.constant(body.getI32Type(), 0));
        });
  Value keys =
      reduce(b, getKeyType(value), firstNan,
             [&](KernelBuilder &body, Value number, Value position,
                 Value nanDistance) -> Value {
               Value key = encode(body, number, position);
               return nanDistance
                          ? (body(nanDistance) < getDistance(body, position))
                                .select(key, body.constant(key.getType(), 0))
                          : key;
             });

  SmallVector<Value> inputs{keys};
  inputs.append(firstNan ? 1 : 0, firstNan);
  size_t rank = op.getShape(op.getDpsInitOperand(0)).size();
  auto last = linalg::GenericOp::create(
      b, op->getResultTypes(), inputs, op.getDpsInits(),
      SmallVector<AffineMap>(inputs.size() + 2, b.getMultiDimIdentityMap(rank)),
      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        linalg::YieldOp::create(body, finish(body, args[0],
                                             firstNan ? args[1] : nullptr,
                                             args.take_back(2)));
      });
  op->getResult(indexResult).replaceAllUsesWith(last.getResult(indexResult));
  // A value that has a combiner stays with the op, which orders -0 and +0
  // exactly.
  if (!op->use_empty() && matchCombiners(op))
    return;
  op->replaceAllUsesWith(last);
  op.erase();
}

void gemm::rewriteArgReduction(linalg::LinalgOp op) {
  if (std::optional<ArgReduction> found = ArgReduction::match(op))
    found->rewrite();
}
