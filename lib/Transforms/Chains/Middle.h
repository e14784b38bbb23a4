//===- Middle.h - One tile of a chain's middle ------------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_MIDDLE_H
#define GEMM_LIB_TRANSFORMS_CHAINS_MIDDLE_H

#include "Mask.h"
#include "Transforms/Tile/Frame.h"
#include "gemm/IR/Reals.h"

namespace mlir::gemm {

/// Builds a kernel's work on the middle, at the current tile of `frame`, which
/// has the loops of `chain`.
class Middle {
public:
  /// `extras` has a buffer for each of the chain's extras.
  Middle(RealBuilder &b, const Chain &chain, const Frame &frame,
         ArrayRef<Indexed> extras)
      : b(b), chain(chain), frame(frame), extras(extras), mask(chain) {}

  /// The first and the end of the tiles along k that the current rows need.
  std::pair<Value, Value> findTiles();

  /// Starts the loads that are worth their registers while the first MMA runs.
  void prefetchExtras();
  /// The operands of a `gemm.softmax`, or else the second MMA's weights.
  struct Result {
    Value scores, scale;
    TypeAttr rounding;
  };
  /// Works on the finished accumulator `product`. Columns beyond the edge weigh
  /// nothing.
  Result buildScores(Value product);

private:
  int64_t countElements() const {
    return kM16N8Layout.countElements(frame.loops[chain.k].extent);
  }
  /// The current rows, from column `low` to column `high`.
  Box getBox(Value low, Value high);
  std::pair<Value, Value> bisect(Value count, function_ref<Value(Int)> test);
  Value buildIndices(int loop, Value thread);
  Value readExtra(const Indexed &buffer);
  Result buildVersion(bool isOpen, Value thread);

  RealBuilder &b;
  const Chain &chain;
  const Frame &frame;
  ArrayRef<Indexed> extras;
  Mask mask;
  /// The vectors of the product and of the extras in the current tile.
  DenseMap<Value, Value> inputs;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_MIDDLE_H
