//===- ChainPlan.cpp - The tiles of a chain, and their cost ---------------===//
//
// The formula takes the bandwidths and latencies from the card's table. The
// costs of a step below were measured on Hopper.
//
//===----------------------------------------------------------------------===//

#include "ChainPlan.h"
#include "gemm/Schedules/Task.h"

using namespace mlir;
using namespace mlir::gemm;

/// What a dynamic length, and a dynamic batch loop, are assumed to be.
constexpr int64_t kAssumedLength = 8192, kAssumedBatch = 4;
/// The cycles of an SM for each score, and for loading and adding each element
/// of a mask.
constexpr double kSoftmaxCycles = 1.0 / 12, kExtraCycles = 1.0 / 32;
/// The cycles in each step in which a warpgroup only waits for barriers,
/// shuffles and the first sums.
constexpr double kStepLatency = 250;
/// The widest result that one tile spans, and the step along a long depth.
constexpr int64_t kWidestTile = 256, kDepthStep = 128;
/// A shorter part of the middle would not repay the kernel that combines them.
constexpr int64_t kMostParts = 128, kLeastPart = 256;

namespace {
class ChainPlanner {
public:
  explicit ChainPlanner(const Chain &chain);
  SmallVector<ChainPlan> listPlans() const;

private:
  SmallVector<int64_t> listSteps() const;
  bool fitsRegisters(const ChainPlan &plan) const;
  double countWaves(double items) const {
    return std::ceil(items / static_cast<double>(sms));
  }
  double estimateWalking(const ChainTiling &tiling) const;
  double estimateHolding(const ChainTiling &tiling) const;
  ChainPlan makePlan(int64_t warpgroups, TileSizes tile, int64_t step,
                     int64_t parts) const;

  const Chain &chain;
  const Chip &chip;
  const CostParameters &p;
  bool usesWgmma;
  int64_t sms, m, n, k, depth;
  double batch = 1, operandBytes = 0;
};
} // namespace

ChainPlanner::ChainPlanner(const Chain &chain)
    : chain(chain), chip(getChip(chain.second)), p(CostParameters::get(chip)),
      usesWgmma(chip.has(Feature::Wgmma)),
      sms(std::clamp<int64_t>(getMaxSms(chain.second).value_or(INT64_MAX), 1,
                              chip.multiprocessors)) {
  auto getSize = [&](int loop) {
    if (ShapedType::isStatic(chain.sizes[loop]))
      return chain.sizes[loop];
    return llvm::is_contained(chain.batch, loop) ? kAssumedBatch
                                                 : kAssumedLength;
  };
  m = getSize(chain.m);
  n = getSize(chain.n);
  k = getSize(chain.k);
  depth = getSize(chain.depth);
  for (int loop : chain.batch)
    batch *= static_cast<double>(getSize(loop));
  for (const ChainTensor *tensor : {&chain.a, &chain.b, &chain.c}) {
    double bytes = 2;
    for (int loop : tensor->getLoops())
      bytes *= static_cast<double>(getSize(loop));
    operandBytes += bytes;
  }
}

static double divide(double amount, int64_t rate) {
  return amount / static_cast<double>(rate);
}

