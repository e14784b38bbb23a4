//===- SimplifyShapes.cpp - Dynamic sizes and reshapes --------------------===//
//
// With a dynamic batch, torch-mlir computes each size anew, through casts,
// tests for -1 and divisions. Nearly every such size is a constant times some
// dimensions of the arguments, or sums of those. In that form equal sizes are
// seen to be equal, reshapes become views, and a caller can tell the size of a
// result from its arguments.
//
//===----------------------------------------------------------------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/Conversion/EntryPoint.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Utils.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"
#include <map>

using namespace mlir;
using namespace mlir::gemm;

/// Larger coefficients are not tracked, so that no product overflows.
constexpr int64_t kMaxCoefficient = int64_t(1) << 31;

namespace {
/// A size in the form `coefficient * factors[0] * factors[1] * ...`. Each
/// factor is a number in `Sizes::factors`.
struct Product {
  bool operator==(const Product &other) const {
    return coefficient == other.coefficient && factors == other.factors;
  }

  int64_t coefficient = 1;
  /// In rising order.
  SmallVector<unsigned, 2> factors = {};
};
using KnownSize = std::optional<Product>;

/// A dynamic dimension of an argument, or else a sum, such as the length of a
/// cache and its new tokens.
struct SizeFactor {
  Value argument;
  int64_t dimension = 0;
  SmallVector<Product, 2> terms = {};
};

class Sizes {
public:
  explicit Sizes(FunctionOpInterface function);
  void simplify(Operation *op);
  void describeResults(func::ReturnOp op);

private:
  KnownSize get(OpFoldResult scalar) const;
  KnownSize get(Value tensor, int64_t dimension) const;
  KnownSize add(const KnownSize &x, const KnownSize &y);
  KnownSize derive(Operation *op);
  KnownSize derive(AffineExpr size, affine::AffineApplyOp op);
  KnownSize deriveSize(OpResult tensor, int64_t dimension);
  void record(Operation *op);
  Value build(const Product &size, Type type, Operation *before);
  void lowerReshape(tensor::ReshapeOp op);
  std::optional<AffineExpr> matchIndex(linalg::GenericOp op,
                                       tensor::ExtractOp lookup,
                                       int64_t dimension) const;
  void raiseLookups(linalg::GenericOp op);

  SmallVector<SizeFactor> factors;
  DenseMap<Value, Product> scalars;
  DenseMap<std::pair<Value, int64_t>, Product> tensors;
};
} // namespace

static KnownSize multiply(const KnownSize &x, const KnownSize &y) {
  if (!x || !y || x->coefficient * y->coefficient > kMaxCoefficient)
    return std::nullopt;
  Product product{x->coefficient * y->coefficient, x->factors};
  product.factors.append(y->factors);
  llvm::sort(product.factors);
  return product;
}

/// `x / y` if that leaves no remainder.
static KnownSize divide(KnownSize x, const KnownSize &y) {
  if (!x || !y || y->coefficient == 0 || x->coefficient % y->coefficient != 0)
    return std::nullopt;
  x->coefficient /= y->coefficient;
  for (unsigned factor : y->factors) {
    auto *found = llvm::find(x->factors, factor);
    if (found == x->factors.end())
      return std::nullopt;
    x->factors.erase(found);
  }
  return x;
}

Sizes::Sizes(FunctionOpInterface function) {
  for (Value argument : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    for (int64_t i = 0; type && i < type.getRank(); ++i) {
      if (!type.isDynamicDim(i))
        continue;
      tensors[{argument, i}].factors.push_back(factors.size());
      factors.push_back({argument, i});
    }
  }
}

KnownSize Sizes::get(OpFoldResult scalar) const {
  if (std::optional<int64_t> number = getConstantIntValue(scalar))
    return *number >= 0 && *number <= kMaxCoefficient ? KnownSize({*number})
                                                      : std::nullopt;
  auto known = scalars.find(cast<Value>(scalar));
  return known == scalars.end() ? std::nullopt : KnownSize(known->second);
}

