//===- Hopper.cpp - The default schedule for Hopper -----------------------===//

#include "Schedules/Family.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kSchedule =
#include "hopper.mlir.inc"
    ;

/// Whether `v` multiplies decoded weights with mma.sync. With so few rows a
/// wgmma holds up the warp scheduler for longer, and decoding needs every issue
/// slot. The two instructions need not round alike.
static bool usesMmaSync(const Task &task, const Variant &v) {
  return task.c.decoding && v.tile.m <= 16 && !task.isBatchInvariant;
}

/// The tiles for quantised weights. With m up to 64 decoding dominates, so a
/// tile may have as many as four warpgroups to share that work, or a step that
/// is twice as long.
static SmallVector<Variant, 0> listDecodingTiles(const Task &task) {
  constexpr int64_t kMostCodeBits = 8 * (int64_t{32} << 10);
  const Contraction &c = task.c;
  SmallVector<Variant, 0> all;
  for (int64_t m : {8, 16, 32, 64, 96, 128, 192, 256}) {
    for (int64_t warpgroups : {1, 2, 4}) {
      if (warpgroups != 2 && m > 64)
        continue;
      Variant v = makeDecodingTile(task, m, warpgroups);
      all.push_back(v);
      v.tile.k *= 2;
      if (usesMmaSync(task, v) && warpgroups <= 2 && c.outerK.empty() &&
          c.sizes[c.k] >= v.tile.k &&
          v.tile.n * v.tile.k * v.codeBits <= kMostCodeBits)
        all.push_back(v);
    }
  }
  return all;
}

/// Whether `task` can afford an accumulator that fills more than half of the
/// registers. Complex epilogues and promotion need registers in the consumers,
/// and groups and per-thread loads need them in the producer.
static bool allowsLargeAccumulator(const Task &task) {
  return task.hasSimpleEpilogue && !task.common.isPromoted && !task.c.groups &&
         !task.usesThreadLoads();
}

/// The most accumulator elements that one thread has room for, in a task that
/// passes `allowsLargeAccumulator`.
static int64_t getMaxAccumulatorSize(const Task &task) {
  const Contraction &c = task.c;
  bool isSimple = c.batch.empty() && !c.hasVirtualOperand() &&
                  ShapedType::isStatic(c.sizes[c.n]);
  return task.common.resultBytes > 2 ? 128 : isSimple ? 192 : 160;
}

/// Adds tiles whose sizes rise in small steps, so that one of them fills the
/// last wave well. Only a wgmma's N has a granularity of 8, so fine steps of m
/// need swapped operands.
static void addFineTiles(SmallVectorImpl<Variant> &all, const Task &task,
                         bool maySwap) {
  int64_t maxAccumulator = std::min<int64_t>(getMaxAccumulatorSize(task), 176);
  if (task.common.isBKMajor) {
    for (int64_t n : {16, 24, 48, 80})
      all.push_back(makeTile(task, 64, n, 1));
    for (int64_t n = 80; n < 256; n += 32)
      all.push_back(makeTile(task, 128, n, 2));
    for (int64_t n = 96; n <= maxAccumulator; n += 16)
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
    if (m <= maxAccumulator)
      add(256, 2);
    if (m > 128 && m <= maxAccumulator)
      add(128, 1).isPingPong = true;
  }
}