double ChainPlanner::estimateWalking(const ChainTiling &tiling) const {
  auto [rows, columns, step] = tiling.tile;
  auto scores = static_cast<double>(rows * step);
  // On a chip with a faster MMA, mma.sync still runs at Ampere's rate.
  int64_t rate = usesWgmma ? chip.macsPerCycle
                           : std::min<int64_t>(chip.macsPerCycle, 1024);
  double multiplying =
             divide(scores * static_cast<double>(tiling.depth + columns), rate),
         working =
             scores * (kSoftmaxCycles +
                       kExtraCycles * static_cast<double>(chain.extras.size())),
         loading =
             divide(static_cast<double>(2 * step * (tiling.depth + columns)),
                    p.loadBytesPerCycle);
  // The more warpgroups, the better one's middle hides under another's MMAs.
  int64_t warpgroups = tiling.atom.getThreads() / kWarpgroupThreads;
  double perStep =
      std::max({multiplying, working, loading}) + kStepLatency +
      divide(std::min(multiplying, working), warpgroups * warpgroups);

  auto steps =
      static_cast<double>(llvm::divideCeilSigned(k, step * tiling.parts));
  auto rowTiles = static_cast<double>(llvm::divideCeilSigned(m, rows));
  // A work item under a causal mask is two tiles of rows, with little more than
  // the steps of one.
  if (chain.skipsTiles() && tiling.parts == 1 && rowTiles > 1) {
    rowTiles = std::ceil(rowTiles / 2);
    steps += static_cast<double>(llvm::divideCeilSigned(rows, step));
  }
  double resultBytes =
             batch * static_cast<double>(m) * static_cast<double>(n) *
             static_cast<double>(tiling.parts > 1 ? 4 * tiling.parts : 2),
         perItem = steps * perStep + static_cast<double>(p.loadLatency) +
                   divide(static_cast<double>(2 * std::min(m, rows) * columns),
                          p.epilogueBytesPerCycle),
         items = batch * rowTiles *
                 static_cast<double>(llvm::divideCeilSigned(n, columns) *
                                     tiling.parts);
  double cycles =
      std::max(countWaves(items) * perItem,
               divide(operandBytes + resultBytes, p.dramBytesPerCycle));
  if (tiling.parts > 1)
    cycles += static_cast<double>(p.finisherLatency) +
              divide(resultBytes, p.dramBytesPerCycle);
  return cycles;
}

double ChainPlanner::estimateHolding(const ChainTiling &tiling) const {
  auto [rows, columns, step] = tiling.tile;
  double waves = countWaves(
             batch * static_cast<double>(llvm::divideCeilSigned(m, rows))),
         resultBytes =
             2 * batch * static_cast<double>(m) * static_cast<double>(n);
  // A block first only loads, and then mostly stores.
  double loading = divide(static_cast<double>(2 * (rows + step) * depth),
                          p.loadBytesPerCycle),
         storing =
             divide(static_cast<double>(2 * rows * n), p.epilogueBytesPerCycle),
         multiplying = divide(static_cast<double>(rows * step * (depth + n)),
                              chip.macsPerCycle);
  return std::max(waves * loading, divide(operandBytes, p.dramBytesPerCycle)) +
         std::max(waves * storing, divide(resultBytes, p.dramBytesPerCycle)) +
         waves * (multiplying + static_cast<double>(p.loadLatency));
}

ChainPlan ChainPlanner::makePlan(int64_t warpgroups, TileSizes tile,
                                 int64_t step, int64_t parts) const {
  MLIRContext *context = chain.second->getContext();
  Attribute atom =
      usesWgmma
          ? Attribute(WgmmaAttr::get(context, warpgroups, /*tf32=*/false))
          : MmaSyncAttr::get(context,
                             warpgroups * kWarpgroupThreads / kWarpThreads,
                             /*tf32=*/false);
  ChainPlan plan{{tile, step, cast<MmaAtom>(atom), parts}, step >= depth, 0, 0};
  // The ring needs two slots for each load of a step.
  plan.sharedBytes =
      plan.walksMiddle
          ? 2 * (tile.m * step + 4 * tile.k * std::max(step, tile.n))
          : 4 * std::max((tile.m + tile.k) * step, tile.k * tile.n);
  double cycles = plan.walksMiddle ? estimateWalking(plan.tiling)
                                   : estimateHolding(plan.tiling);
  plan.cycles = p.launchLatency +
                static_cast<int64_t>(
                    std::min(cycles, static_cast<double>(Count::kLimit)));
  return plan;
}

