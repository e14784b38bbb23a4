//===- Reference.h - The input program, run on the CPU ----------*- C++ -*-===//
//
// The reference runs the program as it is written: one op at a time, with no
// fusion and no canonicalisation, each on a copy of its `outs`. Upstream MLIR
// lowers the ops to loops, apart from the contractions, which would take hours
// that way. Narrow sums are taken in f64, and math comes from the C library.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_REFERENCE_REFERENCE_H
#define GEMM_REFERENCE_REFERENCE_H

#include "gemm/Conversion/EntryPoint.h"
#include "gemm/Execution/Array.h"

namespace mlir::gemm {

/// Runs `entry` as `source` defines it, on `arguments`. Lowers `source`.
LogicalResult runReference(ModuleOp source, const EntryPoint &entry,
                           MutableArrayRef<Array> arguments);

/// A memref as MLIR's lowering passes it.
struct Strided {
  static Strided fromDescriptor(const int64_t *descriptor, size_t rank,
                                Codec codec);

  Codec codec;
  char *data;
  ArrayRef<int64_t> sizes, strides;
};

/// Adds the product of the first two operands to the third, rounding once.
/// `maps` are the projected permutations that index them.
void contract(ArrayRef<AffineMap> maps, ArrayRef<Strided> operands);

struct Comparison {
  /// Which elements are wrong, or empty if none is.
  std::string mismatch;
  double largestError, typical;
};

/// `noise` is the relative error of each term that went into an element, or 0
/// if the results must be equal.
Comparison compare(const Array &actual, const Array &expected, double noise);

} // namespace mlir::gemm

#endif // GEMM_REFERENCE_REFERENCE_H
