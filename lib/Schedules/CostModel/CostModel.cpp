//===- CostModel.cpp - How long a kernel takes ----------------------------===//

#include "gemm/Schedules/CostModel.h"
#include "Schedules/AnyLayout.h"
#include "Schedules/Family.h"
#include "Traffic.h"
#include "gemm/IR/KernelBuilder.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

/// The time of two overlapping activities that take `x` and `y` alone. If they
/// are equally long, `drag` percent of one is not hidden. That penalty falls
/// with the square of their ratio as they differ.
template <typename Number>
static Number overlap(Number x, Number y, int64_t drag) {
  constexpr int64_t kOne = 1024;
  Number longer = x.max(y).max(1), shorter = x.min(y);
  return longer + shorter * (shorter * kOne / longer) * drag / (100 * kOne);
}

//===----------------------------------------------------------------------===//
// One step of K
//===----------------------------------------------------------------------===//

/// The cycles that the tensor cores need for one step.
static int64_t countMultiplyCycles(const KernelShape &shape, const Chip &chip) {
  auto [rows, columns] = shape.getMmaSizes();
  // An MMA into tensor memory takes as long for half of its lanes as for all.
  if (shape.usesTensorMemory)
    rows = std::max(rows, kTensorMemoryLanes);
  return rows * columns * shape.getStepBytes() / 2 / chip.macsPerCycle;
}

/// The cycles for which the MMAs of one step read shared memory.
static int64_t countReadCycles(const KernelShape &shape, const Chip &chip,
                               const CostParameters &p) {
  // A computed operand reaches the MMA in registers, so its rows do not count.
  int64_t computedRows = shape.codeBits ? shape.getMmaSizes().first : 0;
  return (getFamily(chip).countSharedRows(shape) - computedRows) *
         shape.getStepBytes() / p.sharedBytesPerCycle;
}

/// The cycles of one step, if its operands are already in shared memory.
static int64_t countStepCycles(const KernelShape &shape, const Chip &chip,
                               const CostParameters &p) {
  if (shape.takesAnyLayout)
    return countAnyLayoutCycles(shape) + p.stepLatency;
  auto [m, n, k] = shape.tile;
  int64_t rows = shape.getMmaSizes().first, rowBytes = shape.getStepBytes();
  int64_t multiply = countMultiplyCycles(shape, chip),
          read = countReadCycles(shape, chip, p);
  int64_t latency =
      p.stepLatency + p.panelLatency * rowBytes / kLineBytes +
      p.peerLatency * llvm::Log2_64_Ceil(shape.cluster.m * shape.cluster.n);
  int64_t perStep = std::max({multiply, read, latency});
  int64_t adds = m * n * rowBytes / kLineBytes / p.promotionsPerCycle;
  // With tensor memory, the threads add and decode while the MMAs run.
  if (shape.usesTensorMemory)
    return std::max(perStep,
                    (shape.isPromoted ? adds : 0) +
                        (shape.countMappedRows() + (shape.codeBits ? n : 0)) *
                            k / p.decodesPerCycle);
  // With promotion, each warpgroup alternates between MMAs and adding its
  // partial sums (`alone`), and warpgroups also wait for each other (`waits`).
  if (shape.isPromoted) {
    int64_t alone = (std::max(multiply, read) + adds) / shape.warpgroups +
                    p.promotionLatency * rows / (64 * shape.warpgroups);
    int64_t waits =
        shape.warpgroups > 1 && !shape.isSwapped
            ? std::min(adds * p.promotionWait / 100, 2 * p.promotionLatency)
            : 0;
    perStep =
        std::max(perStep + multiply * p.promotionDrag / 10000 + waits, alone);
  }
  // All warps decode at about the same time, so little of the decoding hides
  // under another warp's MMAs. A byte takes a fifth more instructions than a
  // 4-bit code.
  if (shape.codeBits) {
    int64_t decode =
        n * k * (shape.codeBits == 8 ? 6 : 5) / (5 * p.decodesPerCycle);
    int64_t alone = decode * p.loneDecode / (100 * shape.warpgroups);
    perStep = std::max(
        {perStep, alone + multiply,
         std::max(decode, multiply) +
             std::min(decode, multiply) * p.decodeDrag / 100 +
             p.decodeLatency * std::max<int64_t>(shape.warpgroups / 2, 1)});
    // Hopper multiplies more than 16 rows with wgmma. Beyond 32 rows,
    // `multiply` accounts for the cost of further rows.
    perStep += (m > 16) * p.decodeWgmmaLatency +
               std::min<int64_t>(m, 32) * rowBytes * p.decodeRowCost /
                   (100 * kLineBytes);
  }
  // An operand in shared memory is computed between two barriers, while no MMA
  // runs. Its arithmetic is like that of decoding.
  if (int64_t mapped = shape.countMappedRows() * k)
    perStep += mapped / p.decodesPerCycle + p.decodeLatency;
  return getFamily(chip).adjustStepCycles(shape, perStep);
}

