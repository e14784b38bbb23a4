//===- TensorMemoryToNVVM.cpp - The patterns for tcgen05 ------------------===//

#include "Conversion/ToLLVM.h"
#include "gemm/IR/ScaleLayout.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr unsigned kTensorSpace = 6;

static Value toPointer(LLVMBuilder &b, Value address) {
  return LLVM::IntToPtrOp::create(b, b.getPointerType(kTensorSpace), address);
}

template <typename OpT>
static NVVM::CTAGroupKind getGroup(OpT op) {
  return op.getPaired() ? NVVM::CTAGroupKind::CTA_2 : NVVM::CTAGroupKind::CTA_1;
}

/// The number of an operand's type among the types of its kind of MMA.
static int64_t encodeType(Type type) {
  if (type.isF32())
    return 2;
  // A signless byte is either an s8 or a pair of e2m1.
  return isa<BFloat16Type, Float8E5M2Type>(type) || type.isSignlessInteger();
}

/// See "Instruction descriptor" in the PTX manual.
static int64_t encodeInstruction(Tcgen05MmaOp op) {
  int64_t rows = op.getShape()[0] * (op.getPaired() ? 2 : 1);
  int64_t bits =
      encodeType(op.getAType()) << 7 | encodeType(op.getBType()) << 10 |
      int64_t{!op.getAKMajor()} << 15 | int64_t{!op.getBKMajor()} << 16 |
      op.getShape()[1] / 8 << 17 | rows / 16 << 24;
  if (std::optional<Type> scale = op.getScaleType())
    return bits | op.getFirstScale() << 4 |
           int64_t{isa<Float8E8M0FNUType>(*scale)} << 23 |
           op.getFirstScale() << 29;
  return bits | (op.getAType().isInteger() ? 2 : 1) << 4;
}

static void lowerMma(LLVMBuilder &b, Tcgen05MmaOp op,
                     AdaptorOf<Tcgen05MmaOp> adaptor) {
  using namespace NVVM;
  constexpr auto kDiscard = Tcgen05MMACollectorOp::DISCARD;
  Value sums = toPointer(b, adaptor.getAddress()),
        instruction = b.i32(encodeInstruction(op));
  Type type = op.getAType();
  if (std::optional<Type> scale = op.getScaleType()) {
    int64_t scales = countInstructionScales(type, *scale);
    Value ofA = toPointer(b, adaptor.getScales()[0]),
          ofB = toPointer(b, adaptor.getScales()[1]);
    Tcgen05MMABlockScaleOp::create(b,
                                   scales == 1   ? MMABlockScaleKind::MXF8F6F4
                                   : scales == 2 ? MMABlockScaleKind::MXF4
                                                 : MMABlockScaleKind::MXF4NVF4,
                                   getGroup(op),
                                   scales == 4 ? Tcgen05MMABlockScale::BLOCK16
                                               : Tcgen05MMABlockScale::BLOCK32,
                                   kDiscard, sums, adaptor.getA(),
                                   adaptor.getB(), instruction,
                                   adaptor.getAdds(), ofA, ofB);
    return;
  }
  Tcgen05MMAOp::create(b,
                       type.isInteger() ? Tcgen05MMAKind::I8
                       : isFloat8(type) ? Tcgen05MMAKind::F8F6F4
                       : type.isF32()   ? Tcgen05MMAKind::TF32
                                        : Tcgen05MMAKind::F16,
                       getGroup(op), kDiscard, /*aShift=*/false, sums,
                       adaptor.getA(), adaptor.getB(), instruction,
                       adaptor.getAdds(), /*scaleInputD=*/nullptr,
                       /*disableOutputLane=*/nullptr);
}

static Value lowerLoad(LLVMBuilder &b, TensorLoadOp op,
                       AdaptorOf<TensorLoadOp> adaptor) {
  Value words = NVVM::Tcgen05LdOp::create(
      b, op.getType().clone(b.getI32Type()), /*pack=*/false,
      NVVM::Tcgen05LdStShape::SHAPE_16X256B, toPointer(b, adaptor.getAddress()),
      /*offset=*/nullptr);
  NVVM::Tcgen05WaitOp::create(b, NVVM::Tcgen05WaitKind::LOAD);
  return LLVM::BitcastOp::create(b, op.getType(), words);
}

void gemm::populateTensorMemoryPatterns(RewritePatternSet &patterns,
                                        const LLVMTypeConverter &types) {
  using namespace NVVM;
  addLowering<Tcgen05MmaOp>(patterns, types, lowerMma);
  addLowering<TensorLoadOp>(patterns, types, lowerLoad);
  addLowering<TensorAllocOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) {
        Value word = b.getData(adaptor.getAddress(), op.getAddress().getType());
        Tcgen05AllocOp::create(b, word, b.i32(op.getColumns()), getGroup(op));
        Tcgen05RelinquishAllocPermitOp::create(b, getGroup(op));
      });
  addLowering<TensorFreeOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) {
        Value start = toPointer(b, adaptor.getAddress());
        Tcgen05DeallocOp::create(b, start, b.i32(op.getColumns()),
                                 getGroup(op));
      });
  addLowering<TensorReleaseOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    Tcgen05FenceOp::create(b, Tcgen05FenceKind::BEFORE_THREAD_SYNC);
  });
  addLowering<TensorAcquireOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    Tcgen05FenceOp::create(b, Tcgen05FenceKind::AFTER_THREAD_SYNC);
  });
  addLowering<TensorCopyOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) {
        Tcgen05CpOp::create(b, Tcgen05CpShape::SHAPE_32x128b, getGroup(op),
                            Tcgen05CpMulticast::WARPX4, /*srcFormat=*/nullptr,
                            toPointer(b, adaptor.getAddress()),
                            adaptor.getSource());
      });
  addLowering<gemm::Tcgen05CommitOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) {
        NVVM::Tcgen05CommitOp::create(b, getBarrier(b, adaptor),
                                      adaptor.getMask(), getGroup(op));
      });
}
