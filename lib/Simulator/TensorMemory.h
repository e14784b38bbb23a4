//===- TensorMemory.h - Checked tensor memory -------------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_TENSORMEMORY_H
#define GEMM_LIB_SIMULATOR_TENSORMEMORY_H

#include "Clock.h"
#include "Fault.h"
#include <map>

namespace mlir::gemm::sim {

constexpr uint32_t kTensorLanes = 128, kTensorColumns = 512;

struct TensorAddress {
  explicit TensorAddress(uint64_t bits)
      : lane(bits >> 16 & 0xffff), column(bits & 0xffff) {}
  TensorAddress(uint32_t lane, uint32_t column) : lane(lane), column(column) {}

  uint32_t lane, column;
};

/// The actors of tcgen05 ops take two steps of time for each group of ops. A
/// clock covers the first step once the ops have completed, and the second once
/// a commit or a fence::before_thread_sync has followed them.
struct TensorAccess {
  enum class Kind : uint8_t { Register, Pipelined, Release };

  Origin origin;
  Moment moment;
  /// `Register` is tcgen05.ld or st, `Pipelined` is mma or cp, and `Release` is
  /// dealloc.
  Kind kind;
  bool writes = false;
  /// For the write of an MMA: its accumulator's address and shape.
  uint64_t accumulator = 0;
};

/// What the issuer of a tcgen05 op knows to have completed.
struct TensorClocks {
  const Clock &now;
  /// The clock at the issuer's latest fence::after_thread_sync, or null if
  /// fences are not checked.
  const Clock *fenced;
};

/// One block's tensor memory, with its allocations and the accesses that a
/// later one may race with.
class TensorMemory {
public:
  /// Returns the first of `columns` new columns, or nothing if they do not fit.
  std::optional<uint32_t> allocate(uint32_t columns, Origin origin);
  void free(TensorAddress start, uint32_t columns, Origin origin);
  /// Faults unless the block may still ask for `columns` columns.
  void checkRequest(uint32_t columns, Origin origin) const;
  void relinquish(Origin origin) { relinquished = origin; }
  /// Faults if anything is still allocated.
  void checkAllFreed() const;

  /// Checks and records an access to a rectangle, whose lanes must be whole
  /// groups of 16.
  void access(TensorAddress start, uint32_t lanes, uint32_t columns,
              const TensorAccess &access, TensorClocks clocks);
  /// A cell that `access` has just checked.
  uint32_t &at(uint32_t lane, uint32_t column) {
    return cells[lane * kTensorColumns + column];
  }

private:
  /// No instruction reaches only a part of such a group of lanes.
  static constexpr uint32_t kGroupLanes = 16;

  struct Allocation {
    uint32_t columns;
    Origin origin;
  };
  /// One column of a group of lanes.
  struct Group {
    bool initialised = false;
    std::vector<TensorAccess> records;
  };

  bool isAllocated(uint32_t column) const;
  static void touch(Group &group, TensorAddress place,
                    const TensorAccess &access, TensorClocks clocks);

  std::map<uint32_t, Allocation> allocations;
  std::optional<Allocation> latest;
  std::optional<Origin> relinquished;
  /// Both are empty until the first allocation.
  std::vector<uint32_t> cells;
  std::vector<Group> groups;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_TENSORMEMORY_H
