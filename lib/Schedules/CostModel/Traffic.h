//===- Traffic.h - The cycles that L2 and DRAM need -------------*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_COSTMODEL_TRAFFIC_H
#define GEMM_LIB_SCHEDULES_COSTMODEL_TRAFFIC_H

#include "Launch.h"

namespace mlir::gemm {

/// The L2 cost of a tile that goes to `receivers` blocks of a cluster, in
/// percent of an aligned load by one block. Without multicast, `shared` percent
/// is saved because nearby SMs request the same lines.
template <typename Number>
Number weighTile(Rows<Number> rows, int64_t receivers, Number shared) {
  const CostParameters &p = rows.p;
  if (receivers > 1)
    return (rows.getExtraWork() * p.straddledMulticast / 100 + 100) *
           (receivers > 2 ? p.multicastToMore : p.multicastToTwo) / 100;
  return (rows.getExtraWork() + 100) * (shared * 0 + 100 - shared) / 100;
}

/// The percentage of a line's cost that is saved when `sharers` SMs request it.
/// The SMs are spread over `places` parts of the chip, and every request after
/// the first in each part saves `most` percent.
template <typename Number>
Number share(Number sharers, int64_t places, int64_t most) {
  Number all = sharers.max(places);
  return (all - places) * most / all;
}

/// The cycles that the L2 cache needs to deliver all operand tiles.
template <typename Number>
Number estimateL2(const Launch<Number> &launch) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  auto [batch, m, n, k] = launch.sizes;
  // Clusters go to the GPCs round-robin. Without clusters, consecutive blocks
  // run on neighbouring SMs and share B. If every work item is split,
  // neighbours work on different parts of K, so they share no lines of B.
  Number hasWhole = launch.zero + 1 - launch.isAllSplit;
  Number sharedA =
      share(launch.width, p.gpcs, p.sharingInGpc) * hasWhole +
      share(launch.width, 1, p.sharingOfSplitA) * launch.isAllSplit;
  Number sharedB = shape.countBlocks() == 1
                       ? share(launch.height, 1, p.sharingOfNeighbours)
                       : share(launch.height, p.gpcs, p.sharingInGpc);
  Number ofA = weighTile(launch.a, shape.cluster.n, sharedA) +
               launch.a.getExtraWork() * (p.hotStraddling * p.hotRows / 100) /
                   (m + p.hotRows);
  Number ofB = weighTile(launch.b, shape.cluster.m, sharedB * hasWhole);
  Number bits = m * launch.columns * ofA * (8 * shape.operandBytes) +
                n * launch.rows * ofB * shape.getBitsOfB();
  return batch * (bits / 800) * k / p.l2BytesPerCycle *
         (launch.getIdle() * p.l2IdleLoss + 10000) / 10000;
}

/// The time of DRAM's transfers relative to their time at full bandwidth, which
/// counts as 10000.
template <typename Number>
Number weighTransfers(const Launch<Number> &launch) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  int64_t blocks = shape.countBlocks();
  Number tail = (launch.zero + launch.resident - launch.inLastWave) *
                exceeds(launch.tiles, 1) * (100 * p.dramTailLoss) /
                (launch.tiles.max(1) * launch.resident);
  return launch.getIdle() * p.dramIdleLoss + tail +
         (launch.rows - 1).min(blocks > 1) * (100 * p.dramSharingLoss) +
         (10000 + (blocks > 4 ? 100 * p.largeClusterLoss : 0) +
          100 * p.tallTileLoss * shape.tile.n / 128 +
          100 * p.shallowStepLoss * kLineBytes / shape.getStepBytes()) -
         launch.leavesHalf() * (100 * p.earlyLoadGain * launch.stages) /
             launch.allSteps.max(launch.stages);
}

/// The cycles that DRAM needs to read the operands and write the result.
template <typename Number>
Number estimateDram(const Launch<Number> &launch) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  auto [batch, m, n, k] = launch.sizes;
  Number ofB = n * k * shape.getBitsOfB() / 8;
  Number weight = launch.b.areOff(kLineBytes) * p.straddledReadCost + 1000;
  if (shape.streamsB) {
    ofB = ofB + ofB * (launch.rows - 1).min(p.mostRereads) *
                    exceeds(launch.items, launch.resident) * p.reread / 100;
    weight = weight + m.min(p.manyRows) * (2 * p.streamingGain) / p.manyRows +
             launch.b.areOff(kLineBytes) * p.streamedStraddledCost;
  } else {
    weight = weight + p.streamingGain;
  }
  Number bytes = ((m * k * shape.operandBytes + ofB) * weight +
                  m * n * (shape.resultBytes * p.writeCost)) /
                 1000;
  return batch * bytes / p.dramBytesPerCycle * weighTransfers(launch) / 10000;
}

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_COSTMODEL_TRAFFIC_H
