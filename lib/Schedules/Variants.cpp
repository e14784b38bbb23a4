//===- Variants.cpp - The kernels that could serve a task -----------------===//

#include "Parameters.h"
#include "gemm/Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::gemm;

/// A step of the K loop takes one 128-byte swizzle or a few, whatever the type.
constexpr int64_t kStepBytes = 128;

static int64_t getStepBytes(const Task &task) {
  const Contraction &c = task.c;
  int64_t most = c.decoding ? 2 * kStepBytes : kStepBytes;
  // Each tap of a filter, or group of weights, takes a step at least.
  auto depth = static_cast<uint64_t>(c.sizes[c.k]);
  if ((!c.a.value.getDefiningOp<PatchesOp>() && !c.decoding) ||
      depth >= kStepBytes)
    return most;
  return std::clamp<int64_t>(static_cast<int64_t>(llvm::PowerOf2Ceil(depth)) *
                                 task.common.operandBytes,
                             most / 4, most);
}

static Variant makeTile(const Task &task, int64_t m, int64_t n,
                        int64_t warpgroups, bool isSwapped = false) {
  Variant v = task.common;
  v.tile = {m, n, getStepBytes(task) / v.operandBytes};
  v.warpgroups = warpgroups;
  v.isSwapped = isSwapped;
  return v;
}

static bool canSwap(const Task &task) {
  return task.products == 1 && !task.c.transposeA &&
         !task.c.a.value.getDefiningOp<PatchesOp>();
}

/// Weights that are dequantised must be the MMA's first operand. Few rows leave
/// little else to do, so more warps share that work.
static SmallVector<Variant, 0> listDecodingTiles(const Task &task,
                                                 const Chip &chip) {
  SmallVector<Variant, 0> all;
  for (int64_t m = 16; m <= (chip.isHopper() ? 256 : 128); m *= 2)
    for (int64_t warpgroups : {1, 2, 4})
      if (warpgroups == 2 || (m <= 64 && (warpgroups == 1 || chip.isHopper())))
        all.push_back(
            makeTile(task, m, 64 * warpgroups, warpgroups, /*isSwapped=*/true));
  return all;
}

static SmallVector<Variant, 0> listAmpereTiles(const Task &task,
                                               bool isInvariant) {
  SmallVector<Variant, 0> all{
      makeTile(task, 128, 128, 2), makeTile(task, 128, 64, 2),
      makeTile(task, 64, 128, 1), makeTile(task, 64, 64, 1)};
  // The largest leaves no registers for anything but plain addresses. It may
  // also need a K of its own, which several reductions rule out.
  const Contraction &c = task.c;
  if (!c.isAVirtual && !task.usesCpAsync && c.outerK.empty() && !c.groups &&
      !task.common.isPromoted && task.isLean)
    all.push_back(makeTile(task, 256, 128, 2));
  if (!isInvariant && canSwap(task))
    for (int64_t m : {16, 32})
      all.append(
          {makeTile(task, m, 64, 1, true), makeTile(task, m, 128, 2, true)});
  // Three stages must fit.
  for (Variant &v : all)
    if (3 * (v.tile.m + v.tile.n) * v.tile.k * v.operandBytes >=
        getChip(task.c.op).sharedBytes)
      v.tile.k /= 2;
  return all;
}

/// Sums that fill more than half the registers leave room for little else,
/// and a producer that does more than count needs its share too.
static bool isPlain(const Task &task) {
  return task.isLean && !task.common.isPromoted && !task.c.groups &&
         !task.gathers;
}

/// The most sums that a thread of a plain kernel can hold.
static int64_t getMostSums(const Task &task) {
  const Contraction &c = task.c;
  bool isSimple =
      c.batch.empty() && !c.isAVirtual && ShapedType::isStatic(c.sizes[c.n]);
  return task.common.resultBytes > 2 ? 128 : isSimple ? 192 : 160;
}

