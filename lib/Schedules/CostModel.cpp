//===- CostModel.cpp - How long a kernel takes ----------------------------===//

#include "gemm/Schedules/CostModel.h"
#include "Traffic.h"
#include "gemm/IR/KernelBuilder.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

/// Two things that overlap. If they are equally long, `drag` percent of one
/// shows, and that fades quickly as they differ.
template <typename Number>
static Number overlap(Number x, Number y, int64_t drag) {
  constexpr int64_t kOne = 1024;
  Number longer = x.max(y).max(1), shorter = x.min(y);
  return longer + shorter * (shorter * kOne / longer) * drag / (100 * kOne);
}

//===----------------------------------------------------------------------===//
// One step of K
//===----------------------------------------------------------------------===//

/// On the tensor cores.
static int64_t countMultiplyCycles(const KernelShape &shape, const Chip &chip) {
  auto [m, n, k] = shape.tile;
  return m * n * k * shape.operandBytes / 2 / chip.macsPerCycle;
}

/// Each 64 rows of wgmma read all of its other operand again, and so does each
/// warp of mma.sync, whose tiles also cross shared memory on their way in.
static int64_t countReadCycles(const KernelShape &shape, const Chip &chip) {
  auto [rows, columns] = shape.getMmaSizes();
  int64_t reads = chip.isHopper()
                      ? rows + columns * rows / 64
                      : 2 * rows + columns * (4 * shape.warpgroups + 1);
  return (reads - (shape.codeBits ? rows : 0)) * shape.getStepBytes() /
         chip.sharedBytesPerCycle;
}

/// If the operands are there.
static int64_t countStepCycles(const KernelShape &shape, const Chip &chip) {
  // The barriers' cycles, and more for each line of a row and each doubling of
  // the cluster.
  constexpr int64_t kStepLatency = 153, kPanelLatency = 20, kPeerLatency = 22;
  constexpr int64_t kPromotionsPerCycle = 61, kPromotionLatency = 69;
  constexpr int64_t kDecodesPerCycle = 40, kDecodeLatency = 242;

  auto [m, n, k] = shape.tile;
  int64_t rows = shape.getMmaSizes().first, rowBytes = shape.getStepBytes();
  int64_t multiply = countMultiplyCycles(shape, chip),
          read = countReadCycles(shape, chip);
  int64_t latency =
      kStepLatency + kPanelLatency * rowBytes / kLineBytes +
      kPeerLatency * llvm::Log2_64_Ceil(shape.cluster.m * shape.cluster.n);
  int64_t perStep = std::max({multiply, read, latency});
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
  return perStep;
}

/// The lines that a block takes in for a step, in hundredths.
template <typename Number>
static Number countLines(const KernelShape &shape, Number ofA, int64_t ofB) {
  return (ofA * (8 * shape.operandBytes) + ofB * shape.getBitsOfB()) *
         (100 * shape.tile.k) / (8 * kLineBytes);
}

/// What it costs TMA to ask for a line, in percent.
template <typename Number>
static Number weighRequest(const Launch<Number> &launch) {
  constexpr int64_t kStraddledRequest = 187;
  return launch.a.getExtraWork().max(launch.b.getExtraWork()) *
             kStraddledRequest / 100 +
         100;
}

/// A block asks for its share of the tiles, and takes in all of them.
template <typename Number>
static Number estimateLoad(const Launch<Number> &launch) {
  // In percent of the time to take a line in.
  constexpr int64_t kRequest = 92, kSplitSector = 33, kCrossedMulticasts = 11;

  const KernelShape &shape = launch.shape;
  auto [m, n, k] = shape.tile;
  Number asked = countLines(shape, launch.filled.min(m / shape.cluster.n),
                            n / shape.cluster.m) *
                 weighRequest(launch) * kRequest / 100;
  bool crosses = shape.cluster.m > 1 && shape.cluster.n > 1;
  Number taken = countLines(shape, launch.filled, n) *
                 (launch.splitsSectors() * kSplitSector + 100) *
                 (100 + crosses * kCrossedMulticasts) / 100;
  return asked.max(taken) * kLineBytes /
         (10000 * launch.chip.loadBytesPerCycle);
}

//===----------------------------------------------------------------------===//
// One tile
//===----------------------------------------------------------------------===//

