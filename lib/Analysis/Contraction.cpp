//===- Contraction.cpp - Recognising a matrix product ---------------------===//

#include "gemm/Analysis/Contraction.h"

#include "gemm/Analysis/Operands.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

std::optional<Indexed> gemm::getIndexed(OpOperand &operand,
                                        ArrayRef<int> loops) {
  AffineMap map = cast<linalg::LinalgOp>(operand.getOwner())
                      .getMatchingIndexingMap(&operand);
  Indexed indexed{operand.get(), {}};
  for (AffineExpr index : map.getResults()) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    if (loop ? llvm::count(map.getResults(), index) > 1 : index != 0)
      return std::nullopt;
    indexed.loops.push_back(loop ? loops[loop.getPosition()] : kNoLoop);
  }
  return indexed;
}

static SmallVector<int> getOwnLoops(linalg::LinalgOp op) {
  return llvm::to_vector(llvm::seq<int>(static_cast<int>(op.getNumLoops())));
}

std::optional<SmallVector<int>> gemm::matchLoops(OpOperand &operand,
                                                 ArrayRef<int> loops) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  std::optional<Indexed> own = getIndexed(operand, getOwnLoops(op));
  if (!own)
    return std::nullopt;
  SmallVector<int> names(op.getNumLoops(), kNoLoop);
  for (auto [loop, name, size] :
       llvm::zip(own->loops, loops, op.getShape(&operand))) {
    if (loop != kNoLoop)
      names[loop] = name;
    else if (size != 1)
      return std::nullopt;
  }
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (!own->uses(static_cast<int>(loop)) && size != 1)
      return std::nullopt;
  return names;
}

bool gemm::isContraction(Operation *candidate) {
  auto op = dyn_cast<linalg::LinalgOp>(candidate);
  if (!op || op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1)
    return false;
  // A contraction has a reduction loop that indexes both operands, and a
  // parallel loop that indexes only one, so that the other operand is reused.
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  bool sums = false, reuses = false;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    bool inA = maps[0].isFunctionOfDim(loop),
         inB = maps[1].isFunctionOfDim(loop);
    if (kind == utils::IteratorType::reduction)
      sums |= inA && inB;
    else
      reuses |= inA != inB;
  }
  // An index such as `x + tap` marks a convolution or a pooling op instead.
  return sums && reuses &&
         llvm::none_of(maps[0].getResults(), [](AffineExpr index) {
           return index.getKind() == AffineExprKind::Add;
         });
}

SmallVector<Operation *> gemm::findContractions(Operation *root) {
  return llvm::filter_to_vector(collect<Operation *>(root), [](Operation *op) {
    return isContraction(op) && needsKernel(op) && suitsTensorCores(op);
  });
}

/// Whether the operands of `user` are `x` and `y`, perhaps widened.
static bool hasOperandPair(Operation *user, Value x, Value y) {
  Value left = skipWidening(user->getOperand(0));
  Value right = skipWidening(user->getOperand(1));
  return (left == x && right == y) || (left == y && right == x);
}

/// The product that `body` adds to its accumulator, or null if the body has
/// another form or has side effects.
static Operation *findAccumulatedProduct(Block &body) {
  Operation *sum = body.getTerminator()->getOperand(0).getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp>(sum) ||
      !llvm::all_of(body.without_terminator(),
                    [](Operation &step) { return isPure(&step); }))
    return nullptr;
  // An integer product must be as wide as the sum. A narrower product would
  // wrap around, which the tensor cores cannot reproduce.
  for (Operation &term : body)
    if ((isa<arith::MulFOp>(term) ||
         (isa<arith::MulIOp>(term) &&
          term.getResult(0).getType() == sum->getResult(0).getType())) &&
        hasOperandPair(sum, body.getArgument(2), term.getResult(0)))
      return &term;
  return nullptr;
}

bool gemm::isSumOfProducts(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  Operation *term = findAccumulatedProduct(body);
  return term && hasOperandPair(term, body.getArgument(0), body.getArgument(1));
}

