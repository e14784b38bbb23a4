//===- Blackwell.cpp - The default schedule for sm_100 --------------------===//
//
// A variant's warpgroups are those of its epilogue: one for MMAs of 64 rows,
// and two for MMAs of 128.
//
//===----------------------------------------------------------------------===//

#include "Schedules/Family.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kSchedule =
#include "blackwell.mlir.inc"
    ;

/// The rows of an MMA for each warpgroup that reads its accumulator.
constexpr int64_t kWarpgroupRows = 64;

static SmallVector<Variant, 0> listDecodingTiles(const Task &task) {
  SmallVector<Variant, 0> all;
  for (int64_t m = 16; m <= 128; m *= 2)
    for (int64_t warpgroups : {1, 2})
      if (warpgroups == 2 || m <= 64)
        all.push_back(makeDecodingTile(task, m, warpgroups));
  return all;
}

/// Whether a pair of blocks can share the MMAs of `v`.
static bool canPair(const Task &task, const Variant &v) {
  std::optional<int64_t> limit = getMaxSms(task.c.op->getParentOp());
  // Each block's half of B must be whole panels of the widest swizzle.
  int64_t step = v.isBKMajor ? 32 : 2 * kLineBytes / v.operandBytes;
  return v.warpgroups == 2 && !v.isSwapped && !v.hasUnevenRows &&
         !task.usesCpAsync && !task.usesThreadLoads() &&
         v.countMappedRows() == 0 && limit.value_or(2) >= 2 &&
         v.tile.n % step == 0;
}

static SmallVector<Variant, 0> listDenseTiles(const Task &task) {
  const Contraction &c = task.c;
  // Promoted totals take registers, and so do a thread's scales of columns.
  bool hasManyScales = c.b.scales && c.b.scales->getBlock(c.n) < 32;
  int64_t widest = !task.common.isPromoted ? 256 : hasManyScales ? 64 : 128;
  SmallVector<Variant, 0> all;
  for (int64_t n = widest; n >= 32; n -= 32) {
    if (!task.common.isBKMajor && n > 64 && n % (64 * task.products) != 0)
      continue;
    all.push_back(makeTile(task, 128, n, 2));
    if (canPair(task, all.back()))
      all.emplace_back(Variant(all.back())).isPaired = true;
    if (n <= 128 && !c.hasMmaScales())
      all.push_back(makeTile(task, 64, n, 1));
  }
  if (task.isBatchInvariant || !canSwap(task))
    return all;
  // With swapped operands, a thread loads the scales of many rows of A in each
  // step, so such scales limit m to 32.
  int64_t tallest = task.common.isPromoted && c.a.scales ? 32 : 64;
  for (int64_t m = 16; m <= tallest; m += 16)
    for (int64_t warpgroups : {1, 2})
      if (warpgroups == 2 || !c.hasMmaScales())
        all.push_back(makeTile(task, m, kWarpgroupRows * warpgroups, warpgroups,
                               /*isSwapped=*/true));
  return all;
}

namespace {
class Blackwell : public Family {
  StringRef getSchedule() const override { return kSchedule; }
  bool hasLoadRole() const override { return true; }
  MmaAtom getAtom(const Task &task, const Variant &variant) const override {
    if (!variant.usesTensorMemory)
      return getBlackwellRtxFamily().getAtom(task, variant);
    return cast<MmaAtom>(Tcgen05Attr::get(task.c.op->getContext(),
                                          kWarpgroupRows * variant.warpgroups,
                                          task.allowsTf32));
  }

  SmallVector<Variant, 0> listTiles(const Task &task) const override {
    if (!task.common.usesTensorMemory)
      return getBlackwellRtxFamily().listTiles(task);
    return task.c.decoding ? listDecodingTiles(task) : listDenseTiles(task);
  }
  size_t getMaxVariants() const override { return 12; }

  /// An MMA reads each operand once. The threads first write a decoded operand.
  int64_t countSharedRows(const KernelShape &shape) const override {
    if (!shape.usesTensorMemory)
      return getBlackwellRtxFamily().countSharedRows(shape);
    auto [rows, columns] = shape.getMmaSizes();
    return rows * (shape.codeBits ? 3 : 1) + columns / (shape.isPaired ? 2 : 1);
  }
};
} // namespace

const Family &gemm::getBlackwellFamily() {
  static const Blackwell family;
  return family;
}
