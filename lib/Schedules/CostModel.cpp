//===- CostModel.cpp - How long a kernel takes ----------------------------===//

#include "gemm/Schedules/CostModel.h"
#include "gemm/IR/KernelBuilder.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

// In cycles.
constexpr int64_t kStepLatency = 150, kPanelLatency = 47, kPieceLatency = 33;
constexpr int64_t kLaunchLatency = 3340, kClusterLatency = 221;
constexpr int64_t kClusterSumLatency = 1070, kSplitLatency = 360;
constexpr int64_t kFinisherLatency = 910, kPartLatency = 161;
/// A prefetch costs a little, and saves more if it starts on idle
/// multiprocessors.
constexpr int64_t kPrefetchLatency = 630, kPrefetchSaving = 860;
/// For each line of a step's row, and each time over that straddling costs.
constexpr int64_t kStraddledPrefetch = 103;
/// How far ahead of the MMAs the loads must be, to never hold them up.
constexpr int64_t kLoadLatency = 2390;

// In bytes a cycle: stores of results, and all that partial sums go through.
constexpr int64_t kStagedStoreRate = 28, kDirectStoreRate = 13;
constexpr int64_t kClusterSumRate = 16, kWorkspaceRate = 1180;
constexpr int64_t kEpilogueOpsPerCycle = 140;
constexpr int64_t kPromotionsPerCycle = 61, kPromotionLatency = 69;
constexpr int64_t kDecodesPerCycle = 40, kDecodeLatency = 242;

// In percent.
constexpr int64_t kEpilogueLeftByPingPong = 42, kLateLoad = 97, kL2Drag = 39;
constexpr int64_t kDramOverlap = 54, kL2Overlap = 71;
/// Work that is hidden still draws power, and so lowers the clock. Idle
/// multiprocessors raise it.
constexpr int64_t kReadDrag = 23, kHiddenDrag = 11, kIdleRefund = 20;
/// What it adds to the L2 cache's work if rows start off a multiple of 128
/// bytes, of 64 too, and of 32 too. And to an epilogue's, for the last.
constexpr int64_t kStraddling[] = {95, 39, 101}, kSplitSectorStore = 30;
/// The part of that which a multiprocessor's own loads feel.
constexpr int64_t kStraddledLoad = 10;
/// Nearby multiprocessors that ask for one line share much of its cost, unless
/// they multicast it. Clusters are dealt to the 8 groups of multiprocessors in
/// turn, whereas neighbouring lone blocks are neighbours there too.
constexpr int64_t kMulticastLoad = 129, kSharedLoad = 49, kNeighbourLoad = 76;
constexpr int64_t kGroups = 8;
/// The time of a load on an otherwise idle chip.
constexpr int64_t kLoneLoad = 58;
/// Lines that leave L2 first come sooner, but some must come again for each
/// further row of items.
constexpr int64_t kStreamedRead = 93, kStreamedReread = 34, kUnfetchedRead = 99;

/// Of one step, on the tensor cores.
static int64_t countMultiplyCycles(const KernelShape &shape, const Chip &chip) {
  auto [m, n, k] = shape.tile;
  return m * n * k * shape.operandBytes / 2 / chip.macsPerCycle;
}

CostModel::CostModel(const KernelShape &shape, const Chip &chip,
                     std::optional<int64_t> maxSms)
    : shape(shape), chip(chip) {
  int64_t blocks = shape.countBlocks();
  int64_t usable = countUsable(chip.multiprocessors, blocks);
  resident =
      std::max<int64_t>(std::min(usable, maxSms.value_or(usable)) / blocks, 1);

  auto [m, n, k] = shape.tile;
  int64_t rowBytes = k * shape.operandBytes;
  int64_t multiply = countMultiplyCycles(shape, chip);
  // Each 64 rows of wgmma read all of its other operand again, and so does each
  // warp of mma.sync, whose tiles also cross shared memory on their way in.
  auto [rows, columns] = shape.getMmaSizes();
  int64_t reads = chip.isHopper()
                      ? rows + columns * rows / 64
                      : 2 * rows + columns * (4 * shape.warpgroups + 1);
  int64_t read = (reads - (shape.codeBits ? rows : 0)) * rowBytes /
                 chip.sharedBytesPerCycle;
  perStep = std::max(
      {multiply, read, kStepLatency + kPanelLatency * rowBytes / kLineBytes});
  // With the tiles on their way in, shared memory can move more than a line in
  // a cycle, but not for free.
  if (chip.isHopper() && !shape.codeBits)
    perStep +=
        std::clamp<int64_t>((reads + m + n) * rowBytes / kLineBytes - multiply,
                            0, multiply / 2) *
        kReadDrag / 100;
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

  Staging staging = shape.planStaging(chip);
  int64_t ahead = (shape.countStages(chip, staging) - 1) * perStep;
  if (chip.isHopper() && ahead < kLoadLatency)
    perStep +=
        perStep * (kLoadLatency - ahead) / kLoadLatency * kLateLoad / 100;
  bool isDirect = !chip.isHopper() || shape.skipsStaging() ||
                  (shape.isSwapped && shape.resultBytes != 2);
  // A lone staging tile must be waited for, and transposed pieces store whole
  // lines.
  int64_t waits = columns / staging.width * (staging.buffers == 1 ? 2 : 1) *
                  (shape.isSwapped ? 1 : 2);
  perEpilogue = m * n * shape.epilogueOps / kEpilogueOpsPerCycle +
                m * n * shape.resultBytes /
                    (isDirect ? kDirectStoreRate : kStagedStoreRate) +
                (chip.isHopper() ? waits * kPieceLatency : 0);
}

