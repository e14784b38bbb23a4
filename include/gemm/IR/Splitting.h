//===- Splitting.h - Work items shared along K ------------------*- C++ -*-===//
//
// Think of the K steps of all split work items as laid end to end, with the
// items starting `pitch` steps apart. Cluster c takes the `share` steps from
// step c * share on. For example, stream-K divides three items of 8 steps among
// four clusters like this:
//
//   item      0 0 0 0 0 0 0 0 1 1 1 1 1 1 1 1 2 2 2 2 2 2 2 2
//   cluster   0 0 0 0 0 0 1 1 1 1 1 1 2 2 2 2 2 2 3 3 3 3 3 3
//
// A share is never more than the pitch, so a cluster works on at most two
// items. Its partial sums for item i go to slot c + i of a workspace.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_SPLITTING_H
#define GEMM_IR_SPLITTING_H

#include <cstdint>

namespace mlir::gemm {

/// How one launch divides its work items among `clusters` clusters. `Number` is
/// an `Int` in generated code, or a `Count` at compile time.
template <typename Number>
struct WorkSplit {
  Number clusters;
  /// The number of leading work items that are not split.
  Number whole;
  Number share, pitch;
};

struct Splitting {
  enum Kind : uint8_t {
    None,
    /// Each item has `parts` equal parts, computed by the blocks of one
    /// cluster.
    InCluster,
    /// Each item has `parts` equal parts, computed by independent clusters.
    Parts,
    /// Only the items of the last wave are split, into as many equal parts as
    /// fill that wave.
    LastWave,
    /// Stream-K: the K steps of the last wave are divided evenly among the
    /// clusters, across the boundaries of items.
    Stream
  };

  /// The fewest K steps in a share. A shorter share would not repay the cost of
  /// storing and adding its partial sums.
  static constexpr int64_t kMinShare = 4;

  /// Divides `items` work items of `steps` K steps each, if `resident` clusters
  /// fit on the GPU at once.
  template <typename Number>
  WorkSplit<Number> divide(Number items, Number steps, Number resident) const {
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
