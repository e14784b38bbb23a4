//===- Addresses.h - What is known of where a view lies ---------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_ADDRESSES_H
#define GEMM_ANALYSIS_ADDRESSES_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The powers of two that divide a number: one that certainly does, and the
/// largest that may. Neither is tracked beyond 128.
struct Alignment {
  static Alignment of(OpFoldResult number);
  /// Of a size, a stride or an offset in a memref's type.
  static Alignment of(int64_t number);
  static Alignment ofStart(Value view);

  Alignment operator*(Alignment other) const;
  /// Of a sum.
  Alignment operator+(Alignment other) const;
  /// Of the worse of two numbers.
  Alignment operator&(Alignment other) const {
    return {std::min(known, other.known), std::min(possible, other.possible)};
  }

  int64_t known, possible;
};

/// Gives the allocation of `view` the alignment that `ofStart` has assumed.
void alignAllocation(Value view);

/// The address of the first element of `view`.
Int buildAddress(KernelBuilder &b, Value view);

/// The dense memref of `shape` that starts at `indices` of `view`.
Value buildDenseView(KernelBuilder &b, Value view, ArrayRef<Value> indices,
                     ArrayRef<int64_t> shape);

/// Whether the two values name the same allocation.
bool isSameAllocation(Value x, Value y);

/// False only if the views have no byte in common. Different arguments of a
/// host function are taken to have none.
bool mayOverlap(Value x, Value y);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_ADDRESSES_H
