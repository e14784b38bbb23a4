//===- MakeVariants.cpp - Copies of a kernel with other tiles -------------===//

#include "Transforms/Utils.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::gemm;

/// How many elements of k one element spans in a window at `offset`: more than
/// one for packed weights and for their scales.
static int64_t getBlockOfK(Value offset) {
  auto quotient = offset.getDefiningOp<arith::DivUIOp>();
  return quotient ? getConstantIntValue(quotient.getRhs()).value_or(1) : 1;
}

/// Changes the tile sizes of `kernel`, whose operands must not yet be promoted.
static void retile(KernelOp kernel, TileSizes tile) {
  KernelStructure structure(kernel);
  scf::ForallOp tiles = structure.tileLoops.front();
  SmallVector<int64_t> steps(tiles.getStaticStep());
  Value sums = structure.matmuls.front().getOutputs()[0];
  // The contractions of a gate each take a part of the tile's columns.
  int64_t oldWidth = steps.back();
  int64_t width =
      tile.n * oldWidth / cast<MemRefType>(sums.getType()).getDimSize(1);
  steps.end()[-2] = tile.m;
  steps.back() = width;
  tiles.setStaticStep(steps);

  auto resize = [](Value value, ArrayRef<int64_t> shape) {
    value.setType(cast<MemRefType>(value.getType()).clone(shape));
  };
  scf::ForOp loop = structure.kLoops.front();
  SmallVector<Value> counters(ArrayRef(tiles.getInductionVars()).take_back(2));
  steps = {tile.m, width};
  // With several reductions, more than k depends on the K loop's counter.
  bool changesK = getConstantIntValue(loop.getStep()) != tile.k;
  if (changesK)
    loop.setStep(KernelBuilder(loop).index(tile.k));
  for (auto [operand, rows] : llvm::zip(structure.matmuls.front().getInputs(),
                                        std::array{tile.m, tile.n})) {
    if (!operand.getDefiningOp<ComputedSource>())
      continue;
    auto type = cast<MemRefType>(operand.getType());
    resize(operand, {rows, tile.k});
    if (isIn<SharedAttr>(type))
      Value(operand).setType(TileLayout::getType(
          {rows, tile.k}, type.getElementType(),
          TileLayout::getWidestSpan(tile.k * getElementBytes(type))));
  }

  SmallVector<std::pair<JoinOp, bool>> joins;
  for (JoinOp join : collect<JoinOp>(kernel))
    joins.emplace_back(join, join.getType().getDimSize(0) ==
                                 join.getFirst().getType().getDimSize(0));
  for (WindowOp window : collect<WindowOp>(kernel)) {
    SmallVector<int64_t> shape(window.getType().getShape());
    for (auto [side, offset] :
         llvm::zip(shape, window.getOffsets().take_back(shape.size()))) {
      for (auto [counter, step] : llvm::zip(counters, steps))
        if (dependsOn(offset, counter))
          side = step;
      if (changesK && dependsOn(offset, loop.getInductionVar()))
        side = llvm::divideCeilSigned(tile.k, getBlockOfK(offset));
    }
    resize(window, shape);
  }
  for (auto [join, isWider] : joins) {
    SmallVector<int64_t> shape(join.getFirst().getType().getShape());
    shape[isWider] *= 2;
    resize(join, shape);
  }
  resize(sums, {tile.m, tile.n});
  for (memref::SubViewOp part : collect<memref::SubViewOp>(kernel)) {
    KernelBuilder b(part);
    part.replaceAllUsesWith(Value(memref::SubViewOp::create(
        b, sums,
        ArrayRef<int64_t>{0, part.getStaticOffset(1) / oldWidth * width},
        ArrayRef<int64_t>{tile.m, width}, ArrayRef<int64_t>{1, 1})));
    part.erase();
  }
}

FailureOr<SmallVector<KernelOp>> gemm::makeVariants(RewriterBase &rewriter,
                                                    KernelOp kernel,
                                                    ArrayRef<TileSizes> tiles) {
  KernelStructure structure(kernel);
  SmallVector<linalg::MatmulOp> &matmuls = structure.matmuls;
  ArrayRef<scf::ForallOp> loops = structure.tileLoops;
  if (matmuls.size() != 1 || !readsWindows(matmuls[0]) || loops.size() != 1 ||
      !isTileLoop(loops[0]) || structure.kLoops.size() != 1 ||
      kernel.getSwapped() || isa<VariantsOp>(kernel->getParentOp()))
    return emitError(kernel.getLoc())
           << "make_variants must come before swap_operands, promote_operands "
              "and schedule, "
              "and can be applied only once";
  int64_t parts = structure.countProducts();
  int64_t k = matmuls[0].getStaticLoopRanges()[2];
  Value counter = cast<scf::ForOp>(matmuls[0]->getParentOp()).getInductionVar();
  bool hasOneReduction = llvm::is_contained(
      getTileWindows(getLoadedOperands(matmuls[0])[0]->get())[0]
          .window.getOffsets(),
      counter);
  for (TileSizes tile : tiles) {
    if (failed(checkTileSizes(kernel.getLoc(), tile, parts)))
      return failure();
    if (tile.k != k && !hasOneReduction)
      return emitError(kernel.getLoc())
             << "with several reductions or groups along k, every variant must "
                "keep a K of "
             << k;
    if (structure.findRegisterSource() &&
        (tile.k < k || !llvm::isPowerOf2_64(tile.k)))
      return emitError(kernel.getLoc())
             << "with dequantised weights, a variant's K must be a power of "
                "two from "
             << k << ", not " << tile.k;
  }

  KernelBuilder b(kernel);
  std::optional<std::array<Value, 4>> sizes = structure.buildSizes(b);
  if (!sizes)
    return emitError(kernel.getLoc())
           << "make_variants needs sizes that the host knows";
  auto [batch, m, n, depth] = *sizes;
  auto variants = VariantsOp::create(b, batch, m, n, depth, tiles.size());
  SmallVector<KernelOp> copies;
  for (auto [region, tile] : llvm::zip(variants.getVariants(), tiles)) {
    b.createBlock(&region);
    copies.push_back(cast<KernelOp>(b.clone(*kernel)));
    retile(copies.back(), tile);
  }
  rewriter.eraseOp(kernel);
  return copies;
}
