//===- Deadlock.cpp - Explains why no thread can run ----------------------===//

#include "Machine.h"
#include <set>

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

constexpr size_t kMaxNotes = 24;

/// Looks for an mbarrier that has all its arrivals, but still expects bytes
/// that no load will bring.
static std::optional<Fault> findMissingBytes(const Cluster &cluster) {
  for (const sim::Block &block : cluster.blocks)
    for (const auto &[offset, barrier] : block.mbarriers)
      // A peer block that has yet to arrive might still multicast the bytes, so
      // this mbarrier must have all its arrivals in every block of the cluster.
      if (barrier.pending == 0 && barrier.pendingBytes > 0 &&
          !barrier.waiters.empty() &&
          llvm::all_of(cluster.blocks, [&,
                                        at = offset](const sim::Block &peer) {
            auto same = peer.mbarriers.find(at);
            return same != peer.mbarriers.end() && same->second.pending == 0;
          }))
        return Fault(barrier.waiters.front()->getOrigin(), "wrong byte count",
                     formatv("waits on the mbarrier at shared byte {0}, which "
                             "expects {1} bytes that no load brings",
                             offset, barrier.pendingBytes));
  return std::nullopt;
}

Fault gemm::sim::describeDeadlock(const std::list<Cluster> &clusters) {
  // Clusters are independent and all are stuck, so describe only the first.
  const Cluster &cluster = clusters.front();
  std::optional<Fault> fault = findMissingBytes(cluster);
  for (const sim::Block &block : cluster.blocks) {
    std::set<std::tuple<int, const Site *, std::string>> told;
    for (const Thread &thread : block.threads) {
      if (!thread.waitsFor ||
          !told.emplace(thread.index / kLanes, thread.site, thread.waitsFor())
               .second)
        continue;
      if (!fault)
        fault.emplace(thread.getOrigin(), "deadlock", thread.waitsFor());
      else if (fault->notes.size() < kMaxNotes)
        fault = std::move(*fault).note(thread.getOrigin(), thread.waitsFor());
    }
  }
  return std::move(fault).value();
}
