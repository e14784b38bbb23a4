//===- Quantized.cpp - Recognises weights that are dequantised ------------===//

#include "Sources.h"
#include "Utils.h"
#include "gemm/IR/Decoder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// An instruction takes this much of k, with one scale.
constexpr int64_t kShortestGroup = 16;

/// `operand` under the names `loops`, if each index is `loop floordiv block`.
static std::optional<BlockScales> getBlocked(OpOperand &operand,
                                             ArrayRef<int> loops) {
  if (!isa<RankedTensorType>(operand.get().getType()) ||
      !isDense(operand.get().getType()))
    return std::nullopt;
  BlockScales blocked{{operand.get(), {}}, {}};
  for (AffineExpr index : cast<linalg::LinalgOp>(operand.getOwner())
                              .getMatchingIndexingMap(&operand)
                              .getResults()) {
    blocked.block.push_back(1);
    if (auto division = dyn_cast<AffineBinaryOpExpr>(index);
        division && index.getKind() == AffineExprKind::FloorDiv &&
        isa<AffineConstantExpr>(division.getRHS())) {
      blocked.block.back() =
          cast<AffineConstantExpr>(division.getRHS()).getValue();
      index = division.getLHS();
    }
    auto loop = dyn_cast<AffineDimExpr>(index);
    if ((!loop && index != 0) ||
        (loop && blocked.uses(loops[loop.getPosition()])))
      return std::nullopt;
    blocked.loops.push_back(loop ? loops[loop.getPosition()] : kNoLoop);
  }
  return blocked;
}

/// Whether the body of `op` can be decoded, with the input `position` as codes.
static bool hasDecodableBody(linalg::GenericOp op, unsigned position) {
  return !op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)) &&
         canDecode(*op.getBody(), position);
}

std::optional<Decoding> gemm::matchDecoding(const Contraction &c) {
  auto op = c.b.value.getDefiningOp<linalg::GenericOp>();
  Type type = c.b.getType().getElementType();
  if (!op || op.getNumDpsInits() != 1 || op.getNumReductionLoops() != 0 ||
      c.groups || c.isAVirtual || c.b.scales ||
      !isa<Float16Type, BFloat16Type>(type) ||
      c.a.getType().getElementType() != type)
    return std::nullopt;
  std::optional<SmallVector<int>> loops =
      matchLoops(*op.getDpsInitOperand(0), c.b.loops);
  if (!loops)
    return std::nullopt;

  Decoding decoding{op, {}, 0, {}};
  for (OpOperand *input : op.getDpsInputOperands()) {
    std::optional<BlockScales> blocked = getBlocked(*input, *loops);
    if (!blocked)
      return std::nullopt;
    int64_t group = blocked->getBlock(c.k);
    if (!llvm::all_of(blocked->loops,
                      [&](int loop) {
                        return loop == c.k || blocked->getBlock(loop) == 1;
                      }) ||
        !blocked->uses(c.n))
      return std::nullopt;
    if (blocked->uses(c.k) && group == 1 && !decoding.codes.value) {
      decoding.codes = *blocked;
      decoding.position = input->getOperandNumber();
      continue;
    }
    Type element = blocked->getType().getElementType();
    if (!element.isIntOrFloat() ||
        !llvm::is_contained({8U, 16U, 32U}, element.getIntOrFloatBitWidth()) ||
        (blocked->uses(c.k) &&
         (group < kShortestGroup || !llvm::isPowerOf2_64(group))))
      return std::nullopt;
    decoding.sides.push_back(*blocked);
  }

  BlockScales &codes = decoding.codes;
  if (!codes.value || !hasDecodableBody(op, decoding.position))
    return std::nullopt;
  if (auto unpack = codes.value.getDefiningOp<UnpackOp>();
      unpack && codes.loops.back() == c.k) {
    codes.value = unpack.getSource();
    codes.block.back() = 2;
    decoding.isInterleaved = unpack.getInterleaved();
  }
  return codes.getType().getElementType().isInteger(8) ? std::optional(decoding)
                                                       : std::nullopt;
}

static void packArguments(func::FuncOp function) {
  for (BlockArgument argument : function.getArguments()) {
    auto type = dyn_cast<RankedTensorType>(argument.getType());
    if (!type || !type.getElementType().isSignlessInteger(4) ||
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

/// Front ends dequantise n x groups x size, and merge the last two afterwards.
/// This merges them first, and divides k to find a group.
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

void gemm::prepareQuantized(RewriterBase &rewriter, Operation *op) {
  if (auto function = dyn_cast<func::FuncOp>(op);
      function && function.isPublic() && !function.isExternal())
    packArguments(function);
  auto feedsContraction = [](tensor::CollapseShapeOp merge) {
    return llvm::any_of(merge->getUsers(), isContraction);
  };
  for (tensor::CollapseShapeOp merge : llvm::filter_to_vector(
           collect<tensor::CollapseShapeOp>(op), feedsContraction))
    flattenGroups(rewriter, merge);
}
