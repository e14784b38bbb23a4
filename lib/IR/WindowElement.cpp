//===- WindowElement.cpp - One element of a window ------------------------===//

#include "gemm/IR/WindowElement.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

WindowElement::WindowElement(KernelBuilder &b, WindowOp window,
                             ArrayRef<Value> position)
    : b(b), buffer(getStorage(window.getBuffer())),
      indices(window.getOffsets()),
      firstClipped(indices.size() - position.size()),
      existsFlag(b.constant(b.getI1Type(), -1)) {
  for (auto [i, shift] : llvm::enumerate(position))
    indices[firstClipped + i] = b(indices[firstClipped + i]) + shift;
  if (window.getEnd())
    existsFlag = b(indices.end()[-2]) < window.getEnd();

  if (auto source = window.getBuffer().getDefiningOp<VirtualSource>())
    source.locate(*this);
}

Int WindowElement::isInside(size_t dimension) const {
  return b(indices[dimension]) < b.dim(buffer, static_cast<int64_t>(dimension));
}

Int WindowElement::isInside() const {
  Int inside = exists();
  for (size_t i = firstClipped; i < indices.size(); ++i)
    inside = isInside(i) & inside;
  return inside;
}

void WindowElement::clamp(int64_t count) {
  for (size_t i = firstClipped; i < indices.size(); ++i)
    indices[i] = b(indices[i])
                     .min(b.dim(buffer, static_cast<int64_t>(i)) -
                          (i + 1 == indices.size() ? count : 1));
}

void WindowElement::store(Value value) const {
  b.when(isInside(), [&] {
    if (auto pair = dyn_cast<VectorType>(value.getType()))
      vector::StoreOp::create(b, value, buffer, indices, /*nontemporal=*/false,
                              llvm::Align(2 * getElementBytes(pair)));
    else
      memref::StoreOp::create(b, value, buffer, indices);
  });
}

bool gemm::hasAlignedPairs(MemRefType buffer) {
  auto [strides, offset] = buffer.getStridesAndOffset();
  auto isEven = [](int64_t n) { return ShapedType::isStatic(n) && n % 2 == 0; };
  return buffer.getRank() > 0 && getElementBytes(buffer) <= 4 &&
         buffer.getElementTypeBitWidth() % 8 == 0 && strides.back() == 1 &&
         isEven(offset) && isEven(buffer.getShape().back()) &&
         (buffer.getLayout().isIdentity() ||
          llvm::all_of(ArrayRef(strides).drop_back(), isEven));
}

bool gemm::isPaired(WindowOp window, AffineMap map) {
  return map.getNumResults() > 0 &&
         map.getDimPosition(map.getNumResults() - 1) == 1 &&
         hasAlignedPairs(window.getBuffer().getType());
}
