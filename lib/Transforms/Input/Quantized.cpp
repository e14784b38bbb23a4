//===- Quantized.cpp - Puts quantised weights in normal form --------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// The bytes that hold a tensor of `codes` in pairs, or null if it is not one
/// of 4-bit numbers in rows of a static and even length.
static RankedTensorType getPackedType(Type codes) {
  auto type = dyn_cast<RankedTensorType>(codes);
  if (!type ||
      !(type.getElementType().isSignlessInteger(4) ||
        isa<Float4E2M1FNType>(type.getElementType())) ||
      type.getRank() == 0 || type.isDynamicDim(type.getRank() - 1) ||
      type.getShape().back() % 2 != 0)
    return {};
  SmallVector<int64_t> shape(type.getShape());
  shape.back() /= 2;
  return type.clone(shape, IntegerType::get(type.getContext(), 8));
}

static void packArguments(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    Type type = argument.getType(), packed = getPackedType(type);
    if (!packed)
      continue;
    KernelBuilder b(&function.front().front());
    argument.setType(packed);
    auto unpack = UnpackOp::create(b, type, argument);
    argument.replaceAllUsesExcept(unpack, unpack);
    function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                       function.getResultTypes()));
  }
}

/// The bytes of the result of `op`, if that is a constant of fp4 numbers or a
/// view of unpacked ones that splits no byte. Otherwise null.
static Value buildPacked(Operation *op, RankedTensorType packed) {
  KernelBuilder b(op);
  if (DenseFPElementsAttr numbers; matchPattern(op, m_Constant(&numbers))) {
    SmallVector<uint8_t> bytes(packed.getNumElements());
    for (auto [i, number] : llvm::enumerate(numbers))
      bytes[i / 2] |= number.bitcastToAPInt().getZExtValue() << i % 2 * 4;
    return arith::ConstantOp::create(
        b, DenseElementsAttr::get(packed, ArrayRef(bytes)));
  }
  auto unpack = op->getNumOperands() == 0
                    ? nullptr
                    : op->getOperand(0).getDefiningOp<UnpackOp>();
  if (!unpack || unpack.getInterleaved())
    return {};
  Value bytes = unpack.getSource();
  if (auto merge = dyn_cast<tensor::CollapseShapeOp>(op))
    return tensor::CollapseShapeOp::create(b, packed, bytes,
                                           merge.getReassociationIndices());
  if (auto split = dyn_cast<tensor::ExpandShapeOp>(op)) {
    SmallVector<OpFoldResult> sizes = split.getMixedOutputShape();
    sizes.back() = b.getIndexAttr(packed.getShape().back());
    return tensor::ExpandShapeOp::create(
        b, packed, bytes, split.getReassociationIndices(), sizes);
  }
  auto slice = dyn_cast<tensor::ExtractSliceOp>(op);
  if (!slice || slice.getStaticStrides().back() != 1 ||
      slice.getStaticOffsets().back() < 0 ||
      slice.getStaticOffsets().back() % 2 != 0 ||
      slice.getStaticSizes().back() != 2 * packed.getShape().back())
    return {};
  SmallVector<OpFoldResult> offsets = slice.getMixedOffsets(),
                            sizes = slice.getMixedSizes();
  offsets.back() = b.getIndexAttr(slice.getStaticOffsets().back() / 2);
  sizes.back() = b.getIndexAttr(packed.getShape().back());
  return tensor::ExtractSliceOp::create(b, packed, bytes, offsets, sizes,
                                        slice.getMixedStrides());
}

void gemm::unpackLate(RewriterBase &rewriter, Operation *root) {
  root->walk([&](Operation *op) {
    RankedTensorType packed = op->getNumResults() == 1
                                  ? getPackedType(op->getResult(0).getType())
                                  : nullptr;
    if (Value bytes = packed ? buildPacked(op, packed) : nullptr) {
      KernelBuilder b(op);
      rewriter.replaceOp(
          op, UnpackOp::create(b, op->getResult(0).getType(), bytes));
    }
  });
}

