//===- Machine.cpp - Scheduling threads and asynchronous work -------------===//

#include "Machine.h"
#include "Fiber.h"

using namespace mlir;
using namespace mlir::gemm::sim;
using llvm::formatv;

/// An asynchronous operation completes when no thread can run, and otherwise at
/// random, on average once in this many scheduling turns.
constexpr uint64_t kTurnsPerEarlyEvent = 512;
/// One request in this many to cancel a cluster is refused for no reason.
constexpr uint64_t kRequestsPerRefusal = 8;
constexpr auto kProgressInterval = std::chrono::seconds(3);

static Machine *running = nullptr;

Origin Thread::getOrigin() const { return {site, block->index, index}; }

void Thread::tick() {
  ++now.time;
  clock.learn(now);
}

void Thread::publish(Clock &to) {
  to.join(clock);
  tick();
}

int Cluster::countLiveThreads() const {
  int count = 0;
  for (const Block &block : blocks)
    count += block.liveThreads;
  return count;
}

Machine::Machine(const Launch &launch, const Options &options,
                 GlobalMemory &global, std::mt19937_64 &random)
    : launch(launch), options(options), global(global), random(random),
      lastProgress(std::chrono::steady_clock::now()) {
  running = this;
}

Machine::~Machine() { running = nullptr; }

void Machine::admitCluster() {
  Cluster &cluster = resident.emplace_back();
  for (int32_t rank = 0; rank < launch.clusterSize; ++rank) {
    Block &block =
        cluster.blocks.emplace_back(launch.sharedBytes, options.isStrict);
    block.cluster = &cluster;
    block.index = admittedBlocks++;
    block.rank = rank;
    block.liveThreads = launch.threads;
    block.warps.resize(llvm::divideCeil(launch.threads, kLanes));
    block.warpgroups.resize(llvm::divideCeil(launch.threads, kWarpgroupLanes));
    for (Warpgroup &warpgroup : block.warpgroups) {
      warpgroup.registers = launch.registers;
      warpgroup.registerMeeting.allowsCopies = !options.isStrict;
      warpgroup.group = {cluster.addActor(), 1};
    }
    block.threads.resize(launch.threads);
    for (auto [index, thread] : llvm::enumerate(block.threads)) {
      if (idleFibers.empty())
        idleFibers.push_back(
            fibers.emplace_back(std::make_unique<Fiber>(launch.kernel)).get());
      thread.fiber = idleFibers.back();
      idleFibers.pop_back();
      thread.block = &block;
      thread.index = static_cast<int32_t>(index);
      thread.now = {cluster.addActor(), 1};
      thread.clock.learn(thread.now);
      runnable.push_back(&thread);
    }
  }
}

void Machine::execute(const Site &site, uint64_t *operands,
                      function_ref<void(Machine &, Thread &)> instruction) {
  Machine &machine = *running;
  Thread &thread = *machine.current;
  thread.site = &site;
  thread.operands = operands;
  try {
    instruction(machine, thread);
    return;
  } catch (Fault &fault) {
    machine.fault = std::move(fault);
  }
  thread.fiber->suspend();
}

void Machine::wait(Thread &thread, WaitList &list,
                   function_ref<std::string()> reason) {
  list.push_back(&thread);
  thread.waitsFor = reason;
  thread.fiber->suspend();
  thread.waitsFor = nullptr;
}

void Machine::wake(WaitList &list) {
  llvm::append_range(runnable, list);
  list.clear();
}

void Machine::yield(Thread &thread) {
  runnable.push_back(&thread);
  thread.fiber->suspend();
}

void Machine::meet(Thread &thread, Meeting &meeting, int first, int count,
                   function_ref<void(MutableArrayRef<Thread>)> action) {
  if (!meeting.allowsCopies && !meeting.present.empty() &&
      meeting.present.front()->site != thread.site)
    throw Fault(thread.getOrigin(), "divergence",
                formatv("needs all {0} threads at the same instruction", count))
        .note(meeting.present.front()->getOrigin(), "is at another");
  if (static_cast<int>(meeting.present.size()) + 1 < count)
    return wait(thread, meeting.present, [&] {
      return formatv("waits for the rest of its {0} threads", count).str();
    });
  action(MutableArrayRef(thread.block->threads).slice(first, count));
  wake(meeting.present);
}

