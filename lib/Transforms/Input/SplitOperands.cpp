//===- SplitOperands.cpp - An f32 product from six bf16 products ----------===//
//
// An f32 is the sum of three bf16 terms: high, middle and low. The product of
// two such sums is, but for the product of the two low terms,
//
//   low * whole + whole * low + middle * middle + middle * high + high * middle
//   + high * high.
//
// These six become one more reduction, smallest first, so that few additions
// round at the result's full size. Rounding `whole` to bf16 costs about 2^-26
// of the product.
//
// bf16 has the exponents of f32 but ends at 2^-133, so the lower terms of a
// tiny number would be lost. With `scaled`, each term is stored at about the
// size of its number, and the partial sums are scaled back as they are
// promoted.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
enum Term : uint8_t { High, Middle, Low, Whole };
} // namespace

constexpr int64_t kProducts = 6;
using Terms = std::array<Term, kProducts>;
constexpr Terms kTermsOfA{Low, Whole, Middle, Middle, High, High},
    kTermsOfB{Whole, Low, Middle, High, Middle, High};

/// The exponent of the power of two by which `term` is multiplied when it is
/// stored. No product of scaled terms exceeds the product of the two f32
/// numbers, so scaling adds no overflow. Halving `whole` also keeps it from
/// rounding to infinity.
static int getExponent(Term term, bool isScaled) {
  return isScaled ? std::array{0, 7, 16, -1}[term]
                  : std::array{0, 0, 1, -1}[term];
}

static Value getPowerOfTwo(KernelBuilder &b, int exponent) {
  return arith::ConstantOp::create(
      b, b.getF32FloatAttr(std::ldexp(1.0F, exponent)));
}

/// Builds `get(i)`, where i is the index of loop 0, which runs over the six
/// products. The result is a chain of selects.
static Value selectByProduct(KernelBuilder &b,
                             function_ref<Value(int64_t)> get) {
  Int product = b(linalg::IndexOp::create(b, 0));
  Value chosen = get(kProducts - 1);
  for (int64_t i = 0; i + 1 < kProducts; ++i) {
    Value own = get(i);
    chosen = (product == i).select(own, chosen);
  }
  return chosen;
}

static Value widen(KernelBuilder &b, Value value) {
  return value.getType().isF32()
             ? value
             : arith::ExtFOp::create(b, b.getF32Type(), value);
}

/// The bf16 term of the f32 `whole` that the current one of the six products
/// needs.
static Value buildTerm(KernelBuilder &b, Value whole, const Terms &terms,
                       bool isScaled) {
  auto toBits = [&](Value x) {
    return b(arith::BitcastOp::create(b, b.getI32Type(), x));
  };
  auto toFloat = [&](Value bits) -> Value {
    return arith::BitcastOp::create(b, b.getF32Type(), bits);
  };
  auto scale = [&](Value x, int exponent) -> Value {
    return arith::MulFOp::create(b, x, getPowerOfTwo(b, exponent));
  };
  auto exponentOf = [&](Term term) { return getExponent(term, isScaled); };
  constexpr int32_t kTopHalf = -0x10000, kSmallest = 0x10000,
                    kInfinity = 0x7f800000, kTiny = (127 - 100) << 23;

  // Terms are truncated, not rounded, so that each has the sign of its number,
  // and all products that overflow give the same infinity. Tiny numbers cannot
  // overflow, and get two exceptions. A nonzero number's high term is never 0,
  // because 0 times an infinity would be NaN. Below 2^-100 the middle term is
  // rounded, so that the remainder fits in bf16's 8 bits.
  Int bits = toBits(whole), size = bits & INT32_MAX;
  // True if the number is nonzero but its top 16 bits would be zero. The
  // comparison is unsigned, so 0 - 1 is large.
  Int needsHigh = size - 1 < kSmallest - 1;
  Value high = toFloat(needsHigh.select(bits | kSmallest, bits) & kTopHalf);
  Value rest = scale(arith::SubFOp::create(b, whole, high), exponentOf(Middle));
  Value rounded = widen(b, arith::TruncFOp::create(b, b.getBF16Type(), rest));
  Value cut = toFloat(toBits(rest) & kTopHalf);
  Value middle = (size < kTiny).select(rounded, cut);
  Value low = scale(arith::SubFOp::create(b, rest, middle),
                    exponentOf(Low) - exponentOf(Middle));
  std::array<Value, 4> values{high, middle, low,
                              scale(whole, exponentOf(Whole))};

  // An infinity or a NaN takes part only in the last product, high * high. In
  // another product an infinity could be multiplied by a term of 0, giving NaN.
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  Int isFinite = size < kInfinity;
  Value term = selectByProduct(b, [&](int64_t i) -> Value {
    return isFinite.select(values[terms[i]], i + 1 == kProducts ? whole : zero);
  });
  return arith::TruncFOp::create(b, b.getBF16Type(), term);
}

