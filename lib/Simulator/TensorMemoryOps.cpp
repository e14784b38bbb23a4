//===- TensorMemoryOps.cpp - A warp's use of tensor memory ----------------===//
//
// Loads and stores take effect at once, but the race detector treats them as in
// flight until a tcgen05.wait covers them.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;
using NVVM::Tcgen05LdStShape;

/// Runs `action` when the whole warp has arrived with the same values in the
/// operands that `uniform` lists.
static void meetWholeWarp(Machine &machine, Thread &thread,
                          ArrayRef<size_t> uniform,
                          function_ref<void(MutableArrayRef<Thread>)> action) {
  machine.meetWarp(thread, [&](MutableArrayRef<Thread> lanes) {
    if (lanes.size() < kLanes)
      throw Fault(thread.getOrigin(), "divergence", "needs a whole warp");
    for (Thread &lane : lanes)
      for (size_t i : uniform)
        if (lane.operands[i] != thread.operands[i])
          throw Fault(lane.getOrigin(), "divergence",
                      "has other operands than the rest of its warp");
    action(lanes);
  });
}

/// What `clock` covers in every lane.
static Clock intersect(ArrayRef<Thread> lanes, Clock Thread::*clock) {
  Clock common = lanes.front().*clock;
  for (const Thread &lane : lanes.drop_front())
    common.meet(lane.*clock);
  return common;
}

//===----------------------------------------------------------------------===//
// Allocation
//===----------------------------------------------------------------------===//

sim::Block &sim::getPeer(Thread &thread) {
  std::deque<sim::Block> &blocks = thread.block->cluster->blocks;
  if (blocks.size() % 2 != 0)
    throw Fault(
        thread.getOrigin(), "invalid pair",
        formatv("needs pairs of blocks, but a cluster has {0}", blocks.size()));
  return blocks[thread.block->rank ^ 1];
}

/// Waits for a warp of the peer block at the same kind of instruction. The
/// hardware may or may not block here, so the wait orders no memory accesses.
static void meetPeer(Machine &machine, Thread &thread) {
  sim::Block &block = *thread.block, &peer = getPeer(thread);
  int32_t count = ++block.pairedOps;
  machine.wake(peer.allocationWaiters);
  while (peer.pairedOps < count)
    machine.wait(thread, block.allocationWaiters, [&] {
      return formatv("waits for a warp of its peer, block {0}", peer.index)
          .str();
    });
}

/// Faults unless `thread` has synchronised with its peer block, which might
/// otherwise not have started.
static void checkPeerStarted(Thread &thread) {
  sim::Block &peer = getPeer(thread);
  if (thread.clusterWaits == 0 &&
      llvm::none_of(peer.threads, [&](const Thread &other) {
        return thread.clock.covers({other.now.actor, 1});
      }))
    throw Fault(thread.getOrigin(), "invalid pair",
                "has not waited for its peer block to start");
}

/// Operands: where to write the address, and the columns.
static Handler allocateColumns(bool inPairs) {
  return [=](Machine &machine, Thread &thread) {
    meetWholeWarp(machine, thread, {0, 1}, [&](MutableArrayRef<Thread> lanes) {
      sim::Block &block = *thread.block;
      Origin origin = thread.getOrigin();
      auto columns = static_cast<uint32_t>(thread.operands[1]);
      block.tensor.checkRequest(columns, origin);
      if (inPairs) {
        checkPeerStarted(thread);
        meetPeer(machine, thread);
      }
      std::optional<uint32_t> start;
      while (!(start = block.tensor.allocate(columns, origin)))
        machine.wait(thread, block.allocationWaiters, [&] {
          return formatv("waits for {0} free columns", columns).str();
        });
      uint32_t address = getOwnAddress(thread, thread.operands[0]);
      checkAlignment(origin, address, 4);
      std::memcpy(
          block.shared.access(address, 4, thread.getAccess(true), thread.clock),
          &*start, 4);
      for (Thread &lane : lanes)
        lane.clock.learn(thread.now);
      thread.tick();
    });
  };
}

/// Operands: the address and the columns.
static Handler freeColumns(bool inPairs) {
  return [=](Machine &machine, Thread &thread) {
    meetWholeWarp(machine, thread, {0, 1}, [&](MutableArrayRef<Thread> lanes) {
      sim::Block &block = *thread.block;
      TensorAddress start(thread.operands[0]);
      auto columns = static_cast<uint32_t>(thread.operands[1]);
      Clock clock = intersect(lanes, &Thread::clock);
      block.tensor.access(start, kTensorLanes, columns,
                          {thread.getOrigin(), thread.now,
                           TensorAccess::Kind::Release, /*writes=*/true},
                          {clock, nullptr});
      block.tensor.free(start, columns, thread.getOrigin());
      machine.wake(block.allocationWaiters);
      if (inPairs)
        meetPeer(machine, thread);
    });
  };
}