/// Tiles in fine steps, which fill the last wave. Only an MMA's N can be fine,
/// so a fine m takes swapped operands.
static void addFineTiles(SmallVectorImpl<Variant> &all, const Task &task,
                         bool maySwap) {
  int64_t mostSums = std::min<int64_t>(getMostSums(task), 176);
  if (task.common.isBKMajor) {
    for (int64_t n : {16, 24, 48, 80})
      all.push_back(makeTile(task, 64, n, 1));
    for (int64_t n = 80; n < 256; n += 32)
      all.push_back(makeTile(task, 128, n, 2));
    for (int64_t n = 96; n <= mostSums; n += 16)
      all.push_back(makeTile(task, 256, n, 2));
  }
  for (int64_t m = 80; maySwap && m <= 256; m += 8) {
    auto add = [&](int64_t n, int64_t warpgroups) -> Variant & {
      return all.emplace_back(
          makeTile(task, m, n, warpgroups, /*isSwapped=*/true));
    };
    add(128, 2);
    if (m == 96)
      add(64, 1);
    if (m <= 192)
      add(192, 3);
    if (m <= mostSums)
      add(256, 2);
    if (m > 128 && m <= mostSums)
      add(128, 1).isPingPong = true;
  }
}

static SmallVector<Variant, 0> listHopperTiles(const Task &task,
                                               bool isInvariant) {
  const Contraction &c = task.c;
  bool isPromoted = task.common.isPromoted;
  SmallVector<Variant, 0> all;
  auto add = [&](int64_t m, int64_t n, int64_t warpgroups) -> Variant & {
    return all.emplace_back(makeTile(task, m, n, warpgroups));
  };
  bool isScaled = c.a.scales || c.b.scales;
  // A thread holds the scales of its columns twice over.
  bool hasManyScales = c.b.scales && c.b.scales->getBlock(c.n) < 32;
  for (int64_t n = hasManyScales                              ? 64
                   : isScaled || (isPromoted && task.gathers) ? 128
                   : isPromoted                               ? 192
                                                              : 256;
       n >= 32; n -= 32) {
    if (!task.common.isBKMajor && n > 64 && n % (64 * task.products) != 0)
      continue;
    add(128, n, 2);
    if (n != 224)
      add(64, n, 1);
    if ((n >= 128 || (n == 64 && c.isAVirtual)) && n <= getMostSums(task) &&
        isPlain(task))
      add(128, n, 1).isPingPong = true;
    if (n >= 96 && n <= 192 && isPlain(task))
      add(192, n, 3);
    // Where n cannot be larger, m can.
    if ((n == 64 || n == 128) && !task.gathers &&
        (isPromoted || c.isAVirtual) && !isScaled)
      add(256, n, 2);
    if (n == 128 && isScaled && !task.gathers && !c.groups && task.isLean)
      add(192, n, 3);
  }
  bool maySwap = !isInvariant && canSwap(task);
  if (maySwap)
    // Swapped, a thread waits in each step for the scales of many rows.
    for (int64_t m = 16; m <= (c.a.scales ? 32 : 64); m += 16)
      for (int64_t warpgroups : {1, 2})
        add(m, 64 * warpgroups, warpgroups).isSwapped = true;
  // If n is unknown too, the few variants must each suit many shapes.
  if (isPlain(task) && task.products == 1 && task.common.operandBytes == 2 &&
      task.common.resultBytes == 2 && !c.isAVirtual && !task.usesCpAsync &&
      !task.splits && ShapedType::isStatic(c.sizes[c.n]))
    addFineTiles(all, task, maySwap);
  return all;
}