/// Matches a body `out + a * b * factor` on bf16 operands, as `split_operands`
/// writes it, and returns `factor`. The factor must be an f32 that depends on
/// no loop but the first. Returns null for any other body.
static Value matchFactor(linalg::LinalgOp op) {
  Block &body = *op.getBlock();
  Operation *term = findAccumulatedProduct(body);
  auto product =
      term ? term->getOperand(0).getDefiningOp<arith::MulFOp>() : nullptr;
  if (!product ||
      !hasOperandPair(product, body.getArgument(0), body.getArgument(1)) ||
      !product.getType().isF32() || !body.getArgument(0).getType().isBF16() ||
      !body.getArgument(1).getType().isBF16())
    return nullptr;
  IRMapping known;
  for (linalg::IndexOp index : body.getOps<linalg::IndexOp>()) {
    if (index.getDim() != 0)
      return nullptr;
    known.map(index.getResult(), index.getResult());
  }
  Value factor = term->getOperand(1);
  return canRecompute(factor, op, known) ? factor : nullptr;
}

static LogicalResult checkElementTypes(linalg::LinalgOp op) {
  Type a = getElementTypeOrSelf(op->getOperand(0));
  Type b = getElementTypeOrSelf(op->getOperand(1));
  Type out = getElementTypeOrSelf(op->getOperand(2));
  auto isFloat = [](Type type) {
    return isa<Float16Type, BFloat16Type, Float32Type>(type) || isFloat8(type);
  };
  bool isNarrow = isFloat8(a) && isFloat8(b);
  if (isFloat(a) && isFloat(b)
          ? out.isF32() || (out == a && out == b) || (isNarrow && isFloat(out))
          : isa<IntegerType>(a) && isa<IntegerType>(b) &&
                out.isSignlessInteger(32))
    return success();
  return emitError(op.getLoc())
         << "unsupported types " << a << " * " << b << " -> " << out
         << "; expected f16, bf16, f32, f8E4M3FN or f8E5M2 operands with a "
            "result of their type or f32, or i8 operands with an i32 result";
}

/// The loops that index `operand`, innermost first. The loop of the unit-stride
/// dimension counts as the innermost.
static SmallVector<int> getInnermostFirst(const Indexed &operand) {
  SmallVector<int> loops(llvm::reverse(operand.loops));
  if (MemRefType buffer = getBufferType(operand.value);
      !buffer.getLayout().isIdentity()) {
    SmallVector<int64_t> strides = buffer.getStridesAndOffset().first;
    auto unit = llvm::find(llvm::reverse(strides), 1);
    if (unit != strides.rend()) {
      auto *loop = loops.begin() + (unit - strides.rbegin());
      std::rotate(loops.begin(), loop, loop + 1);
    }
  }
  llvm::erase(loops, kNoLoop);
  return loops;
}

