//===- TensorMapsToLLVM.cpp - Host code that encodes tensor maps ----------===//

#include "Conversion/ToLLVM.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Runtime/Runtime.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// The base, sizes and strides of a tensor map, outermost dimension first.
struct Extent {
  Extent(LLVMBuilder &b, MemRefType type, MemRefDescriptor buffer)
      : base(b.getData(buffer, type)), elementBytes(getElementBytes(type)) {
    for (unsigned i = 0; i < type.getRank(); ++i) {
      sizes.push_back(buffer.size(b, b.getLoc(), i));
      strides.push_back(buffer.stride(b, b.getLoc(), i));
    }
  }

  /// Encodes a tensor map on the stack by calling the runtime's `function`, and
  /// returns its address. The runtime takes one array of the sizes, the strides
  /// and then each list in `more`, all reversed to put the innermost first.
  Value encode(LLVMBuilder &b, RuntimeCalls &runtime, StringRef function,
               nvgpu::TensorMapDescriptorType type,
               ArrayRef<ArrayRef<Value>> more) const {
    SmallVector<Value> layout(llvm::reverse(sizes));
    llvm::append_range(layout, llvm::reverse(strides));
    for (ArrayRef<Value> list : more)
      llvm::append_range(layout, llvm::reverse(list));
    Value map = reserve(b, b.getI8Type(), kTensorMapBytes, kTensorMapAlignment);
    // NVGPU numbers its swizzles and promotions as the driver does.
    runtime.call(b, function,
                 {map, base, b.i32(roundsToTf32 ? GEMMRT_TF32 : elementBytes),
                  b.i32(static_cast<int64_t>(sizes.size())),
                  spill(b, layout, b.getI64Type()),
                  b.i32(static_cast<int64_t>(type.getSwizzle())),
                  b.i32(static_cast<int64_t>(type.getL2promo()))});
    return map;
  }

  Value base;
  int64_t elementBytes;
  bool roundsToTf32 = false;
  SmallVector<Value> sizes, strides;
};
} // namespace

Value gemm::buildTensorMap(LLVMBuilder &b, RuntimeCalls &runtime,
                           nvgpu::TensorMapDescriptorType mapType,
                           MemRefType type, MemRefDescriptor buffer,
                           ArrayRef<Value> box) {
  return Extent(b, type, buffer)
      .encode(b, runtime, "gemmrtEncodeTensorMap", mapType, box);
}

static Value isEqual(LLVMBuilder &b, Value x, Value y) {
  return LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, x, y);
}

static Value lowerTiledMap(LLVMBuilder &b, RuntimeCalls &runtime,
                           TensorMapOp op, MemRefDescriptor buffer) {
  Extent extent(b, op.getBuffer().getType(), buffer);
  extent.roundsToTf32 = op->hasAttr(kRoundsToTf32AttrName);
  SmallVector<Value> box = buildSizes(b, op.getType().getTensor(), {});
  Value zero = b.i64(0), one = b.i64(1);
  if (op.getLast()) {
    Value lastRow = LLVM::SubOp::create(b, extent.sizes.end()[-2], one);
    box.end()[-2] = LLVM::AddOp::create(
        b, LLVM::URemOp::create(b, lastRow, box.end()[-2]), one);
  }
  if (op.getRagged()) {
    // A buffer with one row may have any row stride, but a ragged map adds rows
    // and so needs a stride that TMA accepts.
    Value &rows = extent.sizes.end()[-2], &stride = extent.strides.end()[-2],
          height = box.end()[-2];
    stride = LLVM::SelectOp::create(b, isEqual(b, rows, one),
                                    b.i64(TileLayout::kChunkBytes), stride);
    Value back = LLVM::MulOp::create(b, LLVM::MulOp::create(b, height, stride),
                                     b.i64(-extent.elementBytes));
    extent.base = b.advance(extent.base, b.getI8Type(), back);
    rows = LLVM::SelectOp::create(b, isEqual(b, rows, zero), zero,
                                  LLVM::AddOp::create(b, rows, one));
    extent.sizes.insert(extent.sizes.end() - 1, height);
    extent.strides.insert(extent.strides.end() - 1, Value(stride));
  }
  return extent.encode(b, runtime, "gemmrtEncodeTensorMap", op.getType(),
                       ArrayRef(box));
}

static Value lowerIm2colMap(LLVMBuilder &b, RuntimeCalls &runtime,
                            Im2colMapOp op, Im2colMapOp::Adaptor adaptor) {
  Extent extent(b, op.getBuffer().getType(),
                MemRefDescriptor(adaptor.getBuffer()));
  extent.roundsToTf32 = op->hasAttr(kRoundsToTf32AttrName);
  if (extent.sizes.size() == op.getOutputs().size() + 3) {
    Value batch = LLVM::MulOp::create(b, extent.sizes[1], extent.strides[1]);
    runtime.require(
        b,
        LLVM::OrOp::create(b, isEqual(b, extent.sizes[0], b.i64(1)),
                           isEqual(b, extent.strides[0], batch)),
        "the groups of an image must follow each other; apply repack_operands");
    extent.sizes[1] = LLVM::MulOp::create(b, extent.sizes[0], extent.sizes[1]);
    extent.sizes.erase(extent.sizes.begin());
    extent.strides.erase(extent.strides.begin());
  }
  auto spell = [&](ArrayRef<int64_t> numbers) {
    return llvm::map_to_vector(numbers,
                               [&](int64_t number) { return b.i64(number); });
  };
  return extent.encode(b, runtime, "gemmrtEncodeIm2colMap", op.getType(),
                       {spell(op.getType().getTensor().getShape()),
                        llvm::to_vector(adaptor.getOutputs()),
                        spell(op.getStrides()), spell(op.getLow())});
}

void gemm::populateTensorMapPatterns(RewritePatternSet &patterns,
                                     const LLVMTypeConverter &types,
                                     RuntimeCalls &runtime) {
  addLowering<TensorMapOp>(
      patterns, types, [&](LLVMBuilder &b, auto op, auto adaptor) {
        return lowerTiledMap(b, runtime, op,
                             MemRefDescriptor(adaptor.getBuffer()));
      });
  addLowering<Im2colMapOp>(patterns, types,
                           [&](LLVMBuilder &b, auto op, auto adaptor) {
                             return lowerIm2colMap(b, runtime, op, adaptor);
                           });
}
