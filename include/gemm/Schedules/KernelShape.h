//===- KernelShape.h - A kernel in a few numbers ----------------*- C++ -*-===//

#ifndef GEMM_SCHEDULES_KERNELSHAPE_H
#define GEMM_SCHEDULES_KERNELSHAPE_H

#include "gemm/Target/Chip.h"
#include "gemm/Transforms/Transforms.h"

namespace mlir::gemm {

/// An integer with the operations of an `Int`, for the compiler's own sums.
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

  /// Only absurd sizes reach this, and sums of such products still fit.
  static constexpr int64_t kLimit = int64_t(1) << 58;
  int64_t value;
};

template <typename Number>
struct Sizes {
  Number batch, m, n, k;
};

/// What the cost of a kernel depends on, apart from the sizes.
struct KernelShape {
  /// Concurrent tiles share most in L2 when they cover a square of the result,
  /// which bands of this many work items give.
  int64_t getBand() const {
    return std::max<int64_t>(2048 / (tile.m * cluster.m), 1);
  }

  /// Of one row of A.
  int64_t getStepBytes() const { return tile.k * operandBytes; }
  int64_t getBitsOfB() const { return codeBits ? codeBits : 8 * operandBytes; }

  int64_t countBlocks() const {
    return splitting.kind == Splitting::InCluster ? splitting.parts
                                                  : cluster.m * cluster.n;
  }
  /// The rows and the columns of the sums.
  std::pair<int64_t, int64_t> getMmaSizes() const {
    return isSwapped ? std::pair(tile.n, tile.m) : std::pair(tile.m, tile.n);
  }

  /// Whether threads store the result themselves, as so little of it is not
  /// worth staging.
  bool skipsStaging() const { return isSwapped && tile.m <= 32; }
  /// Such a tile wins only on thin products.
  bool isSmall() const { return tile.m + tile.n <= 192; }
  /// The steps that a block asks for while the kernel before it ends.
  int64_t countPrefetchedSteps() const;
  /// The widest staging tiles that cost the ring no stage that matters.
  Staging planStaging(const Chip &chip) const;
  /// The stages that fit beside `staging`.
  int64_t countStages(const Chip &chip, Staging staging) const;

  /// The part of the result that a block computes at a time.
  TileSizes tile;
  ClusterShape cluster{1, 1};
  Splitting splitting = {};
  bool isSwapped = false, isPingPong = false;
  /// Whether B leaves L2 first. If the last wave is split, A then does too.
  bool streamsB = false;
  /// Whether B is prefetched. Unless it is streamed, A then is too.
  bool prefetches = false;
  int64_t operandBytes = 2;
  /// For each element of the tile: the bytes that the epilogue moves, and its
  /// arithmetic ops.
  int64_t resultBytes = 2, epilogueOps = 0;
  int64_t warpgroups = 1;
  /// Whether the threads add up partial sums, and whether each batch is a group
  /// of rows, whose m is only a mean.
  bool isPromoted = false, hasUnevenRows = false;
  /// Bits per quantised weight; 0 if B is not quantised.
  int64_t codeBits = 0;
  /// Whether k is the contiguous dimension of each.
  bool isAKMajor = true, isBKMajor = true;
};

/// The shape of a scheduled kernel, if it is a GEMM. `sizes` gets its static
/// sizes, with `ShapedType::kDynamic` for the others.
std::optional<KernelShape> describeKernel(KernelOp kernel,
                                          Sizes<Count> *sizes = nullptr);

} // namespace mlir::gemm

#endif // GEMM_SCHEDULES_KERNELSHAPE_H
