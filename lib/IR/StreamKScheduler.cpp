//===- StreamKScheduler.cpp - Equal shares of the last wave ---------------===//

#include "gemm/IR/Gemm.h"

using namespace mlir;
using namespace mlir::gemm;

bool StreamKAttr::isPersistent() const { return false; }
bool StreamKAttr::canBeLimited() const { return true; }
Splitting StreamKAttr::getSplitting() const { return {Splitting::Stream}; }
