//===- Chip.h - The features and limits of each GPU -------------*- C++ -*-===//

#ifndef GEMM_TARGET_CHIP_H
#define GEMM_TARGET_CHIP_H

#include "mlir/IR/Operation.h"

namespace mlir::gemm {

/// Something that only some chips can do. Code asks for the feature that it
/// needs, and never for a chip's name.
enum class Feature : uint8_t {
  /// Asynchronous copies that each thread issues for itself.
  CpAsync,
  /// The Tensor Memory Accelerator, with the mbarrier byte counts and the proxy
  /// fences that go with it.
  Tma,
  /// Thread block clusters and distributed shared memory.
  Clusters,
  /// Programmatic dependent launch.
  DependentLaunch,
  /// `setmaxnreg`, with which warp roles redistribute registers.
  RegisterBudgets,
  /// The kinds of MMA.
  MmaSync,
  Wgmma,
  Fp8Mma,
  /// `tcgen05.mma`, with its tensor memory and its pairs of blocks.
  Tcgen05,
  Int8Tcgen05,
  /// MMAs that scale each block of 16 or 32 elements along k.
  BlockScaledMma,
  /// Cluster launch control, with which a running cluster cancels one that has
  /// not started.
  LaunchControl,
  /// `mbarrier.try_wait`, which suspends the thread. `test_wait` only polls.
  SleepingWait,
  /// `elect.sync`.
  Elect,
  /// `stmatrix`.
  StoreMatrix,
  /// A prefetch of one address into L2, in the form that LLVM can emit.
  ElementPrefetch,
  /// The chip's PTX also runs on all later chips.
  ForwardCompatiblePtx,
};

/// Chips of one generation share a default schedule.
enum class Generation : uint8_t { Ampere, Hopper, Blackwell, BlackwellRtx };

struct Chip {
  StringRef name;
  /// The GPU model, such as "H100", whose rates the cost model assumes. This
  /// names a table in lib/Schedules/CostModel/Tables.
  StringRef card;
  Generation generation;
  ArrayRef<Feature> features;
  /// The compute capability, as 10 * major + minor.
  int architecture;
  /// The lowest PTX version that has every instruction we emit, times 10.
  int ptxVersion;
  /// The first CUDA release whose ptxas assembles that PTX version.
  StringRef cudaVersion;

  int64_t sharedBytes;
  int64_t registersPerBlock;
  int64_t registersPerThread;
  int64_t threadsPerBlock;
  int64_t blocksPerCluster;
  int64_t l2Bytes;

  /// The card's SMs, for the cost model only. The runtime asks the driver for
  /// the real count.
  int64_t multiprocessors;
  /// The card's boost clock.
  int64_t megahertz;
  /// The 16-bit multiply-adds that the tensor cores of one SM do in a cycle.
  int64_t macsPerCycle;

  bool has(Feature feature) const {
    return llvm::is_contained(features, feature);
  }

  /// The most registers that each of `threads` can have at launch.
  int64_t getMaxRegisters(int64_t threads) const;
};

/// How many of `sms` SMs can hold clusters of `blocks` at once. A cluster must
/// fit in one GPC, and the GPCs differ in size: the 132 SMs of an H100 have
/// room for 15 clusters of 8, or 30 of 4. The sizes below are inferred from
/// that, and from the times of clusters of 3 and 6. Other GPUs are scaled.
template <typename Number>
Number countUsableSms(Number sms, int64_t blocks) {
  if (blocks <= 2)
    return sms;
  int64_t usable = 0;
  for (int64_t gpc : {18, 18, 16, 16, 16, 16, 16, 8})
    usable += gpc / blocks * blocks;
  return sms * usable / 132;
}

/// Registers are allocated to threads in multiples of this.
constexpr int64_t kRegisterStep = 8;

/// The bytes of a cache line, which is also one row of the shared memory banks,
/// and the bytes of a sector, which is the smallest unit that L2 transfers.
constexpr int64_t kLineBytes = 128, kSectorBytes = 32;
/// The lanes and the 32-bit columns of a block's tensor memory.
constexpr int64_t kTensorMemoryLanes = 128, kTensorMemoryColumns = 512;
/// TMA can only access rows that start at a multiple of this many bytes.
constexpr int64_t kTmaAlignment = 16;

constexpr StringLiteral kDefaultChip = "sm_90a";
/// The module attribute that names the chip.
constexpr StringLiteral kChipAttrName = "gemm.chip";
/// The module attribute that names the GPU product, as its driver does. If the
/// name contains that of a card of the chip, the cost model takes that card's
/// table. Otherwise it takes that of the chip's first card.
constexpr StringLiteral kCardAttrName = "gemm.card";

/// The chip called `name`. Reports an unknown name at `loc` and returns null.
const Chip *lookupChip(StringRef name, Location loc);

/// Records `name` as the chip of `module`. An empty name changes nothing, and
/// an unknown name is an error.
LogicalResult setChip(Operation *module, StringRef name);

/// The chip that `op` is compiled for.
const Chip &getChip(Operation *op);

/// Reports an error at `op` if its chip lacks `feature`. The error names `use`,
/// if that is given, in place of the feature.
LogicalResult requireFeature(Operation *op, Feature feature,
                             const Twine &use = {});

} // namespace mlir::gemm

#endif // GEMM_TARGET_CHIP_H
