//===- DeviceToNVVM.cpp - NVGPU-level instructions become NVVM ops --------===//
//
// This file overrides upstream's patterns for several nvgpu ops. Upstream's use
// NVVM ops that become inline assembly with no memory clobber, so LLVM may move
// a load from shared memory ahead of the wait that guards it.
//
//===----------------------------------------------------------------------===//

#include "Conversion/ToLLVM.h"
#include "gemm/Support/Markers.h"
#include "gemm/Target/Chip.h"
#include "mlir/Conversion/NVGPUToNVVM/NVGPUToNVVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr unsigned kGlobalSpace = 1, kClusterSpace = 7;
constexpr int64_t kAllLanes = -1;

/// Calls `body` to build ops, inside an `scf.if` on `predicate` unless that is
/// null.
static void buildPredicated(LLVMBuilder &b, Value predicate,
                            function_ref<void()> body) {
  if (predicate)
    b.setInsertionPoint(scf::IfOp::create(b, predicate, false).thenYield());
  body();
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

/// Broadcasts the warp index from lane 0. The shuffle tells ptxas that the
/// index is warp-uniform, so values derived from it can stay in uniform
/// registers.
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
  // A failed assertion only traps. Printing its message would need a call, and
  // any call makes ptxas serialise the kernel's MMAs.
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

static void lowerWait(LLVMBuilder &b, nvgpu::MBarrierTryWaitParityOp op,
                      AdaptorOf<nvgpu::MBarrierTryWaitParityOp> adaptor) {
  Value barrier = getBarrier(b, adaptor);
  Value parity =
      LLVM::ZExtOp::create(b, b.getI32Type(), adaptor.getPhaseParity());
  Value yes = b.constant(b.getI1Type(), -1);
  scf::WhileOp::create(
      b, TypeRange(), ValueRange(),
      [&](OpBuilder &test, Location loc, ValueRange) {
        // Chips without mbarrier.try_wait poll with mbarrier.test_wait instead.
        Value done =
            getChip(op).has(Feature::SleepingWait)
                ? Value(NVVM::MBarrierTryWaitOp::create(
                      test, loc, test.getI1Type(), barrier, parity, Value()))
                : NVVM::MBarrierTestWaitOp::create(test, loc, test.getI1Type(),
                                                   barrier, parity);
        Value again = LLVM::XOrOp::create(test, loc, done, yes);
        scf::ConditionOp::create(test, loc, again, ValueRange());
      },
      [](OpBuilder &body, Location loc, ValueRange) {
        scf::YieldOp::create(body, loc);
      });
}

/// Arrives on an mbarrier of another block in the cluster, with the default CTA
/// scope. Releasing a ring slot has no writes to publish, and the fence that
/// cluster scope implies would cost a quarter of the kernel's speed.
static void lowerRemoteArrive(LLVMBuilder &b, RemoteArriveOp,
                              AdaptorOf<RemoteArriveOp> adaptor) {
  Value local =
      b.advance(adaptor.getBarriers(), b.getI64Type(), adaptor.getIndex());
  Value remote = NVVM::MapaOp::create(b, b.getPointerType(kClusterSpace), local,
                                      b.narrow(adaptor.getRank()));
  NVVM::MBarrierArriveOp::create(b, Type(), remote, Value());
}

static Value lowerCancelledBlock(LLVMBuilder &b, CancelledBlockOp op,
                                 AdaptorOf<CancelledBlockOp> adaptor) {
  using Query = NVVM::ClusterLaunchControlQueryType;
  Value address =
      b.getByte(op.getBytes(), adaptor.getBytes(), adaptor.getOffset());
  // The first block of a refusal is undefined. Each query has a volatile load
  // of its own, so that LLVM cannot move that one out of its branch.
  auto ask = [&](Type type, Query query) -> Value {
    Value answer = LLVM::LoadOp::create(b, b.getIntegerType(128), address,
                                        /*alignment=*/16, /*isVolatile=*/true);
    return NVVM::ClusterLaunchControlQueryCancelOp::create(b, type, query,
                                                           answer);
  };
  auto branch = scf::IfOp::create(b, b.getI32Type(),
                                  ask(b.getI1Type(), Query::IS_CANCELED),
                                  /*withElseRegion=*/true);
  b.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(b, ask(b.getI32Type(), Query::GET_FIRST_CTA_ID_X));
  b.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(b, b.i32(-1));
  b.setInsertionPointAfter(branch);
  return LLVM::ZExtOp::create(b, b.getI64Type(), branch.getResult(0));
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
  addLowering<CancelClusterOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) {
        Value answer =
            b.getByte(op.getBytes(), adaptor.getBytes(), adaptor.getOffset());
        NVVM::ClusterLaunchControlTryCancelOp::create(
            b, op.getMulticast(), answer, getBarrier(b, adaptor));
      });
  addLowering<CancelledBlockOp>(patterns, types, lowerCancelledBlock);

  addLowering<gpu::BarrierOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::Barrier0Op::create(b);
  });
  addLowering<WarpBarrierOp>(patterns, types, [](LLVMBuilder &b, auto, auto) {
    NVVM::SyncWarpOp::create(b, b.i32(kAllLanes));
  });
  // Warpgroup i uses named barrier i + 1, as barrier 0 is the whole block's.
  addLowering<WarpgroupBarrierOp>(
      patterns, types, [](LLVMBuilder &b, auto, auto) {
        Value thread = NVVM::ThreadIdXOp::create(b, b.getI32Type());
        Value threads = b.i32(kWarpgroupThreads);
        Value warpgroup = LLVM::UDivOp::create(b, thread, threads);
        Value id = LLVM::AddOp::create(b, warpgroup, b.i32(1));
        NVVM::BarrierOp::create(b, Type(), id, threads, nullptr, Value());
      });
  addLowering<NamedBarrierOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto adaptor) {
        Value id = b.i32(op.getId()), threads = b.i32(op.getThreads());
        if (op.getOffset())
          id = LLVM::AddOp::create(b, id, adaptor.getOffset());
        if (op.getArrive())
          NVVM::BarrierArriveOp::create(b, id, threads);
        else
          NVVM::BarrierOp::create(b, Type(), id, threads, nullptr, Value());
      });
  addLowering<ClusterBarrierOp>(
      patterns, types, [](LLVMBuilder &b, auto op, auto) {
        // A release to the cluster would wait for global memory too. For shared
        // memory alone, PTX 8.6 has fence.sync_restrict, which ptxas turns into
        // this fence. Tensor memory needs the release.
        if (op.getOrdered() && getChip(op).has(Feature::Tcgen05)) {
          NVVM::ClusterArriveOp::create(b, UnitAttr());
        } else {
          if (op.getOrdered())
            NVVM::MembarOp::create(b, NVVM::MemScopeKind::CTA);
          NVVM::ClusterArriveRelaxedOp::create(b, UnitAttr());
        }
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

/// The 64-bit L2 cache policy for the eviction hint of `op`, or null if there
/// is no hint. The constants are what `createpolicy.fractional` returns for
/// evict_first and evict_last with a fraction of 1.
static IntegerAttr getCachePolicy(Operation *op) {
  auto hint = op->getAttrOfType<EvictionAttr>(kEvictionAttrName);
  if (!hint)
    return nullptr;
  return Builder(op).getI64IntegerAttr(
      int64_t(hint.getValue() == Eviction::First ? 0x12f : 0x14f) << 52);
}

/// Lowers to cp.async like upstream's pattern, but keeps the op's cache hint.
static Value lowerCpAsync(LLVMBuilder &b, nvgpu::DeviceAsyncCopyOp op,
                          AdaptorOf<nvgpu::DeviceAsyncCopyOp> adaptor) {
  constexpr unsigned kGlobalSpace = 1;
  Value to =
      LLVM::getStridedElementPtr(b, b.getLoc(), b.types, op.getDst().getType(),
                                 adaptor.getDst(), adaptor.getDstIndices());
  Value from =
      LLVM::getStridedElementPtr(b, b.getLoc(), b.types, op.getSrc().getType(),
                                 adaptor.getSrc(), adaptor.getSrcIndices());
  from = LLVM::AddrSpaceCastOp::create(b, b.getPointerType(kGlobalSpace), from);
  int64_t bits = op.getSrc().getType().getElementTypeBitWidth(),
          bytes = op.getDstElements().getSExtValue() * bits / 8;
  Value read = adaptor.getSrcElements();
  if (read)
    read = b.narrow(LLVM::LShrOp::create(
        b, LLVM::MulOp::create(b, read, b.i64(bits)), b.i64(3)));
  auto copy =
      NVVM::CpAsyncOp::create(b, to, from, bytes,
                              op.getBypassL1().value_or(false) && bytes == 16
                                  ? NVVM::LoadCacheModifierKind::CG
                                  : NVVM::LoadCacheModifierKind::CA,
                              read);
  if (IntegerAttr policy = getCachePolicy(op))
    copy->setAttr(kPolicyMarker, policy);
  return b.i32(0);
}

/// Builds a tiled TMA load, or an im2col load if there are `offsets`. `Adaptor`
/// is the adaptor of either op.
template <typename Adaptor>
static void buildTmaLoad(LLVMBuilder &b, Operation *op, Adaptor adaptor,
                         Value to, Value map, ValueRange offsets, Value mask) {
  // A shared::cta address is also a valid shared::cluster address, so convert
  // through an integer. An addrspacecast would go through a generic address,
  // which reads a special register each time.
  bool staysInBlock = !getChip(op).has(Feature::Clusters);
  Value tile = to;
  if (!staysInBlock)
    tile = LLVM::IntToPtrOp::create(
        b, b.getPointerType(kClusterSpace),
        Value(LLVM::PtrToIntOp::create(b, b.getI32Type(), to)));
  Value barrier = getBarrier(b, adaptor);
  NVVM::CTAGroupKindAttr group;
  if (op->hasAttr(kPairedAttrName)) {
    // A block's own shared addresses carry its rank from bit 24 up, so clearing
    // that bit gives the barrier of the even block.
    constexpr int64_t kOddRank = 1 << 24;
    Value own = LLVM::PtrToIntOp::create(b, b.getI32Type(), barrier);
    barrier = LLVM::IntToPtrOp::create(
        b, barrier.getType(),
        Value(LLVM::AndOp::create(b, own, b.i32(~kOddRank))));
    group = b.getAttr<NVVM::CTAGroupKindAttr>(NVVM::CTAGroupKind::CTA_2);
  }
  IntegerAttr policy = getCachePolicy(op);
  NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
      b, tile, map, narrowAll(b, adaptor.getCoordinates()), barrier, offsets,
      mask, policy ? b.i64(policy.getInt()) : nullptr,
      offsets.empty() ? NVVM::TMALoadMode::TILE : NVVM::TMALoadMode::IM2COL,
      /*isCTAOnly=*/staysInBlock, group, /*predicate=*/Value());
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
    IntegerAttr policy = getCachePolicy(op);
    NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
        b, adaptor.getTensorMapDescriptor(), tile,
        narrowAll(b, adaptor.getCoordinates()),
        policy ? b.i64(policy.getInt()) : nullptr, NVVM::TMAStoreMode::TILE,
        /*predicate=*/Value());
  });
}

