//===- Quantized.cpp - Puts quantised weights in normal form --------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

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