/// The cache lines in one step of `ofA` rows of A and `ofB` columns of B, in
/// hundredths of a line.
template <typename Number>
static Number countLines(const KernelShape &shape, Number ofA, int64_t ofB) {
  return (ofA * shape.getBitsOfA() + ofB * shape.getBitsOfB()) *
         (100 * shape.tile.k) / (8 * kLineBytes);
}

/// TMA's cost to request a cache line, in percent of the cost for aligned rows.
template <typename Number>
static Number weighRequest(const Launch<Number> &launch) {
  const CostParameters &p = launch.p;
  return launch.a.getExtraWork().max(launch.b.getExtraWork()) *
             p.straddledRequest / 100 +
         100;
}

/// The cycles to load one step. With multicast, a block requests only its share
/// of each tile but receives whole tiles, and the slower of the two counts.
template <typename Number>
static Number estimateLoad(const Launch<Number> &launch) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  auto [m, n, k] = shape.tile;
  // Four warps issue about 18 bytes of narrow copies in each cycle, and fewer
  // if a tile has too many copies to unroll.
  constexpr int64_t kCopiedBytesPerCycle = 18, kUnrolledRows = 64;
  if (shape.copiesByThreads)
    return launch.zero + (m + n) * shape.getStepBytes() *
                             (std::max(m, n) > kUnrolledRows ? 3 : 2) /
                             (2 * kCopiedBytesPerCycle);
  Number asked = countLines(shape, launch.filled.min(m / shape.cluster.n),
                            n / shape.cluster.m) *
                 weighRequest(launch) * p.requestCost / 100;
  bool crosses = shape.cluster.m > 1 && shape.cluster.n > 1;
  Number taken = countLines(shape, launch.filled, shape.countHeldColumns()) *
                 (launch.splitsSectors() * p.splitSectorLoad + 100) *
                 (100 + crosses * p.crossedMulticasts) / 100;
  return asked.max(taken) * kLineBytes / (10000 * p.loadBytesPerCycle);
}

//===----------------------------------------------------------------------===//
// One tile
//===----------------------------------------------------------------------===//

/// The cycles to store one tile, if its results have 16 bits.
template <typename Number>
static Number estimateStore(const Launch<Number> &launch) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  auto [m, n, k] = shape.tile;
  if (!launch.chip.has(Feature::Tma) || shape.skipsStaging() ||
      (shape.isSwapped && shape.resultBytes != 2))
    return launch.filled * (n * p.directStore) / 1000 +
           std::min(m, p.mostDirectRows) * p.directRowLatency;
  // A single staging buffer doubles the waits, because each piece must wait for
  // the previous piece's store.
  Staging staging = launch.staging;
  int64_t waits = shape.getMmaSizes().second / staging.width *
                  (staging.buffers == 1 ? 2 : 1);
  // If result rows end inside a sector, each staged piece splits a sector at
  // its ends, so the penalty grows as pieces get narrower.
  int64_t again =
      p.splitSectorStore * 64 / (shape.isSwapped ? 64 : staging.width);
  return (launch.filled * n *
              (launch.splitsResultSectors() * again + p.tmaStore) +
          m * n * p.stagedStore / shape.warpgroups) /
             1000 +
         waits * (shape.isSwapped ? p.transposedPieceLatency : p.pieceLatency);
}

