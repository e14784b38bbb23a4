//===- Launch.h - How a kernel's work is spread over SMs --------*- C++ -*-===//
//
// `Number` is a `Count` when the cost model runs at compile time, and an `Int`
// when it is built into host code. An `Int` is unsigned, and any size may be 0.
// The formulas cannot branch on a `Number`, so they multiply by flags:
// `Number`s that are 0 or 1.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_SCHEDULES_COSTMODEL_LAUNCH_H
#define GEMM_LIB_SCHEDULES_COSTMODEL_LAUNCH_H

#include "gemm/Schedules/CostParameters.h"
#include "gemm/Schedules/KernelShape.h"

namespace mlir::gemm {

/// 1 if `x` is larger than `y`, and otherwise 0.
template <typename Number, typename Other>
Number exceeds(Number x, Other y) {
  return (x - x.min(y)).min(1);
}

/// The alignment of an operand's rows to cache lines and sectors.
template <typename Number>
struct Rows {
  /// 1 if some rows do not start at a multiple of `alignment` bytes. Rows that
  /// are not 16-byte aligned give 0, because they get repacked onto whole
  /// lines.
  Number areOff(int64_t alignment) const {
    return (pitch % alignment).min(1) - (pitch % kTmaAlignment).min(1);
  }
  Number getExtraWork() const {
    return areOff(kLineBytes) * p.offLineWork +
           areOff(kLineBytes / 2) * p.offHalfLineWork +
           areOff(kSectorBytes) * p.offSectorWork;
  }

  /// The bytes from one row to the next.
  Number pitch;
  const CostParameters &p;
};

template <typename Number>
struct Launch {
  /// `resident` is the number of clusters that fit on the chip at once.
  Launch(const KernelShape &shape, const Chip &chip, const CostParameters &p,
         int64_t resident, Staging staging, int64_t stages, Sizes<Number> sizes)
      : shape(shape), chip(chip), p(p), resident(resident), staging(staging),
        stages(stages), sizes(sizes) {
    // On average, half of the rows in a group's last work item are empty.
    if (int64_t itemM = shape.tile.m * shape.cluster.m; shape.hasUnevenRows) {
      items = (sizes.batch * (sizes.m + itemM / 2) / itemM).max(sizes.batch) *
              columns;
    }
    tiles = items.ceilDiv(resident);
    allSteps = tiles * steps;
    busy = items;
    inLastWave = (items.max(1) - 1) % resident + 1;
    if (shape.splitting.kind == Splitting::InCluster)
      allSteps = tiles * steps.ceilDiv(shape.splitting.parts);
    else if (shape.splitting.kind != Splitting::None)
      split();
    busy = busy.min(resident) * shape.countBlocks();
  }

  /// The percentage of the SMs that get no work.
  Number getIdle() const {
    return (zero + chip.multiprocessors - busy) * 100 / chip.multiprocessors;
  }
  /// 1 if some rows of A or B start inside a 32-byte sector.
  Number splitsSectors() const {
    return a.areOff(kSectorBytes).max(b.areOff(kSectorBytes));
  }
  /// 1 if some rows of the result start inside a 32-byte sector.
  Number splitsResultSectors() const {
    return (sizes.n * shape.resultBytes % kSectorBytes).min(1);
  }
  /// 1 if the kernel fills at most half of the SMs, so that with dependent
  /// launch the next kernel can start on the other half.
  Number leavesHalf() const {
    int64_t half = chip.has(Feature::DependentLaunch)
                       ? resident * shape.countBlocks() / 2
                       : 0;
    return exceeds(zero + half + 1, busy);
  }

  const KernelShape &shape;
  const Chip &chip;
  const CostParameters &p;
  int64_t resident;
  Staging staging;
  int64_t stages;
  Sizes<Number> sizes;
  Number zero = sizes.m * 0;
  Rows<Number> a{(shape.isAKMajor ? sizes.k : sizes.m) * shape.operandBytes, p},
      b{(shape.isBKMajor ? sizes.k : sizes.n) * shape.operandBytes, p};
  /// The grid of work items, and the steps of K in each.
  Number rows = sizes.m.ceilDiv(shape.tile.m * shape.cluster.m).max(1),
         columns = sizes.n.ceilDiv(shape.tile.n * shape.cluster.n).max(1),
         items = sizes.batch * rows * columns,
         steps = sizes.k.ceilDiv(shape.tile.k);
  /// The part of the grid of work items that runs in one wave.
  Number height = rows.min(shape.getBand()),
         width = columns.min(((zero + resident) / height).max(1));
  /// The rows of a tile that lie inside the result; fewer than the tile's if m
  /// is small.
  Number filled = sizes.m.min(shape.tile.m);
  /// The tiles and the steps of K that the busiest block runs, and the number
  /// of blocks that have any work.
  Number tiles = zero, allSteps = zero, busy = zero;
  /// The clusters that have work in the last wave.
  Number inLastWave = zero;
  /// The partial tiles that pass through the workspace, in all and for one work
  /// item, and a flag that is 1 if every work item is split.
  Number parts = zero, partsOfItem = zero, isAllSplit = zero;

private:
  void split() {
    WorkSplit<Number> division =
        shape.splitting.divide(items, steps, zero + resident);
    parts = ((items - division.whole) * division.pitch).ceilDiv(division.share);
    partsOfItem = steps.ceilDiv(division.share) * parts.min(1);
    Number wholeWaves = division.whole.ceilDiv(resident),
           splitWaves = parts.ceilDiv(resident);
    tiles = wholeWaves + splitWaves;
    allSteps = wholeWaves * steps + splitWaves * division.share;
    busy = division.clusters;
    inLastWave = inLastWave.max(parts).min(resident);
    isAllSplit = exceeds(parts.min(1), division.whole);
  }
};

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_COSTMODEL_LAUNCH_H