/// The L2 cache's work for rows that are `bytes` apart, in percent.
template <typename Number>
static Number weighRows(Number bytes) {
  // Rows that TMA cannot reach have been repacked onto whole lines.
  Number isRepacked = (bytes % kTmaAlignment).min(1), weight = bytes * 0 + 100;
  for (auto [i, extra] : llvm::enumerate(kStraddling))
    weight = weight + ((bytes % (kLineBytes >> i)).min(1) - isRepacked) * extra;
  return weight;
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
  Number b = shape.cluster.m > 1        ? zero + kMulticastLoad
             : shape.countBlocks() == 1 ? share(height, 1, kNeighbourLoad)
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
  Number epilogue =
      ((n * shape.resultBytes % kSectorBytes).min(1) * kSplitSectorStore +
       100) *
      perEpilogue / 100;
  int64_t doublings = llvm::Log2_64_Ceil(shape.cluster.m * shape.cluster.n);
  Number fixed = epilogue + (kLaunchLatency + doublings * kClusterLatency);
  // Times that B comes again if it is streamed.
  Number rereads = (rows.max(1) - 1).min(4);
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
    // If all items are split, they all run at the same time.
    rereads = rereads * division.whole.min(1);
    fixed = fixed + kSplitLatency +
            parts.min(1) * (steps.ceilDiv(division.share) * kPartLatency +
                            kFinisherLatency) +
            parts * (shape.countBlocks() * sumBytes) / kWorkspaceRate;
  }
  Number busy = clusters.min(resident) * shape.countBlocks();
  Number perTile =
      epilogue * (shape.isPingPong ? kEpilogueLeftByPingPong : 100) / 100;
  Number weightOfA = weighRows((shape.isAKMajor ? k : m) * shape.operandBytes),
         weightOfB = weighRows((shape.isBKMajor ? k : n) * shape.operandBytes);
  Number load =
      estimateLoad(m, rows, columns, busy) *
      ((weightOfA.max(weightOfB) - 100) * kStraddledLoad / 100 + 100) / 100;
  Number meanSteps = items * steps * (shape.cluster.m * shape.cluster.n) /
                     chip.multiprocessors;
  Number refund = (allSteps - meanSteps.min(allSteps)).min(meanSteps) *
                  (countMultiplyCycles(shape, chip) * kIdleRefund) / 100;
  Number own =
      allSteps * load.max(perStep) - refund + (tiles.max(1) - 1) * perTile;

  Number rowBytes = k * shape.operandBytes;
  // In rows as long as those of A.
  Number ofB = n * shape.getBitsOfB() / (8 * shape.operandBytes);
  Number l2 = batch * (m * columns * weightOfA + ofB * rows * weightOfB) / 100 *
              rowBytes / chip.l2BytesPerCycle;
  Number dram = batch * ((m + ofB) * rowBytes + m * n * shape.resultBytes) /
                chip.dramBytesPerCycle;
  if (shape.streamsB) {
    Number reread = rereads * batch * ofB * rowBytes / chip.dramBytesPerCycle;
    dram = (dram + reread * kStreamedReread / 100) *
           (shape.prefetchesB() ? kStreamedRead : kUnfetchedRead) / 100;
  }
  if (shape.prefetchesB()) {
    Number leavesHalf =
        ((busy * 0 + chip.multiprocessors / 2) / busy.max(1)).min(1);
    fixed = fixed + kPrefetchLatency - leavesHalf * kPrefetchSaving +
            (weightOfB - 100) *
                (shape.tile.k * shape.operandBytes * kStraddledPrefetch /
                 kLineBytes) /
                100;
  }
  Number slowest = own.max(l2)
                       .max(dram)
                       .max((own + dram) * kDramOverlap / 100)
                       .max((own + l2) * kL2Overlap / 100);
  return {own, l2, dram,
          slowest + (l2 * kL2Drag + own.min(dram) * kHiddenDrag) / 100 + fixed};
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
