//===- Ampere.cpp - The default schedule for Ampere and Ada ---------------===//

#include "Schedules/Family.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kSchedule =
#include "ampere.mlir.inc"
    ;

static SmallVector<Variant, 0> listDecodingTiles(const Task &task) {
  SmallVector<Variant, 0> all;
  for (int64_t m = 16; m <= 128; m *= 2)
    for (int64_t warpgroups : {1, 2})
      if (warpgroups == 2 || m <= 64)
        all.push_back(makeDecodingTile(task, m, warpgroups));
  // A pipeline needs two stages.
  llvm::erase_if(all, [&](const Variant &v) {
    return v.countStages(getChip(task.c.op), /*staging=*/{0, 0}) < 2;
  });
  return all;
}

static SmallVector<Variant, 0> listDenseTiles(const Task &task) {
  SmallVector<Variant, 0> all{
      makeTile(task, 128, 128, 2), makeTile(task, 128, 64, 2),
      makeTile(task, 64, 128, 1), makeTile(task, 64, 64, 1)};
  // The 256x128 tile leaves registers only for simple addressing and a simple
  // epilogue. Its K may also be halved below, which make_variants refuses if
  // there are several reduction loops.
  const Contraction &c = task.c;
  if (!c.hasVirtualOperand() && !task.usesCpAsync && c.outerK.empty() &&
      !c.groups && !task.common.isPromoted && task.hasSimpleEpilogue)
    all.push_back(makeTile(task, 256, 128, 2));
  if (!task.isBatchInvariant && canSwap(task))
    for (int64_t m : {16, 32})
      all.append(
          {makeTile(task, m, 64, 1, true), makeTile(task, m, 128, 2, true)});
  // Halve a tile's K if three stages would not fit in shared memory.
  for (Variant &v : all)
    if (3 * (v.tile.m + v.tile.n) * v.tile.k * v.operandBytes >=
        getChip(task.c.op).sharedBytes)
      v.tile.k /= 2;
  return all;
}

namespace {
class Ampere : public Family {
  StringRef getSchedule() const override { return kSchedule; }
  bool hasLoadRole() const override { return false; }
  MmaAtom getAtom(const Task &task, const Variant &variant) const override {
    return cast<MmaAtom>(
        MmaSyncAttr::get(task.c.op->getContext(),
                         variant.warpgroups * kWarpgroupThreads / kWarpThreads,
                         task.allowsTf32));
  }

  SmallVector<Variant, 0> listTiles(const Task &task) const override {
    return task.c.decoding ? listDecodingTiles(task) : listDenseTiles(task);
  }
  /// Fewer than on Hopper, because a K loop of mma.sync is far more code to
  /// compile than a K loop of wgmma.
  size_t getMaxVariants() const override { return 5; }

  /// Each warp reads all of the MMA's second operand, and cp.async passes both
  /// tiles through shared memory's port on their way in.
  int64_t countSharedRows(const KernelShape &shape) const override {
    auto [rows, columns] = shape.getMmaSizes();
    return 2 * rows + columns * (4 * shape.warpgroups + 1);
  }
  /// One warpgroup gives each warp scheduler a single warp, which cannot keep
  /// it busy, so a step takes 25% longer.
  int64_t adjustStepCycles(const KernelShape &shape,
                           int64_t cycles) const override {
    return shape.warpgroups == 1 ? cycles + cycles / 4 : cycles;
  }
};
} // namespace

const Family &gemm::getAmpereFamily() {
  static const Ampere family;
  return family;
}
