//===- TmaOps.cpp - Tensor copies -----------------------------------------===//

#include "Instructions.h"
#include "TensorMap.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

namespace {
/// A box of a tensor, paired with its place in shared memory.
class Box {
public:
  Box(Origin origin, uint64_t mapAddress, ArrayRef<uint64_t> coordinates,
      uint32_t sharedAddress);

  int64_t getBytes() const { return countRows() * getRowBytes(); }
  /// Copies the box, in the direction that `access` gives.
  void copy(GlobalMemory &global, SharedMemory &shared, const Access &access,
            const Clock &clock) const;

private:
  int64_t getRowBytes() const { return int64_t(map.box[0]) * map.elementBytes; }
  int64_t countRows() const;
  /// The global address of a row's element 0, if the row is inside the tensor.
  std::optional<uint64_t> findRow(int64_t row) const;

  TensorMap map{};
  std::array<int64_t, TensorMap::kMaxRank> corner{};
  uint32_t sharedAddress;
};
} // namespace

Box::Box(Origin origin, uint64_t mapAddress, ArrayRef<uint64_t> coordinates,
         uint32_t sharedAddress)
    : sharedAddress(sharedAddress) {
  checkAlignment(origin, mapAddress, 64);
  std::memcpy(&map, reinterpret_cast<const void *>(mapAddress), sizeof(map));
  if (map.magic != TensorMap::kMagic || map.rank != coordinates.size())
    throw Fault(
        origin, "invalid tensor map",
        formatv("needs an encoded map of rank {0}", coordinates.size()));
  if (map.span > 16 && getRowBytes() != map.span)
    throw Fault(origin, "not modelled", "has a box narrower than its swizzle");
  for (auto [to, from] : llvm::zip(corner, coordinates))
    to = static_cast<int32_t>(from);
  checkAlignment(origin, sharedAddress, 128);
  checkAlignment(origin, corner[0] * map.elementBytes, 16);
}

int64_t Box::countRows() const {
  int64_t rows = 1;
  for (unsigned i = 1; i < map.rank; ++i)
    rows *= map.box[i];
  return rows;
}

std::optional<uint64_t> Box::findRow(int64_t row) const {
  uint64_t address = map.base;
  for (unsigned i = 1; i < map.rank; row /= map.box[i++]) {
    int64_t index = corner[i] + row % map.box[i];
    if (index < 0 || index >= map.sizes[i])
      return std::nullopt;
    address += index * map.strideBytes[i];
  }
  return address;
}

void Box::copy(GlobalMemory &global, SharedMemory &shared, const Access &access,
               const Clock &clock) const {
  int64_t rowBytes = getRowBytes(), rows = countRows();
  for (int64_t row = 0; row < rows; ++row) {
    std::optional<uint64_t> rowAddress = findRow(row);
    for (int64_t byte = 0; byte < rowBytes; byte += 16) {
      auto plain = static_cast<uint32_t>(sharedAddress + row * rowBytes + byte);
      char *chunk = shared.access(swizzle(plain, map.span), 16, access, clock);
      if (access.writes)
        std::memset(chunk, 0, 16);
      int64_t start = corner[0] * map.elementBytes + byte;
      int64_t inside =
          std::min<int64_t>(16, map.sizes[0] * map.elementBytes - start);
      if (!rowAddress || start < 0 || inside <= 0)
        continue;
      // The manual is silent on this, but an H100 stores the whole chunk.
      if (!access.writes)
        inside = 16;
      char *outside = global.access(*rowAddress + start, inside, access.origin);
      std::memcpy(access.writes ? chunk : outside,
                  access.writes ? outside : chunk, inside);
    }
  }
}

/// Operands: the destination, the map, the coordinates, the mbarrier, the mask.
static Handler load(size_t rank, bool multicasts) {
  return [=](Machine &machine, Thread &thread) {
    checkDependency(machine, thread);
    const uint64_t *operands = thread.operands;
    Origin origin = thread.getOrigin();
    Cluster &cluster = *thread.block->cluster;
    SharedAddress destination = SharedAddress::decode(thread, operands[0]);
    uint32_t barrier =
        SharedAddress::decode(thread, operands[2 + rank]).address;
    Box box(origin, operands[1], {operands + 2, rank}, destination.address);
    uint64_t mask =
        multicasts ? operands[3 + rank] : 1U << destination.block->rank;
    if (mask >> cluster.blocks.size())
      throw Fault(origin, "out of bounds",
                  formatv("multicasts with mask {0:x} in a cluster of {1}",
                          mask, cluster.blocks.size()));

    auto clock = std::make_shared<const Clock>(thread.clock);
    for (sim::Block &block : cluster.blocks) {
      if (!(mask >> block.rank & 1))
        continue;
      Transaction transaction(thread, {&block, barrier}, box.getBytes());
      machine.defer(cluster, [=, &machine, &block] {
        Access access{origin, transaction.getMoment(), /*writes=*/true,
                      /*async=*/true};
        visit(block, access);
        box.copy(machine.global, block.shared, access, *clock);
        transaction.complete(machine);
      });
    }
  };
}

static Moment &getStoreGroup(Thread &thread) {
  if (!thread.storeGroup)
    thread.storeGroup = {thread.block->cluster->addActor(), 1};
  return *thread.storeGroup;
}

/// The data moves at once, but its reads stay open to races until a wait.
static Handler store(size_t rank) {
  return [=](Machine &machine, Thread &thread) {
    checkDependency(machine, thread);
    Box box(thread.getOrigin(), thread.operands[0], {thread.operands + 2, rank},
            thread.operands[1]);
    Access access{thread.getOrigin(), getStoreGroup(thread), /*writes=*/false,
                  /*async=*/true};
    visit(*thread.block, access);
    box.copy(machine.global, thread.block->shared, access, thread.clock);
  };
}

Handler sim::decodeTmaOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case([](CpAsyncBulkTensorGlobalToSharedClusterOp op) {
        return op.getMode() != TMALoadMode::TILE || op.getPredicate() ||
                       op.getGroup()
                   ? nullptr
                   : load(op.getCoordinates().size(),
                          op.getMulticastMask() != nullptr);
      })
      .Case([](CpAsyncBulkTensorSharedCTAToGlobalOp op) {
        return op.getMode() != TMAStoreMode::TILE || op.getPredicate()
                   ? nullptr
                   : store(op.getCoordinates().size());
      })
      .Case([](CpAsyncBulkCommitGroupOp) {
        return [](Machine &, Thread &thread) { ++getStoreGroup(thread).time; };
      })
      .Case([](CpAsyncBulkWaitGroupOp op) {
        return [pending = static_cast<int32_t>(op.getGroup())](Machine &,
                                                               Thread &thread) {
          Moment open = getStoreGroup(thread);
          thread.clock.learn({open.actor, open.time - 1 - pending});
        };
      })
      .Case<NVVM::PrefetchOp, CpAsyncBulkTensorPrefetchOp>(
          [](auto) { return [](Machine &, Thread &) {}; })
      .Default([](Operation *) { return nullptr; });
}
