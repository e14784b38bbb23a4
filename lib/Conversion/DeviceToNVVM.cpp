//===- DeviceToNVVM.cpp - NVGPU-level instructions become NVVM ops --------===//
//
// The nvgpu ops have patterns here because upstream's are unsafe for us. They
// use NVVM ops that become inline assembly with no memory clobber, so LLVM may
// move a load from shared memory ahead of the wait that guards it.
//
//===----------------------------------------------------------------------===//

#include "ToLLVM.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr unsigned kClusterSpace = 7;
constexpr int64_t kAllLanes = -1;

template <typename OpT>
using AdaptorOf = typename OpT::Adaptor;

/// Runs `body`, under `predicate` if there is one.
static void buildPredicated(LLVMBuilder &b, Value predicate,
                            function_ref<void()> body) {
  if (predicate)
    b.setInsertionPoint(scf::IfOp::create(b, predicate, false).thenYield());
  body();
}

static Value getByte(LLVMBuilder &b, Value original, Value descriptor,
                     Value offset) {
  return b.advance(b.getData(descriptor, cast<MemRefType>(original.getType())),
                   b.getI8Type(), offset);
}

//===----------------------------------------------------------------------===//
// Threads and shared memory
//===----------------------------------------------------------------------===//

template <typename OpT, typename X, typename Y, typename Z>
static Value lowerIndex(LLVMBuilder &b, OpT op, AdaptorOf<OpT>) {
  Type i32 = b.getI32Type();
  Value index =
      op.getDimension() == gpu::Dimension::x   ? Value(X::create(b, i32))
      : op.getDimension() == gpu::Dimension::y ? Value(Y::create(b, i32))
                                               : Value(Z::create(b, i32));
  return LLVM::ZExtOp::create(b, b.getI64Type(), index);
}

/// The shuffle tells ptxas that the number is the same in the whole warp, so
/// that what follows from it can stay in uniform registers.
static Value lowerWarpId(LLVMBuilder &b, gpu::SubgroupIdOp,
                         AdaptorOf<gpu::SubgroupIdOp>) {
  Value thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
  Value warp = LLVM::UDivOp::create(b, thread, b.i32(kWarpThreads));
  Value lanes = b.i32(kAllLanes), first = b.i32(0);
  Value uniform = NVVM::ShflOp::create(b, b.getI32Type(), lanes, warp, first,
                                       b.i32(kWarpThreads - 1),
                                       NVVM::ShflKind::idx, nullptr);
  return LLVM::ZExtOp::create(b, b.getI64Type(), uniform);
}

static Value getAllocation(LLVMBuilder &b, Operation *op) {
  auto offset = op->getAttrOfType<IntegerAttr>(kSharedOffsetAttrName);
  Value base = LLVM::AddressOfOp::create(b, b.getPointerType(kSharedSpace),
                                         kSharedSymbol);
  return b.advance(base, b.getI8Type(), static_cast<int32_t>(offset.getInt()));
}

static void addThreadPatterns(RewritePatternSet &patterns,
                              const LLVMTypeConverter &types) {
  using namespace NVVM;
  addLowering<gpu::ThreadIdOp>(
      patterns, types,
      lowerIndex<gpu::ThreadIdOp, ThreadIdXOp, ThreadIdYOp, ThreadIdZOp>);
  addLowering<gpu::BlockIdOp>(
      patterns, types,
      lowerIndex<gpu::BlockIdOp, BlockIdXOp, BlockIdYOp, BlockIdZOp>);
  addLowering<gpu::GridDimOp>(
      patterns, types,
      lowerIndex<gpu::GridDimOp, GridDimXOp, GridDimYOp, GridDimZOp>);
  addLowering<gpu::SubgroupIdOp>(patterns, types, lowerWarpId);
  // A call that printed the message would make ptxas serialise the MMAs.
  addLowering<cf::AssertOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) {
        Value fails = LLVM::XOrOp::create(b, adaptor.getArg(),
                                          b.constant(b.getI1Type(), -1));
        buildPredicated(b, fails, [&] { LLVM::Trap::create(b); });
      });
  addLowering<ElectOp>(patterns, types,
                       [](LLVMBuilder &b, auto, auto) -> Value {
                         return ElectSyncOp::create(b, b.getI1Type(), Value());
                       });
  addLowering<SetRegistersOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto) {
        SetMaxRegisterOp::create(b, op.getTo(),
                                 op.getTo() < op.getFrom()
                                     ? SetMaxRegisterAction::decrease
                                     : SetMaxRegisterAction::increase);
      });
  addLowering<memref::AllocOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto) -> Value {
        return MemRefDescriptor::fromStaticShape(
            b, b.getLoc(), b.types, op.getType(), getAllocation(b, op));
      });
}

