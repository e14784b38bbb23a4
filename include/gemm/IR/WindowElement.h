//===- WindowElement.h - One element of a window ----------------*- C++ -*-===//

#ifndef GEMM_IR_WINDOWELEMENT_H
#define GEMM_IR_WINDOWELEMENT_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// An element of a window, located in the buffer that holds it.
struct WindowElement {
  WindowElement(KernelBuilder &b, WindowOp window, ArrayRef<Value> position);

  Int isInside() const;
  /// Whether its index along one dimension of `buffer` is in range.
  Int isInside(size_t dimension) const;
  /// Whether a virtual buffer has it at all, and it lies before the window's
  /// end.
  Int exists() const { return b(isListed); }

  /// Moves to the nearest place where `count` elements of a row are inside.
  void clamp(int64_t count);

  /// Stores a scalar here, or a pair from here on, unless that is outside.
  void store(Value value) const;

  KernelBuilder &b;
  Value buffer;
  /// One that would be negative is very large instead.
  SmallVector<Value> indices;
  /// The first of `indices` that may be out of range.
  size_t firstClipped;
  /// The i1 that `exists` returns.
  Value isListed;
};

/// Whether an even column of an epilogue and the next, which `map` takes to
/// `window`, are one aligned access that is either inside or outside.
bool isPaired(WindowOp window, AffineMap map);

} // namespace mlir::gemm

#endif // GEMM_IR_WINDOWELEMENT_H
