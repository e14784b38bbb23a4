//===- ThreadOps.cpp - Identity, loads, stores and warp-wide ops ----------===//

#include "Fiber.h"
#include "Instructions.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

//===----------------------------------------------------------------------===//
// Addresses
//===----------------------------------------------------------------------===//

constexpr unsigned kRankShift = 24;

uint64_t SharedAddress::encode(uint64_t address, uint64_t rank) {
  return address % (1U << kRankShift) | rank << kRankShift;
}

SharedAddress SharedAddress::decode(Thread &thread, uint64_t address) {
  std::deque<sim::Block> &blocks = thread.block->cluster->blocks;
  uint64_t rank = address >> kRankShift;
  if (rank >= blocks.size())
    throw Fault(
        thread.getOrigin(), "out of bounds",
        formatv("reaches rank {0} in a cluster of {1}", rank, blocks.size()));
  return {&blocks[rank], static_cast<uint32_t>(address % (1U << kRankShift))};
}

uint32_t sim::getOwnAddress(Thread &thread, uint64_t address) {
  uint64_t own = address - (uint64_t(thread.block->rank) << kRankShift);
  if (own >> kRankShift)
    throw Fault(thread.getOrigin(), "out of bounds",
                formatv("reaches shared address {0:x}, which is outside its "
                        "own block of rank {1}",
                        address, thread.block->rank));
  return own;
}

SmallVector<sim::Block *> sim::getRankedBlocks(Thread &thread, uint64_t mask) {
  std::deque<sim::Block> &all = thread.block->cluster->blocks;
  if (mask >> all.size())
    throw Fault(thread.getOrigin(), "out of bounds",
                formatv("multicasts with mask {0:x} in a cluster of {1}", mask,
                        all.size()));
  SmallVector<sim::Block *> blocks;
  for (sim::Block &block : all)
    if (mask >> block.rank & 1)
      blocks.push_back(&block);
  return blocks;
}

void sim::checkAlignment(Origin origin, uint64_t address, uint64_t alignment) {
  if (address % alignment != 0)
    throw Fault(origin, "misaligned address",
                formatv("needs a multiple of {0}, but is off by {1}", alignment,
                        address % alignment));
}

void sim::visit(sim::Block &block, const Access &access) {
  if (block.liveThreads == 0)
    throw Fault(access.origin, "access to an exited block",
                formatv("uses the shared memory of block {0}, which has exited",
                        block.index));
  block.visitors.insert_or_assign(access.moment.actor, access);
}

Handler sim::decodeAccess(unsigned space, uint32_t bytes, uint32_t alignment,
                          AccessKind kind) {
  constexpr unsigned kGeneric = 0, kGlobal = 1, kShared = 3, kCluster = 7;
  if (!llvm::is_contained({kGeneric, kGlobal, kShared, kCluster}, space))
    return nullptr;
  return [=](Machine &machine, Thread &thread) {
    uint64_t address = thread.operands[0];
    if (!thread.operands[1]) {
      thread.operands[0] = reinterpret_cast<uint64_t>(&thread.operands[2]);
      return;
    }
    checkAlignment(thread.getOrigin(), address, alignment);
    Access access = thread.getAccess(kind >= AccessKind::Store);
    access.takesAnything = kind == AccessKind::LoadToPrint;
    access.isAtomic = kind == AccessKind::Atomic;
    if (space == kShared || space == kCluster) {
      SharedAddress place =
          space == kShared
              ? SharedAddress{thread.block, getOwnAddress(thread, address)}
              : SharedAddress::decode(thread, address);
      if (place.block != thread.block)
        visit(*place.block, access);
      thread.operands[0] =
          reinterpret_cast<uint64_t>(place.block->shared.access(
              place.address, bytes, access, thread.clock));
    } else if (!thread.fiber->holds(address)) {
      checkDependency(machine, thread);
      machine.global.access(address, bytes, thread.getOrigin());
    }
  };
}

//===----------------------------------------------------------------------===//
// Warp-wide ops
//===----------------------------------------------------------------------===//

/// Operands: the mask, the value, the lane or the distance, and the segments.
static Handler shuffle(NVVM::ShflKind kind) {
  using NVVM::ShflKind;
  return [=](Machine &machine, Thread &thread) {
    machine.meetWarp(
        thread,
        [&](MutableArrayRef<Thread> lanes) {
          auto values = llvm::map_to_vector(
              lanes, [](Thread &each) { return each.operands[1]; });
          for (Thread &each : lanes) {
            int lane = each.index % kLanes,
                by = static_cast<int>(each.operands[2] & 31);
            int segment = static_cast<int>(each.operands[3] >> 8 & 31),
                first = lane & segment;
            int limit =
                first | (static_cast<int>(each.operands[3]) & 31 & ~segment);
            int source = kind == ShflKind::idx    ? first | (by & ~segment)
                         : kind == ShflKind::bfly ? lane ^ by
                         : kind == ShflKind::up   ? lane - by
                                                  : lane + by;
            bool isValid =
                kind == ShflKind::up ? source >= limit : source <= limit;
            each.operands[0] =
                values[isValid && size_t(source) < lanes.size() ? source
                                                                : lane];
            each.operands[1] = isValid;
          }
        },
        thread.operands[0]);
  };
}

static Handler vote(NVVM::VoteSyncKind kind) {
  using Kind = NVVM::VoteSyncKind;
  return [=](Machine &machine, Thread &thread) {
    auto count = [&](MutableArrayRef<Thread> lanes) {
      uint32_t ballot = 0;
      for (auto [i, lane] : llvm::enumerate(lanes))
        ballot |= lane.operands[1] << i;
      bool all = static_cast<size_t>(llvm::popcount(ballot)) == lanes.size();
      for (Thread &lane : lanes)
        lane.operands[0] = kind == Kind::ballot ? ballot
                           : kind == Kind::any
                               ? ballot != 0
                               : all || (kind == Kind::uni && ballot == 0);
    };
    machine.meetWarp(thread, count, thread.operands[0]);
  };
}