//===----------------------------------------------------------------------===//
// Barriers and fences
//===----------------------------------------------------------------------===//

template <typename Adaptor>
static Value getBarrier(LLVMBuilder &b, Adaptor adaptor) {
  return b.advance(adaptor.getBarriers(), b.getI64Type(), adaptor.getMbarId());
}

static void lowerWait(LLVMBuilder &b, nvgpu::MBarrierTryWaitParityOp,
                      AdaptorOf<nvgpu::MBarrierTryWaitParityOp> adaptor) {
  Value barrier = getBarrier(b, adaptor);
  Value parity =
      LLVM::ZExtOp::create(b, b.getI32Type(), adaptor.getPhaseParity());
  Value yes = b.constant(b.getI1Type(), -1);
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &test, Location loc, ValueRange) {
        Value done = NVVM::MBarrierTryWaitOp::create(
            test, loc, test.getI1Type(), barrier, parity, Value());
        Value again = LLVM::XOrOp::create(test, loc, done, yes);
        scf::ConditionOp::create(test, loc, again, ValueRange());
      },
      [](OpBuilder &body, Location loc, ValueRange) {
        scf::YieldOp::create(body, loc);
      });
}

/// The arrival keeps the default scope. A release has no writes to publish,
/// and the cluster scope's fence would cost a quarter of the kernel's speed.
static void lowerRemoteArrive(LLVMBuilder &b, RemoteArriveOp,
                              AdaptorOf<RemoteArriveOp> adaptor) {
  Value local =
      b.advance(adaptor.getBarriers(), b.getI64Type(), adaptor.getIndex());
  Value remote = NVVM::MapaOp::create(b, b.getPointerType(kClusterSpace), local,
                                      b.narrow(adaptor.getRank()));
  NVVM::MBarrierArriveOp::create(b, Type(), remote, Value());
}

static void addBarrierPatterns(RewritePatternSet &patterns,
                               const LLVMTypeConverter &types) {
  addLowering<nvgpu::MBarrierCreateOp>(
      patterns, types,
      [](LLVMBuilder &b, auto op, auto) { return getAllocation(b, op); });
  addLowering<nvgpu::MBarrierInitOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) {
        buildPredicated(b, adaptor.getPredicate(), [&] {
          Value barrier = getBarrier(b, adaptor);
          NVVM::MBarrierInitOp::create(b, barrier, b.narrow(adaptor.getCount()),
                                       Value());
        });
      });
  addLowering<nvgpu::MBarrierArriveOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) -> Value {
        return NVVM::MBarrierArriveOp::create(b, b.getI64Type(),
                                              getBarrier(b, adaptor), Value())
            .getRes();
      });
  addLowering<nvgpu::MBarrierArriveExpectTxOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) {
        buildPredicated(b, adaptor.getPredicate(), [&] {
          Value barrier = getBarrier(b, adaptor);
          NVVM::MBarrierArriveExpectTxOp::create(
              b, Type(), barrier, b.narrow(adaptor.getTxcount()),
              NVVM::MemScopeKind::CTA, /*relaxed=*/false, Value());
        });
      });
  addLowering<nvgpu::MBarrierTryWaitParityOp>(patterns, types, lowerWait);
  addLowering<ArriveAfterCopiesOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) {
        NVVM::CpAsyncMBarrierArriveOp::create(b, getBarrier(b, adaptor),
                                              /*noinc=*/true);
      });
  addLowering<RemoteArriveOp>(patterns, types, lowerRemoteArrive);

  addLowering<gpu::BarrierOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::Barrier0Op::create(b);
  });
  addLowering<WarpBarrierOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::SyncWarpOp::create(b, b.i32(kAllLanes));
  });
  addLowering<ClusterBarrierOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto) {
        if (op.getOrdered())
          NVVM::ClusterArriveOp::create(b, UnitAttr());
        else
          NVVM::ClusterArriveRelaxedOp::create(b, UnitAttr());
        NVVM::ClusterWaitOp::create(b, UnitAttr());
      });
  addLowering<DependencyWaitOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto) {
        NVVM::GriddepcontrolOp::create(b, NVVM::GridDepActionKind::wait);
      });
  addLowering<DependencySignalOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto) {
        NVVM::GriddepcontrolOp::create(
            b, NVVM::GridDepActionKind::launch_dependents);
      });
  addLowering<FenceInitOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::FenceMbarrierInitOp::create(b);
  });
  addLowering<FenceProxyOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::FenceProxyOp::create(
        b, NVVM::ProxyKind::async_shared,
        NVVM::SharedSpaceAttr::get(b.getContext(),
                                   NVVM::SharedSpace::shared_cta));
  });
}

