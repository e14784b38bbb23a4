//===- Splitting.h - Work items shared along K ------------------*- C++ -*-===//
//
// The items that are split lie end to end on a line, `pitch` steps apart, and
// cluster c takes the `share` steps from c * share on. Three items of 8 steps
// on four clusters, as stream-K:
//
//   item      0 0 0 0 0 0 0 0 1 1 1 1 1 1 1 1 2 2 2 2 2 2 2 2
//   cluster   0 0 0 0 0 0 1 1 1 1 1 1 2 2 2 2 2 2 3 3 3 3 3 3
//
// A share is never more than the pitch, so a cluster meets at most two items.
// Its partial sums for item i go to slot c + i of a workspace.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_SPLITTING_H
#define GEMM_IR_SPLITTING_H

#include <cstdint>

namespace mlir::gemm {

/// `Number` is an `Int` in code that is being built, or a `Count`.
template <typename Number>
struct Division {
  Number clusters;
  /// The first items, which one cluster each computes whole.
  Number whole;
  Number share, pitch;
};

struct Splitting {
  enum Kind : uint8_t {
    None,
    /// Each item has `parts` equal parts, in the blocks of one cluster.
    InCluster,
    /// Likewise, in any blocks.
    Parts,
    /// The items of the last wave have as many equal parts as fill it.
    LastWave,
    /// The steps of the last wave are dealt out evenly, across items.
    Stream
  };

  /// Fewer steps are not worth a partial sum.
  static constexpr int64_t kMinShare = 4;

  template <typename Number>
  Division<Number> divide(Number items, Number steps, Number resident) const {
    steps = steps.max(1);
    if (kind == InCluster || kind == Parts) {
      Number share = steps.ceilDiv(parts);
      return {kind == Parts ? items * parts : items, items * 0, share,
              share * parts};
    }
    Number rest = items % resident;
    Number even = kind == Stream ? (rest * steps).ceilDiv(resident)
                                 : steps.ceilDiv(resident / rest.max(1));
    Number share = even.max(kMinShare).min(steps);
    Number pitch = kind == Stream ? steps : steps.ceilDiv(share) * share;
    rest = rest * (steps - share).min(1);
    Number whole = items - rest, sharers = (rest * pitch).ceilDiv(share);
    return {sharers.max(whole).min(resident), whole, share, pitch};
  }

  Kind kind = None;
  int64_t parts = 1;
};

} // namespace mlir::gemm

#endif // GEMM_IR_SPLITTING_H