static Handler elect(bool hasMask) {
  return [=](Machine &machine, Thread &thread) {
    // Hardware may elect any lane. Elect lane 5 to expose code that assumes
    // lane 0.
    auto choose = [](MutableArrayRef<Thread> lanes) {
      for (auto [i, lane] : llvm::enumerate(lanes))
        lane.operands[0] = i == std::min<size_t>(5, lanes.size() - 1);
    };
    machine.meetWarp(thread, choose, hasMask ? thread.operands[0] : ~0U);
  };
}

static void syncWarp(Machine &machine, Thread &thread) {
  machine.meetWarp(
      thread,
      [](MutableArrayRef<Thread> lanes) {
        Clock all;
        for (Thread &lane : lanes)
          lane.publish(all);
        for (Thread &lane : lanes)
          lane.clock.join(all);
      },
      thread.operands[0]);
}

/// Models ldmatrix and stmatrix. Lane 8i + r supplies the address of row r of
/// matrix i. Lane l holds elements 2(l % 4) and 2(l % 4) + 1 of row l / 4, or
/// of column l / 4 if the matrix is transposed.
static Handler moveMatrices(size_t count, bool transposed, bool stores) {
  return [=](Machine &machine, Thread &thread) {
    machine.meetWarp(thread, [&](MutableArrayRef<Thread> lanes) {
      std::array<char *, kLanes> rows{};
      if (lanes.size() < kLanes)
        throw Fault(thread.getOrigin(), "divergence", "needs a whole warp");
      for (auto [row, lane] : llvm::zip(rows, lanes.take_front(8 * count))) {
        checkAlignment(lane.getOrigin(), lane.operands[0], 16);
        row = lane.block->shared.access(getOwnAddress(lane, lane.operands[0]),
                                        16, lane.getAccess(stores), lane.clock);
      }
      for (auto [l, lane] : llvm::enumerate(lanes)) {
        for (size_t i = 0; i < 2 * count; ++i) {
          size_t row = l / 4, column = 2 * (l % 4) + i % 2;
          if (transposed)
            std::swap(row, column);
          char *element = rows[i / 2 * 8 + row] + 2 * column;
          char *half =
              reinterpret_cast<char *>(&lane.operands[i / 2 + stores]) +
              i % 2 * 2;
          std::memcpy(stores ? element : half, stores ? half : element, 2);
        }
      }
    });
  };
}

template <typename OpT>
static Handler decodeMatrixOp(OpT op, size_t count, bool stores) {
  if (op.getShape().getM() != 8 || op.getShape().getN() != 8 ||
      op.getEltType() != NVVM::LdStMatrixEltType::B16)
    return nullptr;
  return moveMatrices(count, op.getLayout() == NVVM::MMALayout::col, stores);
}

//===----------------------------------------------------------------------===//
// Registers
//===----------------------------------------------------------------------===//

static Handler setRegisters(int count, bool increases) {
  return [=](Machine &machine, Thread &thread) {
    sim::Block &block = *thread.block;
    int number = thread.index / kWarpgroupLanes;
    thread.operands[0] = count;
    auto change = [&](MutableArrayRef<Thread> threads) {
      for (const Thread &other : threads)
        if (other.operands[0] != thread.operands[0])
          throw Fault(
              other.getOrigin(), "divergence",
              "asks for other registers than the rest of its warpgroup");
      int &owned = block.warpgroups[number].registers;
      if (owned == 0)
        throw Fault(thread.getOrigin(), "not modelled",
                    "is in a kernel with no nvvm.maxnreg");
      int more = count - owned;
      if (increases ? more < 0 : more > 0)
        throw Fault(
            thread.getOrigin(), "invalid register count",
            formatv("cannot go that way from {0} to {1}", owned, count));
      while (more > block.freeRegisters)
        machine.wait(thread, block.registerWaiters, [&] {
          return formatv("waits for {0} more registers per thread, but the "
                         "block's pool has {1}",
                         more, block.freeRegisters)
              .str();
        });
      block.freeRegisters -= more;
      owned = count;
      machine.wake(block.registerWaiters);
    };
    machine.meet(thread, block.warpgroups[number].registerMeeting,
                 number * kWarpgroupLanes, kWarpgroupLanes, change);
  };
}

Handler sim::decodeThreadOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case([](MapaOp) {
        return [](Machine &, Thread &thread) {
          thread.operands[0] =
              SharedAddress::encode(thread.operands[0], thread.operands[1]);
        };
      })
      .Case([](ShflOp op) { return shuffle(op.getKind()); })
      .Case([](VoteSyncOp op) { return vote(op.getKind()); })
      .Case([](ElectSyncOp op) { return elect(op.getMembermask() != nullptr); })
      .Case([](SyncWarpOp) { return syncWarp; })
      .Case([](StMatrixOp op) {
        return decodeMatrixOp(op, op.getSources().size(), /*stores=*/true);
      })
      .Case([](LdMatrixOp op) {
        return decodeMatrixOp(op, op.getNum(), /*stores=*/false);
      })
      .Case([](SetMaxRegisterOp op) {
        return setRegisters(static_cast<int>(op.getRegCount()),
                            op.getAction() == SetMaxRegisterAction::increase);
      })
      .Default([](Operation *) { return nullptr; });
}