//===----------------------------------------------------------------------===//
// TMA and stmatrix
//===----------------------------------------------------------------------===//

static SmallVector<Value> narrowAll(LLVMBuilder &b, ValueRange indices) {
  return llvm::map_to_vector(indices,
                             [&](Value index) { return b.narrow(index); });
}

/// What `createpolicy.fractional` gives for all of an access.
static Value getCachePolicy(LLVMBuilder &b, Operation *op) {
  auto hint = op->getAttrOfType<EvictionAttr>(kEvictionAttrName);
  if (!hint)
    return nullptr;
  return b.i64(int64_t(hint.getValue() == Eviction::First ? 0x12f : 0x14f)
               << 52);
}

/// `Adaptor` is that of a load in either mode.
template <typename Adaptor>
static void buildTmaLoad(LLVMBuilder &b, Operation *op, Adaptor adaptor,
                         Value to, Value map, ValueRange offsets, Value mask) {
  // A block's own address is valid in the cluster's space. A cast would go
  // through a generic address, which reads a special register each time.
  Value address = LLVM::PtrToIntOp::create(b, b.getI32Type(), to);
  Value tile =
      LLVM::IntToPtrOp::create(b, b.getPointerType(kClusterSpace), address);
  Value barrier = getBarrier(b, adaptor);
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, tile, map, narrowAll(b, adaptor.getCoordinates()), barrier, offsets,
      mask, getCachePolicy(b, op),
      offsets.empty() ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
      /*isCTAOnly=*/false, /*group=*/nullptr, /*predicate=*/Value());
}

static void lowerTmaLoad(LLVMBuilder &b, nvgpu::TmaAsyncLoadOp op,
                         AdaptorOf<nvgpu::TmaAsyncLoadOp> adaptor) {
  buildPredicated(b, adaptor.getPredicate(), [&] {
    buildTmaLoad(
        b, op, adaptor, b.getData(adaptor.getDst(), op.getDst().getType()),
        adaptor.getTensorMapDescriptor(), {}, adaptor.getMulticastMask());
  });
}

static void lowerIm2colLoad(LLVMBuilder &b, Im2colLoadOp op,
                            AdaptorOf<Im2colLoadOp> adaptor) {
  buildTmaLoad(b, op, adaptor,
               b.getData(adaptor.getBox(), op.getBox().getType()),
               adaptor.getMap(), adaptor.getOffsets(), adaptor.getMask());
}

static void lowerTmaStore(LLVMBuilder &b, nvgpu::TmaAsyncStoreOp op,
                          AdaptorOf<nvgpu::TmaAsyncStoreOp> adaptor) {
  buildPredicated(b, adaptor.getPredicate(), [&] {
    Value tile = b.getData(adaptor.getSrc(), op.getSrc().getType());
    NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
        b, adaptor.getTensorMapDescriptor(), tile,
        narrowAll(b, adaptor.getCoordinates()), /*l2CacheHint=*/Value(),
        NVVM::TMAStoreMode::TILE, /*predicate=*/Value());
  });
}

static void lowerStMatrix(LLVMBuilder &b, StMatrixOp op,
                          AdaptorOf<StMatrixOp> adaptor) {
  int64_t matrices = op.getValues().getType().getNumElements() / 2;
  Value words = LLVM::BitcastOp::create(
      b, VectorType::get(matrices, b.getI32Type()), adaptor.getValues());
  SmallVector<Value> registers;
  for (int64_t i = 0; i < matrices; ++i)
    registers.push_back(LLVM::ExtractElementOp::create(b, words, b.i32(i)));
  NVVM::StMatrixOp::create(
      b, getByte(b, op.getBytes(), adaptor.getBytes(), adaptor.getOffset()),
      registers, NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
      NVVM::LdStMatrixEltType::B16);
}

