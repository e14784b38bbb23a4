//===- MmaToNVVM.cpp - The patterns for the tensor cores ------------------===//

#include "Conversion/ToLLVM.h"
#include "gemm/IR/ScaleLayout.h"
#include "gemm/Support/Markers.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

static Value lowerWgmmaDescriptor(LLVMBuilder &b, WgmmaDescriptorOp op,
                                  AdaptorOf<WgmmaDescriptorOp> adaptor) {
  // The descriptor holds the address and both offsets as 14-bit fields, in
  // units of 16 bytes.
  uint64_t swizzle = op.getSpan() == 16 ? 0 : 8 - llvm::Log2_64(op.getSpan());
  uint64_t fields =
      swizzle << 62 | op.getStride() / 16 << 32 | op.getLeading() / 16 << 16;
  Value address = LLVM::PtrToIntOp::create(
      b, b.getI32Type(),
      b.getByte(op.getBytes(), adaptor.getBytes(), adaptor.getOffset()));
  Value inBlock = LLVM::AndOp::create(b, address, b.i32(0x3ffff));
  Value start = LLVM::ZExtOp::create(
      b, b.getI64Type(), LLVM::LShrOp::create(b, inBlock, b.i32(4)));
  return LLVM::OrOp::create(b, start, b.i64(static_cast<int64_t>(fields)));
}

static NVVM::WGMMATypes getWgmmaType(Type type) {
  using NVVM::WGMMATypes;
  return llvm::TypeSwitch<Type, WGMMATypes>(type)
      .Case([](Float16Type) { return WGMMATypes::f16; })
      .Case([](BFloat16Type) { return WGMMATypes::bf16; })
      .Case([](Float32Type) { return WGMMATypes::tf32; })
      .Case([](Float8E4M3FNType) { return WGMMATypes::e4m3; })
      .Case([](Float8E5M2Type) { return WGMMATypes::e5m2; })
      .Default(type.isUnsignedInteger() ? WGMMATypes::u8 : WGMMATypes::s8);
}

static Value lowerWgmma(LLVMBuilder &b, WgmmaOp op,
                        AdaptorOf<WgmmaOp> adaptor) {
  using namespace NVVM;
  Value sums = adaptor.getAcc();
  // With scale-d = 0, wgmma ignores the old accumulator, so the registers need
  // not be cleared.
  bool startsAtZero = op.getAcc().getDefiningOp<FragmentZeroOp>() != nullptr;
  if (startsAtZero)
    sums = LLVM::UndefOp::create(b, sums.getType());
  Type operand = op.getAType();
  WGMMATypes type = getWgmmaType(operand);
  auto k = static_cast<int>(256 / operand.getIntOrFloatBitWidth());
  auto n = static_cast<int>(2 * op.getType().getSize());
  return WgmmaMmaAsyncOp::create(
      b, sums.getType(), sums, adaptor.getA(), adaptor.getB(),
      MMAShapeAttr::get(b.getContext(), 64, n, k), type,
      getWgmmaType(op.getBType()),
      operand.isInteger() ? WGMMATypes::s32 : WGMMATypes::f32,
      startsAtZero ? WGMMAScaleOut::zero : WGMMAScaleOut::one,
      WGMMAScaleIn::one, WGMMAScaleIn::one,
      op.getAKMajor() ? MMALayout::row : MMALayout::col,
      op.getBKMajor() ? MMALayout::col : MMALayout::row, /*satfinite=*/nullptr);
}

static Value lowerExtract(LLVMBuilder &b, FragmentExtractOp op,
                          AdaptorOf<FragmentExtractOp> adaptor) {
  Value values = LLVM::PoisonOp::create(b, op.getType());
  for (int64_t i = 0; i < op.getType().getNumElements(); ++i) {
    Value sum = LLVM::ExtractValueOp::create(b, adaptor.getFragment(),
                                             op.getOffset() + i);
    values = LLVM::InsertElementOp::create(b, values, sum, b.i32(i));
  }
  return values;
}

