//===- SplitKScheduler.cpp - Items cut into parts along K -----------------===//

#include "gemm/IR/Gemm.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxParts = 1024;

bool SplitKAttr::isPersistent() const { return false; }
bool SplitKAttr::canBeLimited() const { return getParts() == 0; }
Splitting SplitKAttr::getSplitting() const {
  if (getParts() == 0)
    return {Splitting::LastWave};
  return {getInCluster() ? Splitting::InCluster : Splitting::Parts, getParts()};
}

LogicalResult SplitKAttr::verify(EmitError emitError, int64_t parts,
                                 bool inCluster) {
  if ((parts >= 2 && parts <= kMaxParts) || (parts == 0 && !inCluster))
    return success();
  return emitError() << "split_k takes 2 to " << kMaxParts << " parts, not "
                     << parts;
}