static void lowerStMatrix(LLVMBuilder &b, StMatrixOp op,
                          AdaptorOf<StMatrixOp> adaptor) {
  SmallVector<Value> registers = b.toRegisters(adaptor.getValues());
  NVVM::StMatrixOp::create(
      b, b.getByte(op.getBytes(), adaptor.getBytes(), adaptor.getOffset()),
      registers,
      op.getTransposed() ? NVVM::MMALayout::col : NVVM::MMALayout::row,
      NVVM::LdStMatrixShapeAttr::get(b.getContext(), 8, 8),
      NVVM::LdStMatrixEltType::B16);
}

/// Prefetches an element of global memory into L2. A prefetch is only a hint,
/// so it is dropped on chips for which LLVM has no such instruction.
static void lowerElementPrefetch(LLVMBuilder &b, memref::PrefetchOp op,
                                 AdaptorOf<memref::PrefetchOp> adaptor) {
  if (!getChip(op).has(Feature::ElementPrefetch) ||
      op.getMemRefType().getMemorySpace())
    return;
  Value element =
      LLVM::getStridedElementPtr(b, b.getLoc(), b.types, op.getMemRefType(),
                                 adaptor.getMemref(), adaptor.getIndices());
  element =
      LLVM::AddrSpaceCastOp::create(b, b.getPointerType(kGlobalSpace), element);
  auto level =
      b.getAttr<NVVM::PrefetchCacheLevelAttr>(NVVM::PrefetchCacheLevel::L2);
  NVVM::PrefetchOp::create(b, level, /*evictPriority=*/nullptr, element,
                           /*predicate=*/Value());
}

static void addCopyPatterns(RewritePatternSet &patterns,
                            const LLVMTypeConverter &types) {
  addLowering<nvgpu::TmaAsyncLoadOp>(patterns, types, lowerTmaLoad);
  addLowering<nvgpu::DeviceAsyncCopyOp>(patterns, types, lowerCpAsync);
  addLowering<Im2colLoadOp>(patterns, types, lowerIm2colLoad);
  addLowering<nvgpu::TmaAsyncStoreOp>(patterns, types, lowerTmaStore);
  addLowering<StMatrixOp>(patterns, types, lowerStMatrix);
  addLowering<memref::PrefetchOp>(patterns, types, lowerElementPrefetch);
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
            b.getByte(op.getBytes(), adaptor.getBytes(), adaptor.getOffset());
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

void gemm::populateDevicePatterns(RewritePatternSet &patterns,
                                  const LLVMTypeConverter &types) {
  populateNVGPUToNVVMConversionPatterns(types, patterns);
  addThreadPatterns(patterns, types);
  addBarrierPatterns(patterns, types);
  addCopyPatterns(patterns, types);
  populateMmaPatterns(patterns, types);
  populateTensorMemoryPatterns(patterns, types);
}
