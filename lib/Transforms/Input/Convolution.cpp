//===- Convolution.cpp - A convolution becomes a contraction --------------===//
//
// The rows of the product are the output pixels of the whole batch, its columns
// the features, and its sum runs over the filter's taps and the channels.
//
//===----------------------------------------------------------------------===//

#include "ConvolutionGroups.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/ConvolutionLoops.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
class Rewriter {
public:
  Rewriter(RewriterBase &rewriter, linalg::LinalgOp op)
      : rewriter(rewriter), op(op), loops(*ConvolutionLoops::match(op)), b(op),
        image(op->getOperand(0)), init(op->getOperand(2)),
        low(loops.taps.size()), high(low) {}

  void run();

private:
  bool skipPad();
  bool skipTranspose();
  Value collapse(Value whole);
  bool isPlainGemm();
  Value buildPatches();
  Value buildContraction(Value out);
  Value addInitial(Value sums);

  RewriterBase &rewriter;
  linalg::LinalgOp op;
  ConvolutionLoops loops;
  KernelBuilder b;
  Value image, init;
  SmallVector<int64_t> low, high;
  /// The result's size along each loop of `loops.getResultLoops()`.
  SmallVector<Value> sizes;
};
} // namespace

bool Rewriter::skipPad() {
  auto pad = image.getDefiningOp<tensor::PadOp>();
  Value filler = pad ? pad.getConstantPaddingValue() : nullptr;
  if (!filler || !isZeroIntegerOrFloat(filler))
    return false;
  ArrayRef<int64_t> spatial =
      ArrayRef(loops.order).drop_back().take_back(low.size());
  std::optional<SmallVector<int64_t>> before = getConstantIntValues(
                                          pad.getMixedLowPad()),
                                      after = getConstantIntValues(
                                          pad.getMixedHighPad());
  if (!before || !after || llvm::any_of(loops.order, [&](int64_t i) {
        int64_t x = (*before)[i], y = (*after)[i];
        return llvm::is_contained(spatial, i) ? x < 0 || y < 0
                                              : x != 0 || y != 0;
      }))
    return false;
  for (auto [i, dimension] : llvm::enumerate(spatial)) {
    low[i] += (*before)[dimension];
    high[i] += (*after)[dimension];
  }
  image = pad.getSource();
  return true;
}

bool Rewriter::skipTranspose() {
  if (auto reshape = image.getDefiningOp<tensor::CollapseShapeOp>())
    if (Value same = commuteWithTranspose(b, reshape))
      image = same;
  auto transpose = image.getDefiningOp<linalg::LinalgOp>();
  if (!onlyMovesElements(transpose, /*throughCasts=*/false) ||
      transpose->getNumResults() != 1 ||
      !llvm::all_of(transpose.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isPermutation(); }))
    return false;
  SmallVector<AffineMap> maps = transpose.getIndexingMapsArray();
  for (int64_t &dimension : loops.order)
    dimension = *maps[0].getResultPosition(maps[1].getResult(dimension));
  image = transpose->getOperand(0);
  return true;
}

/// The reassociation that merges the batch and the `spatial` dimensions after
/// it into one dimension, and keeps all others.
static SmallVector<ReassociationIndices> getGrouping(size_t spatial,
                                                     size_t rank) {
  SmallVector<ReassociationIndices> groups(rank - spatial);
  for (size_t i = 0; i < rank; ++i)
    groups[std::max(i, spatial) - spatial].push_back(static_cast<int64_t>(i));
  return groups;
}

Value Rewriter::collapse(Value whole) {
  auto groups =
      getGrouping(low.size(), cast<ShapedType>(whole.getType()).getRank());
  if (isa<TensorType>(whole.getType()))
    return tensor::CollapseShapeOp::create(b, whole, groups);
  return memref::CollapseShapeOp::create(b, whole, groups);
}

bool Rewriter::isPlainGemm() {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  for (auto [i, tap] : llvm::enumerate(loops.taps))
    if (ranges[tap] != 1 || loops.strides[i] != 1 || low[i] != 0 ||
        high[i] != 0 ||
        ranges[loops.outputs[i]] !=
            cast<ShapedType>(image.getType()).getDimSize(i + 1))
      return false;
  return loops.groups.empty() && llvm::is_sorted(loops.order) &&
         getBufferType(image).getLayout().isIdentity();
}