/// Front ends dequantise a tensor of shape n x groups x group size, and then
/// collapse it to n x k. This rewrite collapses the codes first, and indexes
/// the scales by `k floordiv group size`, which is the form that
/// `matchDecoding` takes.
static void flattenGroups(RewriterBase &rewriter,
                          tensor::CollapseShapeOp merge) {
  auto op = merge.getSrc().getDefiningOp<linalg::GenericOp>();
  SmallVector<ReassociationIndices> groups = merge.getReassociationIndices();
  if (!op || op.getNumResults() != 1 || op.getNumLoops() != 3 ||
      !merge.getSrcType().hasStaticShape() || groups.size() != 2 ||
      groups[1].size() != 2 || !op.getIndexingMapsArray().back().isIdentity() ||
      op.getNumDpsInputs() == 0 || !op.getIndexingMapsArray()[0].isIdentity() ||
      !hasDecodableBody(op, 0) ||
      llvm::any_of(ArrayRef(op.getIndexingMapsArray()).drop_front().drop_back(),
                   [](AffineMap map) { return map.isFunctionOfDim(2); }))
    return;

  KernelBuilder b(merge);
  SmallVector<Value> inputs(op.getInputs());
  auto unpack = inputs[0].getDefiningOp<UnpackOp>();
  inputs[0] = tensor::CollapseShapeOp::create(
      b, unpack ? unpack.getSource() : inputs[0], groups);
  if (unpack)
    inputs[0] = UnpackOp::create(b, merge.getType().clone(b.getI4Type()),
                                 inputs[0], unpack.getInterleaved());
  AffineExpr n = b.getAffineDimExpr(0), k = b.getAffineDimExpr(1);
  SmallVector<AffineMap> maps =
      llvm::map_to_vector(op.getIndexingMapsArray(), [&](AffineMap map) {
        return map.isIdentity()
                   ? b.getMultiDimIdentityMap(2)
                   : map.replaceDimsAndSymbols(
                         {n, k.floorDiv(merge.getSrcType().getDimSize(2)), k},
                         {}, 2, 0);
      });
  Value empty = tensor::EmptyOp::create(b, merge.getType(), ValueRange());
  auto flat = linalg::GenericOp::create(
      b, merge.getType(), inputs, empty, maps,
      SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel));
  rewriter.cloneRegionBefore(op.getRegion(), flat.getRegion(),
                             flat.getRegion().end());
  rewriter.replaceAllUsesWith(merge, flat.getResult(0));
  eraseWithProducers(rewriter, merge);
}

/// The block size along each dimension of the scales of `op`, if `op` does what
/// a `gemm.scale` can, with an `arith.scaling_extf`.
static std::optional<SmallVector<int64_t>> matchScaling(linalg::GenericOp op) {
  Block &body = *op.getBody();
  auto scaling = dyn_cast<arith::ScalingExtFOp>(body.front());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!scaling || !op.hasPureTensorSemantics() || maps.size() != 3 ||
      op.getNumResults() != 1 || op.getNumLoops() == 0 ||
      scaling.getIn() != body.getArgument(0) ||
      scaling.getScale() != body.getArgument(1) ||
      body.back().getOperand(0) != scaling.getResult() ||
      !maps[0].isIdentity() || !maps[2].isIdentity() ||
      maps[1].getNumResults() != op.getNumLoops() ||
      !isa<Float8E4M3FNType, Float8E5M2Type, Float4E2M1FNType>(
          scaling.getIn().getType()) ||
      !isa<Float8E8M0FNUType>(scaling.getScale().getType()) ||
      !isa<Float32Type, Float16Type, BFloat16Type>(scaling.getType()) ||
      op.getInputs()[0].getType() !=
          cast<ShapedType>(op.getType(0)).clone(scaling.getIn().getType()))
    return std::nullopt;
  SmallVector<int64_t> block;
  for (auto [i, index] : llvm::enumerate(maps[1].getResults())) {
    auto division = dyn_cast<AffineBinaryOpExpr>(index);
    auto size =
        division ? dyn_cast<AffineConstantExpr>(division.getRHS()) : nullptr;
    block.push_back(size ? std::max<int64_t>(size.getValue(), 1) : 1);
    int64_t whole = op.getShape(op.getDpsInputOperand(0))[i],
            blocks = op.getShape(op.getDpsInputOperand(1))[i];
    if (index != getAffineDimExpr(i, op.getContext()).floorDiv(block.back()) ||
        (ShapedType::isStaticShape({whole, blocks}) &&
         llvm::divideCeilSigned(whole, block.back()) != blocks))
      return std::nullopt;
  }
  return block;
}

