//===- HintCache.cpp - What the L2 cache should keep ----------------------===//

#include "Utils.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::hintCache(RewriterBase &rewriter, KernelOp kernel,
                              CacheHints hints) {
  RingCreateOp ring = findRing(kernel, "hint_cache");
  if (!ring)
    return failure();
  if (isSwapped(kernel))
    std::swap(hints.a, hints.b);
  for (AsyncLoadOp load : collect<AsyncLoadOp>(kernel)) {
    if (isa<Im2colAttr>(load.findLoader()))
      continue;
    auto tile = dyn_cast<OpResult>(load.getTile());
    rewriter.modifyOpInPlace(load, [&] {
      load.setEviction(tile && tile.getResultNumber() == 0 ? hints.a : hints.b);
    });
  }
  rewriter.modifyOpInPlace(kernel, [&] {
    if (hints.largeResult)
      kernel->setAttr(
          kLargeResultAttrName,
          EvictionAttr::get(kernel.getContext(), *hints.largeResult));
    if (hints.isWide)
      kernel->setAttr(kWideFetchAttrName, rewriter.getUnitAttr());
  });
  return success();
}