/// The clusters in which blocks with the tile of `v` can share their loads.
static SmallVector<ClusterShape> listClusters(const Task &task,
                                              const Variant &v) {
  const Contraction &c = task.c;
  std::optional<int64_t> limit = getMaxSms(c.op->getParentOp());
  // In a cluster, uneven groups lose more to waiting than they save in loads.
  if (!getChip(c.op).isHopper() || v.hasUnevenRows || task.usesCpAsync ||
      c.decoding)
    return {{1, 1}};
  // Large ones leave some multiprocessors idle, but where rows straddle the
  // cache's lines, loads cost more than that.
  bool mayBeLarge = !limit && !v.isPingPong && !c.isAVirtual && !c.groups &&
                    !task.gathers && !v.isPromoted;
  // Patches are the costly loads, and waiting to share the filters slows them.
  bool hasPatches = isa_and_present<PatchesOp>(c.a.value.getDefiningOp());
  int64_t most = mayBeLarge ? getChip(c.op).blocksPerCluster
                            : std::min<int64_t>(2, limit.value_or(2));
  return llvm::filter_to_vector(
      ArrayRef<ClusterShape>{
          {1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}, {4, 2}, {2, 4}},
      [&](ClusterShape cluster) {
        // The blocks that share a tile each load a multiple of 8 rows.
        return cluster.m * cluster.n <= most &&
               (cluster.n == 1 || !task.gathers) &&
               (cluster.m == 1 || (v.tile.m >= 32 && !hasPatches)) &&
               v.tile.m % (8 * cluster.n) == 0 &&
               v.tile.n % (8 * task.products * cluster.m) == 0;
      });
}

/// Only TMA's plain loads can, and only if their place is known at once.
static bool canPrefetch(const Task &task, const Variant &v) {
  const Contraction &c = task.c;
  return getChip(c.op).isHopper() && !task.usesCpAsync && !c.groups &&
         v.splitting.kind != Splitting::LastWave &&
         (v.streamsB || (!c.isAVirtual && !task.gathers));
}

SmallVector<Variant, 0> Task::listVariants() const {
  bool isInvariant = isAsked(c.op, kBatchInvariantAttrName);
  const Chip &chip = getChip(c.op);
  bool isHopper = chip.isHopper(),
       isLimited = getMaxSms(c.op->getParentOp()).has_value();
  SmallVector<Variant, 0> all,
      tiles = c.decoding ? listDecodingTiles(*this, chip)
              : isHopper ? listHopperTiles(*this, isInvariant)
                         : listAmpereTiles(*this, isInvariant);
  for (size_t i = 0, end = tiles.size(); i < end; ++i) {
    // Small tiles spend less time at barriers if their steps are longer.
    if (tiles[i].isSmall() && c.outerK.empty() && isHopper && !c.decoding &&
        !splits && !usesCpAsync && !c.a.scales && !c.b.scales &&
        !(c.groups && c.groups->alongK)) {
      tiles.push_back(tiles[i]);
      tiles.back().tile.k *= 2;
      if (tiles[i].tile.m + tiles[i].tile.n <= 96) {
        tiles.push_back(tiles[i]);
        tiles.back().tile.k *= 4;
      }
    }
  }

  for (Variant v : tiles) {
    bool canStream = isHopper && !usesCpAsync && !v.isPingPong &&
                     (v.isSwapped || (!c.groups && !c.isAVirtual));
    // Weights that meet few rows are read once.
    bool mustStream =
        canStream && v.isSwapped && (v.tile.m <= 64 || c.decoding);
    auto add = [&](ClusterShape cluster, Splitting splitting) {
      v.cluster = cluster;
      v.splitting = splitting;
      for (bool streams : {false, true}) {
        v.streamsB = streams;
        v.prefetches = canPrefetch(*this, v);
        if (streams ? canStream : !mustStream)
          all.push_back(v);
      }
    };
    bool canSplit = !isInvariant && !v.isPingPong && !usesCpAsync &&
                    !c.groups && !gathers && v.tile.m <= 128 &&
                    v.tile.m % 16 == 0 && v.tile.n % 32 == 0 &&
                    v.warpgroups != 3 && (v.warpgroups < 4 || v.tile.m < 64);
    for (ClusterShape cluster : listClusters(*this, v)) {
      add(cluster, {});
      if (canSplit && cluster.m * cluster.n <= 4)
        add(cluster, {Splitting::LastWave});
    }
    for (int64_t parts : {2, 3, 4})
      if (isHopper && canSplit && !isLimited && v.tile.n > 32 &&
          v.tile.m * v.tile.n <= int64_t{128} * 128)
        add({1, 1}, {Splitting::InCluster, parts});
  }
  return all;
}