static Value lowerWrite(LLVMBuilder &b, FragmentWriteOp op,
                        AdaptorOf<FragmentWriteOp> adaptor) {
  Value fragment = adaptor.getFragment();
  for (int64_t i = 0; i < op.getType().getSize(); ++i) {
    Value sum =
        LLVM::ExtractElementOp::create(b, adaptor.getValues(), b.i32(i));
    fragment = LLVM::InsertValueOp::create(b, fragment, sum, i);
  }
  return fragment;
}

using Registers = ArrayRef<Value>;

/// Unpacks the converted 2-D vectors of an m16n8 MMA into registers, calls
/// `build` with the type of the result and with those of A, B and the sums, and
/// packs its result.
static Value buildOnRegisters(
    LLVMBuilder &b, Value left, Value right, Value accumulator,
    function_ref<Value(Type, Registers, Registers, Registers)> build) {
  auto unpack = [&](Value matrix) {
    SmallVector<Value> words;
    for (int64_t i : llvm::seq<int64_t>(
             cast<LLVM::LLVMArrayType>(matrix.getType()).getNumElements()))
      words.push_back(LLVM::BitcastOp::create(
          b, b.getI32Type(),
          Value(LLVM::ExtractValueOp::create(b, matrix, i))));
    return words;
  };
  SmallVector<Value> sums;
  for (int64_t i = 0; i < 4; ++i)
    sums.push_back(LLVM::ExtractElementOp::create(
        b, LLVM::ExtractValueOp::create(b, accumulator, i / 2), b.i32(i % 2)));
  SmallVector<Value> ofA = unpack(left), ofB = unpack(right);
  Value mma =
      build(LLVM::LLVMStructType::getLiteral(
                b.getContext(), SmallVector<Type>(4, sums[0].getType())),
            ofA, ofB, sums);
  for (int64_t i = 0; i < 4; ++i) {
    Value row = LLVM::ExtractValueOp::create(b, accumulator, i / 2),
          sum = LLVM::ExtractValueOp::create(b, mma, i);
    row = LLVM::InsertElementOp::create(b, row, sum, b.i32(i % 2));
    accumulator = LLVM::InsertValueOp::create(b, accumulator, row, i / 2);
  }
  return accumulator;
}

/// `nvvm.mma.sync` rejects fp8, so this calls LLVM's intrinsic.
static Value lowerFloat8Mma(LLVMBuilder &b, Float8MmaOp op,
                            AdaptorOf<Float8MmaOp> adaptor) {
  auto getName = [](Value operand) {
    return stringifyEnum(getWgmmaType(getElementTypeOrSelf(operand)));
  };
  StringAttr name = b.getStringAttr(kFloat8MmaPrefix + getName(op.getA()) +
                                    "." + getName(op.getB()) + ".f32");
  return buildOnRegisters(
      b, adaptor.getA(), adaptor.getB(), adaptor.getAcc(),
      [&](Type type, Registers left, Registers right, Registers sums) {
        auto all = llvm::to_vector_of<Value>(
            llvm::concat<const Value>(left, right, sums));
        return LLVM::CallIntrinsicOp::create(b, type, name, all).getResult(0);
      });
}

static Value lowerScaledMma(LLVMBuilder &b, ScaledMmaOp op,
                            AdaptorOf<ScaledMmaOp> adaptor) {
  using namespace NVVM;
  auto getType = [&](Value operand) {
    Type type = getElementTypeOrSelf(operand);
    return b.getAttr<MMATypesAttr>(type.isInteger() ? MMATypes::e2m1
                                   : isa<Float8E5M2Type>(type)
                                       ? MMATypes::e5m2
                                       : MMATypes::e4m3);
  };
  int64_t scales = countInstructionScales(getElementTypeOrSelf(op.getA()),
                                          op.getScaleType());
  return buildOnRegisters(
      b, adaptor.getA(), adaptor.getB(), adaptor.getAcc(),
      [&](Type type, Registers left, Registers right, Registers sums) -> Value {
        Value zero = b.constant(b.getI16Type(), 0);
        return MmaBlockScaleOp::create(
            b, type,
            MMAShapeAttr::get(b.getContext(), 16, 8, scales == 1 ? 32 : 64),
            getType(op.getA()), getType(op.getB()),
            scales == 1   ? ScaleVecSize::X1
            : scales == 2 ? ScaleVecSize::X2
                          : ScaleVecSize::X4,
            scales == 4 ? BlockScaleFormat::UE4M3 : BlockScaleFormat::UE8M0,
            scales == 1 ? MMABlockScaleKind::MXF8F6F4
                        : MMABlockScaleKind::MXF4NVF4,
            left, right, sums, adaptor.getAScales(), zero, zero,
            adaptor.getBScales(), zero, zero);
      });
}

