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

/// A step of the K loop takes one 128-byte swizzle, whatever the type.
constexpr int64_t kStepBytes = 128;
/// Up to this m or n, a repacked operand would be used too little to pay.
constexpr int64_t kCpAsyncSize = 256;
/// The products that split_operands makes of each.
constexpr int64_t kSplitProducts = 6;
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
  int64_t batch, m, n, steps, resultBytes;
};
} // namespace

static double estimateCycles(const Problem &problem, const Parameters &p,
                             const Chip &chip) {
  auto count = [](int64_t size, int64_t step) {
    return static_cast<double>(llvm::divideCeil(size, step));
  };
  auto m = static_cast<double>(p.tile.m), n = static_cast<double>(p.tile.n);
  double rowBytes = kStepBytes;
  double multiply = m * n * rowBytes / 2 / chip.macsPerCycle;
  // Each 64 rows read all of B again. Blocks of a cluster split a shared tile.
  double read = (m + m / 64 * n) * rowBytes / chip.sharedBytesPerCycle;
  double load =
      (m / p.cluster.n + n / p.cluster.m) * rowBytes / chip.l2BytesPerCycle;
  // The two that hide behind the slowest still cost power, and so clock speed.
  double step = std::max({multiply, read, load}) + 0.05 * (read + load);
  double tile = problem.steps * step + kTileLatency +
                m * n * problem.resultBytes / kStoreBytesPerCycle;

  int64_t blocks = p.cluster.m * p.cluster.n;
  double items = problem.batch * count(problem.m, p.tile.m * p.cluster.m) *
                 count(problem.n, p.tile.n * p.cluster.n);
  double waves = std::ceil(items * blocks / chip.multiprocessors);
  return waves * tile + (blocks > 1 ? kClusterLatency : 0);
}

/// Whether `loader` is known to reach `operand`, with `inner` as its last loop.
static bool reaches(Loader loader, const Indexed &operand, int inner) {
  auto buffer = dyn_cast<MemRefType>(operand.getType());
  if (!buffer)
    buffer = MemRefType::get(operand.getType().getShape(),
                             operand.getType().getElementType());
  return operand.loops.back() == inner &&
         passes(loader.getContext(), [&](EmitError error) {
           return loader.checkLoad(buffer, buffer, error);
         });
}

static bool prefersCpAsync(const Contraction &c, const Problem &problem) {
  auto reachesBoth = [&](Loader loader) {
    return reaches(loader, c.a, c.transposeA ? c.m : c.k) &&
           reaches(loader, c.b, c.transposeB ? c.k : c.n);
  };
  MLIRContext *context = c.op->getContext();
  return std::min(problem.m, problem.n) <= kCpAsyncSize &&
         (getElementBytes(c.a.getType()) == 2 ||
          (!c.transposeA && c.transposeB)) &&
         !reachesBoth(TmaAttr::get(context)) &&
         reachesBoth(CpAsyncAttr::get(context));
}

Parameters gemm::chooseParameters(const Contraction &c, int64_t count,
                                  const Chip &chip, bool allowsTf32) {
  auto getSize = [&](int loop) {
    return ShapedType::isDynamic(c.sizes[loop])
               ? kAssumedSize
               : std::max<int64_t>(c.sizes[loop], 1);
  };
  Type type = c.a.getType().getElementType();
  bool splits = needsSplitting(c) &&
                !(allowsTf32 && type == c.b.getType().getElementType());
  int64_t k = kStepBytes / (splits ? 2 : getElementBytes(c.a.getType()));
  Problem problem{1, getSize(c.m), count * getSize(c.n),
                  llvm::divideCeilSigned(getSize(c.k), k) *
                      (splits ? kSplitProducts : 1),
                  getElementBytes(c.out.getType())};
  for (int loop : c.batch)
    problem.batch = std::min(problem.batch * getSize(loop), kMaxDimension);
  for (int loop : c.outerK)
    problem.steps = std::min(problem.steps * getSize(loop), kMaxDimension);
  bool usesCpAsync = !splits && prefersCpAsync(c, problem);

  Parameters best{};
  double fewest = std::numeric_limits<double>::infinity();
  for (int64_t warpgroups : {2, 1}) {
    for (int64_t n : {256, 192, 128, 96, 64, 32, 16}) {
      for (ClusterShape cluster : {ClusterShape{1, 1}, {2, 1}, {1, 2}}) {
        // The blocks that share a tile of B each load 8 columns or more.
        if ((usesCpAsync && cluster.m * cluster.n > 1) ||
            n % (8 * count * cluster.m) != 0)
          continue;
        int64_t m = 64 * warpgroups;
        Parameters p{{m, n, k}, warpgroups,
                     cluster,   kBandElements / (m * cluster.m),
                     splits,    usesCpAsync};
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
