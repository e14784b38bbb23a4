//===- TrimEdges.cpp - Rows past the edge are not loaded ------------------===//

#include "Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// Whether `load` is the only one of its tile, and the rows that it may lack
/// are rows or columns of the result.
static bool canTrim(AsyncLoadOp load, int64_t clusterSize) {
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  auto loop = load->getParentOfType<scf::ForOp>();
  if (!window || !loop || !isa<TmaAttr>(load.findLoader()) ||
      !load.getTile().hasOneUse() ||
      !llvm::is_contained(findKLoops(loop), loop) ||
      dependsOn(window.getOffsets().end()[-2], loop.getInductionVar()))
    return false;
  int64_t rows = window.getBuffer().getType().getShape().end()[-2];
  return ShapedType::isDynamic(rows) ||
         rows % (load.getTile().getType().getDimSize(0) * clusterSize) != 0;
}

LogicalResult gemm::trimEdges(RewriterBase &rewriter, KernelOp kernel) {
  RingCreateOp ring = findRing(kernel, "trim_edges");
  if (!ring)
    return failure();
  // The boxes of a group start at any row, so there is no one last box.
  if (hasGroups(kernel))
    return success();
  // Threads would read the rows that are left out of those.
  auto isDecoded = [decodes =
                        !collect<DecodeOp>(kernel).empty()](AsyncLoadOp load) {
    return decodes && load.getTile().getType().getElementType().isInteger();
  };
  for (AsyncLoadOp load : collect<AsyncLoadOp>(kernel))
    if (!isDecoded(load) &&
        canTrim(load, ring.getMulticast() ? kernel.getClusterSize() : 1))
      rewriter.modifyOpInPlace(load, [&] { load.setTrimmed(true); });
  return success();
}
