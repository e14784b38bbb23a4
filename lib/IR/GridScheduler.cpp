//===- GridScheduler.cpp - One work item for each cluster -----------------===//

#include "gemm/IR/Gemm.h"

using namespace mlir;
using namespace mlir::gemm;

bool GridAttr::isPersistent() const { return false; }
bool GridAttr::canBeLimited() const { return false; }
Splitting GridAttr::getSplitting() const { return {}; }
