//===- AnyLayout.cpp - Kernels that take f32 as it is stored --------------===//

#include "AnyLayout.h"
#include "Family.h"
#include "gemm/Schedules/Schedules.h"

using namespace mlir;
using namespace mlir::gemm;

bool gemm::mayTakeAnyLayout(const Task &task) {
  const Contraction &c = task.c;
  return c.a.getType().getElementType().isF32() &&
         c.b.getType().getElementType().isF32() && !c.hasVirtualOperand() &&
         !c.groups && c.outerK.empty() && !c.a.scales && !c.b.scales &&
         !task.usesThreadLoads() && !task.isBatchInvariant &&
         (task.splitsF32 || c.transposeA || !c.transposeB);
}

bool gemm::prefersAnyLayout(const Task &plain, const Task &onTensorCores) {
  // The bytes that a pass reads and writes for each element.
  constexpr int64_t kSplitBytes = 16, kTransposedBytes = 8;
  const Contraction &c = plain.c;
  if (hasInheritedAttr(c.op, kSmallAttrName))
    return true;
  const Chip &chip = getChip(c.op);
  // Dynamic sizes may be so large that a launch does not matter.
  double launch =
      ShapedType::isDynamicShape(c.sizes) ? estimateStreaming(chip, 0) : 0;
  auto estimatePass = [&](Count side, bool isKMajor) {
    int64_t bytes = onTensorCores.splitsF32 ? kSplitBytes
                    : isKMajor              ? 0
                                            : kTransposedBytes;
    Count all = plain.sizes.batch * side * plain.sizes.k * bytes;
    return bytes ? estimateStreaming(chip, all.value) - launch : 0;
  };
  double microseconds = estimatePass(plain.sizes.m, !c.transposeA) +
                        estimatePass(plain.sizes.n * plain.heads, c.transposeB);
  return static_cast<double>(plain.estimateBest() -
                             onTensorCores.estimateBest()) <
         microseconds * static_cast<double>(chip.megahertz);
}

SmallVector<Variant, 0> gemm::listAnyLayoutTiles(const Task &task) {
  constexpr int64_t kLeastStages = 3;
  SmallVector<Variant, 0> all;
  // With FMAs, a thread holds the sums of the current step beside its totals.
  int64_t mostSums = task.common.usesFma ? 64 : 128;
  for (int64_t warpgroups : {1, 2})
    for (int64_t rows = 64 * warpgroups; rows <= 256; rows += 64 * warpgroups)
      for (int64_t columns : {8, 16, 24, 32, 40, 48, 64, 96, 128}) {
        if (columns > mostSums ||
            rows * columns > mostSums * kWarpgroupThreads * warpgroups)
          continue;
        if (columns >= 16)
          all.push_back(makeTile(task, rows, columns, warpgroups));
        all.push_back(
            makeTile(task, columns, rows, warpgroups, /*isSwapped=*/true));
      }
  const Chip &chip = getChip(task.c.op);
  llvm::erase_if(all, [&](const Variant &v) {
    return v.countStages(chip, v.planStaging(chip)) < kLeastStages;
  });
  return all;
}

static int64_t countFmaCycles(const KernelShape &shape) {
  // For four elements of k, a warp issues four FMAs for each of a thread's
  // sums. A 16-byte load from shared memory takes two cycles if neighbouring
  // lanes read the same address, as for A, and four for B.
  auto [tileRows, tileColumns] = shape.getMmaSizes();
  int64_t warps = 4 * shape.warpgroups, rows = tileRows / (8 * warps),
          columns = tileColumns / 4;
  int64_t issue = 4 * rows * columns + 2 * (rows + columns),
          read = 4 * (2 * rows + 4 * columns);
  return shape.warpgroups * shape.tile.k / 4 *
         (std::max(issue, read) + std::min(issue, read) / 4);
}

static int64_t countMmaCycles(const KernelShape &shape) {
  // An instruction of 16x8x8 takes about seven cycles. A register takes one
  // cycle of shared memory from ldmatrix, and two if k is not contiguous.
  constexpr int64_t kInstructionCycles = 7;
  auto [tileRows, tileColumns] = shape.getMmaSizes();
  int64_t slabs = tileRows / (64 * shape.warpgroups), blocks = tileColumns / 8;
  int64_t ofA = shape.isAKMajor ? 1 : 2, ofB = shape.isBKMajor ? 1 : 2;
  if (shape.isSwapped)
    std::swap(ofA, ofB);
  int64_t multiply = slabs * blocks * kInstructionCycles,
          read = 4 * (4 * slabs * ofA + 2 * blocks * ofB);
  return shape.warpgroups * shape.tile.k / 8 *
         (std::max(multiply, read) + std::min(multiply, read) / 4);
}

int64_t gemm::countAnyLayoutCycles(const KernelShape &shape) {
  return shape.usesFma ? countFmaCycles(shape) : countMmaCycles(shape);
}
