//===- Sort.h - A stable sort along one dimension ---------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FRONTENDS_SORT_H
#define GEMM_LIB_TRANSFORMS_FRONTENDS_SORT_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The first places of a sort, as tensors.
struct Sorted {
  SmallVector<Value> keys;
  /// For each place, the index of its element along the sorted dimension. The
  /// indices are valid even if the comparison is no order.
  Value order;

  /// The element `at` of `order`, as an index.
  Int readOrder(KernelBuilder &b, ValueRange at) const;
  /// The elements of `source` in this order along `dimension`.
  Value permute(KernelBuilder &host, Value source, int64_t dimension) const;
};

struct Sort {
  /// Builds kernels if `hasKernels` and they can hold the keys. Otherwise it
  /// builds linalg, which is slow but runs anywhere.
  Sorted build(KernelBuilder &host, bool hasKernels) const;

  /// Tensors of `sizes`.
  SmallVector<Value> keys, sizes;
  int64_t dimension;
  /// Builds the test that the keys `x` go strictly before the keys `y`.
  function_ref<Value(KernelBuilder &, ValueRange x, ValueRange y)> precedes;
  /// How many first places the result has, which is at most the length.
  Value wanted;
};

/// Builds `sort` as kernels, or nothing if they cannot hold its keys.
std::optional<Sorted> buildSortKernels(KernelBuilder &host, const Sort &sort);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FRONTENDS_SORT_H
