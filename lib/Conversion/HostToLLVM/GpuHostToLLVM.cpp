//===- GpuHostToLLVM.cpp - The GPU dialect's host ops ---------------------===//

#include "Conversion/ToLLVM.h"
#include "mlir/Dialect/MemRef/Utils/MemRefUtils.h"

using namespace mlir;
using namespace mlir::gemm;

/// Appends a dummy async token to `results` if `op` returns one. All work goes
/// to one stream, which already orders it.
static SmallVector<Value> addToken(LLVMBuilder &b, gpu::AsyncOpInterface op,
                                   SmallVector<Value> results = {}) {
  if (op.getAsyncToken())
    results.push_back(b.i32(0));
  return results;
}

static SmallVector<Value> finish(LLVMBuilder &b, RuntimeCalls &runtime,
                                 gpu::AsyncOpInterface op) {
  if (!op.getAsyncToken())
    runtime.call(b, "gemmrtSynchronize", {});
  return addToken(b, op);
}

static Value countElements(LLVMBuilder &b, MemRefDescriptor buffer,
                           int64_t rank) {
  Value count = b.i64(1);
  for (unsigned i = 0; i < rank; ++i)
    count = LLVM::MulOp::create(b, count, buffer.size(b, b.getLoc(), i));
  return count;
}

static Value countBytes(LLVMBuilder &b, Value buffer, MemRefType type) {
  Value count = countElements(b, MemRefDescriptor(buffer), type.getRank());
  return LLVM::MulOp::create(b, count, b.i64(getElementBytes(type)));
}

/// Loads the ranked descriptor behind the unranked descriptor `unranked`, and
/// returns it with a fully dynamic memref type of rank `rank`.
static std::pair<Value, MemRefType> getRanked(LLVMBuilder &b, Value original,
                                              Value unranked, int64_t rank) {
  SmallVector<int64_t> unknown(rank, ShapedType::kDynamic);
  auto type = MemRefType::get(
      unknown, getElementTypeOrSelf(original),
      StridedLayoutAttr::get(b.getContext(), ShapedType::kDynamic, unknown));
  Value address =
      UnrankedMemRefDescriptor(unranked).memRefDescPtr(b, b.getLoc());
  return {LLVM::LoadOp::create(b, b.types.convertType(type), address), type};
}

static Value lowerDescriptor(LLVMBuilder &b, RuntimeCalls &runtime,
                             nvgpu::TmaCreateDescriptorOp op,
                             nvgpu::TmaCreateDescriptorOp::Adaptor adaptor) {
  SmallVector<Value> box = adaptor.getBoxDimensions();
  auto [buffer, type] = getRanked(b, op.getTensor(), adaptor.getTensor(),
                                  static_cast<int64_t>(box.size()));
  return buildTensorMap(b, runtime, op.getType(), type,
                        MemRefDescriptor(buffer), box);
}

LogicalResult gemm::checkGpuHostOp(Operation *op) {
  if (isa<gpu::AllocOp, gpu::MemcpyOp, gpu::MemsetOp>(op)) {
    for (Type type :
         llvm::concat<Type>(op->getOperandTypes(), op->getResultTypes())) {
      auto buffer = dyn_cast<MemRefType>(type);
      if (buffer && (!buffer.getElementType().isIntOrIndexOrFloat() ||
                     !(buffer.getLayout().isIdentity() ||
                       memref::isStaticShapeAndContiguousRowMajor(buffer))))
        return op->emitOpError("needs contiguous buffers of numbers");
    }
  }
  if (auto fill = dyn_cast<gpu::MemsetOp>(op);
      fill && getElementBytes(fill.getDst().getType()) > 4)
    return op->emitOpError("needs elements of at most 32 bits");

  auto map = dyn_cast<nvgpu::TmaCreateDescriptorOp>(op);
  if (!map)
    return success();
  auto cast = map.getTensor().getDefiningOp<memref::CastOp>();
  auto source =
      cast ? dyn_cast<MemRefType>(cast.getSource().getType()) : nullptr;
  if (!source ||
      source.getRank() != static_cast<int64_t>(map.getBoxDimensions().size()))
    return op->emitOpError("needs a cast of a ranked buffer, and one side of "
                           "the box for each dimension");
  if (map.getType().getOob() != nvgpu::TensorMapOOBKind::OOB_ZERO)
    return op->emitOpError("supports only oob = zero");
  return success();
}

void gemm::populateGpuHostPatterns(RewritePatternSet &patterns,
                                   const LLVMTypeConverter &types,
                                   RuntimeCalls &runtime) {
  addLowering<nvgpu::TmaCreateDescriptorOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        return lowerDescriptor(b, runtime, op, adaptor);
      });
  addLowering<gpu::WaitOp>(patterns, types, [&](LLVMBuilder &b, auto op, auto) {
    return finish(b, runtime, op);
  });
  addLowering<gpu::AllocOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        MemRefType type = op.getType();
        SmallVector<Value> sizes =
            buildSizes(b, type, adaptor.getDynamicSizes());
        Value data = runtime.call(
            b, "gemmrtAllocateNow",
            {buildBytes(b, type, sizes), b.i32(op.getHostShared())},
            b.getPointerType());
        return addToken(b, op, {buildDescriptor(b, type, data, sizes, {})});
      });
  addLowering<gpu::DeallocOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        runtime.call(
            b, "gemmrtFreeNow",
            MemRefDescriptor(adaptor.getMemref()).allocatedPtr(b, b.getLoc()));
        return addToken(b, op);
      });
  addLowering<gpu::MemcpyOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        MemRefType to = op.getDst().getType(), from = op.getSrc().getType();
        Value bytes = countBytes(b, adaptor.getSrc(), from),
              room = countBytes(b, adaptor.getDst(), to);
        runtime.require(
            b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, bytes, room),
            "the buffers' sizes disagree");
        runtime.call(b, "gemmrtCopy",
                     {b.getData(adaptor.getDst(), to),
                      b.getData(adaptor.getSrc(), from), bytes});
        return finish(b, runtime, op);
      });
  addLowering<gpu::MemsetOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        MemRefType type = op.getDst().getType();
        Value bits = LLVM::BitcastOp::create(
            b, b.getIntegerType(type.getElementTypeBitWidth()),
            adaptor.getValue());
        runtime.call(b, "gemmrtFill",
                     {b.getData(adaptor.getDst(), type),
                      LLVM::ZExtOp::create(b, b.getI64Type(), bits),
                      b.i32(getElementBytes(type)),
                      countElements(b, MemRefDescriptor(adaptor.getDst()),
                                    type.getRank())});
        return finish(b, runtime, op);
      });

  auto pin = [&](LLVMBuilder &b, auto op, auto adaptor) {
    UnrankedMemRefDescriptor buffer(adaptor.getValue());
    runtime.call(b, "gemmrtPin",
                 {buffer.rank(b, b.getLoc()),
                  buffer.memRefDescPtr(b, b.getLoc()),
                  b.i64(getElementBytes(op.getValue().getType())),
                  b.i32(isa<gpu::HostRegisterOp>(op.getOperation()))});
  };
  addLowering<gpu::HostRegisterOp>(patterns, types, pin);
  addLowering<gpu::HostUnregisterOp>(patterns, types, pin);
}