/// The cycles that a tile's epilogue adds to `estimateStore`: its arithmetic,
/// and its traffic beyond a 16-bit result.
static int64_t countEpilogueCycles(const KernelShape &shape,
                                   const CostParameters &p) {
  int64_t area = shape.tile.m * shape.tile.n;
  return area * shape.epilogueOps / p.epilogueOpsPerCycle +
         area * std::max<int64_t>(shape.resultBytes - 2, 0) /
             p.epilogueBytesPerCycle;
}

/// The cycles for which a block's MMAs pause between two tiles.
template <typename Number>
static Number estimatePause(const Launch<Number> &launch, Number store,
                            int64_t perStep) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  int64_t epilogue = countEpilogueCycles(shape, p);
  if (shape.isPingPong) {
    Number shown = launch.splitsResultSectors() *
                       (shape.isSwapped ? 0 : p.hiddenSplitStore) +
                   p.hiddenStore;
    return (store * shown + epilogue * p.hiddenEpilogue) / 100;
  }
  bool restarts = shape.splitting.kind == Splitting::InCluster;
  // With a second accumulator, the MMAs pause only for the part of the epilogue
  // that outlasts them. Threads that add or compute in each step cannot run an
  // epilogue meanwhile.
  if (shape.countAccumulators() > 1 && !restarts && !shape.isPromoted &&
      !shape.codeBits && shape.countMappedRows() == 0) {
    Number all = store * p.busyStore / 100 + epilogue;
    return all - all.min(launch.steps * perStep);
  }
  return store * p.busyStore / 100 + (epilogue + restarts * p.restartLatency) +
         launch.filled * (shape.isSwapped ? 0 : p.rowLatency);
}

//===----------------------------------------------------------------------===//
// One launch
//===----------------------------------------------------------------------===//

/// The cycles from the last MMA to the end of the launch.
template <typename Number>
static Number estimateEnd(const Launch<Number> &launch, Number store) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  int64_t sumBytes = shape.tile.m * shape.tile.n * 4,
          epilogue = countEpilogueCycles(shape, p);
  if (shape.splitting.kind == Splitting::None)
    return store + epilogue;
  if (shape.splitting.kind == Splitting::InCluster)
    return launch.tiles * (sumBytes / p.clusterSumBytesPerCycle) +
           (p.clusterSumLatency + epilogue / shape.splitting.parts +
            std::max<int64_t>(shape.splitting.parts - 4, 0) *
                p.clusterPartLatency);
  Number isSplit = launch.parts.min(1);
  return store * (launch.zero + 1 - isSplit) +
         isSplit *
             (p.finisherLatency + (shape.codeBits ? p.decodeSplitLatency : 0)) +
         launch.partsOfItem * p.partLatency +
         launch.parts * (shape.countBlocks() * sumBytes) /
             p.workspaceBytesPerCycle +
         (p.splitLatency + epilogue);
}

/// The cycles to launch and set up the kernel and to fill and drain the ring,
/// less what overlaps the previous kernel.
template <typename Number>
static Number estimateStart(const Launch<Number> &launch, int64_t perStep) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  auto [m, n, k] = shape.tile;
  bool multicasts = shape.cluster.m * shape.cluster.n > 1;
  int64_t ring = shape.codeBits
                     ? launch.stages * p.decodeStageLatency +
                           perStep * p.decodeDrain / 100 + p.decodeStart
                     : launch.stages * p.stageLatency + perStep * p.drain / 100;
  Number cycles = launch.zero +
                  (p.launchLatency + multicasts * p.clusterLatency +
                   shape.warpgroups * p.warpgroupLatency + ring) -
                  launch.leavesHalf() *
                      (p.headStart + shape.streamsB * p.streamedHeadStart);
  if (shape.streamsB)
    cycles = cycles + countLines(shape, launch.filled, 0) * p.coldLine / 10000;
  if (!shape.prefetches)
    return cycles;

  Number steps = launch.allSteps.min(shape.countPrefetchedSteps());
  Number ofA = launch.filled.min(shape.streamsB ? 0 : m / shape.cluster.n);
  Number cost = countLines(shape, ofA, n / shape.cluster.m) *
                    weighRequest(launch) * p.prefetchedLine / 10000 +
                p.prefetchedBox * shape.getStepBytes() / kLineBytes;
  Number bytes = steps * launch.busy *
                 (n * k * shape.getBitsOfB() / (8 * shape.cluster.m)) /
                 launch.height;
  Number saving = bytes * p.prefetchGain / (100 * p.dramBytesPerCycle);
  return cycles + steps * cost / 100 - saving.min(p.mostPrefetchGain);
}

