//===- Schedulers.cpp - What the schedulers share -------------------------===//

#include "Schedulers.h"
#include "gemm/Analysis/KernelStructure.h"

using namespace mlir;
using namespace mlir::gemm;

void gemm::inlineTiles(RewriterBase &rewriter, KernelBuilder &b,
                       scf::ForallOp tiles, ValueRange offsets) {
  rewriter.eraseOp(tiles.getTerminator());
  rewriter.inlineBlockBefore(tiles.getBody(), b.getInsertionBlock(),
                             b.getInsertionPoint(), offsets);
}

Int gemm::buildResident(KernelBuilder &host, KernelOp kernel) {
  Int sms = countUsableSms(host(MultiprocessorsOp::create(host)),
                           kernel.getClusterSize());
  if (std::optional<int64_t> limit = getMaxSms(kernel))
    sms = sms.min(*limit);
  return (sms / kernel.getClusterSize()).max(1);
}

Scheduler gemm::getPlainScheduler(KernelOp kernel) {
  MLIRContext *context = kernel.getContext();
  if (KernelStructure(kernel).hasGroups)
    return cast<Scheduler>(GroupedAttr::get(context));
  if (getMaxSms(kernel))
    return cast<Scheduler>(PersistentAttr::get(context));
  return cast<Scheduler>(GridAttr::get(context));
}
