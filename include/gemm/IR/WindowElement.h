//===- WindowElement.h - A thread's access to a window ----------*- C++ -*-===//

#ifndef GEMM_IR_WINDOWELEMENT_H
#define GEMM_IR_WINDOWELEMENT_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// An element of a window, located in the window's buffer.
struct WindowElement {
  WindowElement(KernelBuilder &b, WindowOp window, ArrayRef<Value> position)
      : b(b), buffer(window.getBuffer()), indices(window.getOffsets()),
        firstClipped(indices.size() - position.size()) {
    for (auto [i, shift] : llvm::enumerate(position))
      indices[firstClipped + i] = b(indices[firstClipped + i]) + shift;
  }

  Int isInside() const {
    Int inside = b.constant(b.getI1Type(), -1);
    for (size_t i = firstClipped; i < indices.size(); ++i)
      inside = (b(indices[i]) < b.dim(buffer, i)) & inside;
    return inside;
  }

  /// Moves to the nearest place where `count` elements of a row are inside.
  void clamp(int64_t count) {
    for (size_t i = firstClipped; i < indices.size(); ++i)
      indices[i] =
          b(indices[i])
              .min(b.dim(buffer, i) - (i + 1 == indices.size() ? count : 1));
  }

  KernelBuilder &b;
  Value buffer;
  SmallVector<Value> indices;
  size_t firstClipped;
};

} // namespace mlir::gemm

#endif // GEMM_IR_WINDOWELEMENT_H