/// The power limit, as cycles of work on the average SM. Work that is hidden
/// behind other work still draws power, and so lowers the clock.
template <typename Number>
static Number estimatePowerLimit(const Launch<Number> &launch) {
  const CostParameters &p = launch.p;
  const KernelShape &shape = launch.shape;
  const Chip &chip = launch.chip;
  Number perLine = launch.splitsSectors() *
                       (shape.countBlocks() == 1 ? p.splitLinePower : 0) +
                   p.linePower;
  Number perStep = countLines(shape, launch.filled, shape.countHeldColumns()) *
                       perLine / 100 +
                   (countMultiplyCycles(shape, chip) * p.multiplyPower +
                    countReadCycles(shape, chip, p) * p.readPower);
  return launch.items * launch.steps * (shape.cluster.m * shape.cluster.n) *
         perStep / (100 * chip.multiprocessors);
}

CostModel::CostModel(const KernelShape &shape, const Chip &chip,
                     std::optional<int64_t> maxSms, const CostParameters &p)
    : shape(shape), chip(chip), p(p), staging(shape.planStaging(chip)),
      stages(shape.limitStages(chip).value_or(
          std::max<int64_t>(shape.countStages(chip, staging), 1))),
      perStep(countStepCycles(shape, chip, p)) {
  int64_t blocks = shape.countBlocks();
  int64_t usable = countUsableSms(chip.multiprocessors, blocks);
  resident =
      std::max<int64_t>(std::min(usable, maxSms.value_or(usable)) / blocks, 1);
}

template <typename Number>
Estimate<Number> CostModel::estimate(Sizes<Number> sizes) const {
  Launch<Number> launch(shape, chip, p, resident, staging, stages, sizes);
  Number l2 = estimateL2(launch), dram = estimateDram(launch);
  Number load = estimateLoad(launch), store = estimateStore(launch);
  Number own = launch.allSteps * load.max(perStep);
  if (getFamily(chip).hasLoadRole()) {
    Number trips =
        launch.allSteps * (load * p.ownLoadLatency / 100 + p.loadLatency) +
        dram * p.dramQueueLatency / 100;
    own = overlap(own, trips / launch.stages, p.ringDrag);
  }
  own = own + (launch.tiles.max(1) - 1) * estimatePause(launch, store, perStep);
  own = overlap(own, estimatePowerLimit(launch), p.powerDrag);

  Number all = overlap(overlap(own, l2, p.l2Drag), dram, p.dramDrag);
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
  return llvm::formatv(
      "{0:f1} us, {1}% of the roofline; alone, the busiest "
      "block needs {2:f1}, L2 {3:f1} and DRAM {4:f1}; by the table of the {5}",
      toMicroseconds(cycles.total),
      (multiply.max(cycles.dram) * 100 / cycles.total).value,
      toMicroseconds(cycles.multiprocessor), toMicroseconds(cycles.l2),
      toMicroseconds(cycles.dram), chip.card);
}

double gemm::estimateStreaming(const Chip &chip, int64_t bytes) {
  const CostParameters &p = CostParameters::get(chip);
  int64_t cycles = p.launchLatency + bytes / p.dramBytesPerCycle;
  return static_cast<double>(cycles) / static_cast<double>(chip.megahertz);
}