Value Rewriter::buildPatches() {
  SmallVector<Value> sides = applyPermutation(b.dims(image), loops.order);
  size_t batch = loops.groups.size();
  SmallVector<int64_t> shape, ranges = op.getStaticLoopRanges();
  auto addSide = [&](Value size) {
    shape.push_back(getConstantIntValue(size).value_or(ShapedType::kDynamic));
  };
  llvm::for_each(ArrayRef(sides).take_front(batch), addSide);
  Int pixels = b(sides[batch]);
  for (auto [i, tap] : llvm::enumerate(loops.taps)) {
    Int outputs = b(sizes[i + 1]), side = b(sides[batch + 1 + i]);
    int64_t reach = (ranges[tap] - 1) * loops.dilations[i];
    b.require((outputs * loops.strides[i] + reach <
               side + (low[i] + high[i] + loops.strides[i])) |
                  (outputs == 0),
              "the image is too small for the result");
    b.require(b.index(0) < side, "the image must have some pixels");
    shape.push_back(ranges[tap]);
    pixels = pixels * outputs;
  }
  addSide(pixels);
  addSide(sides.back());

  ShapedType type = reshapeType(image, shape, getElementTypeOrSelf(image));
  Value view = image;
  if (isa<MemRefType>(type)) {
    view = b.arrange(image, loops.order);
  } else if (!llvm::is_sorted(loops.order)) {
    Value empty = tensor::EmptyOp::create(b, getAsOpFoldResult(sides),
                                          type.getElementType());
    view = linalg::TransposeOp::create(b, image, empty, loops.order)
               .getResult()[0];
  }
  return PatchesOp::create(b, type, view, ArrayRef(sizes).slice(1, low.size()),
                           loops.strides, loops.dilations, low, high);
}

/// Adds `x` to `sum`, in the type of `sum`.
static Value add(KernelBuilder &b, Value sum, Value x) {
  x = convertScalarToDtype(b, b.getLoc(), x, sum.getType(),
                           /*isUnsignedCast=*/false);
  return isa<FloatType>(sum.getType()) ? Value(arith::AddFOp::create(b, sum, x))
                                       : b(sum) + x;
}

/// Builds the contraction that accumulates into `out`. Returns its result
/// tensor, or `out` itself if that is a buffer.
Value Rewriter::buildContraction(Value out) {
  bool isPlain = isPlainGemm();
  for (size_t i = 0; isPlain && i <= low.size(); ++i)
    b.require(b.dim(image, static_cast<int64_t>(i)) == sizes[i],
              "the operands' sizes disagree");
  Value a = isPlain ? collapse(image) : buildPatches();

  // Renumber the loops for the contraction. The batch loop now runs over all
  // output pixels, so the loops over output positions disappear.
  SmallVector<AffineExpr> renamed(op.getNumLoops(), b.getAffineConstantExpr(0));
  SmallVector<utils::IteratorType> kinds;
  auto name = [&](ArrayRef<int> old) {
    return llvm::map_to_vector(old, [&](int loop) {
      if (!isa<AffineDimExpr>(renamed[loop])) {
        renamed[loop] = b.getAffineDimExpr(kinds.size());
        kinds.push_back(op.getIteratorTypesArray()[loop]);
      }
      return renamed[loop];
    });
  };
  SmallVector<int> ofOut{loops.batch}, ofA = loops.groups;
  ofOut.append(loops.groups);
  ofOut.push_back(loops.feature);
  if (!isPlain)
    ofA.append(loops.taps);
  ofA.append({loops.batch, loops.channel});
  SmallVector<AffineExpr> outIndices = name(ofOut), aIndices = name(ofA);
  AffineMap maps[] = {
      AffineMap::get(kinds.size(), 0, aIndices, b.getContext()),
      op.getIndexingMapsArray()[1].replaceDimsAndSymbols(renamed, {},
                                                         kinds.size(), 0),
      AffineMap::get(kinds.size(), 0, outIndices, b.getContext())};

  auto contraction = linalg::GenericOp::create(
      b, TypeRange(ValueRange(out)).take_front(op->getNumResults()),
      ValueRange{a, op->getOperand(1)}, out, maps, kinds,
      [](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        Type type = args[2].getType();
        Value x = convertScalarToDtype(body, loc, args[0], type,
                                       /*isUnsignedCast=*/false);
        Value y = convertScalarToDtype(body, loc, args[1], type,
                                       /*isUnsignedCast=*/false);
        Value product = isa<FloatType>(type)
                            ? Value(arith::MulFOp::create(body, x, y))
                            : body(x) * y;
        linalg::YieldOp::create(body, add(body, args[2], product));
      });
  return op->getNumResults() ? contraction.getResult(0) : out;
}