bool ChainPlanner::fitsRegisters(const ChainPlan &plan) const {
  auto [rows, columns, step] = plan.tiling.tile;
  bool hasThree = plan.tiling.atom.getThreads() > 2 * kWarpgroupThreads;
  // Beside three consumers, the producer has too few registers for the
  // arithmetic of dynamic sizes.
  if (hasThree && !ShapedType::isStaticShape(chain.sizes))
    return false;
  int64_t budget = hasThree ? 160 : 232;
  // A thread has the sums, the scores, the weights in 16 bits and each extra.
  int64_t needed = columns / 2 + step / 2 + step / 4;
  for (const auto &[element, tensor] : chain.extras)
    needed += !tensor.uses(chain.k) ? 2
              : element.getType().isF16() || element.getType().isBF16()
                  ? step / 4
                  : step / 2;
  // Indices and edges take registers too. mma.sync also holds both operands and
  // the addresses of its loads.
  if (!chain.positions.empty() || ShapedType::isDynamic(chain.sizes[chain.k]) ||
      k % step != 0)
    needed += 8;
  if (!chain.positions.empty() && !chain.extras.empty())
    needed += 8;
  return needed + (usesWgmma ? 32 : 72) <= budget;
}

/// The tiles along the middle: a few widths, each narrowed so that it divides a
/// short middle evenly.
SmallVector<int64_t> ChainPlanner::listSteps() const {
  constexpr int64_t kInstructionDepth = 16;
  SetVector<int64_t, SmallVector<int64_t>> steps;
  // A step longer than 128 pays only if it is the only one.
  for (int widest : {k <= 256 ? 256 : 128, 128, 64, 32, 16})
    steps.insert(llvm::alignTo<int64_t>(
        llvm::divideCeilSigned(k, llvm::divideCeilSigned(k, widest)),
        kInstructionDepth));
  return steps.takeVector();
}

SmallVector<ChainPlan> ChainPlanner::listPlans() const {
  // Rows of 64 bytes keep a swizzle that is free of most bank conflicts.
  auto pad = [](int64_t size) -> int64_t {
    return llvm::alignTo<int64_t>(size, size <= 16 ? 16 : 32);
  };
  SmallVector<ChainPlan> plans;
  int64_t columns =
      pad(llvm::divideCeilSigned(n, llvm::divideCeilSigned(n, kWidestTile)));
  // A third warpgroup leaves registers for a long step only beside narrow sums.
  int64_t most = usesWgmma && columns <= kWidestTile / 4 ? 3 : 2;
  for (int64_t warpgroups = 1; warpgroups <= most; ++warpgroups) {
    int64_t rows = warpgroups * kWarpgroupThreads / 2;
    if (!chain.hasSoftmax && k <= kMaxHeldMiddle && depth > kDepthStep &&
        warpgroups <= 2)
      for (int64_t step : {kDepthStep, kDepthStep / 2})
        plans.push_back(
            makePlan(warpgroups,
                     {rows, std::min(columns, kWidestTile / 2), pad(k)}, step,
                     /*parts=*/1));
    if (depth > kMaxHeldDepth)
      continue;
    // A dynamic number of rows is assumed to fill the GPU.
    bool splits =
        chain.canSplit() && ShapedType::isStatic(chain.sizes[chain.m]);
    for (int64_t step : listSteps())
      for (int64_t parts = 1; parts == 1 || (splits && parts <= kMostParts &&
                                             parts * kLeastPart <= k);
           parts *= 2)
        plans.push_back(
            makePlan(warpgroups, {rows, columns, step}, pad(depth), parts));
  }
  // Leave room for the barriers and for the padding of small tiles.
  constexpr int64_t kSpareBytes = 3072;
  llvm::erase_if(plans, [&](const ChainPlan &plan) {
    return !fitsRegisters(plan) ||
           plan.sharedBytes + kSpareBytes > chip.sharedBytes;
  });
  return plans;
}

SmallVector<ChainPlan> gemm::rankPlans(const Chain &chain) {
  SmallVector<ChainPlan> plans = ChainPlanner(chain).listPlans();
  auto getKey = [](const ChainPlan &plan) {
    const ChainTiling &t = plan.tiling;
    return std::tuple(plan.cycles, t.parts, -t.tile.k, t.tile.m, -t.depth);
  };
  llvm::sort(plans, [&](const ChainPlan &x, const ChainPlan &y) {
    return getKey(x) < getKey(y);
  });
  return plans;
}

int64_t gemm::estimateUnfused(const Chain &chain) {
  Count cycles = 0;
  for (Operation *op : {chain.first, chain.second})
    if (FailureOr<Task> task = Task::analyse(op); succeeded(task))
      cycles = cycles + task->estimateBest();
  return cycles.value;
}
