//===- Mask.h - What a mask from indices does to a tile ---------*- C++ -*-===//
//
// Interval arithmetic on the indices tells, for a whole range of rows and
// columns, whether a condition is true everywhere or false everywhere. So
// causal masks, sliding windows and blocks need no pattern of their own.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_MASK_H
#define GEMM_LIB_TRANSFORMS_CHAINS_MASK_H

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Transforms/Chains.h"

namespace mlir::gemm {

/// The least and the greatest value of an integer.
struct Interval {
  Value low, high;
};
/// The interval of indices along each loop of a chain.
using Box = SmallVector<Interval>;

class Mask {
public:
  explicit Mask(const Chain &chain);

  /// Whether `buildIsHidden` can ever be true.
  bool hidesTiles() const { return canHide; }
  /// Whether the mask hides by a finite number, such as the lowest float. That
  /// number has no effect only in a row that also has a visible score.
  bool needsVisibleScore() const { return hidesFinitely; }

  /// Builds whether all `conditions` have their value throughout `box`.
  Int buildIsOpen(KernelBuilder &b, const Box &box) const;
  /// Builds whether every score in `box` is known to be hidden.
  Int buildIsHidden(KernelBuilder &b, const Box &box) const;

  /// The conditions on indices in the chain's body that can hide a score, each
  /// with the value for which it hides nothing.
  llvm::MapVector<Value, bool> conditions;

private:
  void collectConditions(Value score, double factor);
  void require(Value condition, bool value);

  const Chain &chain;
  /// Whether nothing but `conditions` can hide a score.
  bool isComplete;
  bool canHide = false, hidesFinitely = false;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_MASK_H