namespace {
/// Lowers `nvgpu.mma.sync` on bf16 or unsigned bytes, which upstream's pattern
/// does not support.
struct OtherMmaSync : ConvertOpToLLVMPattern<nvgpu::MmaSyncOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(nvgpu::MmaSyncOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Type operand = getElementTypeOrSelf(op.getMatrixA()),
         sumType = getElementTypeOrSelf(op.getMatrixC());
    if (!(operand.isBF16() && sumType.isF32()) &&
        !(operand.isInteger(8) && op->hasAttr(kUnsignedAttrName)))
      return failure();
    auto getPtxType = [&](unsigned position) {
      return operand.isBF16()                   ? NVVM::MMATypes::bf16
             : hasUnsignedOperand(op, position) ? NVVM::MMATypes::u8
                                                : NVVM::MMATypes::s8;
    };
    LLVMBuilder b(op.getLoc(), rewriter, *getTypeConverter());
    auto build = [&](Type type, Registers left, Registers right,
                     Registers sums) -> Value {
      return NVVM::MmaOp::create(
          b, type, left, right, sums, op.getMmaShapeAsArray(),
          /*b1Op=*/std::nullopt,
          operand.isBF16() ? std::nullopt
                           : std::optional(NVVM::MMAIntOverflow::wrapped),
          std::array{getPtxType(0), getPtxType(1)},
          std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
    };
    rewriter.replaceOp(op, buildOnRegisters(b, adaptor.getMatrixA(),
                                            adaptor.getMatrixB(),
                                            adaptor.getMatrixC(), build));
    return success();
  }
};
} // namespace

void gemm::populateMmaPatterns(RewritePatternSet &patterns,
                               const LLVMTypeConverter &types) {
  patterns.add<OtherMmaSync>(types, /*benefit=*/2);
  addLowering<Float8MmaOp>(patterns, types, lowerFloat8Mma);
  addLowering<ScaledMmaOp>(patterns, types, lowerScaledMma);
  addLowering<WgmmaDescriptorOp>(patterns, types, lowerWgmmaDescriptor);
  addLowering<WgmmaRegistersOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) -> Value {
        Operation *module = op->template getParentOfType<gpu::GPUModuleOp>();
        if (!SymbolTable::lookupSymbolIn(module, kRegistersMarker)) {
          OpBuilder::InsertionGuard guard(b);
          b.setInsertionPointToStart(&module->getRegion(0).front());
          LLVM::LLVMFuncOp::create(
              b, kRegistersMarker,
              LLVM::LLVMFunctionType::get(
                  b.getI64Type(), SmallVector<Type>(4, b.getI32Type())));
        }
        return LLVM::CallOp::create(b, b.getI64Type(), kRegistersMarker,
                                    b.toRegisters(adaptor.getValues()))
            .getResult();
      });
  addLowering<WgmmaOp>(patterns, types, lowerWgmma);
  addLowering<FragmentExtractOp>(patterns, types, lowerExtract);
  addLowering<FragmentWriteOp>(patterns, types, lowerWrite);
  addLowering<FragmentZeroOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto) -> Value {
        return LLVM::ZeroOp::create(b, b.types.convertType(op.getType()));
      });
  addLowering<WgmmaFenceOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::WgmmaFenceAlignedOp::create(b);
  });
  addLowering<WgmmaCommitOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::WgmmaGroupSyncAlignedOp::create(b);
  });
  addLowering<WgmmaWaitOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) {
        NVVM::WgmmaWaitGroupSyncOp::create(b, op.getPending());
        return adaptor.getFragments();
      });
}
