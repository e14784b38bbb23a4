//===- HintCache.cpp - What the L2 cache should keep ----------------------===//

#include "Transforms/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::hintCache(RewriterBase &rewriter, KernelOp kernel,
                              CacheHints hints) {
  KernelStructure structure(kernel);
  if (!structure.expectOperandRing("hint_cache"))
    return failure();
  for (AsyncLoadOp load : structure.loads) {
    if (!load.getCarries() || !load.findLoader().takesCacheHints())
      continue;
    rewriter.modifyOpInPlace(load, [&] {
      load.setEviction(load.getCarries() == ProductOperand::A ? hints.a
                                                              : hints.b);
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
