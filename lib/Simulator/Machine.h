//===- Machine.h - The state of a running kernel ----------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_MACHINE_H
#define GEMM_LIB_SIMULATOR_MACHINE_H

#include "Memory.h"
#include "TensorMemory.h"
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
  /// Advances the thread's time.
  void tick();
  /// Merges this thread's clock into `to`, then advances the thread's time.
  void publish(Clock &to);

  Block *block = nullptr;
  int32_t index = 0;
  Fiber *fiber = nullptr;

  /// The current instruction and its operands, which its results overwrite.
  const Site *site = nullptr;
  uint64_t *operands = nullptr;
  /// While the thread is blocked, describes what it waits for.
  function_ref<std::string()> waitsFor;

  Moment now;
  Clock clock;
  /// The time of the latest fence that a relaxed arrival releases up to.
  int32_t releaseFence = 0;
  /// How many cluster barrier waits the thread has completed.
  int32_t clusterWaits = 0;
  /// Whether the thread has run griddepcontrol.wait.
  bool hasWaited = false;
  /// The uncommitted group of TMA stores. Empty until the thread first uses
  /// one.
  std::optional<Moment> storeGroup;
  /// The uncommitted group of cp.async copies. Empty until first used.
  std::optional<Moment> copyGroup;
  /// The times of the committed cp.async groups that no wait has covered yet.
  std::vector<int32_t> committedCopies;
  /// The thread's fragment of each wgmma A operand that is held in registers,
  /// keyed by the `kRegistersMarker` call that supplied it.
  std::vector<std::pair<const Site *, std::array<uint32_t, 4>>> heldRegisters;
  /// The uncommitted group of tcgen05 MMAs and copies. Empty until first used.
  std::optional<Moment> mmaGroup;
  /// The arrivals of tcgen05.commit that are still to come, oldest first.
  std::list<std::function<void()>> commits;
  /// The clock at the thread's latest tcgen05.fence::after_thread_sync.
  Clock tensorFence;
  /// The thread's first look at a response of try_cancel since its latest proxy
  /// fence.
  std::optional<Access> unfencedQuery;
  /// The instruction, address and parity of the latest test of an mbarrier, if
  /// that failed, and how many tests in a row have failed.
  std::tuple<const Site *, uint64_t, uint64_t> failedTest;
  int32_t failedTests = 0;
};

using WaitList = std::vector<Thread *>;

/// The threads that have reached a warp-wide or warpgroup-wide instruction, and
/// wait there for the others.
struct Meeting {
  WaitList present;
  /// Whether the threads may be at different copies of the instruction.
  bool allowsCopies = false;
};

struct Warp {
  Meeting meeting;
  /// The open groups of tcgen05.ld and of tcgen05.st. Empty until first used.
  std::array<std::optional<Moment>, 2> tensorGroups;
};

struct MBarrier {
  Origin initOrigin;
  Moment init;
  /// The time of the initialising thread's first fence after `init`, or 0.
  int32_t fenceTime = 0;
  /// The actor for the TMA loads that signal this mbarrier.
  int32_t loadActor = 0;

  int64_t expected = 0, pending = 0, pendingBytes = 0;
  int32_t completedPhases = 0;
  /// The bytes of loads that have been issued but have not completed.
  int64_t bytesInFlight = 0;
  int32_t arrivalsInFlight = 0;
  Clock arrived, released;
  WaitList waiters;
  /// Counts `waiters`, and the threads that were woken but have yet to run.
  int32_t waitingThreads = 0;
};

struct NamedBarrier {
  int arrivals = 0;
  Clock clock;
  WaitList waiters;
};

struct Accumulator {
  /// A row-major matrix of 64 x `columns` elements.
  std::vector<float> sums;
  int columns = 0;
  /// How many wgmmas have written the accumulator, and the latest such write.
  uint32_t version = 0;
  Access writer;
};

struct Warpgroup {
  Meeting meeting;
  /// The meeting for setmaxnreg.
  Meeting registerMeeting;
  int registers = 0;
  /// The uncommitted group of wgmmas.
  Moment group;
  /// Whether a wgmma.fence has run since the threads last accessed accumulator
  /// or A registers.
  bool fenced = false;
  /// One accumulator for each wgmma instruction that starts from zero, in order
  /// of first use.
  std::deque<std::pair<const Site *, Accumulator>> accumulators;
};

struct Block {
  Block(uint32_t sharedBytes, bool isStrict) : shared(sharedBytes, isStrict) {}

  Cluster *cluster = nullptr;
  int32_t index = 0, rank = 0;
  std::vector<Thread> threads;
  int liveThreads = 0;
  std::vector<Warp> warps;
  std::vector<Warpgroup> warpgroups;
  int freeRegisters = 0;
  WaitList registerWaiters;

  SharedMemory shared;
  std::map<uint32_t, MBarrier> mbarriers;
  std::map<uint32_t, NamedBarrier> namedBarriers;
  /// The latest access to this block's shared memory by each actor other than
  /// its own threads. All must have completed before the block exits.
  std::map<int32_t, Access> visitors;
  Clock atExit;

  TensorMemory tensor;
  /// How many allocations and deallocations for the pair this block has begun.
  int32_t pairedOps = 0;
  WaitList allocationWaiters;
  /// The write of the latest response in which try_cancel was refused.
  std::optional<Access> refusal;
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
  /// The products of the sizes in `grid`, `block` and `cluster`, in that order.
  int32_t blocks, threads, clusterSize;
  uint32_t sharedBytes;
  /// Registers per thread at launch, or 0 if the kernel has no `maxnreg`.
  int registers;
  /// Whether this is a dependent launch, so the previous kernel may still run.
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

  /// Runs `instruction` in the current thread. JIT-compiled kernels call this
  /// for every op that the simulator models.
  static void execute(const Site &site, uint64_t *operands,
                      function_ref<void(Machine &, Thread &)> instruction);

  /// Suspends `thread` until `list` is woken.
  void wait(Thread &thread, WaitList &list, function_ref<std::string()> reason);
  void wake(WaitList &list);
  /// Lets other threads run before `thread` goes on.
  void yield(Thread &thread);
  /// Blocks until the `count` threads from index `first` on have all reached
  /// this instruction. The last to arrive runs `action` on all of them.
  void meet(Thread &thread, Meeting &meeting, int first, int count,
            function_ref<void(MutableArrayRef<Thread>)> action);
  void meetWarp(Thread &thread,
                function_ref<void(MutableArrayRef<Thread>)> action,
                uint32_t mask = ~0U);
  void meetWarpgroup(Thread &thread,
                     function_ref<void(MutableArrayRef<Thread>)> action);
  /// Runs `event` at some later time.
  void defer(Cluster &cluster, std::function<void()> event);
  /// Takes a cluster that has yet to start out of the launch, and returns the
  /// index of its first block. As on hardware, this may fail at any time.
  std::optional<int32_t> cancelCluster();

  const Launch &launch;
  const Options &options;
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

/// Faults if `thread`, which is about to access global memory, belongs to a
/// dependent launch and has not run griddepcontrol.wait.
void checkDependency(Machine &machine, Thread &thread);

/// The coordinates in the grid of the block with this index.
Shape locateBlock(const Launch &launch, int32_t index);

/// Explains why none of `clusters` can go on.
Fault describeDeadlock(const std::list<Cluster> &clusters);

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_MACHINE_H
