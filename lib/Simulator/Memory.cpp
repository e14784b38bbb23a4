//===- Memory.cpp - Checked shared and global memory ----------------------===//

#include "Memory.h"

using namespace mlir;
using namespace mlir::gemm::sim;
using llvm::formatv;

SharedMemory::SharedMemory(uint32_t size, bool isStrict)
    : isStrict(isStrict), bytes(size, '\xff'),
      chunks(llvm::divideCeil(size, kChunkBytes)) {}

static StringRef getVerb(const Access &access) {
  return access.writes ? "writes" : "reads";
}

/// Whether two threads of a block run one store, as they do to write a value
/// that they all hold.
static bool isOneStore(const Access &a, const Access &b) {
  return !a.async && a.origin.site == b.origin.site &&
         a.origin.block == b.origin.block;
}

void SharedMemory::touch(Chunk &chunk, uint32_t offset, uint16_t mask,
                         const Access &access, const Clock &clock) const {
  auto describe = [&] {
    return formatv("{0} shared byte {1}", getVerb(access), offset).str();
  };
  for (Record &record : chunk.records) {
    const Access &earlier = record.access;
    if (!(record.mask & mask) || (earlier.isAtomic && access.isAtomic))
      continue;
    if ((earlier.writes || access.writes) && !clock.covers(earlier.moment) &&
        (isStrict || !isOneStore(earlier, access)))
      throw Fault(access.origin, "shared-memory race", describe())
          .note(earlier.origin,
                getVerb(earlier) + " it too, and nothing orders the two");
    if (earlier.writes && !earlier.async && access.async &&
        (isStrict || !access.writes) && !clock.coversFenced(earlier.moment))
      throw Fault(access.origin, "missing proxy fence", describe())
          .note(earlier.origin, "wrote it, with no fence.proxy.async between");
    // Forget the earlier access to these bytes if this one supersedes it:
    // whatever is ordered after this access is also ordered after the earlier.
    if (access.writes ||
        (!earlier.writes && earlier.moment.actor == access.moment.actor))
      record.mask &= ~mask;
  }
  if (!access.writes && !access.takesAnything && (mask & ~chunk.initialised))
    throw Fault(access.origin, "uninitialised shared memory",
                describe() + ", which nothing has written");
  if (access.writes)
    chunk.initialised |= mask;
  llvm::erase_if(chunk.records,
                 [](const Record &record) { return !record.mask; });
  chunk.records.push_back({access, mask});
}

void SharedMemory::checkBounds(uint64_t address, uint32_t size,
                               Origin origin) const {
  uint64_t offset = address - kSharedBase;
  if (offset > bytes.size() || size > bytes.size() - offset)
    throw Fault(origin, "out of bounds",
                formatv("reaches shared byte {0}, but the block has {1}",
                        static_cast<int64_t>(offset), bytes.size()));
}

char *SharedMemory::access(uint64_t address, uint32_t size,
                           const Access &access, const Clock &clock) {
  checkBounds(address, size, access.origin);
  auto first = static_cast<uint32_t>(address - kSharedBase);
  for (uint32_t offset = first; offset < first + size;) {
    uint32_t inChunk = offset % kChunkBytes;
    uint32_t count = std::min(kChunkBytes - inChunk, first + size - offset);
    touch(chunks[offset / kChunkBytes], offset, ((1U << count) - 1) << inChunk,
          access, clock);
    offset += count;
  }
  return &bytes[first];
}

void SharedMemory::forget(uint64_t address, uint32_t size) {
  for (uint64_t byte = address - kSharedBase; size > 0; ++byte, --size)
    for (Record &record : chunks[byte / kChunkBytes].records)
      record.mask &= ~(1U << byte % kChunkBytes);
}

char *GlobalMemory::allocate(size_t size) {
  constexpr size_t kAlignment = 256;
  auto *bytes = static_cast<char *>(
      std::aligned_alloc(kAlignment, llvm::alignTo(size, kAlignment)));
  if (!bytes)
    return nullptr;
  // 0xff bytes are NaN in every floating-point type, which exposes reads of
  // uninitialised memory.
  std::memset(bytes, 0xff, size);
  allocations.emplace(reinterpret_cast<uint64_t>(bytes),
                      Allocation{{bytes, &std::free}, size});
  return bytes;
}

bool GlobalMemory::free(uint64_t address) { return allocations.erase(address); }

bool GlobalMemory::takeBack(uint64_t address) {
  auto found =
      llvm::find_if(lent, [&](auto range) { return range.first == address; });
  if (found == lent.end())
    return false;
  lent.erase(found);
  return true;
}

bool GlobalMemory::contains(uint64_t address, uint64_t size) const {
  for (auto [start, bytes] : lent)
    if (size <= bytes && address - start <= bytes - size)
      return true;
  auto after = allocations.upper_bound(address);
  if (after == allocations.begin())
    return false;
  const auto &[start, allocation] = *std::prev(after);
  return size <= allocation.size && address - start <= allocation.size - size;
}

char *GlobalMemory::access(uint64_t address, uint64_t size,
                           Origin origin) const {
  if (!contains(address, size))
    throw Fault(origin, "out of bounds",
                formatv("reaches {0} bytes of global memory that lie in no "
                        "allocation",
                        size));
  return reinterpret_cast<char *>(address);
}
