//===- Hopper.cpp - The default schedule for Hopper -----------------------===//

#include "Schedules/Family.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kSchedule =
#include "hopper.mlir.inc"
    ;

/// Dequantised weights must be the MMA's first operand, so these tiles are all
/// swapped. With few rows there is little else to do, so more warps decode.
static SmallVector<Variant, 0> listDecodingTiles(const Task &task) {
  SmallVector<Variant, 0> all;
  for (int64_t m = 16; m <= 256; m *= 2)
    for (int64_t warpgroups : {1, 2, 4})
      if (warpgroups == 2 || m <= 64)
        all.push_back(
            makeTile(task, m, 64 * warpgroups, warpgroups, /*isSwapped=*/true));
  return all;
}

/// Sums that fill more than half the registers leave room for little else,
/// and a producer that does more than count needs its share too.
static bool isPlain(const Task &task) {
  return task.hasSimpleEpilogue && !task.common.isPromoted && !task.c.groups &&
         !task.usesThreadLoads();
}

/// The most sums that a thread of a plain kernel can hold.
static int64_t getMostSums(const Task &task) {
  const Contraction &c = task.c;
  bool isSimple = c.batch.empty() && !c.hasVirtualOperand() &&
                  ShapedType::isStatic(c.sizes[c.n]);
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

static SmallVector<Variant, 0> listDenseTiles(const Task &task) {
  const Contraction &c = task.c;
  bool isPromoted = task.common.isPromoted;
  SmallVector<Variant, 0> all;
  auto add = [&](int64_t m, int64_t n, int64_t warpgroups) -> Variant & {
    return all.emplace_back(makeTile(task, m, n, warpgroups));
  };
  bool isScaled = c.a.scales || c.b.scales;
  // A thread holds the scales of its columns twice over.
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
        n <= getMostSums(task) && isPlain(task))
      add(128, n, 1).isPingPong = true;
    if (n >= 96 && n <= 192 && isPlain(task))
      add(192, n, 3);
    // Where n cannot be larger, m can.
    if ((n == 64 || n == 128) && !task.usesThreadLoads() &&
        (isPromoted || c.hasVirtualOperand()) && !isScaled)
      add(256, n, 2);
    if (n == 128 && isScaled && !task.usesThreadLoads() && !c.groups &&
        task.hasSimpleEpilogue)
      add(192, n, 3);
  }
  bool maySwap = !task.isBatchInvariant && canSwap(task);
  if (maySwap)
    // Swapped, a thread waits in each step for the scales of many rows.
    for (int64_t m = 16; m <= (c.a.scales ? 32 : 64); m += 16)
      for (int64_t warpgroups : {1, 2})
        add(m, 64 * warpgroups, warpgroups).isSwapped = true;
  // If n is unknown too, the few variants must each suit many shapes.
  if (isPlain(task) && task.products == 1 && task.common.operandBytes == 2 &&
      task.common.resultBytes == 2 && !c.hasVirtualOperand() &&
      !task.usesCpAsync && !task.splits && ShapedType::isStatic(c.sizes[c.n]))
    addFineTiles(all, task, maySwap);
  return all;
}

/// Adds copies of the small tiles with two and four times the K. They spend
/// less of their time at barriers.
static void addLongSteps(SmallVectorImpl<Variant> &tiles, const Task &task) {
  const Contraction &c = task.c;
  if (!c.outerK.empty() || task.splits || task.usesCpAsync || c.a.scales ||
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

namespace {
class Hopper : public Family {
  StringRef getSchedule() const override { return kSchedule; }
  bool hasLoadRole() const override { return true; }
  MmaAtom getAtom(const Task &task, const Variant &variant) const override {
    return cast<MmaAtom>(WgmmaAttr::get(task.c.op->getContext(),
                                        variant.warpgroups, task.allowsTf32));
  }

  SmallVector<Variant, 0> listTiles(const Task &task) const override {
    if (task.c.decoding)
      return listDecodingTiles(task);
    SmallVector<Variant, 0> tiles = listDenseTiles(task);
    addLongSteps(tiles, task);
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
