//===- GridScheduler.cpp - One cluster for each work item -----------------===//

#include "gemm/IR/KernelBuilder.h"

using namespace mlir;
using namespace mlir::gemm;

bool GridAttr::isPersistent() const { return false; }

void GridAttr::buildWorkLoop(KernelBuilder &b, Value items,
                             function_ref<void(Value)> body) const {
  body(b.cluster());
}
