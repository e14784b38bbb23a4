//===- PersistentScheduler.cpp - Clusters take the work items in turn -----===//

#include "gemm/IR/KernelBuilder.h"

using namespace mlir;
using namespace mlir::gemm;

bool PersistentAttr::isPersistent() const { return true; }

void PersistentAttr::buildWorkLoop(KernelBuilder &b, Value items,
                                   function_ref<void(Value)> body) const {
  Int first = b.cluster();
  b.loop(first, items, b.clusterCount(), [&](Int item) { body(item); });
}