static void addCopyPatterns(RewritePatternSet &patterns,
                            const LLVMTypeConverter &types) {
  addLowering<nvgpu::TmaAsyncLoadOp>(patterns, types, lowerTmaLoad);
  addLowering<Im2colLoadOp>(patterns, types, lowerIm2colLoad);
  addLowering<nvgpu::TmaAsyncStoreOp>(patterns, types, lowerTmaStore);
  addLowering<StMatrixOp>(patterns, types, lowerStMatrix);
  addLowering<nvgpu::TmaPrefetchOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) {
        buildPredicated(b, adaptor.getPredicate(), [&] {
          NVVM::PrefetchOp::create(b, nullptr, nullptr,
                                   adaptor.getTensorMapDescriptor(), Value(),
                                   /*tensormap=*/true);
        });
      });
  addLowering<TmaPrefetchOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto adaptor) {
        NVVM::CpAsyncBulkTensorPrefetchOp::create(
            b, adaptor.getMap(), narrowAll(b, adaptor.getCoordinates()),
            /*im2colOffsets=*/ValueRange(), NVVM::TMALoadMode::TILE,
            /*l2CacheHint=*/Value());
      });
  addLowering<RemoteLoadOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) -> Value {
        Value local =
            getByte(b, op.getBytes(), adaptor.getBytes(), adaptor.getOffset());
        Value remote = NVVM::MapaOp::create(b, b.getPointerType(kClusterSpace),
                                            local, b.narrow(adaptor.getRank()));
        return LLVM::LoadOp::create(b, op.getType(), remote);
      });
  addLowering<TmaCommitOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::CpAsyncBulkCommitGroupOp::create(b);
  });
  addLowering<TmaWaitOp>(patterns, types, [](LLVMBuilder &b, auto op, auto) {
    NVVM::CpAsyncBulkWaitGroupOp::create(b, op.getPending(),
                                         /*read=*/b.getUnitAttr());
  });
}

//===----------------------------------------------------------------------===//
// wgmma
//===----------------------------------------------------------------------===//

static Value lowerDescriptor(LLVMBuilder &b, WgmmaDescriptorOp op,
                             AdaptorOf<WgmmaDescriptorOp> adaptor) {
  // Addresses and offsets are kept as 14 bits, in units of 16 bytes.
  uint64_t swizzle = op.getSpan() == 16 ? 0 : 8 - llvm::Log2_64(op.getSpan());
  uint64_t fields =
      swizzle << 62 | op.getStride() / 16 << 32 | op.getLeading() / 16 << 16;
  Value address = LLVM::PtrToIntOp::create(
      b, b.getI32Type(),
      getByte(b, op.getBytes(), adaptor.getBytes(), adaptor.getOffset()));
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
      .Default(WGMMATypes::s8);
}

static Value lowerWgmma(LLVMBuilder &b, WgmmaOp op,
                        AdaptorOf<WgmmaOp> adaptor) {
  using namespace NVVM;
  Value sums = adaptor.getAcc();
  // The instruction can ignore its input, which saves clearing the registers.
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
      type == WGMMATypes::s8 ? WGMMATypes::s32 : WGMMATypes::f32,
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

static void addWgmmaPatterns(RewritePatternSet &patterns,
                             const LLVMTypeConverter &types) {
  addLowering<WgmmaDescriptorOp>(patterns, types, lowerDescriptor);
  addLowering<WgmmaOp>(patterns, types, lowerWgmma);
  addLowering<FragmentExtractOp>(patterns, types, lowerExtract);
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

void gemm::populateDevicePatterns(RewritePatternSet &patterns,
                                  const LLVMTypeConverter &types) {
  populateNVGPUToNVVMConversionPatterns(types, patterns);
  addThreadPatterns(patterns, types);
  addBarrierPatterns(patterns, types);
  addCopyPatterns(patterns, types);
  addWgmmaPatterns(patterns, types);
}
