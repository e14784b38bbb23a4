//===- PersistentScheduler.cpp - Resident clusters take item after item ---===//

#include "gemm/IR/Gemm.h"

using namespace mlir;
using namespace mlir::gemm;

bool PersistentAttr::isPersistent() const { return true; }
bool PersistentAttr::canBeLimited() const { return true; }
Splitting PersistentAttr::getSplitting() const { return {}; }
