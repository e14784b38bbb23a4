//===- KernelShape.cpp - A kernel in a few numbers ------------------------===//

#include "gemm/Schedules/KernelShape.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/ScaleLayout.h"

using namespace mlir;
using namespace mlir::gemm;

int64_t KernelShape::countPrefetchedSteps() const {
  // Decoding takes as long as loading, so it must start early. A prefetch of
  // 64 KiB makes a 4096x4096 layer of 4-bit weights about 30% slower.
  if (codeBits)
    return 1;
  // Prefetching more than 64 KiB would delay TMA's first real loads.
  constexpr int64_t kPrefetchedBytes = 64 << 10;
  int64_t bytes = tile.n * tile.k * getBitsOfB() / 8 +
                  (streamsB ? 0 : tile.m * getStepBytes());
  // A computed B may load only vectors, which count as no bytes.
  return std::max<int64_t>(kPrefetchedBytes / std::max(bytes, getStepBytes()),
                           1);
}

int64_t KernelShape::countScaleBytes() const {
  int64_t bytes = 0;
  for (int64_t rows : {tile.m, tile.n})
    if (scaledBytes)
      bytes += llvm::alignTo<int64_t>(
          ScaleLayout(rows, tile.k / scaledBytes).countChunks() *
              ScaleLayout::kChunkBytes,
          TileLayout::kAlignment);
  return bytes;
}

int64_t KernelShape::countAccumulators() const {
  if (!usesTensorMemory)
    return 0;
  int64_t ofScales =
      countScaleBytes() / ScaleLayout::kChunkBytes * ScaleLayout::kChunkColumns;
  auto [rows, columns] = getMmaSizes();
  return (kTensorMemoryColumns - ofScales) /
         (columns * llvm::divideCeilSigned(rows, kTensorMemoryLanes));
}

int64_t KernelShape::countStages(const Chip &chip, Staging staging) const {
  int64_t other = staging.buffers * staging.width * getMmaSizes().first * 2 *
                  (1 + isPingPong);
  if (splitting.kind == Splitting::InCluster)
    other = tile.m * tile.n * 4;
  else if (skipsStaging())
    other = 0;
  if (usesTensorMemory)
    // Beside the computed tiles, the rings of accumulators and of work items
    // have a small allocation each, and barriers.
    other += kWrittenStages * (countMappedRows() + (codeBits ? tile.n : 0)) *
                 getStepBytes() +
             5 * TileLayout::kAlignment / 2;
  else
    other += countMappedRows() * getStepBytes();
  // With quantised weights, a stage also holds a tile of scales and a tile of
  // zero points. A computed operand may have as many vectors along k.
  int64_t stage =
      tile.k * (tile.m * getBitsOfA() + countHeldColumns() * getBitsOfB()) / 8 +
      countScaleBytes() + (stagesScales ? TileLayout::kAlignment : 0) +
      (codeBits || countMappedRows() ? 2 * TileLayout::kAlignment : 0) +
      kStageBarrierBytes;
  return (chip.sharedBytes - other - kStageBarrierBytes) / stage;
}

std::optional<int64_t> KernelShape::limitStages(const Chip &chip) const {
  constexpr int64_t kLeastStages = 4;
  int64_t half = countStages(chip, planStaging(chip)) / 2;
  if (codeBits && !hasUnevenRows && tile.m <= 64 && half >= kLeastStages &&
      chip.has(Feature::Wgmma))
    return half;
  return std::nullopt;
}