KnownSize Sizes::get(Value tensor, int64_t dimension) const {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || dimension >= type.getRank())
    return std::nullopt;
  if (!type.isDynamicDim(dimension))
    return get(
        Builder(tensor.getContext()).getIndexAttr(type.getDimSize(dimension)));
  auto known = tensors.find({tensor, dimension});
  return known == tensors.end() ? std::nullopt : KnownSize(known->second);
}

KnownSize Sizes::add(const KnownSize &x, const KnownSize &y) {
  if (!x || !y)
    return std::nullopt;
  std::map<SmallVector<unsigned, 2>, int64_t> coefficients;
  for (const Product &side : {*x, *y}) {
    bool isSum = side.coefficient == 1 && side.factors.size() == 1 &&
                 !factors[side.factors[0]].argument;
    for (const Product &term :
         isSum ? ArrayRef(factors[side.factors[0]].terms) : ArrayRef(side))
      if (term.coefficient != 0)
        coefficients[term.factors] += term.coefficient;
  }
  SmallVector<Product, 2> terms;
  for (const auto &[own, coefficient] : coefficients) {
    if (coefficient > kMaxCoefficient)
      return std::nullopt;
    terms.push_back({coefficient, own});
  }
  if (terms.size() < 2)
    return terms.empty() ? Product{0} : terms.front();
  auto number = static_cast<unsigned>(
      llvm::find_if(factors,
                    [&](const SizeFactor &old) { return old.terms == terms; }) -
      factors.begin());
  if (number == factors.size())
    factors.push_back({nullptr, 0, terms});
  return Product{1, {number}};
}

