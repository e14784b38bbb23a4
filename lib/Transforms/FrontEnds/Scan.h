//===- Scan.h - Running totals along one dimension --------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FRONTENDS_SCAN_H
#define GEMM_LIB_TRANSFORMS_FRONTENDS_SCAN_H

#include "Transforms/Generate.h"

namespace mlir::gemm {

/// An inclusive scan. The terms are combined in a fixed order, so every call
/// gives the same bits.
struct Scan {
  /// Builds the tensor of running totals.
  Value build(KernelBuilder &host) const;

  Type elementType;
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

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FRONTENDS_SCAN_H
