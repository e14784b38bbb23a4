//===- Transforms.h - The rewrites behind transform.gemm.* ------*- C++ -*-===//
//
// Each function is documented with its op, in TransformOps/. A function that
// fails has reported an error and has not changed the IR.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_TRANSFORMS_TRANSFORMS_H
#define GEMM_TRANSFORMS_TRANSFORMS_H

#include "gemm/IR/Gemm.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::gemm {

struct TileSizes {
  int64_t m, n, k;
};

struct ClusterShape {
  int64_t m, n;
};

struct RegisterSplit {
  int64_t producer, consumer;
};

struct Contraction;

/// Whether the tensor cores cannot multiply the operands of `c` as they are.
bool needsSplitting(const Contraction &c);

FailureOr<Operation *> splitOperands(RewriterBase &rewriter,
                                     Operation *contraction, bool isScaled);

/// Each of these returns whether it has changed anything.
bool flattenRotations(RewriterBase &rewriter, Operation *root);
bool splitResults(RewriterBase &rewriter, Operation *root);
bool moveScales(RewriterBase &rewriter, Operation *root);
bool absorbReshapes(RewriterBase &rewriter, Operation *root);
bool mergeGroups(RewriterBase &rewriter, Operation *root);

/// Partitions `contractions` into the sets that get one kernel each. Two
/// contractions share a kernel if they form a *gate*, as in SwiGLU: they have
/// the same A, and elementwise ops combine their results.
SmallVector<SmallVector<Operation *, 2>>
pairContractions(ArrayRef<Operation *> contractions);

/// `group` is one of the sets that `pairContractions` returns.
FailureOr<KernelOp> tileToKernel(RewriterBase &rewriter,
                                 ArrayRef<Operation *> group, TileSizes tile);

LogicalResult fuseEpilogue(RewriterBase &rewriter, KernelOp kernel);

/// How the columns pair up, if `fusePartners` would change `kernel`.
std::optional<Pairing> findPairing(RewriterBase &rewriter, KernelOp kernel);
LogicalResult fusePartners(RewriterBase &rewriter, KernelOp kernel);

/// The columns, and the rows, whose terms make one partial result.
constexpr int64_t kReducedColumns = 64, kReducedRows = 16;
/// If a result of `kernel` reaches a reduction through elementwise ops: the
/// columns of which a tile must have a multiple to start that reduction.
std::optional<int64_t> findReducedColumns(RewriterBase &rewriter,
                                          KernelOp kernel);
LogicalResult fuseReductions(RewriterBase &rewriter, KernelOp kernel);

/// An operand of at most this many rows has *few rows*: a contraction's kernel
/// can compute its norm again for each tile. On an H100 that saves about 8%
/// with one row, and costs as much with 16, because a warp reduces its rows in
/// turn.
constexpr int64_t kFewRows = 8;
/// The most bits that a kernel loads for each element of a computed operand.
constexpr int64_t kMaxMappedBits = 64;
LogicalResult fuseProducers(RewriterBase &rewriter, KernelOp kernel,
                            ProductOperand side, bool reduces);

/// Whether `first` can run as late as `last`, with which it shares a block.
bool canShareLaunch(KernelOp first, KernelOp last);
LogicalResult shareLaunch(RewriterBase &rewriter, ArrayRef<KernelOp> kernels);

LogicalResult repackOperands(RewriterBase &rewriter, KernelOp kernel,
                             bool takesAnyLayout = false, Loader loader = {});

FailureOr<SmallVector<KernelOp>> makeVariants(RewriterBase &rewriter,
                                              KernelOp kernel,
                                              ArrayRef<TileSizes> tiles);

LogicalResult promoteOperands(RewriterBase &rewriter, KernelOp kernel,
                              std::optional<int64_t> swizzle);

LogicalResult copyToAsync(RewriterBase &rewriter, KernelOp kernel,
                          Loader loader);

LogicalResult matmulToMma(RewriterBase &rewriter, KernelOp kernel,
                          MmaAtom atom);

/// The number of staging tiles, and the most accumulator columns in each.
struct Staging {
  int64_t buffers, width;
};

/// The staging that `stageOutput` really uses when asked for `wanted` on a tile
/// that is `columns` wide. `elementBytes` has an entry for each result that is
/// not transposed, because a row of such a result's staging tile must be
/// exactly one swizzle span long.
Staging fitStaging(Staging wanted, int64_t columns,
                   ArrayRef<int64_t> elementBytes);

LogicalResult stageOutput(RewriterBase &rewriter, KernelOp kernel,
                          Staging staging);

LogicalResult stageScales(RewriterBase &rewriter, KernelOp kernel);

LogicalResult stageInputs(RewriterBase &rewriter, KernelOp kernel);

LogicalResult trimEdges(RewriterBase &rewriter, KernelOp kernel);

LogicalResult multibuffer(RewriterBase &rewriter, KernelOp kernel,
                          std::optional<int64_t> stages);

LogicalResult multicast(RewriterBase &rewriter, KernelOp kernel,
                        ClusterShape cluster, bool whole, bool pairs);

LogicalResult schedule(RewriterBase &rewriter, KernelOp kernel,
                       Scheduler scheduler, ItemOrder order);

LogicalResult pipeline(RewriterBase &rewriter, KernelOp kernel);

LogicalResult specializeWarps(RewriterBase &rewriter, KernelOp kernel,
                              std::optional<RegisterSplit> registers);

LogicalResult ringAccumulator(RewriterBase &rewriter, KernelOp kernel,
                              std::optional<int64_t> stages);
LogicalResult separateMma(RewriterBase &rewriter, KernelOp kernel);

LogicalResult overlapMma(RewriterBase &rewriter, KernelOp kernel);
LogicalResult splitAccumulation(RewriterBase &rewriter, KernelOp kernel,
                                std::optional<int64_t> every, int64_t prefetch);

LogicalResult swapOperands(RewriterBase &rewriter, KernelOp kernel);

LogicalResult pingPong(RewriterBase &rewriter, KernelOp kernel);
struct CacheHints {
  std::optional<Eviction> a, b, largeResult;
  bool isWide;
};
LogicalResult hintCache(RewriterBase &rewriter, KernelOp kernel,
                        CacheHints hints);
struct Prefetching {
  int64_t steps;
  bool includesA;
};
LogicalResult overlapLaunch(RewriterBase &rewriter, KernelOp kernel,
                            LaunchSignal signal, Prefetching prefetching);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_TRANSFORMS_H
