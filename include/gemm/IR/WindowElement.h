//===- WindowElement.h - One element of a window ----------------*- C++ -*-===//

#ifndef GEMM_IR_WINDOWELEMENT_H
#define GEMM_IR_WINDOWELEMENT_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// An element of a window, located in the buffer that holds it.
struct WindowElement {
  WindowElement(KernelBuilder &b, WindowOp window, ArrayRef<Value> position);

  Int isInside() const;
  /// Whether the element's index along one dimension of `buffer` is in range.
  Int isInside(size_t dimension) const;
  /// Whether the element lies before the window's `end` row and, in a virtual
  /// buffer, maps to an element of the storage.
  Int exists() const { return b(existsFlag); }

  /// Clamps the indices so that `count` consecutive elements of a row, starting
  /// at this element, are in bounds.
  void clamp(int64_t count);

  /// Stores a scalar, or a vector of two elements, at this element. Nothing is
  /// stored if the element is out of bounds.
  void store(Value value) const;

  KernelBuilder &b;
  Value buffer;
  /// The indices into `buffer`. They are unsigned, so a negative index wraps to
  /// a very large one and fails the bounds check.
  SmallVector<Value> indices;
  /// The first of `indices` that may be out of range.
  size_t firstClipped;
  /// The i1 that `exists` returns.
  Value existsFlag;
};

/// Whether each element at an even last index forms an aligned pair with the
/// next.
bool hasAlignedPairs(MemRefType buffer);

/// Whether an epilogue can access each even column and the next as one aligned
/// pair, which is wholly in bounds or wholly out of bounds. `map` is the
/// epilogue's indexing map for `window`.
bool isPaired(WindowOp window, AffineMap map);

} // namespace mlir::gemm

#endif // GEMM_IR_WINDOWELEMENT_H
