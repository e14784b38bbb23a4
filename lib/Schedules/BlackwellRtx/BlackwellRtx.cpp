//===- BlackwellRtx.cpp - The default schedule for sm_120 -----------------===//
//
// These chips have Hopper's TMA and warp specialisation, but Ampere's mma.sync
// and no more shared memory than Ada.
//
//===----------------------------------------------------------------------===//

#include "Schedules/Family.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kSchedule =
#include "blackwell_rtx.mlir.inc"
    ;

namespace {
class BlackwellRtx : public Family {
  StringRef getSchedule() const override { return kSchedule; }
  bool hasLoadRole() const override { return true; }
  MmaAtom getAtom(const Task &task, const Variant &variant) const override {
    return getAmpereFamily().getAtom(task, variant);
  }

  /// Ampere's tiles, with half the K where the staging tiles of the result
  /// would leave room for fewer than three stages.
  SmallVector<Variant, 0> listTiles(const Task &task) const override {
    constexpr int64_t kLeastStages = 3, kLeastStepBytes = 64;
    const Chip &chip = getChip(task.c.op);
    SmallVector<Variant, 0> tiles = getAmpereFamily().listTiles(task);
    // Block scales take registers too.
    if (task.c.hasMmaScales())
      llvm::erase_if(tiles, [](const Variant &v) { return v.tile.m > 128; });
    // Beside promoted sums, a complex epilogue makes the largest tile spill.
    if (task.common.isPromoted && !task.hasSimpleEpilogue)
      llvm::erase_if(tiles, [](const Variant &v) {
        return v.tile.m * v.tile.n >= int64_t{128} * 128;
      });
    for (Variant &v : tiles)
      if (v.getStepBytes() > kLeastStepBytes &&
          v.countStages(chip, v.planStaging(chip)) < kLeastStages)
        v.tile.k /= 2;
    // make_variants needs one K for all variants of such a kernel.
    const Contraction &c = task.c;
    if (!c.outerK.empty() || task.splitsF32 || c.decoding ||
        (c.groups && c.groups->alongK)) {
      int64_t least = tiles.front().tile.k;
      for (const Variant &v : tiles)
        least = std::min(least, v.tile.k);
      for (Variant &v : tiles)
        v.tile.k = least;
    }
    return tiles;
  }
  size_t getMaxVariants() const override {
    return getAmpereFamily().getMaxVariants();
  }

  /// Each warp reads all of the MMA's second operand.
  int64_t countSharedRows(const KernelShape &shape) const override {
    auto [rows, columns] = shape.getMmaSizes();
    return rows + columns * 4 * shape.warpgroups;
  }
  int64_t adjustStepCycles(const KernelShape &shape,
                           int64_t cycles) const override {
    return getAmpereFamily().adjustStepCycles(shape, cycles);
  }
};
} // namespace

const Family &gemm::getBlackwellRtxFamily() {
  static const BlackwellRtx family;
  return family;
}