static SmallVector<Variant, 0> listDenseTiles(const Task &task) {
  const Contraction &c = task.c;
  bool isPromoted = task.common.isPromoted;
  SmallVector<Variant, 0> all;
  auto add = [&](int64_t m, int64_t n, int64_t warpgroups) -> Variant & {
    return all.emplace_back(makeTile(task, m, n, warpgroups));
  };
  bool isScaled = c.a.scales || c.b.scales;
  // A thread holds its columns' scales for both this step and the next, so
  // fine-grained scales of B limit the tile to 64 columns.
  bool hasManyScales = c.b.scales && c.b.scales->getBlock(c.n) < 32;
  for (int64_t n = hasManyScales                                        ? 64
                   : isScaled || (isPromoted && task.usesThreadLoads()) ? 128
                   : isPromoted                                         ? 192
                                                                        : 256;
       n >= 32; n -= 32) {
    if (!task.common.isBKMajor && n > 64 && n % (64 * task.products) != 0)
      continue;
    add(128, n, 2);
    if (n != 224)
      add(64, n, 1);
    if ((n >= 128 || (n == 64 && c.hasVirtualOperand())) &&
        n <= getMaxAccumulatorSize(task) && allowsLargeAccumulator(task))
      add(128, n, 1).isPingPong = true;
    // Three warpgroups leave registers for an epilogue that reads a residual.
    Task simpler = task;
    simpler.hasSimpleEpilogue |= n == 192 && !task.reduces &&
                                 task.outputs == 1 &&
                                 task.common.resultBytes <= 4;
    if (n >= 96 && n <= 192 && allowsLargeAccumulator(simpler))
      add(192, n, 3);
    // Promotion limits a tile's n, a head is narrow, and a convolution often
    // has few output features, so offer these tasks a taller tile instead.
    if ((n == 64 || n == 128) && !task.usesThreadLoads() &&
        (isPromoted || c.hasVirtualOperand() || task.needsTallTiles) &&
        !isScaled)
      add(256, n, 2);
    if (n == 128 && isScaled && !task.usesThreadLoads() && !c.groups &&
        task.hasSimpleEpilogue) {
      add(192, n, 3);
      if (task.products == 1 && (!c.b.scales || c.b.scales->getBlock(c.n) >= n))
        add(256, n, 2);
    }
  }
  // The small groups of a convolution have few features, and short steps.
  if (c.hasTaps() && task.sizes.n.value <= 32 && !isPromoted &&
      !task.usesThreadLoads())
    add(256, task.sizes.n.value <= 16 && task.common.isBKMajor ? 16 : 32, 2);
  bool maySwap = !task.isBatchInvariant && canSwap(task);
  if (maySwap)
    // With swapped operands, a thread loads the scales of many rows of A in
    // each step, so scales on A limit m to 32.
    for (int64_t m = 16; m <= (c.a.scales ? 32 : 64); m += 16)
      for (int64_t warpgroups : {1, 2})
        add(m, 64 * warpgroups, warpgroups).isSwapped = true;
  // Fine tiles need a static n. With a dynamic n, each of the few variants must
  // suit many shapes.
  if (allowsLargeAccumulator(task) && task.products == 1 &&
      task.common.operandBytes == 2 && task.common.resultBytes == 2 &&
      !c.hasVirtualOperand() && !task.usesCpAsync && !task.splitsF32 &&
      ShapedType::isStatic(c.sizes[c.n]))
    addFineTiles(all, task, maySwap);
  return all;
}

/// Adds copies of the small tiles with twice the K, and of the smallest with
/// four times the K. Longer steps spend less of their time at barriers.
static void addLongSteps(SmallVectorImpl<Variant> &tiles, const Task &task) {
  const Contraction &c = task.c;
  if (!c.outerK.empty() || task.splitsF32 || task.usesCpAsync || c.a.scales ||
      c.b.scales || (c.groups && c.groups->alongK))
    return;
  for (size_t i = 0, end = tiles.size(); i < end; ++i) {
    Variant tile = tiles[i];
    if (!tile.isSmall())
      continue;
    tiles.emplace_back(tile).tile.k *= 2;
    if (tile.tile.m + tile.tile.n <= 96)
      tiles.emplace_back(tile).tile.k *= 4;
  }
}

/// Whether stage_scales would take the scales of A.
static bool hasScalesAlongRows(const Task &task) {
  const Contraction &c = task.c;
  if (!c.a.scales || c.groups || task.usesCpAsync ||
      c.a.scales->getBlock(c.m) != 1 || c.a.scales->loops.size() != 2 ||
      !c.a.scales->uses(c.m) || isVirtual(c.a.scales->value))
    return false;
  SmallVector<int64_t> strides =
      getBufferType(c.a.scales->value).getStridesAndOffset().first;
  return strides[c.a.scales->loops.back() == c.m] == 1;
}

namespace {
class Hopper : public Family {
  StringRef getSchedule() const override { return kSchedule; }
  bool hasLoadRole() const override { return true; }
  MmaAtom getAtom(const Task &task, const Variant &variant) const override {
    if (usesMmaSync(task, variant))
      return getAmpereFamily().getAtom(task, variant);
    return cast<MmaAtom>(WgmmaAttr::get(task.c.op->getContext(),
                                        variant.warpgroups, task.allowsTf32));
  }

  SmallVector<Variant, 0> listTiles(const Task &task) const override {
    if (task.c.decoding)
      return listDecodingTiles(task);
    SmallVector<Variant, 0> tiles = listDenseTiles(task);
    addLongSteps(tiles, task);
    if (hasScalesAlongRows(task))
      for (Variant &v : tiles)
        v.stagesScales = !v.isSwapped;
    return tiles;
  }
  size_t getMaxVariants() const override { return 28; }

  /// A wgmma reads all of its second operand for each 64 rows of its first.
  int64_t countSharedRows(const KernelShape &shape) const override {
    auto [rows, columns] = shape.getMmaSizes();
    return rows + columns * rows / 64;
  }
};
} // namespace

const Family &gemm::getHopperFamily() {
  static const Hopper family;
  return family;
}
