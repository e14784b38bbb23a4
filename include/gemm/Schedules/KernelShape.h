//===- KernelShape.h - A kernel in a few numbers ----------------*- C++ -*-===//

#ifndef GEMM_SCHEDULES_KERNELSHAPE_H
#define GEMM_SCHEDULES_KERNELSHAPE_H

#include "gemm/Target/Chip.h"
#include "gemm/Transforms/Transforms.h"

namespace mlir::gemm {

/// A compile-time integer with the same operations as `Int`, so that one
/// formula serves both the compiler and generated host code.
struct Count {
  Count(int64_t value) : value(value) {}
  Count operator+(Count other) const { return value + other.value; }
  Count operator-(Count other) const { return value - other.value; }
  Count operator*(Count other) const {
    int64_t product = 0;
    return llvm::MulOverflow(value, other.value, product)
               ? kLimit
               : std::min(product, kLimit);
  }
  Count operator/(Count other) const { return value / other.value; }
  Count operator%(Count other) const { return value % other.value; }
  Count min(Count other) const { return std::min(value, other.value); }
  Count max(Count other) const { return std::max(value, other.value); }
  Count ceilDiv(Count other) const { return (*this + other - 1) / other; }

  /// Products saturate at this limit. Only absurd sizes reach it, and sums of
  /// saturated products still fit in 64 bits.
  static constexpr int64_t kLimit = int64_t(1) << 58;
  int64_t value;
};

template <typename Number>
struct Sizes {
  Number batch, m, n, k;
};

/// What the cost of a kernel depends on, apart from the sizes.
struct KernelShape {
  /// The height of a band of work items: about 2048 rows of the result. The
  /// tiles that run at one time then cover roughly a square, and so share the
  /// most operands in L2.
  int64_t getBand() const {
    return std::max<int64_t>(2048 / (tile.m * cluster.m), 1);
  }

  /// The bytes of one row of A in one step of the K loop.
  int64_t getStepBytes() const { return tile.k * operandBytes; }
  /// The bits that are loaded for each element of A, and of B.
  int64_t getBitsOfA() const {
    return mappedBitsOfA.value_or(8 * operandBytes);
  }
  int64_t getBitsOfB() const {
    return mappedBitsOfB.value_or(codeBits ? codeBits : 8 * operandBytes);
  }
  /// The rows of operand tiles that the threads compute in shared memory.
  int64_t countMappedRows() const {
    return (mappedBitsOfA ? tile.m : 0) + (mappedBitsOfB ? tile.n : 0);
  }

  /// The columns of B that a block holds in shared memory.
  int64_t countHeldColumns() const { return isPaired ? tile.n / 2 : tile.n; }
  /// The bytes of block scales in one stage.
  int64_t countScaleBytes() const;
  /// The accumulators that fit in tensor memory, or 0 if it is not used.
  int64_t countAccumulators() const;

  int64_t countBlocks() const {
    return splitting.kind == Splitting::InCluster ? splitting.parts
                                                  : cluster.m * cluster.n;
  }
  /// The rows and the columns of the accumulator.
  std::pair<int64_t, int64_t> getMmaSizes() const {
    return isSwapped ? std::pair(tile.n, tile.m) : std::pair(tile.m, tile.n);
  }

  /// Whether threads store the result directly, because the tile has too few
  /// rows to be worth staging in shared memory.
  bool skipsStaging() const { return isSwapped && tile.m <= 32; }
  /// Whether the tile is so small that it is fastest only if m or n is small.
  bool isSmall() const { return tile.m + tile.n <= 192; }
  /// The K steps that a block prefetches while the previous kernel finishes.
  int64_t countPrefetchedSteps() const;
  /// The widest staging tiles that still leave room for enough stages of the
  /// ring. Staging shrinks to 32 columns to reach six stages, or to 16 to reach
  /// four.
  Staging planStaging(const Chip &chip) const;
  /// The number of stages that fit in shared memory beside `staging`.
  int64_t countStages(const Chip &chip, Staging staging) const;
  /// The stages, if fewer than fit are faster. With quantised weights and few
  /// rows, a ring in half of shared memory is up to a tenth faster.
  std::optional<int64_t> limitStages(const Chip &chip) const;

  /// The part of the result that a block computes at a time.
  TileSizes tile;
  ClusterShape cluster{1, 1};
  Splitting splitting = {};
  bool isSwapped = false, isPingPong = false;
  /// Whether B is loaded with the evict-first hint. If the last wave is split
  /// along K, A gets the hint too.
  bool streamsB = false;
  /// Whether B is prefetched into L2. A is then prefetched too, unless
  /// `streamsB`.
  bool prefetches = false;
  int64_t operandBytes = 2;
  /// For each element of the tile: the bytes that the epilogue moves, and its
  /// arithmetic ops.
  int64_t resultBytes = 2, epilogueOps = 0;
  int64_t warpgroups = 1;
  /// `isPromoted`: whether the threads add partial sums to f32 totals, as after
  /// `split_accumulation`. `hasUnevenRows`: whether each batch is a group of
  /// rows, so that m is only the mean size of a group.
  bool isPromoted = false, hasUnevenRows = false;
  /// Bits per quantised weight; 0 if B is not quantised.
  int64_t codeBits = 0;
  /// Whether k is the contiguous dimension of A, and of B.
  bool isAKMajor = true, isBKMajor = true;
  /// For an operand that `fuse_producers` has taken: the bits that are loaded
  /// for each element.
  std::optional<int64_t> mappedBitsOfA = {}, mappedBitsOfB = {};
  bool usesTensorMemory = false;
  /// Whether pairs of blocks share their MMAs.
  bool isPaired = false;
  /// The bytes of k that share a scale which the MMA applies, or 0.
  int64_t scaledBytes = 0;
  /// Whether the warps load f32 operands in the layout that they have. They
  /// then multiply with plain FMAs if `usesFma`, and otherwise with mma.sync.
  bool takesAnyLayout = false, usesFma = false;
  /// Whether each stage holds the f32 scales of the tile's rows.
  bool stagesScales = false;
  /// Whether a producer role copies dense operands with cp.async, because TMA
  /// cannot reach their rows.
  bool copiesByThreads = false;
};

/// The shape of a scheduled kernel, or empty if the kernel is not a GEMM.
/// `sizes` receives the static sizes, and `ShapedType::kDynamic` for the
/// others.
std::optional<KernelShape> describeKernel(KernelOp kernel,
                                          Sizes<Count> *sizes = nullptr);

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_KERNELSHAPE_H