/// Stacks the terms of `operand` for each product along a new first dimension.
/// In memory, `padding` elements follow each row.
static Value buildPlanes(KernelBuilder &b, Value operand, const Terms &terms,
                         bool isScaled, int64_t padding = 0) {
  SmallVector<OpFoldResult> sizes{b.getIndexAttr(kProducts)};
  auto type = cast<ShapedType>(operand.getType());
  int64_t rank = type.getRank();
  for (int64_t i = 0; i < rank; ++i)
    sizes.push_back(linalg::createFoldedDimOp(b, b.getLoc(), operand, i));
  SmallVector<OpFoldResult> stored = sizes, zeros(rank + 1, b.getIndexAttr(0)),
                            ones(rank + 1, b.getIndexAttr(1));
  if (padding)
    stored.back() = b.getIndexAttr(type.getShape().back() + padding);
  bool isTensor = isa<TensorType>(type);
  Value planes =
      isTensor ? Value(tensor::EmptyOp::create(b, stored, b.getBF16Type()))
               : Value(memref::AllocOp::create(b, stored, b.getBF16Type()));
  if (padding && isTensor) {
    SmallVector<OpFoldResult> low(rank, b.getIndexAttr(0)), high = low;
    high.back() = b.getIndexAttr(padding);
    operand = tensor::PadOp::create(b, Type(), operand, low, high,
                                    buildZero(b, type.getElementType()));
  } else if (padding) {
    planes = memref::SubViewOp::create(b, planes, zeros, sizes, ones);
  }
  AffineMap all = b.getMultiDimIdentityMap(rank + 1);
  auto op = linalg::GenericOp::create(
      b, isTensor ? TypeRange(ValueRange(planes)) : TypeRange(), operand,
      planes, ArrayRef{all.dropResult(0), all},
      SmallVector<utils::IteratorType>(rank + 1, utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        linalg::YieldOp::create(
            body, buildTerm(body, widen(body, args[0]), terms, isScaled));
      });
  markAsHelper(op, "splits an f32 operand into bf16 terms");
  return isTensor ? b.createOrFold<tensor::ExtractSliceOp>(op.getResult(0),
                                                           zeros, sizes, ones)
                  : planes;
}

/// The elements that would pad each row of `operand` to whole cache lines of
/// bf16, if its planes would otherwise have to be repacked.
static int64_t countPadding(Value operand) {
  constexpr int64_t kTermBytes = 2;
  ArrayRef<int64_t> shape = cast<ShapedType>(operand.getType()).getShape();
  if (shape.empty() || ShapedType::isDynamic(shape.back()) ||
      shape.back() * kTermBytes < kLineBytes ||
      shape.back() * kTermBytes % kTmaAlignment == 0)
    return 0;
  return llvm::alignTo<int64_t>(shape.back(), kLineBytes / kTermBytes) -
         shape.back();
}

/// Like `buildPlanes`, but a virtual operand stays virtual if it can: the
/// planes are then those of its storage.
static Value buildOperand(KernelBuilder &b, Value operand, const Terms &terms,
                          bool isScaled) {
  auto source = operand.getDefiningOp<VirtualSource>();
  if (!source || !source.canReplaceStorage())
    return buildPlanes(b, operand, terms, isScaled,
                       source ? 0 : countPadding(operand));
  IRMapping storage;
  storage.map(getStorage(operand),
              buildPlanes(b, getStorage(operand), terms, isScaled));
  SmallVector<int64_t> shape{kProducts};
  llvm::append_range(shape, cast<ShapedType>(operand.getType()).getShape());
  Value planes = b.clone(*source, storage)->getResult(0);
  planes.setType(reshapeType(operand, shape, b.getBF16Type()));
  return planes;
}

bool gemm::needsSplitting(const Contraction &c) {
  Type a = c.a.getType().getElementType(), b = c.b.getType().getElementType();
  return isa<FloatType>(a) && (a.isF32() || !canShareMma(a, b));
}

FailureOr<Operation *> gemm::splitOperands(RewriterBase &rewriter,
                                           Operation *op, bool isScaled) {
  FailureOr<Contraction> c = Contraction::match(op);
  if (failed(c))
    return failure();
  if (!needsSplitting(*c))
    return op;

  // If both operands are broadcasts along m and n, their sources form no
  // contraction, so split the operands as they are.
  Indexed a = c->a, other = c->b;
  SmallVector<int> own =
      llvm::to_vector(llvm::seq<int>(static_cast<int>(c->op.getNumLoops())));
  if (llvm::none_of(own, [&](int loop) {
        return c->out.uses(loop) && a.uses(loop) != other.uses(loop);
      })) {
    a = getIndexed(op->getOpOperand(0), own).value_or(a);
    other = getIndexed(op->getOpOperand(1), own).value_or(other);
  }

  // The reduction over the six products becomes loop 0.
  KernelBuilder b(op);
  SmallVector<AffineMap> maps;
  for (const Indexed *operand :
       std::array<const Indexed *, 3>{&a, &other, &c->out}) {
    SmallVector<AffineExpr> indices(operand != &c->out, b.getAffineDimExpr(0));
    for (int loop : operand->loops)
      indices.push_back(loop == kNoLoop ? b.getAffineConstantExpr(0)
                                        : b.getAffineDimExpr(loop + 1));
    maps.push_back(
        AffineMap::get(c->op.getNumLoops() + 1, 0, indices, b.getContext()));
  }
  SmallVector<utils::IteratorType> loops{utils::IteratorType::reduction};
  loops.append(c->op.getIteratorTypesArray());
  SmallVector<Value> planes{buildOperand(b, a.value, kTermsOfA, isScaled),
                            buildOperand(b, other.value, kTermsOfB, isScaled)};
  Operation *split = linalg::GenericOp::create(
      b, op->getResultTypes(), planes, c->out.value, maps, loops,
      [&](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        Value left = widen(body, args[0]);
        Value product = arith::MulFOp::create(body, left, widen(body, args[1]));
        if (isScaled)
          product = arith::MulFOp::create(
              body, product, selectByProduct(body, [&](int64_t i) {
                return getPowerOfTwo(body,
                                     -getExponent(kTermsOfA[i], isScaled) -
                                         getExponent(kTermsOfB[i], isScaled));
              }));
        linalg::YieldOp::create(
            body, Value(arith::AddFOp::create(body, args[2], product)));
      });
  rewriter.replaceAllUsesWith(op->getResults(), split->getResults());
  eraseWithProducers(rewriter, op);
  return split;
}
