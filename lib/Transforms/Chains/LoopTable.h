//===- LoopTable.h - Loops that reshapes split on demand --------*- C++ -*-===//
//
// Front ends merge batch and heads for each contraction, and part them again in
// between. Following an element back through a merge splits its loop in two. In
// the end each dimension of each tensor is indexed by whole loops, with no
// division, as TMA needs.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_LOOPTABLE_H
#define GEMM_LIB_TRANSFORMS_CHAINS_LOOPTABLE_H

#include "gemm/Transforms/Chains.h"

namespace mlir::gemm {

/// How freely a loop may be split, from the most to the least.
enum class LoopKind : uint8_t { Batch, Row, Whole };

class LoopTable {
public:
  /// Adds a loop, unless `size` is 1.
  Digits add(int64_t size, LoopKind kind);
  int count() const { return static_cast<int>(loops.size()); }
  int64_t getSize(int loop) const { return loops[loop].size; }
  LoopKind getKind(int loop) const { return loops[loop].kind; }

  /// Replaces each loop that has been split by its parts.
  Digits resolve(ArrayRef<int> digits) const;
  Place resolve(const Place &place) const;

  /// The element of the source of `view`, a reshape or a cast, that is the
  /// element `place` of its result. Splits loops up to the kind `limit`. Empty
  /// for any other op, or if the loops do not divide so.
  std::optional<Place> passView(Operation *view, const Place &place,
                                LoopKind limit);

  /// The index of each loop of `op` where it accesses `operand` at `place`. A
  /// loop that `operand` lacks gets no digits.
  static std::optional<Place> getLoopIndices(OpOperand &operand,
                                             const Place &place);
  /// The element of `operand` that its op accesses at the indices `loops`.
  static std::optional<Place> locate(OpOperand &operand, const Place &loops);

  /// Whether a `tensor.expand_shape` can give each digit of `place` a
  /// dimension.
  bool canExpand(const Place &place) const;

private:
  std::optional<Place> divide(Digits digits, ArrayRef<int64_t> shape,
                              LoopKind limit);

  struct Loop {
    int64_t size;
    LoopKind kind;
    /// The outer and the inner part, once the loop is split.
    Digits parts = {};
  };
  SmallVector<Loop> loops;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_LOOPTABLE_H