Staging KernelShape::planStaging(const Chip &chip) const {
  // The model counts staging tiles as if results had 16 bits.
  SmallVector<int64_t> elementBytes(!isSwapped, 2);
  auto fit = [&](int64_t buffers, int64_t width) {
    return fitStaging({buffers, width}, getMmaSizes().second, elementBytes);
  };
  Staging choices[] = {fit(2, 64), fit(2, 32), fit(1, 32), fit(1, 16)};
  if (resultBytes > 2)
    return choices[0];
  // Shrink staging to 16 columns to reach four stages, or to 32 to reach six.
  int64_t wanted =
      std::max(std::min<int64_t>(countStages(chip, choices[3]), 4),
               std::min<int64_t>(countStages(chip, choices[2]), 6));
  return *llvm::find_if(
      choices, [&](Staging each) { return countStages(chip, each) >= wanted; });
}

std::optional<KernelShape> gemm::describeKernel(KernelOp kernel,
                                                Sizes<Count> *sizes) {
  auto work = kernel->getAttrOfType<WorkAttr>(kWorkAttrName);
  KernelStructure structure(kernel);
  SmallVector<MmaOp> &mmas = structure.mmas;
  if (!work || mmas.empty() || structure.isChain ||
      work.getSizes().size() != 4 || work.getItem().size() != 2)
    return std::nullopt;
  ArrayRef<int64_t> known = work.getSizes(), item = work.getItem();
  if (sizes)
    *sizes = {known[0], known[1], known[2], known[3]};
  MmaOp mma = mmas.front();
  TileSizes tile{mma.getM(), mma.getN(), mma.getK()};
  ComputedSource weights = structure.findRegisterSource();
  auto getMappedBits = [&](unsigned position) {
    ComputedSource source = KernelStructure::findSource(mma, position);
    return source && source != weights ? std::optional(source.getStoredBits())
                                       : std::nullopt;
  };
  std::optional<int64_t> bitsOfA = getMappedBits(0), bitsOfB = getMappedBits(1);
  bool cutsK = llvm::any_of(structure.loads, [](AsyncLoadOp load) {
    auto window = load.getWindow().getDefiningOp<WindowOp>();
    return window && window.getEnd();
  });
  bool isAKMajor = !mma.getTransposeA(), isBKMajor = mma.getTransposeB();
  if (work.getSwapped()) {
    std::swap(tile.m, tile.n);
    std::swap(isAKMajor, isBKMajor);
    std::swap(bitsOfA, bitsOfB);
  }
  constexpr int64_t kInstructionBytes = 32;
  int64_t scaledBytes =
      mma.getScales().empty()
          ? 0
          : kInstructionBytes / countInstructionScales(
                                    getElementTypeOrSelf(mma.getA()),
                                    getElementTypeOrSelf(mma.getScales()[0]));
  bool usesFma = isa<FmaAttr>(mma.getType().getAtom());
  return KernelShape{
      tile,
      {std::max<int64_t>(item[0] / tile.m, 1),
       std::max<int64_t>(item[1] / tile.n, 1)},
      work.getScheduler().getSplitting(),
      work.getSwapped(),
      structure.getRoles(RoleKind::Consumer).size() > 1,
      llvm::any_of(structure.loads,
                   [](AsyncLoadOp load) {
                     return load.getEviction() == Eviction::First;
                   }),
      !collect<PrefetchOp>(kernel).empty(),
      getElementBytes(mmas.front().getA().getType()),
      work.getResultBytes(),
      work.getEpilogueOps(),
      llvm::divideCeilSigned(mma.getType().getAtom().getThreads(),
                             kWarpgroupThreads),
      mma.getPart().has_value(),
      work.getScheduler().walksGroups() && !cutsK,
      weights ? weights.getStoredBits() : 0,
      isAKMajor,
      isBKMajor,
      bitsOfA,
      bitsOfB,
      structure.usesTensorMemory(),
      kernel.getPaired(),
      scaledBytes,
      usesFma || (getElementTypeOrSelf(mma.getA()).isF32() &&
                  !(isAKMajor && isBKMajor)),
      usesFma,
      !collect<LoadScaleOp>(kernel).empty(),
      !structure.roles.empty() &&
          !structure.operandRings.front().getLoaderAttr().isSingleThreaded()};
}
