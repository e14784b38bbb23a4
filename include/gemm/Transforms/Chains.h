//===- Chains.h - Two contractions in one kernel ----------------*- C++ -*-===//
//
// A chain computes, for each index of its batch loops,
//
//   product[m, k] = sum over depth of a[m, depth] * b[k, depth]
//   result[m, n] += sum over k of middle(product)[m, k] * c[k, n]
//
// In attention a, b and c are the queries, the keys and the values, and the
// middle ends in a softmax along k. The rewrites are documented with their ops,
// in TransformOps/ChainOps.td.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_TRANSFORMS_CHAINS_H
#define GEMM_TRANSFORMS_CHAINS_H

#include "gemm/Transforms/Transforms.h"
#include "llvm/ADT/MapVector.h"

namespace mlir::gemm {

/// An index along one dimension, as the loops that form it, outermost first.
/// A dimension of size 1 has none.
using Digits = SmallVector<int, 2>;
/// An element of a tensor, by its index along each dimension.
using Place = SmallVector<Digits, 4>;

/// A tensor that the kernel of a chain reads or writes.
struct ChainTensor {
  /// The loops of all dimensions, in order.
  SmallVector<int> getLoops() const;
  bool uses(int loop) const { return llvm::is_contained(getLoops(), loop); }

  Value value;
  Place place;
};

struct Chain {
  /// The chain that ends in `second`, if there is one. Where a softmax lies
  /// between two contractions that form no chain, `obstacle` says why.
  static std::optional<Chain> match(Operation *second,
                                    std::string *obstacle = nullptr);

  /// Whether a mask from `linalg.index` may hide whole tiles of the middle.
  bool skipsTiles() const;
  /// Whether blocks can share the loop along k.
  bool canSplit() const;

  linalg::LinalgOp first, second;
  /// The ops between the contractions, in program order.
  SmallVector<Operation *> middle;

  /// The size of each loop, or `ShapedType::kDynamic`.
  SmallVector<int64_t> sizes;
  SmallVector<int> batch;
  int m = 0, n = 0, k = 0, depth = 0;
  ChainTensor a, b, c, result;

  /// Scalar ops that compute one element of the middle, from these arguments:
  /// the element of the product, the elements of other tensors such as masks,
  /// and the indices of loops.
  std::unique_ptr<Block> body;
  Value product;
  llvm::MapVector<Value, ChainTensor> extras;
  DenseMap<Value, int> positions;
  /// The value in `body` that goes into the softmax, or else into the second
  /// contraction.
  Value score;

  bool hasSoftmax = false;
  /// Whether a row of scores that are all minus infinity gives zeros, not NaN.
  bool zeroesHiddenRows = false;
};

/// The longest sum of the first contraction whose operand can stay in shared
/// memory, and the longest middle that can stay in registers.
constexpr int64_t kMaxHeldDepth = 256, kMaxHeldMiddle = 128;

/// The second contraction of each chain in `root`. No two chains overlap.
SmallVector<Operation *> findChains(Operation *root);

struct ChainTiling {
  TileSizes tile;
  int64_t depth;
  MmaAtom atom;
  int64_t parts;
};

FailureOr<KernelOp> chainToKernel(RewriterBase &rewriter, Operation *second,
                                  ChainTiling tiling);
LogicalResult overlapMiddle(RewriterBase &rewriter, KernelOp kernel);
LogicalResult takeTurns(RewriterBase &rewriter, KernelOp kernel);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_CHAINS_H