/// Converts the contraction's result `flat` to the convolution's shape, layout
/// and element type, and adds the convolution's initial value.
Value Rewriter::addInitial(Value flat) {
  SmallVector<int> order = loops.getResultLoops();
  SmallVector<OpFoldResult> mixed = getAsOpFoldResult(sizes);
  ShapedType type = reshapeType(flat, decomposeMixedValues(mixed).first,
                                getElementTypeOrSelf(flat));
  auto groups = getGrouping(low.size(), order.size());
  bool isTensor = isa<TensorType>(type);
  Value sums =
      isTensor
          ? Value(tensor::ExpandShapeOp::create(b, type, flat, groups, mixed))
          : memref::ExpandShapeOp::create(b, type, flat, groups, mixed);

  SmallVector<unsigned> positions;
  for (AffineExpr index : op.getIndexingMapsArray()[2].getResults())
    positions.push_back(
        llvm::find(order, cast<AffineDimExpr>(index).getPosition()) -
        order.begin());
  AffineMap stored = AffineMap::getMultiDimMapWithTargets(
      order.size(), positions, b.getContext());
  auto fill = init.getDefiningOp<linalg::FillOp>();
  bool isZero = fill && isZeroIntegerOrFloat(fill.getInputs()[0]);
  if (isZero && stored.isIdentity() && type == init.getType())
    return sums;

  // A tensor is finished channels-last and then transposed, so that the
  // epilogue can fuse everything up to the transpose.
  Value out =
      isTensor ? tensor::EmptyOp::create(b, mixed, getElementTypeOrSelf(init))
               : init;
  AffineMap identity = b.getMultiDimIdentityMap(order.size());
  SmallVector<Value> inputs{sums};
  SmallVector<AffineMap> maps{identity, isTensor ? identity : stored};
  if (!isZero) {
    inputs.push_back(init);
    maps.insert(maps.begin() + 1, stored);
  }
  auto last = linalg::GenericOp::create(
      b, TypeRange(ValueRange(out)).take_front(isTensor), inputs, out, maps,
      SmallVector<utils::IteratorType>(order.size(),
                                       utils::IteratorType::parallel),
      [&](OpBuilder &inner, Location loc, ValueRange args) {
        KernelBuilder body(loc, inner);
        Value sum = isZero ? args[0] : add(body, args[0], args[1]);
        linalg::YieldOp::create(
            body, convertScalarToDtype(body, loc, sum, args.back().getType(),
                                       /*isUnsignedCast=*/false));
      });
  if (!isTensor)
    return nullptr;
  Value result = last.getResult(0);
  if (!stored.isIdentity())
    result = buildTranspose(b, result, llvm::to_vector_of<int64_t>(positions));
  return b.createOrFold<tensor::CastOp>(init.getType(), result);
}

void Rewriter::run() {
  while (skipPad() || skipTranspose())
    ;
  // Take the sizes from the destination behind the initial value, so that a
  // fused fill or broadcast is left without users.
  Value shape = init;
  while (auto producer = shape.getDefiningOp<DestinationStyleOpInterface>())
    shape = producer.getTiedOpOperand(cast<OpResult>(shape))->get();
  SmallVector<int64_t> positions;
  for (int loop : loops.getResultLoops()) {
    positions.push_back(*op.getIndexingMapsArray()[2].getResultPosition(
        b.getAffineDimExpr(loop)));
    sizes.push_back(b.dim(shape, positions.back()));
  }

  auto buffer = dyn_cast<MemRefType>(init.getType());
  if (buffer && buffer.getLayout().isIdentity() && llvm::is_sorted(positions)) {
    Value out = collapse(init);
    linalg::FillOp fill = findFill(op, init);
    buildContraction(out);
    if (fill) {
      rewriter.moveOpBefore(fill, op->getPrevNode());
      fill.getOutputsMutable().assign(out);
    }
    // Flatten later elementwise users too, because they can be fused into the
    // epilogue only on the flat shape.
    for (Operation *user :
         SetVector<Operation *>(llvm::from_range, init.getUsers()))
      if (user->getBlock() == op->getBlock() && op->isBeforeInBlock(user))
        std::ignore = flatten(rewriter, user, init,
                              getGrouping(low.size(), sizes.size()));
    return rewriter.eraseOp(op);
  }

  Int pixels = b(sizes[0]);
  for (Value size : ArrayRef(sizes).slice(1, low.size()))
    pixels = pixels * size;
  SmallVector<OpFoldResult> flat =
      getAsOpFoldResult(ArrayRef(sizes).drop_front(low.size()));
  flat[0] = getAsOpFoldResult(pixels);
  Type wide = isa<FloatType>(getElementTypeOrSelf(init)) ? Type(b.getF32Type())
                                                         : b.getI32Type();
  Value sums = buffer ? Value(memref::AllocOp::create(b, flat, wide))
                      : tensor::EmptyOp::create(b, flat, wide);
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(wide));
  auto fill = linalg::FillOp::create(b, zero, sums);
  Value result =
      addInitial(buildContraction(buffer ? sums : fill.getResult(0)));
  if (result)
    rewriter.replaceAllUsesWith(op->getResult(0), result);
  eraseWithProducers(rewriter, op);
  if (auto transpose =
          result ? result.getDefiningOp<linalg::TransposeOp>() : nullptr)
    sinkTranspose(rewriter, transpose);
}

void gemm::convolutionToContraction(RewriterBase &rewriter,
                                    linalg::LinalgOp op) {
  if (!ConvolutionLoops::match(op)->groups.empty())
    exposeGroups(rewriter, op);
  Rewriter(rewriter, op).run();
}
