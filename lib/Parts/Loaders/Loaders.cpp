//===- Loaders.cpp - The choice among loaders -----------------------------===//

#include "Loaders.h"
#include "gemm/Parts/Parts.h"

using namespace mlir;
using namespace mlir::gemm;

SmallVector<Loader, 2> gemm::getDenseLoaders(MLIRContext *context) {
  return {getTmaLoader(context), getThreadLoader(context)};
}

Loader gemm::getDefaultLoader(Operation *op) {
  SmallVector<Loader, 2> loaders = getDenseLoaders(op->getContext());
  return *llvm::find_if(loaders, [&](Loader loader) {
    return getChip(op).has(loader.getRequiredFeature());
  });
}

Loader gemm::getThreadLoader(MLIRContext *context) {
  return cast<Loader>(CpAsyncAttr::get(context));
}
