//===- Sort.h - The order that sorts one dimension --------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FRONTENDS_SORT_H
#define GEMM_LIB_TRANSFORMS_FRONTENDS_SORT_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// A stable sort. Its result holds valid indices even if `precedes` is no
/// order.
struct Sort {
  /// Builds a tensor of `sizes`, which gives each place the index along
  /// `dimension` of the element that belongs there.
  Value build(KernelBuilder &host) const;

  SmallVector<Value> sizes;
  int64_t dimension;
  /// Builds the test that, in the row `at`, the element with the index `x` goes
  /// strictly before that with the index `y`.
  function_ref<Value(KernelBuilder &, SmallVector<Value> at, Value x, Value y)>
      precedes;
  /// Only so many first places of the result need to be right.
  Value wanted;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FRONTENDS_SORT_H
