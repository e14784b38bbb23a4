//===- Addresses.h - Alignment and aliasing of views ------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_ADDRESSES_H
#define GEMM_ANALYSIS_ADDRESSES_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Bounds on the alignment of a number. `known` is a power of two that
/// certainly divides the number, and `possible` is the largest power of two
/// that may. Both are capped at 128.
struct Alignment {
  static Alignment of(OpFoldResult number);
  /// The alignment of a size, a stride or an offset in a memref's type.
  static Alignment of(int64_t number);
  /// The alignment, in bytes, of the address of the first element of `view`.
  static Alignment ofStart(Value view);

  Alignment operator*(Alignment other) const;
  /// The alignment of the sum of two numbers.
  Alignment operator+(Alignment other) const;
  /// The alignment that holds for both numbers: the weaker of the two.
  Alignment operator&(Alignment other) const {
    return {std::min(known, other.known), std::min(possible, other.possible)};
  }

  int64_t known, possible;
};

/// Aligns the allocation behind `view` to 128 bytes, as `ofStart` assumes for
/// shared memory.
void alignAllocation(Value view);

/// The address of the first element of `view`.
Int buildAddress(KernelBuilder &b, Value view);

/// The dense memref of `shape` that starts at `indices` of `view`.
Value buildDenseView(KernelBuilder &b, Value view, ArrayRef<Value> indices,
                     ArrayRef<int64_t> shape);

/// Whether the two values name the same allocation.
bool isSameAllocation(Value x, Value y);

/// Returns false only if the views certainly have no byte in common. Different
/// arguments of a host function are assumed not to overlap.
bool mayOverlap(Value x, Value y);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_ADDRESSES_H
