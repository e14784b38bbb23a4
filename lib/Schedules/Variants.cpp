//===- Variants.cpp - The kernels that could serve a task -----------------===//

#include "AnyLayout.h"
#include "Family.h"

#include <map>

using namespace mlir;
using namespace mlir::gemm;

/// The default bytes of k in a step of the K loop, whatever the element type:
/// the width of the 128-byte swizzle.
constexpr int64_t kStepBytes = 128;

const Family &gemm::getFamily(const Chip &chip) {
  switch (chip.generation) {
  case Generation::Ampere:
    return getAmpereFamily();
  case Generation::Hopper:
    return getHopperFamily();
  case Generation::Blackwell:
    return getBlackwellFamily();
  case Generation::BlackwellRtx:
    return getBlackwellRtxFamily();
  }
  llvm_unreachable("unknown generation");
}

static int64_t getStepBytes(const Task &task) {
  const Contraction &c = task.c;
  int64_t most = c.decoding ? 2 * kStepBytes : kStepBytes;
  // Each filter tap, or group of quantised weights, takes at least one step. If
  // k is short, shorten the step so that less of it is padding.
  auto depth = static_cast<uint64_t>(c.sizes[c.k]);
  if ((!c.hasTaps() && !c.decoding) || depth >= kStepBytes)
    return most;
  return std::clamp<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(depth)) *
                                 task.common.operandBytes,
                             most / 4, most);
}

Variant gemm::makeTile(const Task &task, int64_t m, int64_t n,
                       int64_t warpgroups, bool isSwapped) {
  Variant v = task.common;
  v.tile = {m, n, getStepBytes(task) / v.operandBytes};
  v.warpgroups = warpgroups;
  v.isSwapped = isSwapped;
  return v;
}

Variant gemm::makeDecodingTile(const Task &task, int64_t m,
                               int64_t warpgroups) {
  return makeTile(task, m, 64 * warpgroups * task.products, warpgroups,
                  /*isSwapped=*/true);
}

/// Whether the kernel of a gate with quantised weights can have the tile `v`.
static bool suitsDecodedGate(const Task &task, const Variant &v) {
  const Chip &chip = getChip(task.c.op);
  // A thread has two slabs of sums, and decodes two slabs of weights.
  int64_t tallest = !chip.has(Feature::Wgmma) ? (v.warpgroups > 2 ? 0 : 64)
                    : v.warpgroups <= 2       ? 128
                    : task.isBatchInvariant   ? 0
                                              : 16;
  auto fillsLines = [&](const BlockScales &side) {
    return v.tile.n / 2 * getElementBytes(side.getType()) >= kLineBytes;
  };
  return v.tile.m <= tallest &&
         llvm::all_of(task.c.decoding->sides, fillsLines) &&
         v.countStages(chip, v.planStaging(chip)) >= 2;
}

/// Whether the tile `v` of decoded weights leaves the registers that gathering
/// the rows of A needs.
static bool leavesRoomToGather(const Task &task, const Variant &v) {
  int64_t sums = v.tile.m * task.products;
  return getChip(task.c.op).has(Feature::Wgmma)
             ? sums <= (v.warpgroups > 2 ? 32 : 128)
             : sums <= 64;
}

bool gemm::canSwap(const Task &task) {
  return task.products == 1 && !task.c.transposeA && !task.c.hasTaps();
}

