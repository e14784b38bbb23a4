//===- Traffic.h - The cycles that L2 and DRAM need -------------*- C++ -*-===//
//
// The constants are percentages, unless they say otherwise.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_SCHEDULES_TRAFFIC_H
#define GEMM_LIB_SCHEDULES_TRAFFIC_H

#include "Launch.h"

namespace mlir::gemm {

/// What the L2 cache spends on a tile that `receivers` blocks of a cluster get.
/// A lone one is spared the percentage `shared`.
template <typename Number>
Number weighTile(Rows<Number> rows, int64_t receivers, Number shared) {
  // A multicast to two blocks, or to more, minds less where rows start.
  constexpr int64_t kToTwo = 124, kToMore = 113, kStraddledMulticast = 45;
  if (receivers > 1)
    return (rows.getExtraWork() * kStraddledMulticast / 100 + 100) *
           (receivers > 2 ? kToMore : kToTwo) / 100;
  return (rows.getExtraWork() + 100) * (shared * 0 + 100 - shared) / 100;
}

/// Nearby multiprocessors that ask for one line share up to `most` of its cost.
/// The `sharers` are spread over `places`.
template <typename Number>
Number share(Number sharers, int64_t places, int64_t most) {
  Number all = sharers.max(places);
  return (all - places) * most / all;
}

template <typename Number>
Number estimateL2(const Launch<Number> &launch) {
  // Clusters are dealt to the 8 groups of multiprocessors in turn, whereas
  // neighbouring lone blocks are neighbours there too, and share B. If all
  // items are split, neighbours have different parts of K instead.
  constexpr int64_t kGroups = 8, kInGroup = 23, kNeighbours = 32, kSplitA = 24;
  // Few rows of A are a hot spot, which makes straddling cost again. That
  // halves at `kHotRows`.
  constexpr int64_t kHotStraddling = 121, kHotRows = 233;
  // It takes all multiprocessors to draw the cache's full rate.
  constexpr int64_t kIdleLoss = 54;

  const KernelShape &shape = launch.shape;
  auto [batch, m, n, k] = launch.sizes;
  Number hasWhole = launch.zero + 1 - launch.isAllSplit;
  Number sharedA = share(launch.width, kGroups, kInGroup) * hasWhole +
                   share(launch.width, 1, kSplitA) * launch.isAllSplit;
  Number sharedB = shape.countBlocks() == 1
                       ? share(launch.height, 1, kNeighbours)
                       : share(launch.height, kGroups, kInGroup);
  Number ofA = weighTile(launch.a, shape.cluster.n, sharedA) +
               launch.a.getExtraWork() * (kHotStraddling * kHotRows / 100) /
                   (m + kHotRows);
  Number ofB = weighTile(launch.b, shape.cluster.m, sharedB * hasWhole);
  Number bits = m * launch.columns * ofA * (8 * shape.operandBytes) +
                n * launch.rows * ofB * shape.getBitsOfB();
  return batch * (bits / 800) * k / launch.chip.l2BytesPerCycle *
         (launch.getIdle() * kIdleLoss + 10000) / 10000;
}

/// The time of DRAM's transfers, in hundredths of a percent of the least.
template <typename Number>
Number weighTransfers(const Launch<Number> &launch) {
  // Fewer lines are in flight if multiprocessors idle, in all waves or the
  // last, if clusters wait for the same line, and if they are large.
  constexpr int64_t kIdleLoss = 18, kTailLoss = 24, kSharing = 5, kLarge = 3;
  // Pages stay open for few rows of B, read far along. These are for 128 rows,
  // and for one line of each.
  constexpr int64_t kTall = 5, kShallow = 1;
  // What fits in the rings can come during the kernel before.
  constexpr int64_t kEarlyGain = 12;

  const KernelShape &shape = launch.shape;
  int64_t blocks = shape.countBlocks();
  Number tail = (launch.zero + launch.resident - launch.inLastWave) *
                exceeds(launch.tiles, 1) * (100 * kTailLoss) /
                (launch.tiles.max(1) * launch.resident);
  return launch.getIdle() * kIdleLoss + tail +
         (launch.rows - 1).min(blocks > 1) * (100 * kSharing) +
         (10000 + (blocks > 4 ? 100 * kLarge : 0) +
          100 * kTall * shape.tile.n / 128 +
          100 * kShallow * kLineBytes / shape.getStepBytes()) -
         launch.leavesHalf() * (100 * kEarlyGain * launch.stages) /
             launch.allSteps.max(launch.stages);
}

template <typename Number>
Number estimateDram(const Launch<Number> &launch) {
  // In tenths of a percent. Writes are slower than reads, and so are reads that
  // straddle lines. Streaming B pays up to half of `kManyRows`.
  constexpr int64_t kWrite = 1170, kStraddled = 25;
  constexpr int64_t kStreamingGain = 6, kManyRows = 256;
  // A streamed line may be gone before the next step needs the rest of it.
  constexpr int64_t kStreamedStraddled = 25;
  // Of a streamed B, this comes again for each further row of items.
  constexpr int64_t kReread = 27, kMostRereads = 4;

  const KernelShape &shape = launch.shape;
  auto [batch, m, n, k] = launch.sizes;
  Number ofB = n * k * shape.getBitsOfB() / 8;
  Number weight = launch.b.areOff(kLineBytes) * kStraddled + 1000;
  if (shape.streamsB) {
    ofB = ofB + ofB * (launch.rows - 1).min(kMostRereads) *
                    exceeds(launch.items, launch.resident) * kReread / 100;
    weight = weight + m.min(kManyRows) * (2 * kStreamingGain) / kManyRows +
             launch.b.areOff(kLineBytes) * kStreamedStraddled;
  } else {
    weight = weight + kStreamingGain;
  }
  Number bytes = ((m * k * shape.operandBytes + ofB) * weight +
                  m * n * (shape.resultBytes * kWrite)) /
                 1000;
  return batch * bytes / launch.chip.dramBytesPerCycle *
         weighTransfers(launch) / 10000;
}

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_TRAFFIC_H
