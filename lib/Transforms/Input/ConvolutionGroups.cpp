//===- ConvolutionGroups.cpp - The reshapes around a grouped convolution --===//
//
// Front ends split the channels into groups directly before a convolution, and
// merge them directly after it. Those reshapes would hide the padding, the
// layout and the epilogue from it, so they are moved outwards.
//
//===----------------------------------------------------------------------===//

#include "ConvolutionGroups.h"
#include "Transforms/Fusion/LoopSplitter.h"
#include "Transforms/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// The cuts that make `parts` of the tensor whose dimensions are its `groups`,
/// if they are static.
static std::optional<SmallVector<Cuts>>
findCuts(ShapedType parts, ArrayRef<ReassociationIndices> groups) {
  SmallVector<Cuts> cuts(groups.size());
  for (auto [own, group] : llvm::zip(cuts, groups)) {
    int64_t unit = 1;
    for (int64_t i : llvm::reverse(ArrayRef(group).drop_front())) {
      int64_t size = parts.getDimSize(i);
      unit *= size;
      if (size <= 0 || !own.insert(unit).second)
        return std::nullopt;
    }
  }
  return cuts;
}

/// If `value` is an expansion, moves it above a pad, a transpose or a
/// broadcast.
static Value hoistExpansion(KernelBuilder &b, Value value) {
  auto reshape = value.getDefiningOp<tensor::ExpandShapeOp>();
  if (!reshape)
    return value;
  SmallVector<ReassociationIndices> groups = reshape.getReassociationIndices();
  std::optional<SmallVector<Cuts>> cuts = findCuts(reshape.getType(), groups);
  if (!cuts)
    return value;
  auto pad = reshape.getSrc().getDefiningOp<tensor::PadOp>();
  if (!pad)
    return b.createOrFold<tensor::CastOp>(
        value.getType(), buildSplit(b, reshape.getSrc(), *cuts));
  Value filler = pad.getConstantPaddingValue();
  if (!filler || pad->isAncestor(filler.getParentBlock()->getParentOp()))
    return value;
  SmallVector<OpFoldResult> low, high;
  for (auto [i, group] : llvm::enumerate(groups)) {
    if (group.size() > 1 && pad.getPaddedDims()[i])
      return value;
    low.append(group.size(), pad.getMixedLowPad()[i]);
    high.append(group.size(), pad.getMixedHighPad()[i]);
  }
  return tensor::PadOp::create(b, value.getType(),
                               buildSplit(b, pad.getSource(), *cuts), low, high,
                               filler);
}

Value gemm::commuteWithTranspose(KernelBuilder &b,
                                 tensor::CollapseShapeOp reshape) {
  auto transpose = reshape.getSrc().getDefiningOp<linalg::TransposeOp>();
  if (!transpose)
    return nullptr;
  SmallVector<ReassociationIndices> groups = reshape.getReassociationIndices();
  for (ReassociationIndices &group : groups) {
    for (int64_t &dimension : group)
      dimension = transpose.getPermutation()[dimension];
    if (!llvm::equal(group,
                     llvm::seq<int64_t>(group.front(),
                                        group.front() + llvm::size(group))))
      return nullptr;
  }
  SmallVector<ReassociationIndices> stored = groups;
  llvm::sort(stored);
  return buildTranspose(
      b, tensor::CollapseShapeOp::create(b, transpose.getInput(), stored),
      llvm::map_to_vector(groups, [&](const ReassociationIndices &group) {
        return static_cast<int64_t>(llvm::find(stored, group) - stored.begin());
      }));
}

void gemm::exposeGroups(RewriterBase &rewriter, linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics())
    return;
  KernelBuilder b(op);
  for (OpOperand *operand : {op.getDpsInputOperand(0), op.getDpsInitOperand(0)})
    operand->set(hoistExpansion(b, operand->get()));
  Value result = op->getResult(0);
  auto reshape = result.hasOneUse()
                     ? dyn_cast<tensor::CollapseShapeOp>(*result.user_begin())
                     : nullptr;
  if (std::optional<SmallVector<Cuts>> cuts =
          reshape ? findCuts(reshape.getSrcType(),
                             reshape.getReassociationIndices())
                  : std::nullopt)
    replaceBySplit(rewriter, reshape, result, *cuts);
}