/// Classifies each loop as m, n, k, a batch loop or an outer reduction.
static LogicalResult assignRoles(Contraction &c, ArrayRef<int> reductions) {
  // `choose` takes the first loop that `fits`. If that loop has fewer than 16
  // iterations, which would leave most of a tile empty, a longer one replaces
  // it. Sizes are compared as unsigned, so a dynamic size is the longest.
  constexpr uint64_t kShortLoop = 16;
  auto getSize = [&](int loop) { return static_cast<uint64_t>(c.sizes[loop]); };
  auto choose = [&](ArrayRef<int> loops, auto fits) {
    int chosen = kNoLoop;
    for (int loop : llvm::make_filter_range(loops, fits))
      if (chosen == kNoLoop ||
          (getSize(chosen) < kShortLoop && getSize(loop) > getSize(chosen)))
        chosen = loop;
    return chosen;
  };
  // A missing m or n, as in a matrix-vector product, becomes a new loop of size
  // 1.
  auto orUnit = [&](int loop) {
    if (loop != kNoLoop)
      return loop;
    c.sizes.push_back(1);
    return static_cast<int>(c.sizes.size()) - 1;
  };
  SmallVector<int> results = getInnermostFirst(c.out);
  auto hasTaps = [](const Source &operand) {
    auto source = operand.value.getDefiningOp<VirtualSource>();
    return source && source.hasTaps();
  };
  // Only A can have its rows divided into groups, so grouped rows must be m. An
  // image's pixels must be m too, because they far outnumber the filter's
  // output features.
  auto mustBeM = [&](int loop) {
    return llvm::any_of(ArrayRef{&c.a, &c.b}, [&](const Source *operand) {
      return (operand->groups && operand->groups->rows == loop) ||
             (hasTaps(*operand) && operand->uses(loop));
    });
  };
  c.n = orUnit(choose(results, [&](int loop) {
    return c.a.uses(loop) != c.b.uses(loop) && !mustBeM(loop);
  }));
  if (c.a.uses(c.n))
    std::swap(c.a, c.b);
  c.m = orUnit(choose(
      results, [&](int loop) { return c.a.uses(loop) && !c.b.uses(loop); }));
  SmallVector<int> inA = getInnermostFirst(c.a), inB = getInnermostFirst(c.b);
  c.k = choose(inA, [&](int loop) {
    return llvm::is_contained(reductions, loop) && c.b.uses(loop) &&
           !(c.factor && loop == 0);
  });

  // In a convolution k is the image's channels, however few they are.
  if (hasTaps(c.a))
    c.k = c.a.loops.back();
  for (int loop : getOwnLoops(c.op)) {
    bool reduces = llvm::is_contained(reductions, loop);
    if (reduces == c.out.uses(loop))
      return failure();
    if (loop != c.m && loop != c.n && loop != c.k)
      (reduces ? c.outerK : c.batch).push_back(loop);
  }
  c.transposeA = llvm::find(inA, c.m) < llvm::find(inA, c.k);
  c.transposeB = llvm::find(inB, c.k) < llvm::find(inB, c.n);
  return success(c.k != kNoLoop);
}

static LogicalResult matchOperands(Contraction &c) {
  SmallVector<Indexed, 3> operands;
  c.sizes.assign(c.op.getNumLoops(), ShapedType::kDynamic);
  for (OpOperand &operand : c.op->getOpOperands()) {
    std::optional<Indexed> indexed = getIndexed(operand, getOwnLoops(c.op));
    if (!indexed)
      return failure();
    for (auto [loop, size] : llvm::zip(indexed->loops, c.op.getShape(&operand)))
      if (loop != kNoLoop && ShapedType::isStatic(size))
        c.sizes[loop] = size;
    operands.push_back(*indexed);
  }
  SmallVector<int> reductions;
  for (auto [loop, kind] : llvm::enumerate(c.op.getIteratorTypesArray()))
    if (kind == utils::IteratorType::reduction)
      reductions.push_back(static_cast<int>(loop));

  c.out = operands[2];
  if (c.out.uses(kNoLoop))
    return failure();
  // First look through widening casts and scales. If the narrow operands cannot
  // share an MMA, or the scales do not fit, match again without doing so.
  Contraction blank = c;
  for (bool throughCasts : {true, false}) {
    c = blank;
    for (auto [i, source] : llvm::enumerate(std::array{&c.a, &c.b})) {
      Source given{operands[i]};
      given.isUnsigned = isZeroExtended(c.op.getBlock()->getArgument(i));
      *source = findSource(given, reductions, throughCasts, c.sizes);
    }
    if (failed(assignRoles(c, reductions)))
      return failure();
    if (matchMmaScales(c) || (canShareMma(c.a.getType().getElementType(),
                                          c.b.getType().getElementType()) &&
                              canApplyScales(c)))
      break;
  }
  followVirtualOperands(c);
  c.decoding = matchDecoding(c);
  c.transposeB |= c.decoding.has_value();
  // A tile of decoded weights is narrow, so many tiles would each gather the
  // same rows. Unless those are few, gathering them once is twice as fast.
  constexpr uint64_t kMostGatheredRows = 1024;
  if (c.decoding && static_cast<uint64_t>(c.sizes[c.m]) > kMostGatheredRows &&
      !hasInheritedAttr(c.op, "gemm.few_rows"))
    c.a.virtualSource = nullptr;
  return success();
}

