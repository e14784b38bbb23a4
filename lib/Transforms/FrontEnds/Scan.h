//===- Scan.h - Running totals along one dimension --------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FRONTENDS_SCAN_H
#define GEMM_LIB_TRANSFORMS_FRONTENDS_SCAN_H

#include "Transforms/Generate.h"

namespace mlir::gemm {

/// An inclusive scan. The terms are combined in a fixed order, so every call
/// gives the same bits.
struct Scan {
  /// Builds the tensor of running totals, by kernels if `hasKernels` and they
  /// can. Otherwise it builds linalg, which is slow but runs anywhere.
  Value build(KernelBuilder &host, bool hasKernels) const;
  /// The first index of the segment that holds `index`.
  Int getFirst(KernelBuilder &b, Value index) const;

  /// The type of the terms, and the type to which the totals are rounded.
  Type elementType, resultType;
  SmallVector<Value> sizes;
  int64_t dimension;
  ElementFn term;
  function_ref<Value(KernelBuilder &, Value earlier, Value later)> combine;
  /// For a segmented scan, a vector that gives each index along `dimension` the
  /// first index of its segment. Otherwise null.
  Value firsts = {};
  /// If false, each total is computed from its segment's start, term by term.
  bool isAssociative = true;
};

/// Builds `scan` as kernels. Returns null, and builds nothing, unless the scan
/// is associative and its terms are real numbers.
Value buildScanKernels(KernelBuilder &host, const Scan &scan);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FRONTENDS_SCAN_H
