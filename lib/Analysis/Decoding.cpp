//===- Decoding.cpp - Recognises weights that are dequantised -------------===//

#include "gemm/Analysis/Operands.h"

using namespace mlir;
using namespace mlir::gemm;

/// The fewest weights along k that may share a scale. One MMA instruction
/// covers 16 elements of k, and the decoder applies one scale to them all.
constexpr int64_t kShortestGroup = 16;

/// Matches an operand whose every index is `loop`, `loop floordiv block` or 0.
/// `loops` maps the loops of the operand's op to the contraction's loops.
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

bool gemm::hasDecodableBody(linalg::GenericOp op, unsigned position) {
  return !op.payloadUsesValueFromOperand(op.getDpsInitOperand(0)) &&
         canDecode(*op.getBody(), position);
}

std::optional<Decoding> gemm::matchDecoding(const Contraction &c) {
  auto op = c.b.value.getDefiningOp<linalg::GenericOp>();
  Type type = c.b.getType().getElementType();
  if (!op || op.getNumDpsInits() != 1 || op.getNumReductionLoops() != 0 ||
      (c.groups && c.groups->alongK) || c.hasTaps() || c.b.scales ||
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
  return codes.getType().getElementTypeBitWidth() == 8 ? std::optional(decoding)
                                                       : std::nullopt;
}
