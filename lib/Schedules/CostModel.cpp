//===- CostModel.cpp - How long a kernel takes ----------------------------===//

#include "gemm/Schedules/CostModel.h"
#include "gemm/IR/KernelBuilder.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

// In cycles.
constexpr int64_t kShortestStep = 170, kTileLatency = 580;
constexpr int64_t kLaunchLatency = 3100, kClusterLatency = 700;
constexpr int64_t kClusterSumLatency = 1950, kFinisherLatency = 3100;

// In bytes a cycle: stores of results, and all that partial sums go through.
constexpr int64_t kStagedStoreRate = 64, kDirectStoreRate = 15;
constexpr int64_t kClusterSumRate = 17, kWorkspaceRate = 1100;
constexpr int64_t kEpilogueOpsPerCycle = 140;

// In percent.
constexpr int64_t kEpilogueLeftByPingPong = 25, kL2Drag = 26;
constexpr int64_t kSharedWithL2 = 69, kSharedWithDram = 64;
/// What it adds to the L2 cache's work if each row straddles two lines.
constexpr int64_t kStraddling = 84, kLineBytes = 128, kTmaAlignment = 16;
/// Lines that many blocks ask for at once come more slowly.
constexpr int64_t kHotLines = 48;
/// TMA fills a row past the edge more slowly than it loads one, and a part of
/// that time is never hidden.
constexpr int64_t kMissingRow = 230, kMissingDrag = 48;
/// Reads of shared memory beyond this share of the MMAs' time cost power, and
/// so clock speed.
constexpr int64_t kFreeReads = 65, kReadDrag = 40;
/// Blocks that are at different places of K share less in L2.
constexpr int64_t kSplitDrag = 3;
/// Measured for tiles that are not whole 128-byte panels wide.
constexpr int64_t kNarrowPanelDrag = 3;
/// Larger clusters do not fit the multiprocessors' groups exactly.
constexpr int64_t kUsedByLargeClusters = 91;

static int64_t countBlocks(const KernelShape &shape) {
  return shape.splitting.kind == Splitting::InCluster
             ? shape.splitting.parts
             : shape.cluster.m * shape.cluster.n;
}

CostModel::CostModel(const KernelShape &shape, const Chip &chip,
                     std::optional<int64_t> maxSms)
    : shape(shape), chip(chip) {
  int64_t blocks = countBlocks(shape);
  int64_t usable =
      chip.multiprocessors * (blocks > 2 ? kUsedByLargeClusters : 100) / 100;
  resident =
      std::max<int64_t>(std::min(usable, maxSms.value_or(usable)) / blocks, 1);

  auto [m, n, k] = shape.tile;
  int64_t rowBytes = k * shape.operandBytes;
  int64_t multiply = m * n * rowBytes / 2 / chip.macsPerCycle;
  // Each 64 rows of the MMA read all of its other operand again.
  int64_t read = ((shape.isSwapped ? n : m) + m * n / 64) * rowBytes /
                 chip.sharedBytesPerCycle;
  perLoad = (m / shape.cluster.n + n / shape.cluster.m) * rowBytes /
            chip.tmaBytesPerCycle;
  int64_t drag =
      std::max<int64_t>(std::min(read, multiply) - multiply * kFreeReads / 100,
                        0) *
      kReadDrag / 100;
  perStep = std::max({multiply, read, kShortestStep}) + drag + perLoad / 100;
  if (shape.splitting.kind != Splitting::None)
    perStep += perStep * kSplitDrag / 100;
  if (n % 64 != 0)
    perStep += multiply * kNarrowPanelDrag / 100;
  perEpilogue = kTileLatency +
                m * n * shape.epilogueOps / kEpilogueOpsPerCycle +
                m * n * shape.resultBytes /
                    (shape.isSwapped ? kDirectStoreRate : kStagedStoreRate);
}

