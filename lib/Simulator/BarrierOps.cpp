//===- BarrierOps.cpp - Block and cluster barriers, and fences ------------===//

#include "Instructions.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

static Handler arriveAtNamed(bool hasId, bool hasCount, bool waits) {
  return [=](Machine &machine, Thread &thread) {
    uint64_t id = hasId ? thread.operands[0] : 0;
    int count = hasCount ? static_cast<int>(thread.operands[hasId])
                         : machine.launch.threads;
    if (id >= 16 || count <= 0 || (hasCount && count % kLanes != 0))
      throw Fault(
          thread.getOrigin(), "invalid barrier",
          formatv("names barrier {0} of 16 for {1} threads", id, count));
    NamedBarrier &barrier = thread.block->namedBarriers[id];
    thread.publish(barrier.clock);
    if (++barrier.arrivals < count) {
      if (waits)
        machine.wait(thread, barrier.waiters, [&] {
          return formatv("waits on barrier {0}, which has {1} of {2} threads",
                         id, barrier.arrivals, count)
              .str();
        });
      return;
    }
    for (Thread *waiter : barrier.waiters)
      waiter->clock.join(barrier.clock);
    if (waits)
      thread.clock.join(barrier.clock);
    machine.wake(barrier.waiters);
    barrier = {};
  };
}

static Handler arriveAtCluster(bool relaxed) {
  return [=](Machine &machine, Thread &thread) {
    Cluster &cluster = *thread.block->cluster;
    if (relaxed && machine.options.isStrict)
      cluster.barrier.clock.learn({thread.now.actor, thread.releaseFence});
    else
      thread.publish(cluster.barrier.clock);
    ++cluster.barrier.arrivals;
    releaseClusterBarrier(machine, cluster);
  };
}

void sim::releaseClusterBarrier(Machine &machine, Cluster &cluster) {
  if (cluster.barrier.arrivals == 0 ||
      cluster.barrier.arrivals < cluster.countLiveThreads())
    return;
  cluster.barrier.arrivals = 0;
  cluster.barrierReleased = cluster.barrier.clock;
  ++cluster.barrierPhases;
  machine.wake(cluster.barrier.waiters);
}

void sim::checkDependency(Machine &machine, Thread &thread) {
  if (machine.launch.isDependent && !thread.hasWaited)
    throw Fault(thread.getOrigin(), "missing dependency wait",
                "uses global memory while the kernel before may still run");
}

static void waitAtCluster(Machine &machine, Thread &thread) {
  Cluster &cluster = *thread.block->cluster;
  while (cluster.barrierPhases <= thread.clusterWaits)
    machine.wait(thread, cluster.barrier.waiters, [&] {
      return formatv(
                 "waits on the cluster barrier, which has {0} of {1} threads",
                 cluster.barrier.arrivals, cluster.countLiveThreads())
          .str();
    });
  ++thread.clusterWaits;
  thread.clock.join(cluster.barrierReleased);
}

/// Models fence.proxy.async or fence.mbarrier_init. Either one makes the
/// mbarriers that this thread has initialised visible to the async proxy.
static Handler fence(bool isProxyFence) {
  return [=](Machine &, Thread &thread) {
    for (auto &[offset, barrier] : thread.block->mbarriers)
      if (barrier.init.actor == thread.now.actor && barrier.fenceTime == 0)
        barrier.fenceTime = thread.now.time;
    if (isProxyFence) {
      thread.clock.fence();
      thread.unfencedQuery.reset();
    } else {
      thread.releaseFence = thread.now.time;
    }
    thread.tick();
  };
}

Handler sim::decodeBarrierOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case([](Barrier0Op) {
        return arriveAtNamed(false, false, /*waits=*/true);
      })
      .Case([](BarrierOp op) {
        return op.getReductionOp()
                   ? nullptr
                   : arriveAtNamed(op.getBarrierId() != nullptr,
                                   op.getNumberOfThreads() != nullptr,
                                   /*waits=*/true);
      })
      .Case([](BarrierArriveOp op) {
        return arriveAtNamed(op.getBarrierId() != nullptr, true,
                             /*waits=*/false);
      })
      .Case([](ClusterArriveOp) { return arriveAtCluster(/*relaxed=*/false); })
      .Case([](ClusterArriveRelaxedOp) {
        return arriveAtCluster(/*relaxed=*/true);
      })
      .Case([](ClusterWaitOp) { return waitAtCluster; })
      .Case([](GriddepcontrolOp op) {
        return [waits = op.getKind() == GridDepActionKind::wait](
                   Machine &, Thread &thread) { thread.hasWaited |= waits; };
      })
      .Case([](MembarOp) {
        return [](Machine &, Thread &thread) {
          thread.releaseFence = thread.now.time;
          thread.tick();
        };
      })
      .Case([](FenceMbarrierInitOp) { return fence(/*isProxyFence=*/false); })
      .Case([](FenceProxyOp op) {
        return op.getKind() == ProxyKind::async ||
                       op.getKind() == ProxyKind::async_shared
                   ? fence(/*isProxyFence=*/true)
                   : nullptr;
      })
      .Default([](Operation *) { return nullptr; });
}
