//===- Reference.h - The input program, run on the CPU ----------*- C++ -*-===//
//
// The reference runs the program as it is written: one op at a time, with no
// fusion and no canonicalisation, each on a copy of its `outs`. Upstream MLIR
// lowers the ops to loops. Contractions would take hours that way, so they call
// `contract` instead. Reductions in narrow float types accumulate in f64, and
// math functions come from the C library.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_REFERENCE_REFERENCE_H
#define GEMM_REFERENCE_REFERENCE_H

#include "gemm/Conversion/EntryPoint.h"
#include "gemm/Execution/Array.h"

namespace mlir::gemm {

/// Runs `entry`, as `source` defines it, on `arguments`. `source` is lowered in
/// place.
LogicalResult runReference(ModuleOp source, const EntryPoint &entry,
                           MutableArrayRef<Array> arguments);

/// A memref, read from the descriptor that MLIR's LLVM lowering passes.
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
  /// A description of the wrong elements, or empty if all are right.
  std::string mismatch;
  double largestError, typical;
};

/// An element passes if its error is at most one rounding step plus `noise`
/// times the root mean square of `expected`. If `noise` is 0, the arrays must
/// be equal.
Comparison compare(const Array &actual, const Array &expected, double noise);

} // namespace mlir::gemm

#endif // GEMM_REFERENCE_REFERENCE_H
