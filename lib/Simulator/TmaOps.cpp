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
      uint32_t sharedAddress, ArrayRef<uint64_t> taps = {});
  int64_t getBytes() const { return countRows() * getRowBytes(); }
  /// Copies the box into shared memory if `access` writes, and otherwise out.
  void copy(GlobalMemory &global, SharedMemory &shared, const Access &access,
            const Clock &clock) const;

private:
  int64_t toBytes(int64_t elements) const {
    return elements * map.elementBits / 8;
  }
  int64_t getRowBytes() const { return toBytes(map.box[0]); }
  int64_t countRows() const;
  /// The global address of a row's element 0, if the row is inside the tensor.
  std::optional<uint64_t> findRow(int64_t row) const;
  /// A row's index in dimension `i` of the tensor. `rest` starts as the row's
  /// number in the box, and is updated for the next outer dimension.
  int64_t locate(unsigned i, int64_t &rest) const;

  TensorMap map{};
  std::array<int64_t, TensorMap::kMaxRank> corner{};
  /// In im2col mode: the filter tap's offset in each spatial dimension.
  std::array<int64_t, 3> offsets{};
  uint32_t sharedAddress;
};
} // namespace

Box::Box(Origin origin, uint64_t mapAddress, ArrayRef<uint64_t> coordinates,
         uint32_t sharedAddress, ArrayRef<uint64_t> taps)
    : sharedAddress(sharedAddress) {
  checkAlignment(origin, mapAddress, 64);
  std::memcpy(&map, reinterpret_cast<const void *>(mapAddress), sizeof(map));
  if (map.magic != TensorMap::kMagic || map.rank != coordinates.size() ||
      map.isIm2col == taps.empty())
    throw Fault(origin, "invalid tensor map",
                formatv("needs an encoded map of rank {0}, in its own mode",
                        coordinates.size()));
  int64_t bytes = map.sizes[0] * map.elementBits / 8;
  for (unsigned i = 1; i < map.rank; ++i)
    bytes += (map.sizes[i] - 1) * map.strideBytes[i];
  if ((map.flags & TensorMap::kLargeBit) && bytes < TensorMap::kLargeBytes)
    throw Fault(origin, "invalid tensor map",
                "has bit 85 set for a tensor of under 128 KiB");
  if (map.span > 16 && getRowBytes() != map.span)
    throw Fault(origin, "not modelled", "has a box narrower than its swizzle");
  for (auto [to, from] : llvm::zip(corner, coordinates))
    to = static_cast<int32_t>(from);
  for (auto [i, tap] : llvm::enumerate(taps)) {
    offsets[i] = static_cast<int64_t>(tap);
    if (corner[i + 1] < map.lower[i] ||
        corner[i + 1] >= map.sizes[i + 1] + map.upper[i] ||
        tap >> (16 / taps.size()))
      throw Fault(origin, "out of bounds",
                  "starts outside its map's pixel box, or reaches too far");
  }
  checkAlignment(origin, sharedAddress, 128);
  checkAlignment(origin, toBytes(corner[0]), 16);
}

int64_t Box::countRows() const {
  int64_t rows = 1;
  for (unsigned i = 1; i < map.rank; ++i)
    rows *= map.box[i];
  return rows;
}

int64_t Box::locate(unsigned i, int64_t &rest) const {
  if (!map.isIm2col)
    return corner[i] + std::exchange(rest, rest / map.box[i]) % map.box[i];
  if (i + 1 == map.rank)
    return corner[i] + rest;
  // The filter window advances by the stride, and wraps around to the lower
  // corner when it passes the upper one.
  int64_t step = map.steps[i - 1], lower = map.lower[i - 1],
          end = map.sizes[i] + map.upper[i - 1];
  int64_t first = llvm::divideCeilSigned(end - corner[i], step),
          later = llvm::divideCeilSigned(end - lower, step);
  int64_t index = rest < first ? corner[i] + rest * step
                               : lower + (rest - first) % later * step;
  rest = rest < first ? 0 : 1 + (rest - first) / later;
  return index + offsets[i - 1];
}

std::optional<uint64_t> Box::findRow(int64_t row) const {
  uint64_t address = map.base;
  for (unsigned i = 1; i < map.rank; ++i) {
    int64_t index = locate(i, row);
    if (index < 0 || index >= map.sizes[i])
      return std::nullopt;
    address += index * map.strideBytes[i];
  }
  return address;
}