template <typename Number>
Estimate<Number> CostModel::estimate(Sizes<Number> sizes) const {
  auto [batch, m, n, k] = sizes;
  int64_t itemM = shape.tile.m * shape.cluster.m,
          itemN = shape.tile.n * shape.cluster.n;
  Number rows = m.ceilDiv(itemM), columns = n.ceilDiv(itemN);
  Number items = batch * rows * columns, steps = k.ceilDiv(shape.tile.k);

  // Of the busiest block.
  Number tiles = items.ceilDiv(resident), allSteps = tiles * steps;
  Number fixed =
      items * 0 + (kLaunchLatency + perEpilogue +
                   (shape.cluster.m * shape.cluster.n > 1) * kClusterLatency);
  int64_t sumBytes = shape.tile.m * shape.tile.n * 4;
  if (shape.splitting.kind == Splitting::InCluster) {
    allSteps = tiles * steps.ceilDiv(shape.splitting.parts);
    fixed = fixed + tiles * (kClusterSumLatency + sumBytes / kClusterSumRate);
  } else if (shape.splitting.kind != Splitting::None) {
    Division<Number> division =
        shape.splitting.divide(items, steps, items * 0 + resident);
    Number parts =
        ((items - division.whole) * division.pitch).ceilDiv(division.share);
    Number wholeWaves = division.whole.ceilDiv(resident),
           splitWaves = parts.ceilDiv(resident);
    tiles = wholeWaves + splitWaves;
    allSteps = wholeWaves * steps + splitWaves * division.share;
    fixed = fixed + parts.min(1) * kFinisherLatency +
            parts * (countBlocks(shape) * sumBytes) / kWorkspaceRate;
  }

  int64_t perTile =
      perEpilogue * (shape.isPingPong ? kEpilogueLeftByPingPong : 100) / 100;
  Number missing = (rows * itemM - m).min(shape.tile.m / shape.cluster.n) /
                   tiles.min(rows).max(1);
  Number load = missing * (shape.tile.k * shape.operandBytes * kMissingRow) /
                    (100 * chip.tmaBytesPerCycle) +
                perLoad;
  fixed = fixed + allSteps * missing *
                      (shape.tile.k * shape.operandBytes * kMissingDrag) /
                      (100 * chip.tmaBytesPerCycle);
  Number own = allSteps * load.max(perStep) + (tiles.max(1) - 1) * perTile;

  Number rowBytes = k * shape.operandBytes;
  Number repeated =
      batch * (m.min(itemM) * (columns.max(1) - 1) + (rows.max(1) - 1) * itemN);
  Number l2 = (items * (m.min(itemM) + itemN) + repeated * kHotLines / 100) *
              rowBytes / chip.l2BytesPerCycle;
  // Rows that TMA cannot reach have been repacked onto whole lines.
  Number straddles =
      (rowBytes % kLineBytes).min(1) - (rowBytes % kTmaAlignment).min(1);
  l2 = l2 * (straddles * kStraddling + 100) / 100;
  Number dram = batch * ((m + n) * rowBytes + m * n * shape.resultBytes) /
                chip.dramBytesPerCycle;
  Number slowest = own.max(l2)
                       .max(dram)
                       .max((own + l2) * kSharedWithL2 / 100)
                       .max((own + dram) * kSharedWithDram / 100);
  return {own, l2, dram, slowest + l2 * kL2Drag / 100 + fixed};
}

template Estimate<Count> CostModel::estimate(Sizes<Count>) const;
template Estimate<Int> CostModel::estimate(Sizes<Int>) const;

std::string CostModel::explain(Sizes<Count> sizes) const {
  Estimate<Count> cycles = estimate(sizes);
  Count multiply = sizes.batch * sizes.m * sizes.n * sizes.k *
                   shape.operandBytes /
                   (2 * chip.macsPerCycle * chip.multiprocessors);
  auto time = [&](Count count) {
    return static_cast<double>(count.value) /
           static_cast<double>(chip.megahertz);
  };
  return llvm::formatv("{0:f1} us, {1}% of the roofline; alone, the busiest "
                       "block needs {2:f1}, L2 {3:f1} and DRAM {4:f1}",
                       time(cycles.total),
                       (multiply.max(cycles.dram) * 100 / cycles.total).value,
                       time(cycles.multiprocessor), time(cycles.l2),
                       time(cycles.dram));
}

std::optional<KernelShape> gemm::describeKernel(KernelOp kernel,
                                                Sizes<Count> *sizes) {
  auto work = kernel->getAttrOfType<WorkAttr>(kWorkAttrName);
  SmallVector<MmaOp> mmas = collect<MmaOp>(kernel);
  if (!work || mmas.empty() || work.getSizes().size() != 4 ||
      work.getItem().size() != 2)
    return std::nullopt;
  ArrayRef<int64_t> known = work.getSizes(), item = work.getItem();
  if (sizes)
    *sizes = {known[0], known[1], known[2], known[3]};
  AccumulatorType acc = mmas.front().getType();
  TileSizes tile{acc.getRows(), acc.getColumns(), mmas.front().getK()};
  if (work.getSwapped())
    std::swap(tile.m, tile.n);
  return KernelShape{tile,
                     {std::max<int64_t>(item[0] / tile.m, 1),
                      std::max<int64_t>(item[1] / tile.n, 1)},
                     work.getScheduler().getSplitting(),
                     work.getSwapped(),
                     collect<RoleOp>(kernel).size() > 2,
                     getElementBytes(mmas.front().getA().getType()),
                     work.getResultBytes(),
                     work.getEpilogueOps()};
}
