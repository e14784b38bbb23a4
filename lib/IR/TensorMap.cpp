//===- TensorMap.cpp - Which buffers a tensor map can describe ------------===//

#include "gemm/IR/TensorMap.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kTmaStrideLimit = int64_t(1) << 40;

LogicalResult gemm::checkTensorMap(MemRefType buffer, EmitError emitError) {
  auto refuse = [&] {
    return emitError() << "TMA cannot reach " << buffer << ": ";
  };
  if (buffer.getRank() < 1 || buffer.getRank() > kMaxTMATensorDimension)
    return refuse() << "it takes 1 to " << kMaxTMATensorDimension
                    << " dimensions";
  if (!buffer.getElementType().isIntOrIndexOrFloat())
    return refuse() << "its elements are not plain numbers";
  if (llvm::is_contained(buffer.getShape(), 0))
    return success();

  auto [strides, offset] = buffer.getStridesAndOffset();
  int64_t bytes = getElementBytes(buffer);
  if (strides.back() != 1 && ShapedType::isStatic(strides.back()) &&
      buffer.getShape().back() != 1)
    return refuse() << "its rows are not contiguous";
  if (ShapedType::isStatic(offset) && offset * bytes % kTmaAlignment != 0)
    return refuse() << "it starts " << offset * bytes
                    << " bytes into its buffer, not at a multiple of 16";
  for (auto [size, stride] :
       llvm::zip(buffer.getShape().drop_back(), strides)) {
    if (size == 1 || ShapedType::isDynamic(stride))
      continue;
    if (stride <= 0 || stride >= kTmaStrideLimit / bytes)
      return refuse() << "a stride must be positive and under 2^40 bytes";
    if (stride * bytes % kTmaAlignment != 0) {
      InFlightDiagnostic error = refuse();
      error << "its rows are " << stride * bytes
            << " bytes apart, not a multiple of 16";
      return error << "; repack_operands copies such an operand";
    }
  }
  return success();
}

Int gemm::buildTensorMapCheck(KernelBuilder &b, Value buffer) {
  auto type = cast<MemRefType>(buffer.getType());
  bool isPossible = succeedsSilently(b.getContext(), [&](EmitError error) {
    return checkTensorMap(type, error);
  });
  Int usable = b.constant(b.getI1Type(), isPossible ? -1 : 0);
  if (!isPossible || llvm::is_contained(type.getShape(), 0))
    return usable;

  auto [strides, offset] = type.getStridesAndOffset();
  auto layout = memref::ExtractStridedMetadataOp::create(b, buffer);
  int64_t bytes = getElementBytes(type), step = kTmaAlignment / bytes;
  for (auto [i, stride] : llvm::enumerate(layout.getStrides())) {
    // A dense buffer's outer strides are multiples of its row length, so a
    // static, aligned row length makes their checks unnecessary.
    if (ShapedType::isStatic(strides[i]) || type.getDimSize(i) == 1 ||
        (type.getLayout().isIdentity() &&
         ShapedType::isStatic(type.getShape().back()) &&
         type.getShape().back() % step == 0))
      continue;
    Int fits = i + 1 == strides.size()
                   ? b(stride) == 1
                   : (b(stride) % step == 0) &
                         (b(stride) - 1 < kTmaStrideLimit / bytes - 1);
    usable = fits & usable;
  }
  // A buffer with a static offset has an aligned base pointer, unless a
  // `memref.view` shifts the pointer. Other addresses need a run-time check.
  if (ShapedType::isDynamic(offset) ||
      getOffsetBase(buffer) != getBaseBuffer(buffer)) {
    Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, buffer);
    usable =
        ((b(layout.getOffset()) * bytes + base) % kTmaAlignment == 0) & usable;
  }
  return usable;
}
