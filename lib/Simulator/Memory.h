//===- Memory.h - Checked shared and global memory --------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_MEMORY_H
#define GEMM_LIB_SIMULATOR_MEMORY_H

#include "Clock.h"
#include "Fault.h"
#include <map>

namespace mlir::gemm::sim {

/// The address at which a block's dynamic shared memory starts. As on real
/// hardware, the first kilobyte is reserved.
constexpr uint32_t kSharedBase = 1024;

struct Access {
  Origin origin;
  Moment moment;
  bool writes = false;
  /// Whether it goes through the async proxy, as TMA and wgmma do.
  bool async = false;
  /// Whether this read may see uninitialised bytes without a fault.
  bool takesAnything = false;
  bool isAtomic = false;
};

/// One block's shared memory, with the accesses that a later one may race with.
class SharedMemory {
public:
  /// `isStrict` is as in `Options`.
  SharedMemory(uint32_t size, bool isStrict);

  /// Checks `access` for races against the accessor's `clock`, records it, and
  /// returns the host address of the bytes.
  char *access(uint64_t address, uint32_t size, const Access &access,
               const Clock &clock);
  /// Forgets the accesses to some bytes, so that none can race with them.
  void forget(uint64_t address, uint32_t size);
  void checkBounds(uint64_t address, uint32_t size, Origin origin) const;

private:
  static constexpr uint32_t kChunkBytes = 16;

  struct Record {
    Access access;
    /// One bit for each byte of the chunk.
    uint16_t mask;
  };
  struct Chunk {
    uint16_t initialised = 0;
    SmallVector<Record, 3> records;
  };

  void touch(Chunk &chunk, uint32_t offset, uint16_t mask, const Access &access,
             const Clock &clock) const;

  bool isStrict;
  std::vector<char> bytes;
  std::vector<Chunk> chunks;
};

class GlobalMemory {
public:
  /// Returns null if the host is out of memory.
  char *allocate(size_t size);
  bool free(uint64_t address);
  /// `lend` lets kernels access a range of host memory, and `takeBack` ends
  /// that.
  void lend(uint64_t address, size_t size) { lent.emplace_back(address, size); }
  bool takeBack(uint64_t address);
  bool contains(uint64_t address, uint64_t size) const;
  /// Checks that the bytes lie in one allocation, and returns them.
  char *access(uint64_t address, uint64_t size, Origin origin) const;

private:
  struct Allocation {
    std::unique_ptr<char, decltype(&std::free)> bytes;
    size_t size;
  };
  std::map<uint64_t, Allocation> allocations;
  /// The address and size of each lent range. Ranges may overlap.
  std::vector<std::pair<uint64_t, size_t>> lent;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_MEMORY_H
