//===- TensorMemory.cpp - Checked tensor memory ---------------------------===//

#include "TensorMemory.h"

using namespace mlir;
using namespace mlir::gemm::sim;
using llvm::formatv;

bool TensorMemory::isAllocated(uint32_t column) const {
  auto after = allocations.upper_bound(column);
  return after != allocations.begin() &&
         column - std::prev(after)->first < std::prev(after)->second.columns;
}

void TensorMemory::checkRequest(uint32_t columns, Origin origin) const {
  auto fault = [&](StringRef problem) {
    return Fault(origin, "invalid allocation",
                 formatv("asks for {0} columns, {1}", columns, problem));
  };
  if (!llvm::isPowerOf2_32(columns) || columns < 32 || columns > kTensorColumns)
    throw fault("which is not a power of two from 32 to 512");
  if (relinquished)
    throw fault("after its block gave up the right to allocate")
        .note(*relinquished, "gave it up");
  if (latest && columns > latest->columns)
    throw fault("which is more than an earlier request")
        .note(latest->origin, formatv("asked for {0}", latest->columns));
}

std::optional<uint32_t> TensorMemory::allocate(uint32_t columns,
                                               Origin origin) {
  cells.resize(size_t(kTensorLanes) * kTensorColumns);
  groups.resize(cells.size() / kGroupLanes);
  // Allocate from the top, to expose code that assumes an address of 0. As
  // requests never grow, a free first column means that the others are free.
  for (uint32_t end = kTensorColumns; end > 0; end -= columns) {
    if (isAllocated(end - columns))
      continue;
    latest = allocations[end - columns] = {columns, origin};
    return end - columns;
  }
  return std::nullopt;
}

void TensorMemory::free(TensorAddress start, uint32_t columns, Origin origin) {
  auto found = allocations.find(start.column);
  if (start.lane != 0 || found == allocations.end() ||
      found->second.columns != columns)
    throw Fault(origin, "invalid allocation",
                formatv("frees {0} columns from lane {1}, column {2}, which "
                        "are not one allocation",
                        columns, start.lane, start.column));
  allocations.erase(found);
  for (size_t first = 0; first < groups.size(); first += kTensorColumns)
    std::fill_n(&groups[first + start.column], columns, Group());
}

void TensorMemory::checkAllFreed() const {
  if (!allocations.empty())
    throw Fault(allocations.begin()->second.origin, "tensor memory leak",
                "allocates columns that are not freed when the block exits");
}

/// Whether the tensor core runs `later` after `earlier` with no wait between.
/// The manual promises that for a cp and then an MMA, and for MMAs of one shape
/// on one accumulator. CUTLASS and Triton also rely on it for an MMA and then a
/// cp over its scales.
static bool isPipelined(const TensorAccess &earlier,
                        const TensorAccess &later) {
  return earlier.kind == TensorAccess::Kind::Pipelined &&
         earlier.moment.actor == later.moment.actor &&
         (!earlier.accumulator || earlier.accumulator == later.accumulator);
}

/// Whether `later` needs the two tcgen05 fences between `earlier` and itself.
/// A wait is enough after a warp's own loads and stores.
static bool needsFences(const TensorAccess &earlier,
                        const TensorAccess &later) {
  return later.kind != TensorAccess::Kind::Release &&
         (earlier.kind == TensorAccess::Kind::Pipelined ||
          earlier.origin.block != later.origin.block ||
          earlier.origin.thread / 32 != later.origin.thread / 32);
}

void TensorMemory::touch(Group &group, TensorAddress place,
                         const TensorAccess &access, TensorClocks clocks) {
  auto describe = [&] {
    return formatv("{0} lane {1}, column {2} of tensor memory",
                   access.writes ? "writes" : "reads", place.lane, place.column)
        .str();
  };
  for (const TensorAccess &earlier : group.records) {
    if ((!earlier.writes && !access.writes) || isPipelined(earlier, access))
      continue;
    StringRef verb = earlier.writes ? "writes" : "reads";
    if (!clocks.now.covers(earlier.moment))
      throw Fault(access.origin, "tensor-memory race", describe())
          .note(earlier.origin, verb + " it too, and no wait covers that");
    if (!clocks.fenced || !needsFences(earlier, access))
      continue;
    Moment published{earlier.moment.actor, earlier.moment.time + 1};
    if (!clocks.fenced->covers(published))
      throw Fault(access.origin, "missing tcgen05 fence", describe())
          .note(earlier.origin, verb + " it too, with no " +
                                    (clocks.now.covers(published)
                                         ? "fence::after_thread_sync"
                                         : "fence::before_thread_sync") +
                                    " between");
  }
  if (!access.writes && !group.initialised)
    throw Fault(access.origin, "uninitialised tensor memory",
                describe() + ", which nothing has written");
  group.initialised = true;
  llvm::erase_if(group.records, [&](const TensorAccess &earlier) {
    return access.writes ||
           (!earlier.writes && earlier.moment.actor == access.moment.actor);
  });
  group.records.push_back(access);
}

void TensorMemory::access(TensorAddress start, uint32_t lanes, uint32_t columns,
                          const TensorAccess &access, TensorClocks clocks) {
  if (start.lane % kGroupLanes != 0 || start.lane + lanes > kTensorLanes)
    throw Fault(access.origin, "out of bounds",
                formatv("reaches {0} lanes of tensor memory from lane {1}",
                        lanes, start.lane));
  for (uint32_t column = start.column; column < start.column + columns;
       ++column) {
    if (!isAllocated(column))
      throw Fault(access.origin, "out of bounds",
                  formatv("reaches column {0} of tensor memory, which is not "
                          "allocated",
                          column));
    for (uint32_t lane = start.lane; lane < start.lane + lanes;
         lane += kGroupLanes)
      touch(groups[lane / kGroupLanes * kTensorColumns + column],
            {lane, column}, access, clocks);
  }
}
