//===- MergeKernels.cpp - Joined kernels become one -----------------------===//

#include "KernelPass.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/Parts/Parts.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMMERGEKERNELS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static int64_t findLaunchRegisters(KernelOp kernel) {
  SmallVector<SetRegistersOp> ops = collect<SetRegistersOp>(kernel);
  return ops.empty() ? 0 : ops.front().getFrom();
}

/// The kernel whose launch `kernel` can share, or null.
static KernelOp findHost(KernelOp kernel) {
  Operation *op = kernel->getPrevNode();
  while (op && (isa<cf::AssertOp>(op) || isMemoryEffectFree(op)))
    op = op->getPrevNode();
  auto host = dyn_cast_if_present<KernelOp>(op);
  return host && host.getClusters() && kernel.getClusters() &&
                 kernel.getJoined() && kernel.getGroup() != 0 &&
                 host.getGroup() == kernel.getGroup() &&
                 host.getThreads() == kernel.getThreads() &&
                 host.getClusterSize() == kernel.getClusterSize() &&
                 host.getPersistent() == kernel.getPersistent() &&
                 host.getDependent() == kernel.getDependent() &&
                 host.getPaired() == kernel.getPaired() &&
                 findLaunchRegisters(host) == findLaunchRegisters(kernel)
             ? host
             : nullptr;
}

/// The clusters that each of `kernels` gets. Persistent kernels get just enough
/// to finish in the same number of waves, so that all are resident together.
static SmallVector<Int> divideClusters(KernelBuilder &host,
                                       ArrayRef<KernelOp> kernels) {
  SmallVector<Int> counts = llvm::map_to_vector(
      kernels, [&](KernelOp kernel) { return host(kernel.getClusters()); });
  if (!KernelOp(kernels.front()).getPersistent())
    return counts;
  auto countClusters = [&](Int waves) {
    Int total = host.index(0);
    for (Int items : counts)
      total = items.ceilDiv(waves) + total;
    return total;
  };
  Int resident = buildResident(host, kernels.front()),
      items = countClusters(host.index(1)).max(1);
  Int fewest = items.ceilDiv(resident);
  // Rounding up can give each kernel but one an extra cluster.
  auto extra = static_cast<int64_t>(kernels.size()) - 1;
  Int safe = items.ceilDiv(resident.max(extra + 1) - extra);
  Int waves = (resident < countClusters(fewest)).select(safe, fewest);
  return llvm::map_to_vector(counts,
                             [&](Int own) { return own.ceilDiv(waves); });
}

/// Moves the body of `kernel` to `b`. The body then counts its `blocks` blocks
/// from block `first`.
static void inlineMember(KernelBuilder &b, KernelOp kernel, int64_t number,
                         Value first, Value blocks) {
  Value own = b(gpu::BlockIdOp::create(b, gpu::Dimension::x)) - first;
  kernel.walk([&](Operation *op) {
    if (getAllocatedBytes(op) > 0)
      op->setAttr(kMemberAttrName, b.getI64IntegerAttr(number));
    else if (auto id = dyn_cast<gpu::BlockIdOp>(op);
             id && id.getDimension() == gpu::Dimension::x)
      id.replaceAllUsesWith(own);
    else if (auto size = dyn_cast<gpu::GridDimOp>(op);
             size && size.getDimension() == gpu::Dimension::x)
      size.replaceAllUsesWith(blocks);
  });
  b.getInsertionBlock()->getOperations().splice(
      b.getInsertionPoint(), kernel.getBody()->getOperations());
}

static void mergeKernels(ArrayRef<KernelOp> kernels) {
  KernelOp first = kernels.front();
  KernelBuilder host(kernels.back());
  host.setLoc(first.getLoc());
  SmallVector<Int> starts{host.index(0)};
  for (Int clusters : divideClusters(host, kernels))
    starts.push_back(clusters * first.getClusterSize() + starts.back());
  SmallVector<Value> blocks;
  for (size_t i = 0; i < kernels.size(); ++i)
    blocks.push_back(starts[i + 1] - starts[i]);
  // The runtime must launch every block, so the merged kernel is not
  // persistent.
  auto merged = KernelOp::create(host, starts.back() / first.getClusterSize(),
                                 first.getThreads(), first.getClusterSize());
  merged.setDependent(first.getDependent());
  merged->setDiscardableAttrs(first->getDiscardableAttrDictionary());

  KernelBuilder b(merged);
  b.createBlock(&merged.getRegion());
  Int block = b(gpu::BlockIdOp::create(b, gpu::Dimension::x));
  for (auto [i, kernel] : llvm::enumerate(kernels)) {
    scf::IfOp branch;
    if (i + 1 < kernels.size()) {
      branch =
          scf::IfOp::create(b, block < starts[i + 1], /*withElseRegion=*/true);
      b.setInsertionPoint(branch.thenYield());
    }
    inlineMember(b, kernel, static_cast<int64_t>(i), starts[i], blocks[i]);
    if (branch)
      b.setInsertionPoint(branch.elseYield());
    if (i > 0) {
      addNote(merged, "fused", "another contraction, in blocks of its own");
      for (auto [label, text] : getNotes(kernel))
        if (label == "fused")
          addNote(merged, label, text);
    }
    kernel->erase();
  }
}

namespace {
struct MergeKernels : gemm::impl::GemmMergeKernelsBase<MergeKernels> {
  void runOnOperation() override {
    SmallVector<SmallVector<KernelOp>> launches;
    for (KernelOp kernel : collect<KernelOp>(getOperation()))
      (findHost(kernel) ? launches.back() : launches.emplace_back())
          .push_back(kernel);
    for (ArrayRef<KernelOp> kernels : launches)
      if (kernels.size() > 1)
        mergeKernels(kernels);
  }
};
} // namespace
