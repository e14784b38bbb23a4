//===- TrimEdges.cpp - Rows past the edge are not loaded ------------------===//

#include "Transforms/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether `load` is the only one of its tile, and the rows that it may lack
/// are rows or columns of the result.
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

LogicalResult gemm::trimEdges(RewriterBase &rewriter, KernelOp kernel) {
  KernelStructure structure(kernel);
  RingCreateOp ring = structure.expectOperandRing("trim_edges");
  if (!ring)
    return failure();
  // The boxes of a group start at any row, so there is no one last box.
  if (structure.hasGroups)
    return success();
  // Threads read every row of a tile that they compute an operand from, so no
  // row of such a tile may be left unwritten.
  auto feedsComputedSource = [&](AsyncLoadOp load) {
    return !structure.computedSources.empty() &&
           load.getCarries() != ProductOperand::A;
  };
  for (AsyncLoadOp load : structure.loads)
    if (!feedsComputedSource(load) &&
        canTrim(structure, load,
                ring.getMulticast() ? kernel.getClusterSize() : 1))
      rewriter.modifyOpInPlace(load, [&] { load.setTrimmed(true); });
  return success();
}
