//===- Rotation.h - RoPE, as front ends spell it ----------------*- C++ -*-===//
//
// A *rotation* is a group of slices, reshapes, concatenations and elementwise
// ops that makes one tensor of another of the same type. Each element depends
// on the input's element at the same place, and on one partner along the last
// dimension. RoPE is a rotation whether it is interleaved or not, and whatever
// part of a head it covers.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_ROTATION_H
#define GEMM_LIB_TRANSFORMS_FUSION_ROTATION_H

#include "Transforms/MemoryBound/FusibleOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::gemm {

/// How an element is computed. Every expression is in terms of the element's
/// position in the rotation's result.
struct Term {
  enum Kind : uint8_t {
    /// The input's own element, its partner, or whichever of the two lies at
    /// `at[0]` along the last dimension.
    Own,
    Partner,
    OwnOrPartner,
    /// The scalar `value`, or the element `at` of the tensor `value`.
    Outside,
    /// The first operand where none of `at` is negative, and otherwise the
    /// second.
    Choice,
    /// The body of the op that defines `value`, with its loops at `at`.
    Body
  };

  Kind kind;
  Value value = {};
  Indices at = {};
  std::vector<Term> operands = {};
};

struct Rotation {
  /// Matches the users of `input`, which must all belong to the rotation.
  static std::optional<Rotation> match(Value input);

  /// A dimension of another tensor that must have a dynamic size of the result.
  struct SameSize {
    Value tensor;
    int64_t dimension, ofResult;
  };

  Value input, result;
  Symbols symbols;
  Term term = {Term::Own};
  /// The distance between partners, and the number of positions along the last
  /// dimension that read theirs.
  int64_t distance = 0, rotated = 0;
  SmallVector<SameSize> sizes = {};
};

/// Whether `slice` has all of `dimension`.
bool keepsDimension(tensor::ExtractSliceOp slice, int64_t dimension);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_ROTATION_H