/// The clusters in which blocks with the tile of `v` can share their loads.
static SmallVector<ClusterShape> listClusters(const Task &task,
                                              const Variant &v) {
  const Contraction &c = task.c;
  std::optional<int64_t> limit = getMaxSms(c.op->getParentOp());
  // Groups of uneven size get no clusters, because their blocks would lose more
  // by waiting for each other than multicast saves.
  if (!getChip(c.op).has(Feature::Clusters) || v.hasUnevenRows ||
      task.usesCpAsync || c.decoding || v.countMappedRows() > 0 ||
      task.usesWarpAtom())
    return {{1, 1}};
  // Clusters of more than two blocks leave some SMs idle (12 of an H100's 132).
  // They can still win if rows straddle cache lines, which makes loads costly.
  bool allowsLargeClusters = !limit && !v.isPingPong &&
                             !c.hasVirtualOperand() && !c.groups &&
                             !task.usesThreadLoads() && !v.isPromoted;
  // In a convolution the patches are the costly loads. Multicasting the filter
  // would only make them wait, so its clusters have m = 1, or are one pair.
  bool hasPatches = c.hasTaps();
  // The blocks of a gate share their two weight tiles, and never A. Sharing A
  // instead took 18% longer at 16384x2816x1024, which the model does not see.
  bool canShareA = !task.threadsLoadA && task.products == 1;
  // No measurement backs clusters of more than two pairs.
  int64_t largest = v.usesTensorMemory ? 4 : getChip(c.op).blocksPerCluster;
  int64_t most =
      allowsLargeClusters ? largest : std::min<int64_t>(2, limit.value_or(2));
  return llvm::filter_to_vector(
      ArrayRef<ClusterShape>{
          {1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}, {2, 4}},
      [&](ClusterShape cluster) {
        // The blocks that share a tile each load a multiple of 8 rows.
        int64_t pair = v.isPaired ? 2 : 1;
        return cluster.m * cluster.n <= most && cluster.m % pair == 0 &&
               (cluster.n == 1 || canShareA) &&
               (cluster.m == 1 || !task.threadsLoadB) &&
               (cluster.m == pair || (v.tile.m >= 32 && !hasPatches)) &&
               v.tile.m % (8 * cluster.n) == 0 &&
               v.tile.n % (8 * task.products * cluster.m) == 0;
      });
}

/// Whether the kernel should prefetch into L2 while the previous kernel ends.
/// Only TMA's tiled loads can be prefetched, and only if their addresses are
/// cheap to compute and need no data from memory.
static bool shouldPrefetch(const Task &task, const Variant &v) {
  const Contraction &c = task.c;
  const Chip &chip = getChip(c.op);
  // The B of a batch is no weight, so the previous kernel may have left it in
  // L2. The matrices are small too, and their first loads should not wait.
  bool isBatch = llvm::any_of(c.batch, [&](int loop) {
    return c.sizes[loop] != 1 && c.a.uses(loop) && c.b.uses(loop);
  });
  return chip.has(Feature::Tma) && chip.has(Feature::DependentLaunch) &&
         !isBatch && !task.usesCpAsync && !c.groups &&
         v.splitting.kind != Splitting::LastWave &&
         (v.streamsB || (!c.hasVirtualOperand() && !task.usesThreadLoads()));
}

static SmallVector<Variant, 0> listTiles(const Task &task) {
  if (task.common.takesAnyLayout)
    return listAnyLayoutTiles(task);
  const Chip &chip = getChip(task.c.op);
  if (!task.isDiagonal())
    return getFamily(chip).listTiles(task);
  SmallVector<Variant, 0> all{makeTile(task, 64, kDiagonalWidth, 1),
                              makeTile(task, 128, kDiagonalWidth, 2)};
  if (chip.has(Feature::Wgmma) && !task.usesThreadLoads())
    all.push_back(makeTile(task, 256, kDiagonalWidth, 2));
  return all;
}

