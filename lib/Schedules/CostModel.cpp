//===- CostModel.cpp - Parameters for the default schedule ----------------===//
//
// A kernel takes as long as its busiest multiprocessor: the number of waves
// times the time of one tile. A step of the K loop is bound by the slowest of
// the tensor cores, their reads of shared memory, and the loads from L2.
//
//===----------------------------------------------------------------------===//

#include "CostModel.h"

using namespace mlir;
using namespace mlir::gemm;

/// One 128-byte swizzle of 16-bit elements.
constexpr int64_t kTileK = 64;
/// A dynamic size is taken to be large, where a wrong guess costs the most.
constexpr int64_t kAssumedSize = 8192;
/// Concurrent tiles share most in L2 when they cover a square of the result.
constexpr int64_t kBandElements = 2048;
/// Cycles that a tile spends starting and finishing its MMAs.
constexpr double kTileLatency = 600;
/// Bytes of result that a multiprocessor stores in a cycle.
constexpr double kStoreBytesPerCycle = 64;
/// Cycles that a launch in clusters adds.
constexpr double kClusterLatency = 600;

namespace {
struct Problem {
  int64_t batch, m, n, k, resultBytes;
};
} // namespace

static double estimateCycles(const Problem &problem, const Parameters &p,
                             const Chip &chip) {
  auto count = [](int64_t size, int64_t step) {
    return static_cast<double>(llvm::divideCeil(size, step));
  };
  auto m = static_cast<double>(p.tile.m), n = static_cast<double>(p.tile.n);
  double rowBytes = 2 * kTileK;
  double multiply = m * n * kTileK / chip.macsPerCycle;
  // Each 64 rows read all of B again. Blocks of a cluster split a shared tile.
  double read = (m + m / 64 * n) * rowBytes / chip.sharedBytesPerCycle;
  double load =
      (m / p.cluster.n + n / p.cluster.m) * rowBytes / chip.l2BytesPerCycle;
  // The two that hide behind the slowest still cost power, and so clock speed.
  double step = std::max({multiply, read, load}) + 0.05 * (read + load);
  double tile = count(problem.k, kTileK) * step + kTileLatency +
                m * n * problem.resultBytes / kStoreBytesPerCycle;

  int64_t blocks = p.cluster.m * p.cluster.n;
  double items = problem.batch * count(problem.m, p.tile.m * p.cluster.m) *
                 count(problem.n, p.tile.n * p.cluster.n);
  double waves = std::ceil(items * blocks / chip.multiprocessors);
  return waves * tile + (blocks > 1 ? kClusterLatency : 0);
}

Parameters gemm::chooseParameters(const Contraction &c, const Chip &chip) {
  auto getSize = [&](unsigned loop) {
    int64_t size = c.getSize(loop);
    return ShapedType::isDynamic(size) ? kAssumedSize
                                       : std::max<int64_t>(size, 1);
  };
  Problem problem{1, getSize(c.m), getSize(c.n), getSize(c.k),
                  getElementBytes(cast<ShapedType>(c.out->get().getType()))};
  for (unsigned loop : c.batch)
    problem.batch = std::min(problem.batch * getSize(loop), kMaxDimension);

  Parameters best{};
  double fewest = std::numeric_limits<double>::infinity();
  for (int64_t warpgroups : {2, 1}) {
    for (int64_t n : {256, 192, 128, 96, 64, 32, 16}) {
      for (ClusterShape cluster : {ClusterShape{1, 1}, {2, 1}, {1, 2}}) {
        int64_t m = 64 * warpgroups;
        Parameters p{{m, n, kTileK},
                     warpgroups,
                     cluster,
                     kBandElements / (m * cluster.m)};
        double cycles = estimateCycles(problem, p, chip);
        if (cycles < fewest) {
          fewest = cycles;
          best = p;
        }
      }
    }
  }
  return best;
}
