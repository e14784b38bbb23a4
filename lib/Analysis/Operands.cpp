//===- Operands.cpp - Traces operands back to their storage ---------------===//

#include "gemm/Analysis/Operands.h"
#include "gemm/IR/ScaleLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// A block of scales must span a multiple of this many elements of k, so that
/// no step of the K loop needs two scales.
constexpr int64_t kScaleDepth = 128;

Value gemm::skipWidening(Value value) {
  while (isa_and_present<arith::ExtFOp, arith::ExtSIOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  auto extension = value.getDefiningOp<arith::ExtUIOp>();
  return extension && isZeroExtended(extension.getIn()) ? extension.getIn()
                                                        : value;
}

bool gemm::isZeroExtended(Value argument) {
  return isa<BlockArgument>(argument) && argument.getType().isInteger(8) &&
         argument.hasOneUse() && isa<arith::ExtUIOp>(*argument.user_begin());
}

bool gemm::onlyMovesElements(Operation *any, bool throughCasts) {
  auto op = dyn_cast_if_present<linalg::LinalgOp>(any);
  if (!op || op.getNumDpsInputs() != 1 || op.getNumDpsInits() != 1 ||
      op.getNumReductionLoops() != 0 || !isDense(op->getOperand(0).getType()))
    return false;
  Value yielded = op.getBlock()->getTerminator()->getOperand(0);
  return (throughCasts ? skipWidening(yielded) : yielded) ==
         op.getBlock()->getArgument(0);
}

bool gemm::isDense(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  auto tensor = dyn_cast<RankedTensorType>(type);
  return memref ? memref.isStrided() && !memref.getMemorySpace()
                : tensor && !tensor.getEncoding();
}

MemRefType gemm::getBufferType(Value value) {
  if (auto wrap = value.getDefiningOp<bufferization::ToTensorOp>();
      wrap && isDense(wrap.getBuffer().getType()))
    value = wrap.getBuffer();
  if (auto buffer = dyn_cast<MemRefType>(value.getType()))
    return buffer;
  auto type = cast<ShapedType>(value.getType());
  if (auto slice = value.getDefiningOp<tensor::ExtractSliceOp>())
    return memref::SubViewOp::inferRankReducedResultType(
        type.getShape(), getBufferType(slice.getSource()),
        slice.getMixedOffsets(), slice.getMixedSizes(),
        slice.getMixedStrides());
  if (auto reshape = value.getDefiningOp<tensor::ExpandShapeOp>())
    if (MemRefType flat = getBufferType(reshape.getSrc());
        !flat.getLayout().isIdentity())
      if (FailureOr<MemRefType> view =
              memref::ExpandShapeOp::computeExpandedType(
                  flat, type.getShape(), reshape.getReassociationIndices());
          succeeded(view))
        return *view;
  return MemRefType::get(type.getShape(), type.getElementType());
}

/// If `operand` comes from a linalg op that only transposes, broadcasts or
/// (with `throughCasts`) widens its input, returns that input.
static std::optional<Indexed> skipLinalg(const Indexed &operand,
                                         ArrayRef<int> reductions,
                                         bool throughCasts) {
  auto op = operand.value.getDefiningOp<linalg::LinalgOp>();
  if (!onlyMovesElements(op, throughCasts))
    return std::nullopt;
  std::optional<SmallVector<int>> loops =
      matchLoops(*op.getDpsInitOperand(0), operand.loops);
  if (!loops)
    return std::nullopt;
  std::optional<Indexed> source = getIndexed(*op.getDpsInputOperand(0), *loops);
  if (!source || llvm::any_of(reductions, [&](int loop) {
        return operand.uses(loop) && !source->uses(loop);
      }))
    return std::nullopt;
  return source;
}

Source gemm::findSource(Source source, ArrayRef<int> reductions,
                        bool throughCasts, SmallVectorImpl<int64_t> &sizes) {

  while (true) {
    if (std::optional<Indexed> input = skipLinalg(
            source, reductions, throughCasts && !source.isUnsigned)) {
      Block *body = source.value.getDefiningOp<linalg::LinalgOp>().getBlock();
      source.isUnsigned |=
          !isa<BlockArgument>(body->getTerminator()->getOperand(0)) &&
          isZeroExtended(body->getArgument(0));
      static_cast<Indexed &>(source) = *input;
      continue;
    }
    Operation *op = source.value.getDefiningOp();
    if (!op || source.scales || source.uses(kNoLoop))
      return source;
    SmallVector<int> &loops = source.loops;
    if (auto scale = dyn_cast<ScaleOp>(op); scale && throughCasts) {
      source.scales = {{scale.getScales(), loops},
                       llvm::to_vector(scale.getBlock())};
    } else if (auto each = dyn_cast<ByGroupOp>(op); each && !source.groups) {
      source.groups = {each.getOffsets(), each.getExperts(), loops[0],
                       static_cast<int>(sizes.size()), /*alongK=*/false};
      sizes.push_back(each.getSource().getType().getDimSize(0));
      loops[0] = source.groups->groupLoop;
    } else if (auto split = dyn_cast<SplitGroupsOp>(op);
               split && !source.groups) {
      source.groups = {split.getOffsets(), nullptr, loops[1], loops[0],
                       /*alongK=*/true};
      loops.erase(loops.begin());
    } else {
      return source;
    }
    source.value = op->getOperand(0);
  }
}

bool gemm::canApplyScales(const Contraction &c) {
  auto fits = [&](const Source &operand, int side) {
    if (!operand.scales)
      return true;
    // A group may start at any row, so a tile would not line up with blocks of
    // rows. With groups, each row of A therefore needs its own scale.
    bool isAligned = side == c.n || !c.b.groups;
    return c.outerK.empty() &&
           operand.scales->getType().getElementType().isF32() &&
           isFloat8(operand.getType().getElementType()) &&
           llvm::all_of(operand.scales->loops, [&](int loop) {
             int64_t block = operand.scales->getBlock(loop);
             return loop == c.k ? block % kScaleDepth == 0
                                : block == 1 || (loop == side && isAligned);
           });
  };
  return fits(c.a, c.m) && fits(c.b, c.n);
}

/// `operand` as an MMA with scales reads it, if one can: as bytes, of which
/// each instruction takes 32 along `k`.
static std::optional<Source> getScaledBytes(Source operand, int k) {
  constexpr int64_t kInstructionBytes = 32;
  if (!operand.scales || operand.groups || !operand.scales->uses(k) ||
      isVirtual(operand.value))
    return std::nullopt;
  BlockScales &scales = *operand.scales;
  int64_t &block =
      scales.block[llvm::find(scales.loops, k) - scales.loops.begin()];
  if (auto unpack = operand.value.getDefiningOp<UnpackOp>();
      unpack && !unpack.getInterleaved() && operand.loops.back() == k &&
      block % 2 == 0) {
    operand.value = unpack.getSource();
    block /= 2;
  }
  int64_t count = countInstructionScales(operand.getType().getElementType(),
                                         scales.getType().getElementType());
  if (block * count != kInstructionBytes ||
      llvm::any_of(scales.loops, [&](int loop) {
        return loop != k && scales.getBlock(loop) != 1;
      }))
    return std::nullopt;
  return operand;
}

bool gemm::matchMmaScales(Contraction &c) {
  if (!getChip(c.op).has(Feature::BlockScaledMma) || !c.outerK.empty())
    return false;
  std::optional<Source> a = getScaledBytes(c.a, c.k),
                        b = getScaledBytes(c.b, c.k);
  if (!a || !b || a->scales->getBlock(c.k) != b->scales->getBlock(c.k))
    return false;
  if (a->value != c.a.value)
    c.sizes[c.k] = a->getType().getShape().back();
  c.a = *a;
  c.b = *b;
  return true;
}

void gemm::followVirtualOperands(Contraction &c) {
  auto follow = [&](Source &operand, int side, bool isKMajor) {
    auto source = operand.value.getDefiningOp<VirtualSource>();
    if (source && !operand.groups && isKMajor &&
        ArrayRef(operand.loops).take_back(2) == ArrayRef{side, c.k} &&
        source.canBeLoaded(getBufferType(getStorage(operand.value))))
      operand.virtualSource = source;
  };
  follow(c.a, c.m, !c.transposeA);
  follow(c.b, c.n, c.transposeB);
}

LogicalResult gemm::matchGroups(Contraction &c) {
  c.groups = c.b.groups ? c.b.groups : c.a.groups;
  if (!c.groups)
    return success();
  auto refuse = [&] {
    return emitError(c.op.getLoc()) << "unsupported groups: ";
  };
  Type type = c.a.getType().getElementType();
  if (type.isF32() || !canShareMma(type, c.b.getType().getElementType()))
    return refuse() << "both operands must be f16, bf16, fp8 or i8, with any "
                       "scales in blocks of "
                    << kScaleDepth << " along k";
  if (!c.groups->alongK) {
    if (c.a.groups || c.groups->rows != c.m || !c.batch.empty() ||
        !c.outerK.empty())
      return refuse() << "gemm.by_group must give a matrix to each row of the "
                         "other operand";
    // A must be k-contiguous: a group may start at any row, but along the
    // contiguous dimension TMA can start only at a multiple of 16 bytes.
    c.transposeA = false;
    return success();
  }
  if ((c.a.groups && c.b.groups) || c.groups->rows != c.k ||
      c.batch != ArrayRef(c.groups->groupLoop) || !c.outerK.empty() ||
      c.a.uses(c.groups->groupLoop) || c.b.uses(c.groups->groupLoop) ||
      getElementBytes(c.a.getType()) != 2)
    return refuse() << "gemm.split_groups must give one of two 16-bit matrices "
                       "whose rows are summed over";
  // k must run down the rows of both operands, because a window can be cut off
  // at a group's end only between rows.
  c.transposeA = true;
  c.transposeB = false;
  c.a.virtualSource = c.b.virtualSource = nullptr;
  return success();
}