/// Whether two views are known to have the same first element.
static bool haveSameStart(Value x, Value y) {
  auto getStart = [](Value view) {
    while (auto cast = view.getDefiningOp<memref::CastOp>())
      view = cast.getSource();
    auto type = dyn_cast<MemRefType>(view.getType());
    return type && type.isStrided() ? type.getStridesAndOffset().second
                                    : ShapedType::kDynamic;
  };
  return x == y ||
         (getOffsetBase(x) == getOffsetBase(y) && getStart(x) == getStart(y) &&
          ShapedType::isStatic(getStart(x)));
}

/// Matches the element types, the body and the indexing maps of `c.op`.
static LogicalResult matchArithmetic(Contraction &c) {
  Location loc = c.op.getLoc();
  if (failed(checkElementTypes(c.op)))
    return failure();
  auto refuseBody = [&] {
    return emitError(loc) << "unsupported contraction: its body must add the "
                             "product of its operands to its result";
  };
  c.factor = matchFactor(c.op);
  if (!c.factor && !isSumOfProducts(c.op))
    return refuseBody();
  if (failed(matchOperands(c)))
    return emitError(loc)
           << "unsupported indexing maps: each index must be one "
              "loop, and the result must have every parallel loop";
  if (c.factor && (!llvm::is_contained(c.outerK, 0) || c.decoding ||
                   !c.a.getType().getElementType().isBF16()))
    return refuseBody();
  return success();
}

bool gemm::suitsTensorCores(Operation *op) {
  if (hasInheritedAttr(op, kNoTensorCoresAttrName))
    return false;
  // No other kernel could read such operands either, so leave the op to
  // `Contraction::match`, which has the right error.
  if (!llvm::all_of(op->getOperandTypes(), isDense))
    return true;
  ScopedDiagnosticHandler quiet(op->getContext(), [](Diagnostic &) {});
  Contraction c;
  c.op = cast<linalg::LinalgOp>(op);
  auto isFloatOrByte = [](const Source &operand) {
    Type type = operand.getType().getElementType();
    return isa<FloatType>(type) || type.isSignlessInteger(8);
  };
  return succeeded(matchArithmetic(c)) && isFloatOrByte(c.a) &&
         isFloatOrByte(c.b);
}

FailureOr<Contraction> Contraction::match(Operation *op) {
  Location loc = op->getLoc();
  if (!isContraction(op))
    return emitError(loc) << "expected a contraction such as linalg.matmul, "
                          << "but got '" << op->getName() << "'";
  for (Type type : op->getOperandTypes())
    if (!isDense(type))
      return emitError(loc)
             << "unsupported operand type " << type
             << "; expected a dense tensor, or a strided memref in the default "
                "memory space";
  Contraction c;
  c.op = cast<linalg::LinalgOp>(op);
  if (failed(matchArithmetic(c)) || failed(matchGroups(c)))
    return failure();
  for (int64_t size : c.sizes)
    if (size > kMaxDimension)
      return emitError(loc) << "a dimension of " << size
                            << " is over the limit of " << kMaxDimension;
  if (c.op.hasPureBufferSemantics() && (haveSameStart(c.out.value, c.a.value) ||
                                        haveSameStart(c.out.value, c.b.value)))
    return emitError(loc) << "the result must not overwrite an operand";
  return c;
}

int64_t gemm::countArithmetic(linalg::LinalgOp op) {
  return llvm::count_if(op.getBlock()->without_terminator(),
                        [](Operation &step) {
                          return !isa<arith::ConstantOp, arith::TruncFOp>(step);
                        });
}
