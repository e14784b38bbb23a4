//===- MBarrierOps.cpp - Phases, arrivals and byte counts -----------------===//

#include "Instructions.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

constexpr int64_t kCountLimit = 1 << 20;
/// A thread that polls several mbarriers in vain this often counts as blocked.
constexpr int32_t kMaxFailedTests = 1 << 16;

static std::string getName(uint32_t offset) {
  return formatv("the mbarrier at shared byte {0}", offset);
}

/// Returns the mbarrier at `place`. Faults unless its initialisation happens
/// before this point in `thread`, followed by a fence if `needsFence`.
static MBarrier &find(Thread &thread, SharedAddress place, bool needsFence) {
  uint32_t offset = place.address - kSharedBase;
  auto found = place.block->mbarriers.find(offset);
  auto fault = [&](StringRef kind) {
    return Fault(
        thread.getOrigin(), kind,
        formatv("uses {0} of block {1}", getName(offset), place.block->index));
  };
  if (found == place.block->mbarriers.end())
    throw fault("uninitialised mbarrier");
  MBarrier &barrier = found->second;
  if (!thread.clock.covers(barrier.init))
    throw fault("uninitialised mbarrier")
        .note(barrier.initOrigin,
              "initialises it, but no fence and barrier publish that");
  if (needsFence &&
      (barrier.fenceTime == 0 ||
       !thread.clock.covers({barrier.init.actor, barrier.fenceTime})))
    throw fault("missing proxy fence")
        .note(barrier.initOrigin,
              "initialised it, with no fence.mbarrier_init since");
  return barrier;
}

static void completeIfDone(Machine &machine, MBarrier &barrier, uint32_t offset,
                           Origin origin) {
  if (barrier.pending > 0 || barrier.pendingBytes > 0)
    return;
  int64_t excess = barrier.bytesInFlight - barrier.pendingBytes;
  if (excess != 0)
    throw Fault(origin, "wrong byte count",
                formatv("ends a phase of {0}, whose loads bring {1} bytes more "
                        "than it expects",
                        getName(offset), excess));
  barrier.arrived.learn({barrier.loadActor, ++barrier.completedPhases});
  barrier.released = barrier.arrived;
  barrier.pending = barrier.expected;
  machine.wake(barrier.waiters);
}

static void checkCount(Thread &thread, int64_t count, int64_t least) {
  if (count < least || count >= kCountLimit)
    throw Fault(thread.getOrigin(), "invalid count",
                formatv("takes {0} to 2^20 - 1, not {1}", least, count));
}

static void initialise(Machine &, Thread &thread) {
  uint32_t address = getOwnAddress(thread, thread.operands[0]);
  auto count = static_cast<int64_t>(thread.operands[1]);
  checkCount(thread, count, 1);
  checkAlignment(thread.getOrigin(), address, 8);
  // Record the initialisation as a write by a new actor that no clock ever
  // covers, so that any later use of these 8 bytes as data is reported as a
  // race.
  Cluster &cluster = *thread.block->cluster;
  thread.block->shared.access(
      address, 8, {thread.getOrigin(), {cluster.addActor(), 1}, true, false},
      thread.clock);
  MBarrier &barrier = thread.block->mbarriers[address - kSharedBase];
  barrier.initOrigin = thread.getOrigin();
  barrier.init = thread.now;
  barrier.loadActor = cluster.addActor();
  barrier.expected = barrier.pending = count;
}

static void invalidate(Machine &, Thread &thread) {
  sim::Block &block = *thread.block;
  uint32_t address = getOwnAddress(thread, thread.operands[0]);
  MBarrier &barrier = find(thread, {&block, address}, /*needsFence=*/false);
  if (barrier.bytesInFlight > 0 || barrier.arrivalsInFlight > 0 ||
      barrier.waitingThreads > 0)
    throw Fault(thread.getOrigin(), "mbarrier in use",
                "invalidates " + getName(address - kSharedBase));
  block.mbarriers.erase(address - kSharedBase);
  block.shared.forget(address, 8);
  block.shared.access(address, 8, thread.getAccess(/*writes=*/true),
                      thread.clock);
}

static void arrive(Machine &machine, Thread &thread, int64_t count,
                   int64_t bytes) {
  checkCount(thread, count, 1);
  checkCount(thread, bytes, 0);
  SharedAddress place = SharedAddress::decode(thread, thread.operands[0]);
  if (place.block != thread.block)
    visit(*place.block, thread.getAccess(/*writes=*/true));
  MBarrier &barrier = find(thread, place, /*needsFence=*/false);
  uint32_t offset = place.address - kSharedBase;
  if (count > barrier.pending)
    throw Fault(thread.getOrigin(), "too many arrivals",
                formatv("arrives on {0}, which has all its {1} and still waits "
                        "for {2} bytes",
                        getName(offset), barrier.expected,
                        barrier.pendingBytes));
  thread.publish(barrier.arrived);
  thread.operands[0] = barrier.completedPhases;
  barrier.pendingBytes += bytes;
  barrier.pending -= count;
  completeIfDone(machine, barrier, offset, thread.getOrigin());
}

