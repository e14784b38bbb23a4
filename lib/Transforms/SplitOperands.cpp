//===- SplitOperands.cpp - An f32 product from six bf16 products ----------===//
//
// An f32 is the sum of three bf16 terms, each 2^-8 of the one before. Of the
// nine products of two such sums, three are too small to matter. The other six
// become one more reduction, smallest first, so that few additions round at the
// result's full size.
//
//===----------------------------------------------------------------------===//

#include "Utils.h"
#include "gemm/Transforms/Contraction.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kProducts = 6;
using Terms = std::array<int, kProducts>;
constexpr Terms kTermsOfA{2, 0, 1, 1, 0, 0}, kTermsOfB{0, 2, 1, 0, 1, 0};

static Value widen(KernelBuilder &b, Value value) {
  return value.getType().isF32()
             ? value
             : arith::ExtFOp::create(b, b.getF32Type(), value);
}

/// The term of `whole` that the current product needs.
static Value buildTerm(KernelBuilder &b, Value whole, const Terms &terms) {
  // Cutting bits off, unlike rounding, cannot overflow.
  Value bits = arith::BitcastOp::create(b, b.getI32Type(), whole);
  Value high = arith::BitcastOp::create(b, b.getF32Type(), b(bits) & -0x10000);
  Value rest = arith::SubFOp::create(b, whole, high);
  Value middle = widen(b, arith::TruncFOp::create(b, b.getBF16Type(), rest));
  std::array<Value, 3> values{high, middle,
                              arith::SubFOp::create(b, rest, middle)};

  // An infinity or a NaN counts once, in the last product. Elsewhere it would
  // meet a term of 0.
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  Int finite =
      b(arith::CmpFOp::create(b, arith::CmpFPredicate::ORD, rest, rest));
  Int product = b(linalg::IndexOp::create(b, 0));
  Value term = finite.select(high, whole);
  for (int64_t i = 0; i + 1 < kProducts; ++i)
    term = (product == i).select(finite.select(values[terms[i]], zero), term);
  return arith::TruncFOp::create(b, b.getBF16Type(), term);
}

/// Stacks the terms of `operand` for each product along a new first dimension.
static Value buildPlanes(KernelBuilder &b, Value operand, const Terms &terms) {
  SmallVector<OpFoldResult> sizes{b.getIndexAttr(kProducts)};
  int64_t rank = cast<ShapedType>(operand.getType()).getRank();
  for (int64_t i = 0; i < rank; ++i)
    sizes.push_back(linalg::createFoldedDimOp(b, b.getLoc(), operand, i));
  bool isTensor = isa<TensorType>(operand.getType());
  Value planes =
      isTensor ? Value(tensor::EmptyOp::create(b, sizes, b.getBF16Type()))
               : Value(memref::AllocOp::create(b, sizes, b.getBF16Type()));
  AffineMap all = b.getMultiDimIdentityMap(rank + 1);
  auto op = linalg::GenericOp::create(
      b, isTensor ? TypeRange(ValueRange(planes)) : TypeRange(), operand,
      planes, ArrayRef{all.dropResult(0), all},
      SmallVector<utils::IteratorType>(rank + 1, utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        linalg::YieldOp::create(body,
                                buildTerm(body, widen(body, args[0]), terms));
      });
  addNote(op, "purpose", "splits an f32 operand into bf16 terms");
  return isTensor ? op.getResult(0) : planes;
}

/// For patches, the planes are those of the image, in the place of its groups.
static Value buildPlanesOfA(KernelBuilder &b, Value operand) {
  auto patches = operand.getDefiningOp<PatchesOp>();
  if (!patches)
    return buildPlanes(b, operand, kTermsOfA);
  IRMapping image;
  image.map(patches.getImage(), buildPlanes(b, patches.getImage(), kTermsOfA));
  SmallVector<int64_t> shape{kProducts};
  llvm::append_range(shape, patches.getType().getShape());
  Value planes = b.clone(*patches, image)->getResult(0);
  planes.setType(reshapeType(patches, shape, b.getBF16Type()));
  return planes;
}

bool gemm::needsSplitting(const Contraction &c) {
  Type a = c.a.getType().getElementType(), b = c.b.getType().getElementType();
  return isa<FloatType>(a) && (a.isF32() || !goTogether(a, b));
}

FailureOr<Operation *> gemm::splitOperands(RewriterBase &rewriter,
                                           Operation *op) {
  FailureOr<Contraction> c = Contraction::match(op);
  if (failed(c))
    return failure();
  if (!needsSplitting(*c))
    return op;

  // The new loop goes first.
  KernelBuilder b(op);
  SmallVector<AffineMap> maps;
  for (const Indexed *operand :
       std::array<const Indexed *, 3>{&c->a, &c->b, &c->out}) {
    SmallVector<AffineExpr> indices(operand != &c->out, b.getAffineDimExpr(0));
    for (int loop : operand->loops)
      indices.push_back(loop == kNoLoop ? b.getAffineConstantExpr(0)
                                        : b.getAffineDimExpr(loop + 1));
    maps.push_back(
        AffineMap::get(c->op.getNumLoops() + 1, 0, indices, b.getContext()));
  }
  SmallVector<utils::IteratorType> loops{utils::IteratorType::reduction};
  loops.append(c->op.getIteratorTypesArray());
  SmallVector<Value> planes{buildPlanesOfA(b, c->a.value),
                            buildPlanes(b, c->b.value, kTermsOfB)};
  Operation *split = linalg::GenericOp::create(
      b, op->getResultTypes(), planes, c->out.value, maps, loops,
      [](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        Value left = widen(body, args[0]);
        Value product = arith::MulFOp::create(body, left, widen(body, args[1]));
        linalg::YieldOp::create(
            body, Value(arith::AddFOp::create(body, args[2], product)));
      });
  rewriter.replaceAllUsesWith(op->getResults(), split->getResults());
  eraseWithProducers(rewriter, op);
  return split;
}
