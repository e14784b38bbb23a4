//===- Contraction.h - Recognising a matrix product -------------*- C++ -*-===//

#ifndef GEMM_TRANSFORMS_CONTRACTION_H
#define GEMM_TRANSFORMS_CONTRACTION_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The largest size of any dimension. TMA's coordinates are signed 32-bit
/// numbers, and tiles may hang over the edge.
constexpr int64_t kMaxDimension = int64_t(1) << 30;

/// Stands for the loop of a dimension that is only ever read at 0.
constexpr int kNoLoop = -1;

/// A tensor or a buffer, with the loop that runs along each of its dimensions.
struct Indexed {
  ShapedType getType() const { return cast<ShapedType>(value.getType()); }
  bool uses(int loop) const { return llvm::is_contained(loops, loop); }

  Value value;
  SmallVector<int> loops;
};

/// `operand` as its op indexes it, where `loops` renames the op's loops. Empty
/// unless each index is a different loop, or 0.
std::optional<Indexed> getIndexed(OpOperand &operand, ArrayRef<int> loops);

/// The names for the loops of `operand`'s op under which it is indexed by
/// `loops`. Empty unless that covers every loop that runs more than once.
std::optional<SmallVector<int>> matchLoops(OpOperand &operand,
                                           ArrayRef<int> loops);

/// A linalg op seen as `out[batch, m, n] += a[batch, m, k] * b[batch, k, n]`.
///
/// The roles come from the indexing maps alone, with `n` along the result's
/// rows. So a transposed result simply swaps `a` and `b`. A vector product gets
/// an `m` of size 1 that no operand has.
struct Contraction {
  /// Recognises `op`, or reports why it is not supported.
  static FailureOr<Contraction> match(Operation *op);

  linalg::LinalgOp op;
  /// What the op really reads, behind any transposes, broadcasts and casts.
  Indexed a, b;
  Indexed out;
  /// The size of each loop, or `ShapedType::kDynamic`.
  SmallVector<int64_t> sizes;
  int m = kNoLoop, n = kNoLoop, k = kNoLoop;
  /// The other loops of the result, and the other reductions.
  SmallVector<int> batch, outerK;
  /// Whether `a` is stored k x m, and whether `b` is stored n x k.
  bool transposeA = false, transposeB = false;
};

/// Sorts `contractions` into those that get a kernel each. Two share one if
/// they form a gate: they have the same A, and elementwise ops combine their
/// results.
SmallVector<SmallVector<Operation *, 2>>
pairGates(ArrayRef<Operation *> contractions);

/// The ops in the body of `op` that cost a thread time.
int64_t countArithmetic(linalg::LinalgOp op);

/// Whether `op` is meant as a contraction, supported or not.
bool isContraction(Operation *op);

/// The contractions in `root` that need a kernel.
SmallVector<Operation *> findContractions(Operation *root);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_CONTRACTION_H
