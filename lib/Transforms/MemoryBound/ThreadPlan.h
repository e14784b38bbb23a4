//===- ThreadPlan.h - How threads share a memory-bound kernel ---*- C++ -*-===//
//
// A plan depends only on static sizes and on the chip, so a reduction adds in
// the same order, and gives the same bits, on every run.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_THREADPLAN_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_THREADPLAN_H

#include "Group.h"

namespace mlir::gemm {

struct ThreadPlan {
  /// Chooses the plan that makes the most traffic of `group` coalesced.
  static ThreadPlan choose(const Group &group, bool assumesDivisible = false);

  /// The plan for a stencil whose result has at most `kMostThinResults`
  /// elements, or none for any other group. Sharing loads would leave most of
  /// the GPU idle, so each thread takes one pixel and has all its taps in
  /// flight. The sums keep their order.
  static std::optional<ThreadPlan> chooseThin(const Group &group);
  static constexpr int64_t kMostThinResults = 1 << 19;

  /// Whether `vectorLoop` is reduced. A team's threads are then neighbours, and
  /// can use shuffles.
  bool reducesChunks(const Group &group) const {
    return vectorLoop && group.loops[*vectorLoop].isColumn;
  }

  /// The loop along which neighbouring threads lie. Each takes `width`
  /// neighbouring elements of it, which is up to 16 bytes.
  std::optional<unsigned> vectorLoop;
  int64_t width = 1;
  /// Whether dynamic sizes are taken to be multiples of `width`. The host must
  /// check that they are.
  bool assumesDivisible = false;
  /// In a transposition, the loop along which the input is contiguous. Each
  /// thread then takes `unroll` patches, each with `transposedWidth` trips of
  /// it. That is `width`, for a square, or else 1.
  std::optional<unsigned> transposedLoop;
  int64_t transposedWidth = 1;
  /// In an elementwise kernel, a short loop that no load depends on. A thread
  /// takes all its trips, which share the loads and most of the arithmetic.
  std::optional<unsigned> broadcastLoop;

  /// In a product or a stencil, a row loop of which each thread takes
  /// `sharedRows` neighbouring trips, because they load many of the same
  /// elements.
  std::optional<unsigned> sharingLoop;
  int64_t sharedRows = 1;
  /// In a stencil, the column loop whose window slides along `sharingLoop`. A
  /// thread has all of its trips in flight, and loops over the other columns.
  std::optional<unsigned> tapLoop;

  int64_t blockThreads = 256;
  /// The threads that share the columns of a row.
  int64_t teamThreads = 1;
  /// How many chunks of `width` elements a thread has in flight.
  int64_t unroll = 1;
  /// Whether those chunks are all that the thread has of its row. It then keeps
  /// them in registers from one phase to the next.
  bool holdsRow = false;
  /// Into how many parts each row should be split, to keep the whole GPU busy.
  int64_t proposedParts = 1;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_THREADPLAN_H