static SmallVector<Variant, 0> listOwnVariants(const Task &task) {
  const Contraction &c = task.c;
  const Chip &chip = getChip(c.op);
  bool isLimited = getMaxSms(c.op->getParentOp()).has_value();
  SmallVector<Variant, 0> all;
  for (Variant v : listTiles(task)) {
    if (task.reduces &&
        (v.isSwapped || v.tile.n % (task.reducedColumns * task.products) != 0))
      continue;
    if (c.decoding && task.products > 1 && !suitsDecodedGate(task, v))
      continue;
    if (c.decoding && c.hasVirtualOperand() && !leavesRoomToGather(task, v))
      continue;
    // Beside a large accumulator, the threads that copy would spill.
    if (v.copiesByThreads && v.tile.m * v.tile.n > int64_t{128} * 128)
      continue;
    // Computing an operand takes registers beside the accumulator, and its
    // inputs take room in the ring.
    constexpr int64_t kMaxMappedRows = 128, kLeastMappedStages = 3;
    if (v.countMappedRows() > 0 &&
        (v.isPingPong || v.tile.m > kMaxMappedRows ||
         v.countMappedRows() > 2 * kMaxMappedRows ||
         v.countStages(chip, v.planStaging(chip)) < kLeastMappedStages))
      continue;
    bool canStream = chip.has(Feature::Tma) && !task.usesCpAsync &&
                     !v.isPingPong &&
                     (v.isSwapped || (!c.groups && !c.hasVirtualOperand()));
    // With few rows of A each weight is read only once, so B should always be
    // evicted from L2 first.
    bool mustStream =
        canStream && v.isSwapped && (v.tile.m <= 64 || c.decoding);
    auto add = [&](ClusterShape cluster, Splitting splitting) {
      if (task.pairing &&
          !task.pairing->fitsTile(v.tile.n, v.isSwapped,
                                  splitting.kind == Splitting::InCluster))
        return;
      v.cluster = cluster;
      v.splitting = splitting;
      for (bool streams : {false, true}) {
        v.streamsB = streams;
        v.prefetches = shouldPrefetch(task, v);
        if (streams ? canStream : !mustStream)
          all.push_back(v);
      }
    };
    bool canSplit = !task.isBatchInvariant && !task.reduces && !v.isPingPong &&
                    !c.groups && !task.usesThreadLoads() && v.tile.m <= 128 &&
                    (v.tile.m % 16 == 0 || v.tile.m == 8) &&
                    v.tile.n % 32 == 0 && v.warpgroups != 3 &&
                    (v.warpgroups < 4 || v.tile.m < 64);
    for (ClusterShape cluster : listClusters(task, v)) {
      add(cluster, {});
      // Producer threads that copy have no registers left to walk the parts.
      if (canSplit && !task.usesCpAsync && cluster.m * cluster.n <= 4)
        add(cluster, {Splitting::LastWave});
    }
    // Decoding keeps an SM busy even with few rows, so a small layer should
    // spread over all SMs.
    int64_t mostParts = c.decoding && v.tile.m <= 32 ? 8 : 4;
    for (int64_t parts : {2, 3, 4, 6, 8})
      if (parts <= mostParts && chip.has(Feature::Clusters) && canSplit &&
          !isLimited && !v.isPaired && v.tile.n > 32 &&
          v.tile.m * v.tile.n <= int64_t{128} * 128)
        add({1, 1}, {Splitting::InCluster, parts});
  }
  return all;
}

/// What two kernels must have in common to share a launch, and to take equally
/// long for a tile.
static auto getLaunchKey(const Variant &v) {
  return std::tuple(v.tile.m, v.tile.n, v.tile.k, v.warpgroups, v.isSwapped,
                    v.isPingPong, v.cluster.m, v.cluster.n, v.splitting.kind,
                    v.splitting.parts, v.streamsB, v.isPaired);
}

SmallVector<Variant, 0> Task::matchVariants(ArrayRef<Variant> others) const {
  std::map<decltype(getLaunchKey(common)), Variant> own;
  for (const Variant &v : listOwnVariants(*this))
    own.emplace(getLaunchKey(v), v);
  SmallVector<Variant, 0> matches;
  for (const Variant &other : others)
    if (auto found = own.find(getLaunchKey(other)); found != own.end())
      matches.push_back(found->second);
  return matches;
}

SmallVector<Variant, 0> Task::listVariants() const {
  SmallVector<Variant, 0> all = listOwnVariants(*this);
  if (companions.empty())
    return all;
  llvm::erase_if(all, [](const Variant &v) {
    return v.splitting.kind == Splitting::LastWave;
  });
  for (const Task *other : companions)
    all = other->matchVariants(all);
  return matchVariants(all);
}
