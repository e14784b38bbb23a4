//===- Variants.cpp - The kernels that could serve a task -----------------===//

#include "Parameters.h"
#include "gemm/Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::gemm;

/// A step of the K loop takes one 128-byte swizzle or two, whatever the type.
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
  // The largest leaves no registers for anything but plain addresses.
  const Contraction &c = task.c;
  if (!c.isAVirtual && !task.usesCpAsync && c.outerK.empty() && !c.groups &&
      task.isLean)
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

static SmallVector<Variant, 0> listHopperTiles(const Task &task,
                                               bool isInvariant) {
  const Contraction &c = task.c;
  bool isPromoted = task.common.isPromoted;
  SmallVector<Variant, 0> all;
  auto add = [&](int64_t m, int64_t n, int64_t warpgroups) -> Variant & {
    return all.emplace_back(makeTile(task, m, n, warpgroups));
  };
  // Sums that fill more than half the registers leave room for little else,
  // and a producer that does more than count needs its share too.
  bool isPlain = task.isLean && !isPromoted && !c.groups && !task.gathers;
  bool isSimple =
      c.batch.empty() && !c.isAVirtual && ShapedType::isStatic(c.sizes[c.n]);
  int64_t mostSums = task.common.resultBytes > 2 ? 128 : isSimple ? 192 : 160;
  bool isBKMajor = c.transposeB || task.common.operandBytes != 2;
  bool isScaled = c.a.scales || c.b.scales;
  // A thread holds the scales of its columns twice over.
  bool hasManyScales = c.b.scales && c.b.scales->getBlock(c.n) < 32;
  for (int64_t n = hasManyScales                              ? 64
                   : isScaled || (isPromoted && task.gathers) ? 128
                   : isPromoted                               ? 192
                                                              : 256;
       n >= 32; n -= 32) {
    if (!isBKMajor && n > 64 && n % (64 * task.products) != 0)
      continue;
    add(128, n, 2);
    if (n != 160 && n != 224)
      add(64, n, 1);
    if ((n >= 128 || (n == 64 && c.isAVirtual)) && n <= mostSums && isPlain)
      add(128, n, 1).isPingPong = true;
    if (n >= 128 && n <= 192 && isPlain)
      add(192, n, 3);
    // Where n cannot be larger, m can.
    if ((n == 64 || n == 128) && !task.gathers &&
        (isPromoted || c.isAVirtual) && !isScaled)
      add(256, n, 2);
    if (n == 128 && isScaled && !task.gathers && !c.groups && task.isLean)
      add(192, n, 3);
  }
  if (!isInvariant && canSwap(task))
    for (int64_t m : {16, 32, 64})
      for (int64_t warpgroups : {1, 2})
        add(m, 64 * warpgroups, warpgroups).isSwapped = true;
  return all;
}

SmallVector<Variant, 0> Task::listVariants() const {
  bool isInvariant = isAsked(c.op, kBatchInvariantAttrName);
  std::optional<int64_t> limit = getMaxSms(c.op->getParentOp());
  const Chip &chip = getChip(c.op);
  bool isHopper = chip.isHopper();
  SmallVector<Variant, 0> all,
      tiles = c.decoding ? listDecodingTiles(*this, chip)
              : isHopper ? listHopperTiles(*this, isInvariant)
                         : listAmpereTiles(*this, isInvariant);
  for (size_t i = 0, end = tiles.size(); i < end; ++i) {
    // Small tiles spend less time at barriers if their steps are longer.
    if (tiles[i].tile.m + tiles[i].tile.n <= 192 && c.outerK.empty() &&
        isHopper && !c.decoding && !splits && !usesCpAsync && !c.a.scales &&
        !c.b.scales && !(c.groups && c.groups->alongK)) {
      tiles.push_back(tiles[i]);
      tiles.back().tile.k *= 2;
    }
  }

  for (Variant v : tiles) {
    bool canStream = isHopper && !usesCpAsync &&
                     (v.isSwapped || (!c.groups && !c.isAVirtual));
    v.streamsB = v.isSwapped && canStream;
    bool canSplit = !isInvariant && !v.isPingPong && !usesCpAsync &&
                    !c.groups && !gathers && v.tile.m < 256 &&
                    (v.warpgroups < 4 || v.tile.m < 64);
    // In a cluster, uneven groups lose more to waiting than they save in loads.
    bool canShare = isHopper && !common.hasUnevenRows && !usesCpAsync &&
                    !v.isSwapped && v.tile.k * v.operandBytes <= kStepBytes;
    for (ClusterShape cluster : {ClusterShape{1, 1}, {2, 1}, {1, 2}}) {
      int64_t blocks = cluster.m * cluster.n;
      // The blocks that share a tile of B each load 8 columns or more.
      if ((blocks > 1 && !canShare) || (cluster.n > 1 && gathers) ||
          blocks > limit.value_or(blocks) ||
          v.tile.n % (8 * products * cluster.m) != 0)
        continue;
      v.cluster = cluster;
      all.push_back(v);
      if (!v.streamsB && !v.isPingPong && canStream &&
          v.tile.m * cluster.m <= 256)
        all.emplace_back(v).streamsB = true;
      if (canSplit && v.warpgroups != 3)
        all.emplace_back(v).splitting = {Splitting::LastWave};
    }
    v.cluster = {1, 1};
    for (int64_t parts : {2, 4})
      if (isHopper && canSplit && !limit && v.tile.n > 32 &&
          v.tile.m * v.tile.n <= int64_t{128} * 128)
        all.emplace_back(v).splitting = {Splitting::InCluster, parts};
  }
  return all;
}
