//===- GroupedScheduler.cpp - Resident clusters walk the groups -----------===//

#include "gemm/IR/Gemm.h"

using namespace mlir;
using namespace mlir::gemm;

bool GroupedAttr::isPersistent() const { return true; }
bool GroupedAttr::canBeLimited() const { return true; }
Splitting GroupedAttr::getSplitting() const { return {}; }
