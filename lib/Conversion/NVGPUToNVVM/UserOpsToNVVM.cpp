//===- UserOpsToNVVM.cpp - Ops that only the user's kernels have ----------===//

#include "Conversion/ToLLVM.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::gemm;

/// Stores a wgmma accumulator element by element. Upstream's pattern places
/// each group of 64 rows correctly only if the accumulator has 128 columns.
static void lowerAccumulatorStore(LLVMBuilder &b, nvgpu::WarpgroupMmaStoreOp op,
                                  nvgpu::WarpgroupMmaStoreOp::Adaptor adaptor) {
  KernelBuilder at(b.getLoc(), b);
  Int thread = at(LLVM::ZExtOp::create(
      b, b.getI64Type(), NVVM::ThreadIdXOp::create(b, b.getI32Type())));
  FragmentLayout layout = kM16N8Layout;
  Int firstRow = thread / kWarpThreads * layout.warpRows;
  firstRow = firstRow + layout.getFirstRow(thread % kWarpThreads);
  Int firstColumn = layout.getFirstColumn(thread);
  ArrayRef<int64_t> shape =
      op.getMatrixD().getType().getFragmented().getShape();
  for (int64_t slab = 0; slab < shape[0] / kWgmmaSizeM; ++slab) {
    for (int64_t i = 0; i < layout.countElements(shape[1]); ++i) {
      Value row = firstRow + (slab * kWgmmaSizeM + layout.getRow(i)),
            column = firstColumn + layout.getColumn(i);
      Value address = LLVM::getStridedElementPtr(
          b, b.getLoc(), b.types, op.getDstMemref().getType(),
          adaptor.getDstMemref(), {row, column});
      LLVM::StoreOp::create(
          b,
          LLVM::ExtractValueOp::create(b, adaptor.getMatrixD(),
                                       ArrayRef<int64_t>{slab, i}),
          address);
    }
  }
}

void gemm::populateUserOpPatterns(RewritePatternSet &patterns,
                                  const LLVMTypeConverter &types) {
  // Upstream's patterns include the calls to libdevice. With benefit 0, they
  // apply only to ops that have no other pattern.
  populateGpuToNVVMConversionPatterns(types, patterns, /*benefit=*/0);

  populateGpuWMMAToNVVMConversionPatterns(types, patterns);

  addLowering<nvgpu::MBarrierGetOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) -> Value {
        return LLVM::PtrToIntOp::create(b, op.getType(),
                                        getBarrier(b, adaptor));
      });
  addLowering<nvgpu::MBarrierTestWaitOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) -> Value {
        return NVVM::MBarrierTestWaitOp::create(
            b, b.getI1Type(), getBarrier(b, adaptor), adaptor.getToken());
      });
  addLowering<nvgpu::MBarrierArriveNoCompleteOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) -> Value {
        Value barrier = getBarrier(b, adaptor);
        return NVVM::MBarrierArriveNocompleteOp::create(
            b, b.getI64Type(), barrier, b.narrow(adaptor.getCount()));
      });
  addLowering<nvgpu::WarpgroupMmaStoreOp>(patterns, types,
                                          lowerAccumulatorStore);
  addLowering<gpu::SubgroupSizeOp>(
      patterns, types,
      [](LLVMBuilder &b, auto, auto) { return b.i64(kWarpThreads); });
  // Tensor maps are passed by value as kernel parameters, so they need no
  // fence.
  addLowering<nvgpu::TmaFenceOp>(patterns, types,
                                 [](LLVMBuilder &, auto, auto) {});
  addLowering<nvgpu::WarpgroupMmaInitAccumulatorOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto) -> Value {
        return LLVM::ZeroOp::create(b, b.types.convertType(op.getType()));
      });
}
