//===- Quantized.cpp - Puts quantised weights in normal form --------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

static void packArguments(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type || !(type.getElementType().isSignlessInteger(4) || isa<Float4E2M1FNType>(type.getElementType())) ||
        type.getRank() == 0 || type.isDynamicDim(type.getRank() - 1) ||
        type.getShape().back() % 2 != 0)
      continue;
    KernelBuilder b(&function.front().front());
    SmallVector<int64_t> shape(type.getShape());
    shape.back() /= 2;
    argument.setType(type.clone(shape, b.getI8Type()));
    auto unpack = UnpackOp::create(b, type, argument);
    argument.replaceAllUsesExcept(unpack, unpack);
    function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                       function.getResultTypes()));
  }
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

void gemm::prepareQuantized(RewriterBase &rewriter, Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op);
      function && function.isPublic() && !function.isExternal())
    packArguments(function);
  recognizeScaling(rewriter, op);
  auto feedsContraction = [](tensor::CollapseShapeOp merge) {
    return llvm::any_of(merge->getUsers(), isContraction);
  };
  for (tensor::CollapseShapeOp merge : llvm::filter_to_vector(
           collect<tensor::CollapseShapeOp>(op), feedsContraction))
    flattenGroups(rewriter, merge);
}
