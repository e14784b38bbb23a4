//===- SplitSchedulers.cpp - Split-K and stream-K -------------------------===//
//
// Both schedulers build their loops with SplitLoops.cpp. They differ only in
// how they divide the steps of K; gemm/IR/Splitting.h has a diagram.
//
//===----------------------------------------------------------------------===//

#include "Schedulers.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct SplitKScheduler : Scheduler::ExternalModel<SplitKScheduler, SplitKAttr> {
  bool canBeLimited(Attribute self) const {
    return cast<SplitKAttr>(self).getParts() == 0;
  }
  Splitting getSplitting(Attribute self) const {
    auto attr = cast<SplitKAttr>(self);
    if (attr.getParts() == 0)
      return {Splitting::LastWave};
    return {attr.getInCluster() ? Splitting::InCluster : Splitting::Parts,
            attr.getParts()};
  }
  LogicalResult buildLoops(Attribute self, RewriterBase &rewriter,
                           KernelOp &kernel, ArrayRef<scf::ForallOp>,
                           const ItemOrder &order) const {
    return buildSplitLoops(rewriter, kernel, getSplitting(self), order);
  }
};

struct StreamKScheduler
    : Scheduler::ExternalModel<StreamKScheduler, StreamKAttr> {
  bool canBeLimited(Attribute) const { return true; }
  Splitting getSplitting(Attribute self) const { return {Splitting::Stream}; }
  LogicalResult buildLoops(Attribute self, RewriterBase &rewriter,
                           KernelOp &kernel, ArrayRef<scf::ForallOp>,
                           const ItemOrder &order) const {
    return buildSplitLoops(rewriter, kernel, getSplitting(self), order);
  }
};
} // namespace

void gemm::attachSplitSchedulers(MLIRContext &context) {
  SplitKAttr::attachInterface<SplitKScheduler>(context);
  StreamKAttr::attachInterface<StreamKScheduler>(context);
}