static void recognizeScaling(RewriterBase &rewriter, Operation *root) {
  for (linalg::GenericOp op : collect<linalg::GenericOp>(root)) {
    std::optional<SmallVector<int64_t>> block = matchScaling(op);
    if (!block || llvm::none_of(op->getUsers(), [](Operation *user) {
          return isContraction(user) || onlyMovesElements(user, true);
        }))
      continue;
    KernelBuilder b(op);
    rewriter.replaceOp(op, ScaleOp::create(b, op.getType(0), op.getInputs()[0],
                                           op.getInputs()[1], *block));
  }
}

/// Whether `weights` reach a contraction whose other operand has 16 bits. No
/// MMA takes that mix, so the kernel should decode the weights in registers.
static bool meetsWideOperand(Value weights) {
  return llvm::any_of(weights.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<ByGroupOp>(user) || onlyMovesElements(user, /*throughCasts=*/false))
      return meetsWideOperand(user->getResult(0));
    if (!isContraction(user) || use.getOperandNumber() > 1)
      return false;
    Value other = user->getOperand(1 - use.getOperandNumber());
    while (isa_and_present<ByGroupOp>(other.getDefiningOp()) ||
           onlyMovesElements(other.getDefiningOp(), /*throughCasts=*/false))
      other = other.getDefiningOp()->getOperand(0);
    return !other.getDefiningOp<ScaleOp>() &&
           getElementBytes(cast<ShapedType>(other.getType())) == 2;
  });
}

/// Writes `op` as the `linalg.generic` that `matchDecoding` takes.
static void scaleToDecoding(RewriterBase &rewriter, ScaleOp op) {
  KernelBuilder b(op);
  Type result = op.getType().getElementType(),
       scale = op.getScales().getType().getElementType();
  // An 8-bit scale and a code are exact in the result's type, if it has their
  // range.
  bool isExact = isa<Float8E4M3FNType>(scale) ||
                 (isa<Float8E8M0FNUType>(scale) && result.isBF16());
  Type wide = isExact ? result : b.getF32Type();
  SmallVector<AffineExpr> blocks;
  for (auto [i, size] : llvm::enumerate(op.getBlock()))
    blocks.push_back(b.getAffineDimExpr(i).floorDiv(size));
  AffineMap each = b.getMultiDimIdentityMap(blocks.size());
  Value empty = tensor::EmptyOp::create(b, op.getType(), ValueRange());
  rewriter.replaceOp(
      op, linalg::GenericOp::create(
              b, op.getType(), op->getOperands(), empty,
              ArrayRef{each,
                       AffineMap::get(blocks.size(), 0, blocks, b.getContext()),
                       each},
              SmallVector<utils::IteratorType>(blocks.size(),
                                               utils::IteratorType::parallel),
              [&](OpBuilder &inner, Location loc, ValueRange elements) {
                KernelBuilder body(loc, inner);
                Value factor = elements[1];
                if (scale != wide)
                  factor = math::AbsFOp::create(
                      body, Value(arith::ExtFOp::create(body, wide, factor)));
                Value weight = arith::MulFOp::create(
                    body, arith::ExtFOp::create(body, wide, elements[0]),
                    factor);
                if (wide != result)
                  weight = arith::TruncFOp::create(body, result, weight);
                linalg::YieldOp::create(body, weight);
              }));
}

void gemm::prepareQuantized(RewriterBase &rewriter, Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op);
      function && function.isPublic() && !function.isExternal())
    packArguments(function);
  recognizeScaling(rewriter, op);
  for (ScaleOp scale : collect<ScaleOp>(op))
    if (scale.getType().hasStaticShape() &&
        scale.getScales().getType().hasStaticShape() &&
        getElementBytes(scale.getType()) == 2 && meetsWideOperand(scale))
      scaleToDecoding(rewriter, scale);
  auto feedsContraction = [](tensor::CollapseShapeOp merge) {
    return llvm::any_of(merge->getUsers(), isContraction);
  };
  for (tensor::CollapseShapeOp merge : llvm::filter_to_vector(
           collect<tensor::CollapseShapeOp>(op), feedsContraction))
    flattenGroups(rewriter, merge);
}
