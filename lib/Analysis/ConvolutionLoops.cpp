//===- ConvolutionLoops.cpp - Recognises a convolution --------------------===//

#include "gemm/Analysis/ConvolutionLoops.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Linalg/Utils/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// Matches `loop` or `loop * factor`, and returns the loop and the factor. The
/// loop is `kNoLoop` if `term` has another form.
static std::pair<int, int64_t> matchTerm(AffineExpr term) {
  int64_t factor = 1;
  if (auto product = dyn_cast<AffineBinaryOpExpr>(term);
      product && product.getKind() == AffineExprKind::Mul &&
      isa<AffineConstantExpr>(product.getRHS())) {
    factor = cast<AffineConstantExpr>(product.getRHS()).getValue();
    term = product.getLHS();
  }
  auto loop = dyn_cast<AffineDimExpr>(term);
  return {loop && factor > 0 ? static_cast<int>(loop.getPosition()) : kNoLoop,
          factor};
}

std::optional<ConvolutionLoops> ConvolutionLoops::match(linalg::LinalgOp op) {
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  if (!maps[1].isProjectedPermutation() || !maps[2].isProjectedPermutation())
    return std::nullopt;
  auto isIn = [&](int loop, bool filter, bool result) {
    return loop != kNoLoop && maps[1].isFunctionOfDim(loop) == filter &&
           maps[2].isFunctionOfDim(loop) == result &&
           linalg::isParallelIterator(op.getIteratorTypesArray()[loop]) ==
               result;
  };

  ConvolutionLoops loops;
  // The image's dimensions by role: groups, batch, spatial and channels.
  std::array<SmallVector<int64_t>, 4> dimensions;
  for (auto [i, index] : llvm::enumerate(maps[0].getResults())) {
    auto sum = dyn_cast<AffineBinaryOpExpr>(index);
    auto [loop, factor] = matchTerm(index);
    size_t role = 2;
    if (sum && sum.getKind() == AffineExprKind::Add) {
      auto output = matchTerm(sum.getLHS()), tap = matchTerm(sum.getRHS());
      if (isIn(output.first, true, false))
        std::swap(output, tap);
      if (!isIn(output.first, false, true) || !isIn(tap.first, true, false))
        return std::nullopt;
      loops.outputs.push_back(output.first);
      loops.strides.push_back(output.second);
      loops.taps.push_back(tap.first);
      loops.dilations.push_back(tap.second);
    } else if (factor == 1 && isIn(loop, true, true)) {
      loops.groups.push_back(loop);
      role = 0;
    } else if (factor == 1 && isIn(loop, false, true)) {
      loops.batch = loop;
      role = 1;
    } else if (factor == 1 && isIn(loop, true, false)) {
      loops.channel = loop;
      role = 3;
    } else {
      return std::nullopt;
    }
    dimensions[role].push_back(static_cast<int64_t>(i));
  }
  for (int loop = 0; loop < static_cast<int>(op.getNumLoops()); ++loop)
    if (!maps[0].isFunctionOfDim(loop) && isIn(loop, true, true))
      loops.feature = loop;
  for (ArrayRef<int64_t> each : dimensions)
    llvm::append_range(loops.order, each);

  SetVector<int> all(llvm::from_range, loops.getResultLoops());
  all.insert_range(loops.taps);
  all.insert(loops.channel);
  size_t rank = loops.taps.size(), count = 2 * rank + loops.groups.size() + 3;
  if (rank < 1 || rank > 3 || loops.groups.size() > 1 ||
      all.contains(kNoLoop) || all.size() != count ||
      op.getNumLoops() != count || loops.order.size() != count - rank - 1)
    return std::nullopt;
  return loops;
}

bool gemm::isConvolution(Operation *candidate) {
  auto op = dyn_cast<linalg::LinalgOp>(candidate);
  if (!op || op.getNumDpsInputs() != 2 || op.getNumDpsInits() != 1 ||
      !llvm::all_of(op->getOperandTypes(), isDense))
    return false;
  std::optional<ConvolutionLoops> loops = ConvolutionLoops::match(op);
  if (!loops || !isSumOfProducts(op) || !needsKernel(op) ||
      llvm::any_of(op.getRegionInputArgs(), isZeroExtended))
    return false;
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  // Small groups would leave the tensor cores nearly empty.
  constexpr uint64_t kFewChannels = 8, kFewFeatures = 16, kManyGroups = 4;
  auto getSize = [&](int loop) { return static_cast<uint64_t>(ranges[loop]); };
  Type type = getElementTypeOrSelf(op->getOperand(0)),
       out = getElementTypeOrSelf(op->getOperand(2));
  // merge_groups fills a tile with eight groups of eight.
  auto canMerge = [&] {
    return getSize(loops->channel) == kFewChannels &&
           getSize(loops->feature) == kFewChannels &&
           getSize(loops->groups.front()) % (kDiagonalWidth / kFewChannels) ==
               0 &&
           isa<Float16Type, BFloat16Type>(type) && op.hasPureTensorSemantics();
  };
  if (!loops->groups.empty() && getSize(loops->groups.front()) >= kManyGroups &&
      !canMerge() &&
      (getSize(loops->channel) == 1 ||
       (getSize(loops->channel) <= kFewChannels &&
        getSize(loops->feature) <= kFewFeatures)))
    return false;
  // An f32 image cannot have groups, because split_operands needs the group
  // dimension to stack the image's bf16 terms.
  bool isFloat = isa<Float16Type, BFloat16Type>(type) || isFloat8(type) ||
                 (type.isF32() && loops->groups.empty());
  return canShareMma(type, getElementTypeOrSelf(op->getOperand(1))) &&
         (isFloat ? out.isF32() || out == type
                  : type.isSignlessInteger(8) && out.isSignlessInteger(32)) &&
         llvm::all_of(loops->taps, [&](int loop) { return ranges[loop] > 0; });
}