/// Storing 16-bit results.
template <typename Number>
static Number estimateStore(const Launch<Number> &launch) {
  // Cycles for 1000 elements: stored by threads, staged by one warpgroup, sent
  // by TMA, and sent again where rows end inside a sector.
  constexpr int64_t kDirect = 145, kStaged = 13, kSent = 10, kSplitSector = 21;
  constexpr int64_t kDirectRowLatency = 13, kMostDirectRows = 32;
  constexpr int64_t kPieceLatency = 110, kTransposedPieceLatency = 125;

  const KernelShape &shape = launch.shape;
  auto [m, n, k] = shape.tile;
  if (!launch.chip.isHopper() || shape.skipsStaging() ||
      (shape.isSwapped && shape.resultBytes != 2))
    return launch.filled * (n * kDirect) / 1000 +
           std::min(m, kMostDirectRows) * kDirectRowLatency;
  // A lone staging tile must be waited for.
  Staging staging = launch.staging;
  int64_t waits = shape.getMmaSizes().second / staging.width *
                  (staging.buffers == 1 ? 2 : 1);
  // Each piece splits a sector at its ends, so narrow ones split more.
  int64_t again = kSplitSector * 64 / (shape.isSwapped ? 64 : staging.width);
  return (launch.filled * n * (launch.splitsResultSectors() * again + kSent) +
          m * n * kStaged / shape.warpgroups) /
             1000 +
         waits * (shape.isSwapped ? kTransposedPieceLatency : kPieceLatency);
}

/// What an epilogue adds to that.
static int64_t countEpilogueCycles(const KernelShape &shape) {
  constexpr int64_t kOpsPerCycle = 140, kBytesPerCycle = 28;
  int64_t area = shape.tile.m * shape.tile.n;
  return area * shape.epilogueOps / kOpsPerCycle +
         area * std::max<int64_t>(shape.resultBytes - 2, 0) / kBytesPerCycle;
}

/// The pause in a block's MMAs between two of its tiles.
template <typename Number>
static Number estimatePause(const Launch<Number> &launch, Number store) {
  // In percent. Stores are slower while loads go on, unless they are hidden.
  constexpr int64_t kBusyStore = 164, kHiddenStore = 10, kHiddenEpilogue = 42;
  // Stores that split sectors are too slow to hide, and this much more shows.
  constexpr int64_t kSplitStore = 68;
  // A cluster that shares K starts afresh for each tile.
  constexpr int64_t kRowLatency = 6, kRestartLatency = 5973;

  const KernelShape &shape = launch.shape;
  int64_t epilogue = countEpilogueCycles(shape);
  if (shape.isPingPong) {
    Number shown =
        launch.splitsResultSectors() * (shape.isSwapped ? 0 : kSplitStore) +
        kHiddenStore;
    return (store * shown + epilogue * kHiddenEpilogue) / 100;
  }
  bool restarts = shape.splitting.kind == Splitting::InCluster;
  return store * kBusyStore / 100 + (epilogue + restarts * kRestartLatency) +
         launch.filled * (shape.isSwapped ? 0 : kRowLatency);
}

//===----------------------------------------------------------------------===//
// One launch
//===----------------------------------------------------------------------===//

/// From the last MMA on.
template <typename Number>
static Number estimateEnd(const Launch<Number> &launch, Number store) {
  constexpr int64_t kClusterSumLatency = 1859, kSplitLatency = 555;
  constexpr int64_t kFinisherLatency = 2586, kPartLatency = 125;
  // Bytes of partial sums in a cycle.
  constexpr int64_t kClusterSumRate = 13, kWorkspaceRate = 810;

  const KernelShape &shape = launch.shape;
  int64_t sumBytes = shape.tile.m * shape.tile.n * 4,
          epilogue = countEpilogueCycles(shape);
  if (shape.splitting.kind == Splitting::None)
    return store + epilogue;
  if (shape.splitting.kind == Splitting::InCluster)
    return launch.tiles * (sumBytes / kClusterSumRate) +
           (kClusterSumLatency + epilogue / shape.splitting.parts);
  Number isSplit = launch.parts.min(1);
  return store * (launch.zero + 1 - isSplit) + isSplit * kFinisherLatency +
         launch.partsOfItem * kPartLatency +
         launch.parts * (shape.countBlocks() * sumBytes) / kWorkspaceRate +
         (kSplitLatency + epilogue);
}