KnownSize Sizes::derive(AffineExpr size, affine::AffineApplyOp op) {
  if (auto number = dyn_cast<AffineConstantExpr>(size))
    return get(Builder(op).getIndexAttr(number.getValue()));
  if (auto dimension = dyn_cast<AffineDimExpr>(size))
    return get(op.getDimOperands()[dimension.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(size))
    return get(op.getSymbolOperands()[symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(size);
  KnownSize left = derive(binary.getLHS(), op),
            right = derive(binary.getRHS(), op);
  if (size.getKind() == AffineExprKind::Mul)
    return multiply(left, right);
  if (size.getKind() == AffineExprKind::Add)
    return add(left, right);
  return size.getKind() == AffineExprKind::FloorDiv ? divide(left, right)
                                                    : std::nullopt;
}

/// The value of the one scalar result of `op`.
KnownSize Sizes::derive(Operation *op) {
  if (auto size = dyn_cast<tensor::DimOp>(op); size && size.getConstantIndex())
    return get(size.getSource(), *size.getConstantIndex());
  if (isa<arith::IndexCastOp, arith::IndexCastUIOp>(op))
    return get(op->getOperand(0));
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return derive(apply.getAffineMap().getResult(0), apply);
  if (isa<arith::AddIOp>(op))
    return add(get(op->getOperand(0)), get(op->getOperand(1)));
  if (isa<arith::MulIOp>(op))
    return multiply(get(op->getOperand(0)), get(op->getOperand(1)));
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp>(op))
    return divide(get(op->getOperand(0)), get(op->getOperand(1)));
  return std::nullopt;
}

KnownSize Sizes::deriveSize(OpResult tensor, int64_t dimension) {
  return llvm::TypeSwitch<Operation *, KnownSize>(tensor.getOwner())
      .Case([&](DestinationStyleOpInterface op) {
        return get(op.getTiedOpOperand(tensor)->get(), dimension);
      })
      .Case(
          [&](tensor::EmptyOp op) { return get(op.getDynamicSize(dimension)); })
      .Case([&](tensor::CastOp op) { return get(op.getSource(), dimension); })
      .Case([&](tensor::ExpandShapeOp op) {
        return get(op.getMixedOutputShape()[dimension]);
      })
      .Case([&](tensor::CollapseShapeOp op) {
        KnownSize size = Product();
        SmallVector<ReassociationIndices> groups = op.getReassociationIndices();
        for (int64_t i : groups[dimension])
          size = multiply(size, get(op.getSrc(), i));
        return size;
      })
      .Case([&](tensor::ExtractSliceOp op) {
        return op.getDroppedDims().any() ? std::nullopt
                                         : get(op.getMixedSizes()[dimension]);
      })
      .Case([&](tensor::ConcatOp op) {
        bool isJoined = static_cast<int64_t>(op.getDim()) == dimension;
        KnownSize size = isJoined ? KnownSize(Product{0}) : std::nullopt;
        for (Value input : op.getInputs())
          if (isJoined)
            size = add(size, get(input, dimension));
          else if (!size)
            size = get(input, dimension);
        return size;
      })
      .Case([&](tensor::PadOp op) {
        return op.getPaddedDims()[dimension] ? std::nullopt
                                             : get(op.getSource(), dimension);
      })
      .Case([&](PutOp op) { return get(op.getDest(), dimension); })
      .Default([&](Operation *op) {
        return op->hasTrait<OpTrait::Elementwise>() && op->getNumOperands() > 0
                   ? get(op->getOperands().back(), dimension)
                   : std::nullopt;
      });
}

void Sizes::record(Operation *op) {
  for (OpResult result : op->getResults())
    if (auto type = dyn_cast<RankedTensorType>(result.getType()))
      for (int64_t i = 0; i < type.getRank(); ++i)
        if (KnownSize size =
                type.isDynamicDim(i) ? deriveSize(result, i) : std::nullopt)
          tensors[{result, i}] = *size;
}

/// Builds `size` in one canonical form, so that CSE merges equal sizes.
Value Sizes::build(const Product &size, Type type, Operation *before) {
  KernelBuilder b(before);
  Int product = b.index(1);
  for (unsigned number : size.factors) {
    const SizeFactor &factor = factors[number];
    Int own =
        factor.argument ? b.dim(factor.argument, factor.dimension) : b.index(0);
    for (const Product &term : factor.terms)
      own = own + build(term, b.getIndexType(), before);
    product = product * own;
  }
  Value value = product * size.coefficient;
  if (!type.isIndex())
    value = b.createOrFold<arith::IndexCastOp>(type, value);
  scalars[value] = size;
  return value;
}

/// Pairs runs of the dimensions `from` with runs of `to` that have as many
/// elements, making each run as short as is known to be right.
static std::array<SmallVector<ReassociationIndices>, 2>
groupDimensions(ArrayRef<KnownSize> from, ArrayRef<KnownSize> to) {
  std::array<SmallVector<ReassociationIndices>, 2> groups;
  std::array<ArrayRef<KnownSize>, 2> sizes{from, to};
  std::array<size_t, 2> next{0, 0};
  std::array<KnownSize, 2> counts;
  auto extend = [&](size_t side) {
    counts[side] = multiply(counts[side], sizes[side][next[side]]);
    groups[side].back().push_back(static_cast<int64_t>(next[side]++));
  };
  auto hasMore = [&](size_t side) { return next[side] < sizes[side].size(); };
  while (hasMore(0) && hasMore(1)) {
    for (size_t side : {0, 1}) {
      groups[side].emplace_back();
      counts[side] = Product();
      extend(side);
    }
    while ((!counts[0] || !(counts[0] == counts[1])) &&
           (hasMore(0) || hasMore(1))) {
      // Extend the run that has fewer elements so far.
      bool isToBehind = hasMore(1) && divide(counts[0], counts[1]);
      extend(isToBehind || !hasMore(0) ? 1 : 0);
    }
  }
  for (size_t side : {0, 1})
    while (hasMore(side) && !groups[side].empty())
      extend(side);
  return groups;
}

void Sizes::lowerReshape(tensor::ReshapeOp op) {
  auto from = dyn_cast<RankedTensorType>(op.getSource().getType()),
       to = dyn_cast<RankedTensorType>(op.getType());
  if (!from || !to || from.getRank() == 0 || to.getRank() == 0)
    return;
  KernelBuilder b(op);
  SmallVector<OpFoldResult> shape;
  for (auto [i, size] : llvm::enumerate(to.getShape())) {
    shape.push_back(b.getIndexAttr(size));
    if (ShapedType::isStatic(size))
      continue;
    Value given = b.createOrFold<tensor::ExtractOp>(
        op.getShape(), Value(b.index(static_cast<int64_t>(i))));
    KnownSize known = get(given);
    shape.back() = known ? build(*known, b.getIndexType(), op)
                         : getValueOrCreateCastToIndexLike(
                               b, b.getLoc(), b.getIndexType(), given);
  }
  // Trailing dimensions that are known to be equal stay as they are.
  int64_t kept = 0;
  while (kept + 1 < std::min(from.getRank(), to.getRank())) {
    KnownSize size = get(op.getSource(), from.getRank() - 1 - kept);
    if (!size || !(size == get(shape[to.getRank() - 1 - kept])))
      break;
    ++kept;
  }
  auto [merged, split] = groupDimensions(
      llvm::map_to_vector(llvm::seq(from.getRank() - kept),
                          [&](int64_t i) { return get(op.getSource(), i); }),
      llvm::map_to_vector(ArrayRef(shape).drop_back(kept),
                          [&](OpFoldResult size) { return get(size); }));
  // Only this group can be of unknown size.
  auto last = static_cast<int64_t>(merged.size()) - 1;
  for (int64_t i = kept; i > 0; --i) {
    merged.push_back({from.getRank() - i});
    split.push_back({to.getRank() - i});
  }

  Value flat = op.getSource();
  if (static_cast<int64_t>(merged.size()) < from.getRank()) {
    flat = tensor::CollapseShapeOp::create(b, flat, merged);
    record(flat.getDefiningOp());
  }
  Int count = b.index(1);
  KnownSize known = Product();
  for (int64_t i : split[last]) {
    count = count * getValueOrCreateConstantIndexOp(b, b.getLoc(), shape[i]);
    known = multiply(known, get(shape[i]));
  }
  if (!known || !(known == get(flat, last)))
    b.require(count == b.dim(flat, last),
              "a reshape must keep the number of elements");
  if (RankedTensorType type =
          tensor::CollapseShapeOp::inferCollapsedType(to, split);
      type != flat.getType()) {
    flat = tensor::CastOp::create(b, type, flat);
    record(flat.getDefiningOp());
  }
  if (static_cast<int64_t>(split.size()) < to.getRank()) {
    flat = tensor::ExpandShapeOp::create(b, to, flat, split, shape);
    record(flat.getDefiningOp());
  }
  op.replaceAllUsesWith(flat);
}

/// The result of comparing two sizes, if it is the same for all their factors.
static std::optional<bool> compare(arith::CmpIOp op, const KnownSize &x,
                                   const KnownSize &y) {
  using Predicate = arith::CmpIPredicate;
  if (x && x == y)
    return arith::applyCmpPredicate(op.getPredicate(), APInt(1, 0),
                                    APInt(1, 0));
  if (x && isZeroInteger(op.getRhs()) &&
      llvm::is_contained({Predicate::sge, Predicate::slt}, op.getPredicate()))
    return op.getPredicate() == Predicate::sge;
  return std::nullopt;
}

/// The index by which `lookup` reads `dimension`, if that is all of a loop of
/// `op`. In case the size is 1, torch-mlir writes `size == 1 ? 0 : loop`.
std::optional<AffineExpr> Sizes::matchIndex(linalg::GenericOp op,
                                            tensor::ExtractOp lookup,
                                            int64_t dimension) const {
  Value index = lookup.getIndices()[dimension];
  KnownSize size = get(lookup.getTensor(), dimension);
  if (isZeroInteger(index) && size == Product())
    return getAffineConstantExpr(0, op.getContext());
  if (auto choice = index.getDefiningOp<arith::SelectOp>()) {
    auto test = choice.getCondition().getDefiningOp<arith::CmpIOp>();
    if (!test || test.getPredicate() != arith::CmpIPredicate::eq ||
        !isOneInteger(test.getRhs()) || !(get(test.getLhs()) == size) ||
        !isZeroInteger(choice.getTrueValue()))
      return std::nullopt;
    index = choice.getFalseValue();
  }
  auto loop = index.getDefiningOp<linalg::IndexOp>();
  if (!loop || !size ||
      !(size == get(op.getOutputs()[0], static_cast<int64_t>(loop.getDim()))))
    return std::nullopt;
  return getAffineDimExpr(loop.getDim(), op.getContext());
}

/// Turns each `tensor.extract` that only follows the loops of `op` into an
/// input.
void Sizes::raiseLookups(linalg::GenericOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (op->getNumResults() != 1 || !maps.back().isIdentity())
    return;
  for (auto lookup :
       llvm::to_vector(op.getBody()->getOps<tensor::ExtractOp>())) {
    SmallVector<AffineExpr> indices;
    for (int64_t i = 0; i < lookup.getTensor().getType().getRank(); ++i)
      if (std::optional<AffineExpr> index = matchIndex(op, lookup, i))
        indices.push_back(*index);
    if (indices.size() < lookup.getIndices().size() ||
        lookup.getTensor().getParentBlock() == op.getBody())
      continue;
    unsigned position = op.getNumDpsInputs();
    op.getInputsMutable().append(lookup.getTensor());
    maps.insert(maps.begin() + position,
                AffineMap::get(op.getNumLoops(), 0, indices, op.getContext()));
    op.setIndexingMapsAttr(Builder(op).getAffineMapArrayAttr(maps));
    lookup.replaceAllUsesWith(op.getBody()->insertArgument(
        position, lookup.getType(), lookup.getLoc()));
  }
  IRRewriter rewriter(op);
  eraseDeadOps(rewriter, op);
}

/// Records which dimension of which argument each dynamic size of a result
/// equals. Later rewrites compute such sizes in ways that no longer show it.
void Sizes::describeResults(func::ReturnOp op) {
  auto function = op->getParentOfType<func::FuncOp>();
  for (auto [position, result] : llvm::enumerate(op.getOperands())) {
    auto type = dyn_cast<RankedTensorType>(result.getType());
    if (!type || type.hasStaticShape() || !function.getBody().hasOneBlock())
      continue;
    SmallVector<int64_t> sources;
    for (int64_t i = 0; i < type.getRank(); ++i) {
      KnownSize size = get(result, i);
      if (!type.isDynamicDim(i) || !size || size->coefficient != 1 ||
          size->factors.size() != 1)
        continue;
      if (const SizeFactor &own = factors[size->factors.front()]; own.argument)
        sources.append(
            {cast<BlockArgument>(own.argument).getArgNumber(), own.dimension});
    }
    if (sources.size() == 2 * type.getNumDynamicDims())
      function.setResultAttr(position, kResultAttrName,
                             Builder(op).getDenseI64ArrayAttr(sources));
  }
}

void Sizes::simplify(Operation *op) {
  if (auto generic = dyn_cast<linalg::GenericOp>(op))
    raiseLookups(generic);

  if (auto reshape = dyn_cast<tensor::ReshapeOp>(op))
    return lowerReshape(reshape);
  record(op);
  if (op->getNumResults() != 1 || !op->getResult(0).getType().isIntOrIndex() ||
      matchPattern(op, m_Constant()))
    return;
  Value result = op->getResult(0);
  Type type = result.getType();
  KernelBuilder b(op);
  if (KnownSize size =
          type.isIndex() || type.isInteger(64) ? derive(op) : std::nullopt)
    return result.replaceAllUsesWith(build(*size, type, op));
  if (auto test = dyn_cast<arith::CmpIOp>(op))
    if (std::optional<bool> holds =
            compare(test, get(test.getLhs()), get(test.getRhs())))
      return result.replaceAllUsesWith(b.constant(type, *holds ? -1 : 0));
  SmallVector<Value> folded;
  if (isa_and_present<arith::ArithDialect>(op->getDialect()) &&
      succeeded(b.tryFold(op, folded)) && !folded.empty())
    result.replaceAllUsesWith(folded.front());
}

void gemm::simplifyShapes(Operation *any, bool describesResults) {
  auto function = cast<FunctionOpInterface>(any);
  if (function.isExternal() || isa<gpu::GPUFuncOp>(any))
    return;
  Sizes sizes(function);
  // Replaced ops stay until CSE, so that no new value takes a recorded address.
  for (Operation *op : llvm::filter_to_vector(
           collect<Operation *>(function), [](Operation *op) {
             return !op->getParentOfType<linalg::LinalgOp>() &&
                    !getUserKernel(op) && !op->getParentOfType<KernelOp>();
           }))
    sizes.simplify(op);
  if (describesResults)
    function.walk([&](func::ReturnOp exit) { sizes.describeResults(exit); });
}
