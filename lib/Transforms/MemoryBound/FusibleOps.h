//===- FusibleOps.h - What memory-bound kernels can hold --------*- C++ -*-===//
//
// Every op here can say how to compute one element of its result from elements
// of its operands. Positions are affine expressions, which MLIR uniques, so two
// reads of the same element are seen to be equal.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_FUSIBLEOPS_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_FUSIBLEOPS_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// The position of an element, as an expression for each dimension.
using Indices = SmallVector<AffineExpr>;

/// Gives SSA values, and dynamic sizes of tensors, a symbol each.
class Symbols {
public:
  /// A scalar if `dimension` is negative, and otherwise that size of `value`.
  struct Meaning {
    Value value;
    int64_t dimension;
  };

  explicit Symbols(MLIRContext *context) : context(context) {}

  AffineExpr get(OpFoldResult scalar);
  /// The same for a stride, which unlike every other symbol may be negative.
  AffineExpr getSigned(OpFoldResult scalar);
  bool mayBeNegative(AffineExpr index) const;
  AffineExpr getSize(Value shaped, int64_t dimension);
  unsigned size() const { return meanings.size(); }
  Meaning lookUp(AffineSymbolExpr symbol) const {
    return meanings[symbol.getPosition()];
  }

private:
  AffineExpr intern(Meaning meaning);

  MLIRContext *context;
  SmallVector<Meaning> meanings;
  DenseSet<AffineExpr> signedTerms;
  DenseMap<std::pair<Value, int64_t>, unsigned> positions;
};

/// A uniqued value that stands for `at` in a hash table.
inline AffineMap getKey(ArrayRef<AffineExpr> at, MLIRContext *context) {
  constexpr unsigned kAnyNumber = 1U << 30;
  return AffineMap::get(kAnyNumber, kAnyNumber, at, context);
}

/// The coordinates of `number` in a row-major grid of `sizes`.
Indices delinearize(AffineExpr number, ArrayRef<AffineExpr> sizes);

/// Where some elements of a tensor op's result come from.
struct Piece {
  /// The piece applies where none of these is negative.
  SmallVector<AffineExpr> conditions;
  /// A tensor, which is read at `at`, or a scalar.
  Value source;
  Indices at;
};

/// Whether `op` gives a view of its first operand: a reshape, a slice or a
/// cast.
bool isTensorView(Operation *op);

/// The sources of the element `at` of the result of `op`, which is fusible and
/// is not a linalg op. The first piece that applies gives the element, and the
/// last piece always applies.
SmallVector<Piece, 2> getPieces(Operation *op, ArrayRef<AffineExpr> at,
                                Symbols &symbols);

/// One result of a reduction, whose body is `accumulator = combine(accumulator,
/// term)` with an associative and commutative `combine`.
struct Combiner {
  unsigned result;
  Operation *combine;
  Value term;
};

/// The loops of `op` that have more than one trip and that no result has.
SmallVector<unsigned> getReducedLoops(linalg::LinalgOp op);

/// An operand of `op`, and a dimension of it, that has the size of `loop`.
std::pair<Value, int64_t> findLoopDimension(linalg::LinalgOp op, unsigned loop);

/// The combiner of each result of the reduction `op` that is used. Empty if one
/// of those results has none, or depends on another.
std::optional<SmallVector<Combiner>> matchCombiners(linalg::LinalgOp op);

/// Whether a memory-bound kernel can compute `op`: an elementwise linalg op, a
/// reduction with combiners, or a tensor op that only moves elements.
bool isFusible(Operation *op);

/// Whether the scalar op `step` is a division or a math function.
bool isHeavyStep(Operation *step);

/// Whether the fusible `op` is a reduction.
bool isReduction(Operation *op);

/// Whether `op` reduces windows that slide over its first operand, as a pool or
/// a convolution does.
bool slidesWindow(Operation *op);

/// The result tensors of the fusible `op`, or its `outs` if it is on buffers.
SmallVector<Value> getOutputs(Operation *op);

/// The value of each loop of `op` when it computes the element `at` of output
/// `result`. `reduced` has the values of the loops of `getReducedLoops`.
Indices getLoopIndices(linalg::LinalgOp op, unsigned result,
                       ArrayRef<AffineExpr> at,
                       ArrayRef<AffineExpr> reduced = {});

/// The element of `operand` that its linalg op uses where its loops are
/// `loops`.
Indices getOperandIndices(OpOperand &operand, ArrayRef<AffineExpr> loops);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_FUSIBLEOPS_H