/// Setting up, and filling and draining the ring.
template <typename Number>
static Number estimateStart(const Launch<Number> &launch, int64_t perStep) {
  constexpr int64_t kLaunchLatency = 2013, kClusterLatency = 133;
  constexpr int64_t kWarpgroupLatency = 131, kStageLatency = 78;
  // Percent of a step that no load overlaps.
  constexpr int64_t kDrain = 202;
  // Saved on multiprocessors that are free early, and again if B is streamed.
  constexpr int64_t kHeadStart = 633, kStreamedHeadStart = 305;
  // In percent of a cycle: for a line of A that is not prefetched, for a line
  // that is, and for a box.
  constexpr int64_t kColdLine = 373, kFetchedLine = 37, kFetchedBox = 1655;
  // This percentage of the time that B's lines take is saved, up to some
  // cycles.
  constexpr int64_t kFetchedEarly = 43, kMostFetchedEarly = 698;

  const KernelShape &shape = launch.shape;
  auto [m, n, k] = shape.tile;
  bool multicasts = shape.cluster.m * shape.cluster.n > 1;
  Number cycles =
      launch.zero +
      (kLaunchLatency + multicasts * kClusterLatency +
       shape.warpgroups * kWarpgroupLatency + launch.stages * kStageLatency +
       perStep * kDrain / 100) -
      launch.leavesHalf() * (kHeadStart + shape.streamsB * kStreamedHeadStart);
  if (shape.streamsB)
    cycles = cycles + countLines(shape, launch.filled, 0) * kColdLine / 10000;
  if (!shape.prefetches)
    return cycles;

  Number steps = launch.allSteps.min(shape.countPrefetchedSteps());
  Number ofA = launch.filled.min(shape.streamsB ? 0 : m / shape.cluster.n);
  Number cost = countLines(shape, ofA, n / shape.cluster.m) *
                    weighRequest(launch) * kFetchedLine / 10000 +
                kFetchedBox * shape.getStepBytes() / kLineBytes;
  Number bytes = steps * launch.busy *
                 (n * k * shape.getBitsOfB() / (8 * shape.cluster.m)) /
                 launch.height;
  Number saving = bytes * kFetchedEarly / (100 * launch.chip.dramBytesPerCycle);
  return cycles + steps * cost / 100 - saving.min(kMostFetchedEarly);
}

/// The work of the mean multiprocessor. Hidden or not, it draws power, and so
/// lowers the clock.
template <typename Number>
static Number estimateDraw(const Launch<Number> &launch) {
  // In percent of a cycle: for one of MMAs, for one of reads, and for a line
  // taken in. Lone blocks suffer far more from lines that split sectors.
  constexpr int64_t kMultiply = 39, kRead = 54, kLine = 26, kLoneLine = 637;

  const KernelShape &shape = launch.shape;
  const Chip &chip = launch.chip;
  Number perLine =
      launch.splitsSectors() * (shape.countBlocks() == 1 ? kLoneLine : 0) +
      kLine;
  Number perStep =
      countLines(shape, launch.filled, shape.tile.n) * perLine / 100 +
      (countMultiplyCycles(shape, chip) * kMultiply +
       countReadCycles(shape, chip) * kRead);
  return launch.items * launch.steps * (shape.cluster.m * shape.cluster.n) *
         perStep / (100 * chip.multiprocessors);
}

CostModel::CostModel(const KernelShape &shape, const Chip &chip,
                     std::optional<int64_t> maxSms)
    : shape(shape), chip(chip), perStep(countStepCycles(shape, chip)) {
  int64_t blocks = shape.countBlocks();
  int64_t usable = countUsable(chip.multiprocessors, blocks);
  resident =
      std::max<int64_t>(std::min(usable, maxSms.value_or(usable)) / blocks, 1);
}

template <typename Number>
Estimate<Number> CostModel::estimate(Sizes<Number> sizes) const {
  // A stage's way round the ring takes these cycles, and these percentages of
  // its own load and of the time that DRAM needs for a step.
  constexpr int64_t kLoadLatency = 482, kOwnLoad = 80, kDramQueue = 43;
  constexpr int64_t kRingDrag = 97, kL2Drag = 9, kDramDrag = 21, kDrawDrag = 19;

  Launch<Number> launch(shape, chip, resident, sizes);
  Number l2 = estimateL2(launch), dram = estimateDram(launch);
  Number load = estimateLoad(launch), store = estimateStore(launch);
  Number own = launch.allSteps * load.max(perStep);
  if (chip.isHopper()) {
    Number trips = launch.allSteps * (load * kOwnLoad / 100 + kLoadLatency) +
                   dram * kDramQueue / 100;
    own = overlap(own, trips / launch.stages, kRingDrag);
  }
  own = own + (launch.tiles.max(1) - 1) * estimatePause(launch, store);
  own = overlap(own, estimateDraw(launch), kDrawDrag);

  Number all = overlap(overlap(own, l2, kL2Drag), dram, kDramDrag);
  return {own, l2, dram,
          estimateStart(launch, perStep) + all + estimateEnd(launch, store)};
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
