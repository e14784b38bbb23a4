//===- Clock.h - Vector clocks for race detection ---------------*- C++ -*-===//
//
// An actor is a sequence of on-chip accesses with its own logical time: a
// thread, a warpgroup's wgmmas, a thread's TMA stores, cp.async copies or
// tcgen05 MMAs, a warp's loads or stores of tensor memory, or the TMA loads
// that signal one mbarrier. A vector clock holds, for each actor,
// the latest time known to have completed, and synchronisation merges clocks.
// Two conflicting accesses race if the clock of the later one does not cover
// the earlier one, whatever order the simulator happened to run them in.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_SIMULATOR_CLOCK_H
#define GEMM_LIB_SIMULATOR_CLOCK_H

#include <algorithm>
#include <cstdint>
#include <vector>

namespace mlir::gemm::sim {

struct Moment {
  int32_t actor = 0;
  int32_t time = 0;
};

class Clock {
public:
  bool covers(Moment moment) const {
    return at(moment.actor).over >= moment.time;
  }
  /// Whether a proxy fence lies between `moment` and now.
  bool coversFenced(Moment moment) const {
    return at(moment.actor).fenced >= moment.time;
  }

  void learn(Moment moment) {
    grow(moment.actor + 1);
    entries[moment.actor].over =
        std::max(entries[moment.actor].over, moment.time);
  }
  void fence() {
    for (Entry &entry : entries)
      entry.fenced = entry.over;
  }
  /// Takes the later time for each actor: what either clock covers.
  void join(const Clock &other) {
    grow(other.entries.size());
    combine(other, [](int32_t x, int32_t y) { return std::max(x, y); });
  }
  /// Takes the earlier time for each actor: what both clocks cover.
  void meet(const Clock &other) {
    entries.resize(other.entries.size());
    combine(other, [](int32_t x, int32_t y) { return std::min(x, y); });
  }

private:
  struct Entry {
    int32_t over = 0;
    int32_t fenced = 0;
  };

  Entry at(size_t actor) const {
    return actor < entries.size() ? entries[actor] : Entry();
  }
  void grow(size_t size) { entries.resize(std::max(entries.size(), size)); }
  template <typename Pick>
  void combine(const Clock &other, Pick pick) {
    for (size_t i = 0, end = other.entries.size(); i < end; ++i)
      entries[i] = {pick(entries[i].over, other.entries[i].over),
                    pick(entries[i].fenced, other.entries[i].fenced)};
  }

  std::vector<Entry> entries;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_CLOCK_H
