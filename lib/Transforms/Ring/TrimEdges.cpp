//===- TrimEdges.cpp - Rows past the edge are not loaded ------------------===//

#include "Transforms/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether `load` can skip rows past its buffer's edge, and may meet that edge.
/// The load must be the only one into its tile, and the tile's rows must run
/// along m or n: rows along k have to be filled with zeros.
static bool canTrim(const KernelStructure &structure, AsyncLoadOp load,
                    int64_t clusterSize) {
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  auto loop = load->getParentOfType<scf::ForOp>();
  if (!window || !loop || !load.findLoader().canTrim() ||
      !load.getTile().hasOneUse() ||
      !llvm::is_contained(structure.kLoops, loop) ||
      dependsOn(window.getOffsets().end()[-2], loop.getInductionVar()))
    return false;
  int64_t rows = window.getBuffer().getType().getShape().end()[-2];
  return ShapedType::isDynamic(rows) ||
         rows % (load.getTile().getType().getDimSize(0) * clusterSize) != 0;
}

/// Tells `mma` how much of k is left, if the last step may be a short one.
static void trimDepth(const KernelStructure &structure, MmaOp mma) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  // With several reductions, the loop's counter is not k itself.
  auto startsAtCounter = [&](AsyncLoadOp load) {
    auto window = load.getWindow().getDefiningOp<WindowOp>();
    return window &&
           llvm::is_contained(window.getOffsets(), loop.getInductionVar());
  };
  if (!loop || structure.isChain || structure.hasGroups ||
      !llvm::all_of(structure.loads, startsAtCounter) ||
      getConstantIntValue(loop.getUpperBound()).value_or(1) % mma.getK() == 0)
    return;
  KernelBuilder b(mma);
  mma.getDepthMutable().assign(b(loop.getUpperBound()) -
                               loop.getInductionVar());
}

LogicalResult gemm::trimEdges(RewriterBase &rewriter, KernelOp kernel) {
  KernelStructure structure(kernel);
  RingCreateOp ring = structure.expectOperandRing("trim_edges");
  if (!ring)
    return failure();
  for (MmaOp mma : structure.mmas)
    if (mma.getType().getAtom().stopsAtDepth())
      trimDepth(structure, mma);
  // Trimming uses a second tensor map for the shorter last box. Groups start at
  // any row, so they have no single height for that box.
  // In a pair, the even block must know how many bytes its peer loads.
  // The threads of a synchronous MMA read all rows of their tiles.
  if (structure.hasGroups || kernel.getPaired() ||
      structure.hasSynchronousMma())
    return success();
  // Threads read every row of a tile that they decode into registers, so no
  // row of such a tile may be left unwritten.
  auto feedsComputedSource = [&](AsyncLoadOp load) {
    return structure.findRegisterSource() &&
           load.getCarries() != ProductOperand::A;
  };
  for (AsyncLoadOp load : structure.loads)
    if (!feedsComputedSource(load) &&
        canTrim(structure, load,
                ring.getMulticast() ? kernel.getClusterSize() : 1))
      rewriter.modifyOpInPlace(load, [&] { load.setTrimmed(true); });
  return success();
}
