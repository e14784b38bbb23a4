//===- CostModel.cpp - How long a kernel takes ----------------------------===//

#include "gemm/Schedules/CostModel.h"
#include "gemm/IR/KernelBuilder.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

// In cycles.
constexpr int64_t kStepLatency = 108, kPanelLatency = 69, kTileLatency = 150;
constexpr int64_t kLaunchLatency = 3850, kClusterLatency = 230;
constexpr int64_t kClusterSumLatency = 970;
constexpr int64_t kFinisherLatency = 2740, kPartLatency = 200;
/// A prefetch costs a little, and saves more if it starts on idle
/// multiprocessors.
constexpr int64_t kPrefetchLatency = 250, kPrefetchSaving = 670;

// In bytes a cycle: stores of results, and all that partial sums go through.
constexpr int64_t kStagedStoreRate = 31, kDirectStoreRate = 8;
constexpr int64_t kClusterSumRate = 15, kWorkspaceRate = 960;
constexpr int64_t kEpilogueOpsPerCycle = 140;
constexpr int64_t kPromotionsPerCycle = 64, kPromotionLatency = 90;
constexpr int64_t kDecodesPerCycle = 36, kDecodeLatency = 250;
constexpr int64_t kLineBytes = 128, kTmaAlignment = 16;

// In percent.
constexpr int64_t kEpilogueLeftByPingPong = 38, kL2Drag = 36, kOverlap = 60;
/// What it adds to the L2 cache's work if each row straddles two lines.
constexpr int64_t kStraddling = 142;
/// Nearby multiprocessors that ask for one line share much of its cost, unless
/// they multicast it. Clusters are dealt to the 8 groups of multiprocessors in
/// turn, whereas neighbouring lone blocks are neighbours there too.
constexpr int64_t kMulticastLoad = 115, kSharedLoad = 36, kNeighbourLoad = 50;
constexpr int64_t kGroups = 8;
/// The time of a load on an otherwise idle chip.
constexpr int64_t kLoneLoad = 31;
/// Lines that leave L2 first come sooner, but some must come again.
constexpr int64_t kStreamedRead = 93, kStreamedReread = 21;

static int64_t countBlocks(const KernelShape &shape) {
  return shape.splitting.kind == Splitting::InCluster
             ? shape.splitting.parts
             : shape.cluster.m * shape.cluster.n;
}

CostModel::CostModel(const KernelShape &shape, const Chip &chip,
                     std::optional<int64_t> maxSms)
    : shape(shape), chip(chip) {
  int64_t blocks = countBlocks(shape);
  int64_t usable = countUsable(chip.multiprocessors, blocks);
  resident =
      std::max<int64_t>(std::min(usable, maxSms.value_or(usable)) / blocks, 1);

  auto [m, n, k] = shape.tile;
  int64_t rowBytes = k * shape.operandBytes;
  int64_t multiply = m * n * rowBytes / 2 / chip.macsPerCycle;
  // Each 64 rows of wgmma read all of its other operand again, and so does each
  // warp of mma.sync, whose tiles also cross shared memory on their way in.
  auto [rows, columns] = shape.isSwapped ? std::pair(n, m) : std::pair(m, n);
  int64_t reads = chip.isHopper()
                      ? rows + columns * rows / 64
                      : 2 * rows + columns * (4 * shape.warpgroups + 1);
  int64_t read = (reads - (shape.codeBits ? rows : 0)) * rowBytes /
                 chip.sharedBytesPerCycle;
  perStep = std::max(
      {multiply, read, kStepLatency + kPanelLatency * rowBytes / kLineBytes});
  // A warpgroup multiplies and adds in turn, and several wait for each other.
  if (shape.isPromoted) {
    int64_t adds = m * n * rowBytes / kLineBytes / kPromotionsPerCycle;
    int64_t alone = (std::max(multiply, read) + adds) / shape.warpgroups +
                    kPromotionLatency * rows / (64 * shape.warpgroups);
    int64_t waits = shape.warpgroups > 1 && !shape.isSwapped
                        ? std::min(adds * 7 / 10, 2 * kPromotionLatency)
                        : 0;
    perStep = std::max(perStep + multiply / 16 + waits, alone);
  }
  // Warps decode at the same time, so little of that hides under their MMAs.
  if (int64_t decode = n * k / kDecodesPerCycle; shape.codeBits)
    perStep =
        std::max(perStep, std::max(decode, multiply) +
                              std::min(decode, multiply) / 2 + kDecodeLatency);
  // One warp for each scheduler cannot keep it busy.
  if (!chip.isHopper() && shape.warpgroups == 1)
    perStep += perStep / 4;
  perEpilogue = kTileLatency +
                m * n * shape.epilogueOps / kEpilogueOpsPerCycle +
                m * n * shape.resultBytes /
                    (shape.isSwapped || !chip.isHopper() ? kDirectStoreRate
                                                         : kStagedStoreRate);
}

/// The percentage that is left of a load's cost if `sharers` ask for it, and
/// `places` of them must each get their own copy.
template <typename Number>
static Number share(Number sharers, int64_t places, int64_t least) {
  Number zero = sharers * 0;
  return ((zero + (100 - least) * places) / sharers.max(1) + least).min(100);
}