Arrival::Arrival(Thread &issuer, SharedAddress place)
    : origin(issuer.getOrigin()), offset(place.address - kSharedBase),
      barrier(&find(issuer, place, /*needsFence=*/false)) {
  ++barrier->arrivalsInFlight;
}

void Arrival::complete(Machine &machine, const Clock &clock) const {
  if (barrier->pending == 0)
    throw Fault(origin, "too many arrivals", "arrives on " + getName(offset));
  --barrier->arrivalsInFlight;
  barrier->arrived.join(clock);
  --barrier->pending;
  completeIfDone(machine, *barrier, offset, origin);
}

/// Whether a test that is about to fail should block instead. Repeating a test
/// shows that the thread spins on it, and blocking there lets a deadlock show.
static bool isSpinning(Thread &thread) {
  std::tuple test(thread.site, thread.operands[0], thread.operands[1]);
  return std::exchange(thread.failedTest, test) == test ||
         ++thread.failedTests > kMaxFailedTests;
}

/// Operands: the mbarrier and the parity. An op that `loops` cannot fail.
static Handler testParity(bool loops) {
  return [=](Machine &machine, Thread &thread) {
    uint32_t address = getOwnAddress(thread, thread.operands[0]);
    MBarrier &barrier =
        find(thread, {thread.block, address}, /*needsFence=*/false);
    auto isOpen = [&, parity = static_cast<int32_t>(thread.operands[1] % 2)] {
      return barrier.completedPhases % 2 == parity;
    };
    if (isOpen() && !loops && !isSpinning(thread)) {
      thread.operands[0] = 0;
      if (thread.failedTests > 1)
        machine.yield(thread);
      return;
    }
    ++barrier.waitingThreads;
    while (isOpen())
      machine.wait(thread, barrier.waiters, [&] {
        return formatv(
                   "waits on {0}, whose phase {1} lacks {2} of {3} arrivals "
                   "and {4} bytes",
                   getName(address - kSharedBase), barrier.completedPhases,
                   barrier.pending, barrier.expected, barrier.pendingBytes)
            .str();
      });
    --barrier.waitingThreads;
    thread.failedTest = {};
    thread.failedTests = 0;
    thread.clock.join(barrier.released);
    thread.operands[0] = 1;
  };
}

Transaction::Transaction(const Machine &machine, Thread &issuer,
                         SharedAddress place, int64_t bytes)
    : origin(issuer.getOrigin()), offset(place.address - kSharedBase),
      barrier(&find(issuer, place, /*needsFence=*/machine.options.isStrict)),
      bytes(bytes) {
  barrier->bytesInFlight += bytes;
}

Moment Transaction::getMoment() const {
  return {barrier->loadActor, barrier->completedPhases + 1};
}

void Transaction::complete(Machine &machine) const {
  barrier->bytesInFlight -= bytes;
  barrier->pendingBytes -= bytes;
  completeIfDone(machine, *barrier, offset, origin);
}

Handler sim::decodeMBarrierOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case([](MBarrierInitOp op) {
        return op.getPredicate() ? nullptr : initialise;
      })
      .Case([](MBarrierInvalOp) { return invalidate; })
      .Case([](MBarrierArriveOp op) -> Handler {
        if (op.getRelaxed())
          return nullptr;
        return [counted = op.getCount() != nullptr](Machine &machine,
                                                    Thread &thread) {
          arrive(machine, thread,
                 counted ? static_cast<int64_t>(thread.operands[1]) : 1, 0);
        };
      })
      .Case([](MBarrierArriveExpectTxOp op) -> Handler {
        if (op.getRelaxed() || op.getPredicate())
          return nullptr;
        return [](Machine &machine, Thread &thread) {
          arrive(machine, thread, 1, static_cast<int64_t>(thread.operands[1]));
        };
      })
      .Case([](MBarrierArriveNocompleteOp) {
        return [](Machine &machine, Thread &thread) {
          arrive(machine, thread, static_cast<int64_t>(thread.operands[1]), 0);
        };
      })
      // An arrival returns its phase number as the state token, so waiting on a
      // token is waiting on that number's parity.
      .Case<MBarrierTryWaitOp, MBarrierTestWaitOp>([](auto op) {
        return op.getRelaxed() ? nullptr : testParity(/*loops=*/false);
      })
      .Case([](MBarrierTryWaitParityOp) { return testParity(/*loops=*/true); })
      .Default([](Operation *) { return nullptr; });
}
