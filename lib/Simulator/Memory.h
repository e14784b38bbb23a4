//===- Memory.h - Checked shared and global memory --------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_MEMORY_H
#define GEMM_LIB_SIMULATOR_MEMORY_H

#include "Clock.h"
#include "Fault.h"
#include <map>

namespace mlir::gemm::sim {

/// The address of a block's dynamic shared memory. The hardware reserves the
/// first kilobyte too.
constexpr uint32_t kSharedBase = 1024;

struct Access {
  Origin origin;
  Moment moment;
  bool writes = false;
  /// Whether it goes through the async proxy, as TMA and wgmma do.
  bool async = false;
  /// Whether a read may find what nothing has written.
  bool takesAnything = false;
  bool isAtomic = false;
};

/// One block's shared memory, with the accesses that a later one may race with.
class SharedMemory {
public:
  explicit SharedMemory(uint32_t size);

  /// Checks and records `access` by one who knows `clock`, and returns the
  /// bytes.
  char *access(uint64_t address, uint32_t size, const Access &access,
               const Clock &clock);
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

  static void touch(Chunk &chunk, uint32_t offset, uint16_t mask,
                    const Access &access, const Clock &clock);

  std::vector<char> bytes;
  std::vector<Chunk> chunks;
};

class GlobalMemory {
public:
  /// Null if the host has no room.
  char *allocate(size_t size);
  bool free(uint64_t address);
  /// Opens some of the host's memory to kernels, and closes it again.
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
  /// These may overlap.
  std::vector<std::pair<uint64_t, size_t>> lent;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_MEMORY_H
