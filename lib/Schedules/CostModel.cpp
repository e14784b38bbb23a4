//===- CostModel.cpp - How long a kernel takes ----------------------------===//

#include "gemm/Schedules/CostModel.h"

#include <cmath>

using namespace mlir;
using namespace mlir::gemm;

/// Cycles that a tile spends starting and finishing its MMAs.
constexpr int64_t kTileLatency = 600;
/// Bytes of result that a multiprocessor stores in a cycle.
constexpr int64_t kStoreBytesPerCycle = 64;
/// Cycles from the end of one kernel to the first MMA of the next.
constexpr int64_t kLaunchLatency = 4000;
/// Cycles that a launch in clusters adds.
constexpr int64_t kClusterLatency = 600;

CostModel::CostModel(const TileWork &work, const Chip &chip)
    : residentClusters(chip.multiprocessors / work.clusterSize),
      perTile(kTileLatency + work.storedBytes / kStoreBytesPerCycle),
      perLaunch(kLaunchLatency + (work.clusterSize > 1 ? kClusterLatency : 0)) {
  auto over = [](int64_t amount, double rate) {
    return static_cast<double>(amount) / rate;
  };
  double multiply =
      over(work.m * work.n * work.stepBytes / 2, chip.macsPerCycle);
  // Each 64 rows read all of B again.
  double read = over((work.m + work.m / 64 * work.n) * work.stepBytes,
                     chip.sharedBytesPerCycle);
  double load = over(work.loadedBytes, chip.l2BytesPerCycle);
  // The two that hide behind the slowest still cost power, and so clock speed.
  perStep =
      std::llround(std::max({multiply, read, load}) + 0.05 * (read + load));
}