/// Rounds four f32 values to the nearest tf32, with ties to even. NaNs stay
/// NaN.
static void roundToTf32(char *chunk) {
  std::array<uint32_t, 4> words{};
  std::memcpy(words.data(), chunk, sizeof words);
  for (uint32_t &word : words)
    word = (std::isnan(llvm::bit_cast<float>(word))
                ? INT32_MAX
                : word + 0xfff + (word >> 13 & 1)) &
           ~0x1fffU;
  std::memcpy(chunk, words.data(), sizeof words);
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
      int64_t start = toBytes(corner[0]) + byte;
      int64_t inside = std::min<int64_t>(16, toBytes(map.sizes[0]) - start);
      if (!rowAddress || start < 0 || inside <= 0)
        continue;
      // An H100 stores the whole 16-byte chunk even past the end of a row,
      // although the PTX manual does not say so.
      if (!access.writes)
        inside = 16;
      char *outside = global.access(*rowAddress + start, inside, access.origin);
      std::memcpy(access.writes ? chunk : outside,
                  access.writes ? outside : chunk, inside);
      if (access.writes && map.roundsToTf32)
        roundToTf32(chunk);
    }
  }
}

/// Operands: the destination, the map, the coordinates, the mbarrier, any
/// im2col offsets, the mask.
static Handler load(size_t rank, size_t taps, bool multicasts, bool inPairs) {
  return [=](Machine &machine, Thread &thread) {
    checkDependency(machine, thread);
    const uint64_t *operands = thread.operands;
    Origin origin = thread.getOrigin();
    Cluster &cluster = *thread.block->cluster;
    SharedAddress destination = SharedAddress::decode(thread, operands[0]),
                  barrier = SharedAddress::decode(thread, operands[2 + rank]);
    if (inPairs)
      getPeer(thread);
    // A load for a pair signals whichever block of each receiver's pair has the
    // parity of the mbarrier's address.
    auto getSignalled = [&](sim::Block *receiver) {
      return inPairs ? &cluster.blocks[receiver->rank / 2 * 2 +
                                       barrier.block->rank % 2]
                     : receiver;
    };
    if (getSignalled(destination.block) != barrier.block)
      throw Fault(origin, "out of bounds",
                  formatv("writes to rank {0}, but names an mbarrier of rank "
                          "{1}, which is outside that {2}",
                          destination.block->rank, barrier.block->rank,
                          inPairs ? "pair" : "block"));
    Box box(origin, operands[1], {operands + 2, rank}, destination.address,
            {operands + 3 + rank, taps});
    uint64_t mask =
        multicasts ? operands[3 + rank + taps] : 1U << destination.block->rank;

    auto clock = std::make_shared<const Clock>(thread.clock);
    for (sim::Block *block : getRankedBlocks(thread, mask)) {
      Transaction transaction(machine, thread,
                              {getSignalled(block), barrier.address},
                              box.getBytes());
      machine.defer(cluster, [=, &machine] {
        Access access{origin, transaction.getMoment(), /*writes=*/true,
                      /*async=*/true};
        visit(*block, access);
        box.copy(machine.global, block->shared, access, *clock);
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

/// Models a TMA store. The data is copied at once, but the race detector treats
/// the reads of shared memory as in flight until a wait covers their group.
static Handler store(size_t rank, bool isIm2col) {
  return [=](Machine &machine, Thread &thread) {
    checkDependency(machine, thread);
    // An im2col store has no offsets.
    SmallVector<uint64_t> taps(isIm2col ? rank - 2 : 0);
    Box box(thread.getOrigin(), thread.operands[0], {thread.operands + 2, rank},
            getOwnAddress(thread, thread.operands[1]), taps);
    Access access{thread.getOrigin(), getStoreGroup(thread), /*writes=*/false,
                  /*async=*/true};
    if (machine.options.isStrict)
      visit(*thread.block, access);
    box.copy(machine.global, thread.block->shared, access, thread.clock);
  };
}

Handler sim::decodeTmaOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case([](CpAsyncBulkTensorGlobalToSharedClusterOp op) {
        return (op.getMode() != TMALoadMode::TILE &&
                op.getMode() != TMALoadMode::IM2COL) ||
                       op.getPredicate()
                   ? nullptr
                   : load(op.getCoordinates().size(),
                          op.getIm2colOffsets().size(),
                          op.getMulticastMask() != nullptr,
                          op.getGroup() == CTAGroupKind::CTA_2);
      })
      .Case([](CpAsyncBulkTensorSharedCTAToGlobalOp op) {
        return op.getMode() == TMAStoreMode::TILE_SCATTER4 || op.getPredicate()
                   ? nullptr
                   : store(op.getCoordinates().size(),
                           op.getMode() == TMAStoreMode::IM2COL);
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
