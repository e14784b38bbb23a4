//===- Machine.h - The state of a running kernel ----------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_MACHINE_H
#define GEMM_LIB_SIMULATOR_MACHINE_H

#include "Memory.h"
#include "gemm/Simulator/Simulator.h"
#include <chrono>
#include <deque>
#include <list>
#include <random>

namespace mlir::gemm::sim {

struct Block;
struct Cluster;
class Fiber;
class Machine;

constexpr int kLanes = 32;
constexpr int kWarpgroupLanes = 128;

struct Thread {
  Origin getOrigin() const;
  Access getAccess(bool writes) const {
    return {getOrigin(), now, writes, false};
  }
  /// Adds what this thread knows to `clock`, and moves on in time.
  void publish(Clock &to);

  Block *block = nullptr;
  int32_t index = 0;
  Fiber *fiber = nullptr;

  /// The instruction that it is at. Results overwrite the operands.
  const Site *site = nullptr;
  uint64_t *operands = nullptr;
  /// Says what it waits for, while it does.
  function_ref<std::string()> waitsFor;

  Moment now;
  Clock clock;
  /// The time of its latest fence.mbarrier_init.
  int32_t initFence = 0;
  /// The cluster barriers that it has waited for.
  int32_t clusterWaits = 0;
  /// Whether it has waited for the kernel before this one.
  bool hasWaited = false;
  /// The group of TMA stores that is open, once it has used any.
  std::optional<Moment> storeGroup;
  /// Likewise, its open group of cp.async copies.
  std::optional<Moment> copyGroup;
  /// The time of each group that it has committed.
  std::vector<int32_t> committedCopies;
  /// Its share of each A that is in registers, by the instruction that made it.
  std::vector<std::pair<const Site *, std::array<uint32_t, 4>>> heldRegisters;
};

using WaitList = std::vector<Thread *>;

/// Threads that meet at one instruction.
struct Meeting {
  WaitList present;
};

struct MBarrier {
  Origin initOrigin;
  Moment init;
  /// When the initialising thread next ran a fence, or 0.
  int32_t fenceTime = 0;
  /// The actor of the TMA loads that signal it.
  int32_t loadActor = 0;

  int64_t expected = 0, pending = 0, pendingBytes = 0;
  int32_t completedPhases = 0;
  /// The bytes of loads that have started and not landed.
  int64_t bytesInFlight = 0;
  Clock arrived, released;
  WaitList waiters;
};

struct NamedBarrier {
  int arrivals = 0;
  Clock clock;
  WaitList waiters;
};

struct Accumulator {
  /// 64 rows of `columns`.
  std::vector<float> sums;
  int columns = 0;
  /// How many wgmmas have written it, and the latest of them.
  uint32_t version = 0;
  Access writer;
};

struct Warpgroup {
  Meeting meeting;
  int registers = 0;
  /// The group of wgmmas that is open.
  Moment group;
  /// Whether a wgmma.fence has followed the latest use of its registers.
  bool fenced = false;
  /// One for each wgmma that starts a sum, in order of first use.
  std::deque<std::pair<const Site *, Accumulator>> accumulators;
};

struct Block {
  explicit Block(uint32_t sharedBytes) : shared(sharedBytes) {}

  Cluster *cluster = nullptr;
  int32_t index = 0, rank = 0;
  std::vector<Thread> threads;
  int liveThreads = 0;
  std::vector<Meeting> warps;
  std::vector<Warpgroup> warpgroups;
  int freeRegisters = 0;
  WaitList registerWaiters;

  SharedMemory shared;
  std::map<uint32_t, MBarrier> mbarriers;
  std::map<uint32_t, NamedBarrier> namedBarriers;
  /// What must be over before the block exits: the latest access of each actor
  /// that is not one of its threads.
  std::map<int32_t, Access> visitors;
  Clock atExit;
};

struct Cluster {
  int32_t addActor() { return actors++; }
  int countLiveThreads() const;

  std::deque<Block> blocks;
  int32_t actors = 0;
  NamedBarrier barrier;
  Clock barrierReleased;
  int32_t barrierPhases = 0;
  /// Asynchronous work that has yet to complete.
  int pendingEvents = 0;
};

using Shape = std::array<int32_t, 3>;

struct Launch {
  function_ref<void()> kernel;
  Shape grid, block, cluster;
  /// The products of those three.
  int32_t blocks, threads, clusterSize;
  uint32_t sharedBytes;
  /// Per thread at launch, or 0 if the kernel does not say.
  int registers;
  /// Whether the kernel before it may still be running.
  bool isDependent;
};

/// Runs one launch, with a fiber for each resident thread.
class Machine {
public:
  Machine(const Launch &launch, const Options &options, GlobalMemory &global,
          std::mt19937_64 &random);
  ~Machine();

  /// Runs every block, or until the first fault.
  std::optional<Fault> run();

  /// Runs `instruction` in the current thread, which is called from its kernel.
  static void execute(const Site &site, uint64_t *operands,
                      function_ref<void(Machine &, Thread &)> instruction);

  /// Suspends `thread` until `list` is woken.
  void wait(Thread &thread, WaitList &list, function_ref<std::string()> reason);
  void wake(WaitList &list);
  /// Waits until `count` threads from `first` on are at this instruction. The
  /// last of
  /// them runs `action` on all, in the order of their numbers.
  void meet(Thread &thread, Meeting &meeting, int first, int count,
            function_ref<void(MutableArrayRef<Thread>)> action);
  void meetWarp(Thread &thread,
                function_ref<void(MutableArrayRef<Thread>)> action,
                uint32_t mask = ~0U);
  void meetWarpgroup(Thread &thread,
                     function_ref<void(MutableArrayRef<Thread>)> action);
  /// Runs `event` at some later time.
  void defer(Cluster &cluster, std::function<void()> event);

  const Launch &launch;
  GlobalMemory &global;
  uint64_t multiplyAdds = 0;

private:
  void admitCluster();
  void resume(Thread &thread);
  void retire(Thread &thread);
  void completeEvent();
  void showProgress();
  template <typename T>
  T takeAtRandom(std::vector<T> &items);

  const Options &options;
  std::mt19937_64 &random;
  std::list<Cluster> resident;
  int32_t admittedBlocks = 0, finishedBlocks = 0;
  WaitList runnable;
  std::vector<std::pair<Cluster *, std::function<void()>>> events;
  std::vector<std::unique_ptr<Fiber>> fibers;
  std::vector<Fiber *> idleFibers;
  Thread *current = nullptr;
  std::optional<Fault> fault;
  std::chrono::steady_clock::time_point lastProgress;
};

/// Ends the phase of the cluster barrier, if every live thread has arrived.
void releaseClusterBarrier(Machine &machine, Cluster &cluster);

/// Checks that `thread` may use global memory yet.
void checkDependency(Machine &machine, Thread &thread);

/// Explains why none of `clusters` can go on.
Fault describeDeadlock(const std::list<Cluster> &clusters);

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_MACHINE_H