void Machine::meetWarp(Thread &thread,
                       function_ref<void(MutableArrayRef<Thread>)> action,
                       uint32_t mask) {
  if (!llvm::isMask_32(mask) || !(mask >> thread.index % kLanes & 1))
    throw Fault(thread.getOrigin(), "not modelled",
                "must name the first lanes of the warp, its own among them");
  // The last warp of a block may be short.
  int first = thread.index / kLanes * kLanes;
  meet(thread, thread.block->warps[thread.index / kLanes].meeting, first,
       std::min(llvm::popcount(mask), launch.threads - first), action);
}

void Machine::meetWarpgroup(
    Thread &thread, function_ref<void(MutableArrayRef<Thread>)> action) {
  int number = thread.index / kWarpgroupLanes;
  meet(thread, thread.block->warpgroups[number].meeting,
       number * kWarpgroupLanes, kWarpgroupLanes, action);
}

void Machine::defer(Cluster &cluster, std::function<void()> event) {
  ++cluster.pendingEvents;
  events.emplace_back(&cluster, std::move(event));
}

std::optional<int32_t> Machine::cancelCluster() {
  if (admittedBlocks == launch.blocks || random() % kRequestsPerRefusal == 0)
    return std::nullopt;
  finishedBlocks += launch.clusterSize;
  return std::exchange(admittedBlocks, admittedBlocks + launch.clusterSize);
}

template <typename T>
T Machine::takeAtRandom(std::vector<T> &items) {
  std::swap(items[random() % items.size()], items.back());
  T item = std::move(items.back());
  items.pop_back();
  return item;
}

void Machine::completeEvent() {
  auto [cluster, event] = takeAtRandom(events);
  --cluster->pendingEvents;
  event();
}

void Machine::retire(Thread &thread) {
  Block &block = *thread.block;
  idleFibers.push_back(thread.fiber);
  block.atExit.join(std::exchange(thread.clock, {}));
  --block.liveThreads;
  releaseClusterBarrier(*this, *block.cluster);
  if (block.liveThreads > 0)
    return;
  for (const auto &[actor, access] : block.visitors)
    if (!block.atExit.covers(access.moment))
      throw Fault(access.origin, "access to an exited block",
                  formatv("uses the shared memory of block {0}, which exits "
                          "without waiting for that",
                          block.index));
  block.tensor.checkAllFreed();
  ++finishedBlocks;

  // When the whole cluster has exited, complete its pending operations, so that
  // a load still in flight reports its fault.
  Cluster *cluster = block.cluster;
  if (cluster->countLiveThreads() > 0)
    return;
  while (cluster->pendingEvents > 0)
    completeEvent();
  resident.remove_if([&](const Cluster &each) { return &each == cluster; });
  if (admittedBlocks < launch.blocks)
    admitCluster();
}

void Machine::resume(Thread &thread) {
  current = &thread;
  if (thread.fiber->resume())
    retire(thread);
}

void Machine::showProgress() {
  auto now = std::chrono::steady_clock::now();
  if (!options.progress || now - lastProgress < kProgressInterval)
    return;
  lastProgress = now;
  *options.progress << formatv(
      "simulating: {0:f1} GFLOP done, {1} of {2} blocks finished\n",
      2e-9 * static_cast<double>(multiplyAdds), finishedBlocks, launch.blocks);
}

std::optional<Fault> Machine::run() {
  do
    admitCluster();
  while (admittedBlocks < launch.blocks &&
         admittedBlocks + launch.clusterSize <= options.residentBlocks);

  try {
    while (!fault && !resident.empty()) {
      bool eventsTurn = runnable.empty() || random() % kTurnsPerEarlyEvent == 0;
      if (eventsTurn)
        showProgress();
      if (eventsTurn && !events.empty())
        completeEvent();
      else if (!runnable.empty())
        resume(*takeAtRandom(runnable));
      else
        return describeDeadlock(resident);
    }
  } catch (Fault &thrown) {
    return std::move(thrown);
  }
  return fault;
}
