//===- LowerExpansions.cpp - Reshapes with several dynamic sizes ----------===//

#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWEREXPANSIONS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static void lowerExpansion(memref::ExpandShapeOp op) {
  KernelBuilder b(op);
  auto layout = memref::ExtractStridedMetadataOp::create(b, op.getSrc());
  auto [knownStrides, knownOffset] = op.getType().getStridesAndOffset();
  auto either = [&](int64_t known, Value value) {
    return ShapedType::isStatic(known) ? OpFoldResult(b.getIndexAttr(known))
                                       : value;
  };
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), b);
  SmallVector<OpFoldResult> strides(sizes.size());
  for (auto [group, innermost] :
       llvm::zip(op.getReassociationIndices(), layout.getStrides())) {
    Int stride = b(innermost);
    for (int64_t i : llvm::reverse(group)) {
      Value size = getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[i]);
      sizes[i] = either(op.getType().getDimSize(i), size);
      strides[i] = either(knownStrides[i], stride);
      stride = stride * size;
    }
  }
  op.replaceAllUsesWith(Value(memref::ReinterpretCastOp::create(
      b, op.getType(), op.getSrc(), either(knownOffset, layout.getOffset()),
      sizes, strides)));
  op.erase();
}

namespace {
struct LowerExpansions : gemm::impl::GemmLowerExpansionsBase<LowerExpansions> {
  void runOnOperation() override {
    for (memref::ExpandShapeOp op :
         collect<memref::ExpandShapeOp>(getOperation()))
      if (op.getType().getNumDynamicDims() > 1)
        lowerExpansion(op);
  }
};
} // namespace