static void relinquishPermit(Machine &machine, Thread &thread) {
  meetWholeWarp(machine, thread, {}, [&](MutableArrayRef<Thread>) {
    thread.block->tensor.relinquish(thread.getOrigin());
  });
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

/// The warp's open group of stores if `stores`, and otherwise of loads.
static Moment &getRegisterGroup(Thread &thread, bool stores) {
  std::optional<Moment> &group =
      thread.block->warps[thread.index / kLanes].tensorGroups[stores];
  if (!group)
    group = {thread.block->cluster->addActor(), 1};
  return *group;
}

/// The place of register `i` of thread `t`, relative to the warp's address. See
/// "Data Movement Shape" in the PTX manual.
static TensorAddress locateRegister(Tcgen05LdStShape shape, uint32_t t,
                                    uint32_t i, uint32_t secondHalf) {
  switch (shape) {
  case Tcgen05LdStShape::SHAPE_32X32B:
    return {t, i};
  case Tcgen05LdStShape::SHAPE_16X64B:
    return {t / 4 + t % 2 * 8, 2 * i + t / 2 % 2};
  case Tcgen05LdStShape::SHAPE_16X128B:
    return {t / 4 + i % 2 * 8, i / 2 * 4 + t % 4};
  case Tcgen05LdStShape::SHAPE_16X256B:
    return {t / 4 + i / 2 % 2 * 8, i / 4 * 8 + t % 4 * 2 + i % 2};
  case Tcgen05LdStShape::SHAPE_16X32BX2:
    return {t % 16, i + t / 16 * secondHalf};
  }
  llvm_unreachable("unknown shape");
}

namespace {
/// tcgen05.ld or st. Its operands are the address, any registers to store, and
/// for 16x32bx2 the columns between the halves of the warp.
struct RegisterTransfer {
  void operator()(Machine &machine, Thread &thread) const {
    meetWholeWarp(machine, thread, {0},
                  [&](MutableArrayRef<Thread> lanes) { run(machine, lanes); });
  }
  void run(Machine &machine, MutableArrayRef<Thread> lanes) const;

  Tcgen05LdStShape shape;
  uint32_t registers;
  bool stores;
};
} // namespace

void RegisterTransfer::run(Machine &machine,
                           MutableArrayRef<Thread> lanes) const {
  Thread &first = lanes.front();
  TensorMemory &memory = first.block->tensor;
  TensorAddress start(first.operands[0]);
  uint32_t height = shape == Tcgen05LdStShape::SHAPE_32X32B ? 32 : 16;
  uint32_t own = first.index % kWarpgroupLanes;
  if (start.lane < own || start.lane + height > own + kLanes)
    throw Fault(first.getOrigin(), "out of bounds",
                formatv("reaches {0} lanes of tensor memory from lane {1}, but "
                        "its warp has only the 32 from lane {2}",
                        height, start.lane, own));

  Clock now = intersect(lanes, &Thread::clock),
        fenced = intersect(lanes, &Thread::tensorFence);
  auto check = [&](uint32_t offset, uint32_t columns) {
    memory.access({start.lane, start.column + offset}, height, columns,
                  {first.getOrigin(), getRegisterGroup(first, stores),
                   TensorAccess::Kind::Register, stores},
                  {now, machine.options.isStrict ? &fenced : nullptr});
  };
  uint32_t secondHalf = 0;
  if (shape == Tcgen05LdStShape::SHAPE_16X32BX2) {
    secondHalf = first.operands[stores ? 1 + registers : 1];
    check(0, registers);
    check(secondHalf, registers);
  } else {
    check(0, registers * kLanes / height);
  }

  for (auto [t, lane] : llvm::enumerate(lanes)) {
    for (uint32_t i = 0; i < registers; ++i) {
      TensorAddress place = locateRegister(shape, t, i, secondHalf);
      uint32_t &cell =
          memory.at(start.lane + place.lane, start.column + place.column);
      if (stores)
        cell = lane.operands[1 + i];
      else
        lane.operands[i] = cell;
    }
  }
}

static Handler waitForRegisters(bool stores) {
  return [=](Machine &machine, Thread &thread) {
    meetWholeWarp(machine, thread, {}, [&](MutableArrayRef<Thread> lanes) {
      Moment &group = getRegisterGroup(thread, stores);
      for (Thread &lane : lanes)
        lane.clock.learn(group);
      group.time += 2;
    });
  };
}

/// Publishes the loads and stores that the warp has waited for.
static void fenceBeforeSync(Machine &, Thread &thread) {
  for (bool stores : {false, true}) {
    Moment open = getRegisterGroup(thread, stores);
    thread.clock.learn({open.actor, open.time - 1});
  }
}

static void fenceAfterSync(Machine &, Thread &thread) {
  thread.tensorFence = thread.clock;
}

static uint32_t countRegisters(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.getNumElements() : 1;
}

Handler sim::decodeTensorMemoryOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case([](Tcgen05AllocOp op) {
        return allocateColumns(op.getGroup() == CTAGroupKind::CTA_2);
      })
      .Case([](Tcgen05DeallocOp op) {
        return freeColumns(op.getGroup() == CTAGroupKind::CTA_2);
      })
      .Case([](Tcgen05RelinquishAllocPermitOp) { return relinquishPermit; })
      .Case([](Tcgen05LdOp op) -> Handler {
        if (op.getPack())
          return nullptr;
        return RegisterTransfer{op.getShape(), countRegisters(op.getType()),
                                /*stores=*/false};
      })
      .Case([](Tcgen05StOp op) -> Handler {
        if (op.getUnpack())
          return nullptr;
        return RegisterTransfer{op.getShape(),
                                countRegisters(op.getVal().getType()),
                                /*stores=*/true};
      })
      .Case([](Tcgen05WaitOp op) {
        return waitForRegisters(op.getKind() == Tcgen05WaitKind::STORE);
      })
      .Case([](Tcgen05FenceOp op) {
        return op.getKind() == Tcgen05FenceKind::BEFORE_THREAD_SYNC
                   ? fenceBeforeSync
                   : fenceAfterSync;
      })
      .Default([](Operation *) { return nullptr; });
}
