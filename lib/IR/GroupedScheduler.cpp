//===- GroupedScheduler.cpp - Resident clusters walk the groups -----------===//

#include "gemm/IR/Gemm.h"

using namespace mlir;
using namespace mlir::gemm;

bool GroupedAttr::isPersistent() const { return true; }
bool GroupedAttr::canBeLimited() const { return true; }
Splitting GroupedAttr::getSplitting() const { return {}; }

LogicalResult GroupedAttr::verify(EmitError emitError, int64_t fronts) {
  constexpr int64_t kMaxFronts = 16;
  if (fronts >= 1 && fronts <= kMaxFronts)
    return success();
  return emitError() << "there can be 1 to " << kMaxFronts << " fronts, not "
                     << fronts;
}
