//===- Contraction.h - Recognising a matrix product -------------*- C++ -*-===//

#ifndef GEMM_TRANSFORMS_CONTRACTION_H
#define GEMM_TRANSFORMS_CONTRACTION_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::gemm {

/// The largest size of any dimension. TMA's coordinates are signed 32-bit
/// numbers, and tiles may hang over the edge.
constexpr int64_t kMaxDimension = int64_t(1) << 30;

/// A linalg op seen as `out[..., m, n] += a[..., m, k] * b[..., k, n]`.
///
/// The roles come from the indexing maps alone, with `n` as the result's last
/// dimension. So a transposed result simply swaps `a` and `b`.
struct Contraction {
  /// Recognises `op`, or reports why it is not supported.
  static FailureOr<Contraction> match(Operation *op);

  /// The size of a loop, or `ShapedType::kDynamic`.
  int64_t getSize(unsigned loop) const;

  linalg::LinalgOp op;
  OpOperand *a, *b, *out;
  /// The numbers of the loops.
  unsigned m, n, k;
  SmallVector<unsigned> batch;
  /// Whether `a` is stored k x m, and whether `b` is stored n x k.
  bool transposeA, transposeB;
};

/// The ops in `root` and outside any kernel that are meant as contractions,
/// supported or not.
SmallVector<Operation *> findContractions(Operation *root);

} // namespace mlir::gemm

#endif // GEMM_TRANSFORMS_CONTRACTION_H