template <typename Number>
Number CostModel::estimateLoad(Number m, Number rows, Number columns,
                               Number busy) const {
  auto [tileM, tileN, tileK] = shape.tile;
  Number height = rows.min(shape.getBand()).max(1), zero = rows * 0;
  Number width = columns.min((zero + resident) / height);
  Number a = shape.cluster.n > 1 ? zero + kMulticastLoad
                                 : share(width, kGroups, kSharedLoad);
  Number b = shape.cluster.m > 1       ? zero + kMulticastLoad
             : countBlocks(shape) == 1 ? share(height, 1, kNeighbourLoad)
                                       : share(height, kGroups, kSharedLoad);
  Number bytes = (m.min(tileM) / shape.cluster.n * a +
                  b * (tileN / shape.cluster.m * shape.getBitsOfB() /
                       (8 * shape.operandBytes))) *
                 (tileK * shape.operandBytes) / 100;
  return bytes * (busy * (100 - kLoneLoad) / chip.multiprocessors + kLoneLoad) /
         (100 * chip.loadBytesPerCycle);
}

template <typename Number>
Estimate<Number> CostModel::estimate(Sizes<Number> sizes) const {
  auto [batch, m, n, k] = sizes;
  Number rows = m.ceilDiv(shape.tile.m * shape.cluster.m),
         columns = n.ceilDiv(shape.tile.n * shape.cluster.n);
  Number items = batch * rows * columns, steps = k.ceilDiv(shape.tile.k);
  // On average, half of a group's last item is empty.
  if (int64_t itemM = shape.tile.m * shape.cluster.m; shape.hasUnevenRows)
    items = (batch * (m + itemM / 2) / itemM).max(batch) * columns;

  // Of the busiest block.
  Number tiles = items.ceilDiv(resident), allSteps = tiles * steps;
  Number fixed =
      items * 0 + (kLaunchLatency + perEpilogue +
                   (shape.cluster.m * shape.cluster.n > 1) * kClusterLatency);
  Number clusters = items;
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
    clusters = division.clusters;
    tiles = wholeWaves + splitWaves;
    allSteps = wholeWaves * steps + splitWaves * division.share;
    fixed = fixed +
            parts.min(1) * (steps.ceilDiv(division.share) * kPartLatency +
                            kFinisherLatency) +
            parts * (countBlocks(shape) * sumBytes) / kWorkspaceRate;
  }
  Number busy = clusters.min(resident) * countBlocks(shape);
  int64_t perTile =
      perEpilogue * (shape.isPingPong ? kEpilogueLeftByPingPong : 100) / 100;
  Number own = allSteps * estimateLoad(m, rows, columns, busy).max(perStep) +
               (tiles.max(1) - 1) * perTile;

  Number rowBytes = k * shape.operandBytes;
  // In rows as long as those of A.
  Number ofB = n * shape.getBitsOfB() / (8 * shape.operandBytes);
  Number l2 =
      batch * (m * columns + ofB * rows) * rowBytes / chip.l2BytesPerCycle;
  // Rows that TMA cannot reach have been repacked onto whole lines.
  Number straddles =
      (rowBytes % kLineBytes).min(1) - (rowBytes % kTmaAlignment).min(1);
  l2 = l2 * (straddles * kStraddling + 100) / 100;
  Number dram = batch * ((m + ofB) * rowBytes + m * n * shape.resultBytes) /
                chip.dramBytesPerCycle;
  if (shape.streamsB) {
    Number reread = (rows.max(1) - 1).min(1) * batch * ofB * rowBytes /
                    chip.dramBytesPerCycle;
    dram = (dram + reread * kStreamedReread / 100) * kStreamedRead / 100;
    Number leavesHalf =
        ((busy * 0 + chip.multiprocessors / 2) / busy.max(1)).min(1);
    fixed = fixed + kPrefetchLatency - leavesHalf * kPrefetchSaving;
  }
  Number memory = l2.max(dram);
  Number slowest = own.max(memory).max((own + memory) * kOverlap / 100);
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
  MmaOp mma = mmas.front();
  TileSizes tile{mma.getM(), mma.getN(), mma.getK()};
  auto weights = mma.getA().getDefiningOp<DecodeOp>();
  bool cutsK = llvm::any_of(collect<AsyncLoadOp>(kernel), [](AsyncLoadOp load) {
    auto window = load.getWindow().getDefiningOp<WindowOp>();
    return window && window.getEnd();
  });
  if (work.getSwapped())
    std::swap(tile.m, tile.n);
  return KernelShape{
      tile,
      {std::max<int64_t>(item[0] / tile.m, 1),
       std::max<int64_t>(item[1] / tile.n, 1)},
      work.getScheduler().getSplitting(),
      work.getSwapped(),
      collect<RoleOp>(kernel).size() > 2,
      llvm::any_of(collect<AsyncLoadOp>(kernel),
                   [](AsyncLoadOp load) {
                     return load.getEviction() == Eviction::First;
                   }),
      getElementBytes(mmas.front().getA().getType()),
      work.getResultBytes(),
      work.getEpilogueOps(),
      llvm::divideCeilSigned(mma.getType().getAtom().getThreads(),
                             kWarpgroupThreads),
      mma.getPart().has_value(),
      isa<GroupedAttr>(work.getScheduler()) && !cutsK,
      weights ? weights.getBits() : 0};
}
