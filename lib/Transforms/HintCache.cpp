//===- HintCache.cpp - What the L2 cache should keep ----------------------===//

#include "Utils.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::hintCache(RewriterBase &rewriter, KernelOp kernel,
                              std::optional<Eviction> a,
                              std::optional<Eviction> b) {
  RingCreateOp ring = findRing(kernel, "hint_cache");
  if (!ring)
    return failure();
  if (isSwapped(kernel))
    std::swap(a, b);
  for (AsyncLoadOp load : collect<AsyncLoadOp>(kernel)) {
    if (isa<Im2colAttr>(load.findLoader()))
      continue;
    auto tile = dyn_cast<OpResult>(load.getTile());
    rewriter.modifyOpInPlace(load, [&] {
      load.setEviction(tile && tile.getResultNumber() == 0 ? a : b);
    });
  }
  return success();
}
