//===- Pipelining.cpp - Loads that run ahead of their loop ----------------===//
//
// Each tile becomes a ring. With three stages:
//
//                          barrier, load(0), load(1)
//   for i:                 for i:
//     copy(i)       =>       barrier            (trip i - 1 has left its slot)
//     use                    load(i + 2)        (into that slot)
//                            wait(i)
//                            use
//
// A counter runs on from one visit of the loop to the next, and gives the slot
// and the phase.
//
//===----------------------------------------------------------------------===//

#include "Batch.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::gemm;

static bool isSameTile(Value x, Value y) {
  return x.getType() == y.getType() && isSameAllocation(x, y);
}

static int64_t getSlotBytes(Value tile) {
  auto type = cast<MemRefType>(tile.getType());
  return llvm::divideCeilSigned(type.getNumElements() * getElementBytes(type),
                                kBoxAlignment) *
         kBoxAlignment;
}

/// The operands through which the kernel may reach the data of `tile`.
static SmallVector<OpOperand *> findAccesses(linalg::CopyOp copy, Value tile) {
  SmallVector<OpOperand *> accesses;
  UserKernel(copy).getOperation()->walk([&](Operation *op) {
    if (op == copy || isa<ViewLikeOpInterface, memref::TransposeOp,
                          memref::DimOp, memref::DeallocOp>(op))
      return;
    for (OpOperand &operand : op->getOpOperands())
      if (isInSharedMemory(operand.get().getType()) &&
          mayOverlap(operand.get(), tile))
        accesses.push_back(&operand);
  });
  return accesses;
}

/// Whether `op` may write `source`, or wait for another block that does.
static bool mayChange(Operation *op, Value source) {
  if (auto store = dyn_cast<nvgpu::TmaAsyncStoreOp>(op))
    return mayOverlap(store.getTensorMapDescriptor(), source);
  if (isa<memref::AtomicRMWOp, memref::GenericAtomicRMWOp, NVVM::ClusterWaitOp,
          NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp,
          NVVM::CpAsyncBulkTensorReduceOp, NVVM::CpAsyncBulkSharedCTAToGlobalOp,
          NVVM::InlinePtxOp>(op))
    return true;
  if ((op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
       !isa<MemoryEffectOpInterface>(op)) ||
      isa<cf::AssertOp, gpu::BarrierOp, gpu::PrintfOp, gpu::AllReduceOp,
          gpu::SubgroupReduceOp, gpu::ShuffleOp>(op))
    return false;
  bool isHardwareOp =
      isa_and_present<NVVM::NVVMDialect, nvgpu::NVGPUDialect>(op->getDialect());
  auto effects = dyn_cast<MemoryEffectOpInterface>(op);
  if (!effects)
    return !isHardwareOp;
  SmallVector<MemoryEffects::EffectInstance> list;
  effects.getEffects(list);
  return llvm::any_of(list, [&](const MemoryEffects::EffectInstance &effect) {
    Value target = effect.getValue();
    return isa<MemoryEffects::Write>(effect.getEffect()) &&
           (target && isa<BaseMemRefType>(target.getType())
                ? mayOverlap(target, source)
                : !isHardwareOp);
  });
}

static LogicalResult checkLoad(linalg::CopyOp copy, scf::ForOp loop) {
  auto refuse = [&] { return copy.emitOpError("cannot run ahead: "); };
  auto [global, shared] = CopyOperands::of(copy);
  IRMapping counter;
  counter.map(loop.getInductionVar(), loop.getInductionVar());
  if (!canRecompute(global, loop, counter) ||
      !canRecompute(shared, loop, counter))
    return refuse() << "its operands must follow from the loop's counter by "
                       "arithmetic, and its tile be allocated outside the loop";
  for (Operation *op : collect<Operation *>(loop)) {
    if (!mayChange(op, global))
      continue;
    InFlightDiagnostic error = refuse() << "the loop may write its source";
    error.attachNote(op->getLoc()) << "by this op";
    return error;
  }

  Value tile = getOffsetBase(shared);
  auto type = cast<MemRefType>(tile.getType()),
       part = cast<MemRefType>(shared.getType());
  if (!type.hasStaticShape() || !type.getLayout().isIdentity() ||
      (part.hasStaticShape() && part.getNumElements() != type.getNumElements()))
    return refuse() << "it must fill a whole buffer of static shape";
  for (OpOperand *access : findAccesses(copy, tile)) {
    Operation *user =
        loop.getBody()->findAncestorOpInBlock(*access->getOwner());
    if (user && copy->isBeforeInBlock(user) &&
        user != loop.getBody()->getTerminator() &&
        isSameTile(getOffsetBase(access->get()), tile))
      continue;
    InFlightDiagnostic error =
        refuse() << "its tile is used outside the rest of the same trip";
    error.attachNote(access->getOwner()->getLoc()) << "by this op";
    return error;
  }
  return success();
}

LogicalResult Batch::checkPipeline(int64_t stages) {
  auto loop = dyn_cast<scf::ForOp>(getLast()->getParentOp());
  if (!loop || loop.getUnsignedCmp())
    return getLast().emitOpError("cannot run ahead: it must lie directly in "
                                 "the body of a signed scf.for");
  int64_t bytes = 0;
  for (const std::unique_ptr<Transfer> &transfer : transfers) {
    if (failed(checkLoad(transfer->copy, loop)))
      return failure();
    bytes +=
        stages *
        getSlotBytes(getOffsetBase(CopyOperands::of(transfer->copy).shared));
  }
  const Chip &chip = getChip(loop);
  if (bytes > chip.sharedBytes)
    return getLast().emitOpError()
           << "needs " << bytes << " bytes of shared memory for " << stages
           << " stages, but " << chip.name << " has " << chip.sharedBytes;
  return success();
}

/// Clones the chain of views that leads to `view`, on top of the buffer `tile`.
static Value rebase(KernelBuilder &b, Value view, Value tile) {
  if (view == getOffsetBase(view))
    return tile;
  Value source = rebase(b, view.getDefiningOp()->getOperand(0), tile);
  Operation *copy = b.clone(*view.getDefiningOp());
  copy->setOperand(0, source);
  return copy->getResult(cast<OpResult>(view).getResultNumber());
}

void Batch::buildPipeline(int64_t stages) {
  auto loop = cast<scf::ForOp>(getLast()->getParentOp());
  Value barriers = buildBarriers(stages), counter = buildCounter();
  SmallVector<Value> tiles, rings;
  SmallVector<SmallVector<OpOperand *>> accesses;
  for (const std::unique_ptr<Transfer> &transfer : transfers) {
    Value tile = tiles.emplace_back(
        getOffsetBase(CopyOperands::of(transfer->copy).shared));
    accesses.push_back(findAccesses(transfer->copy, tile));
    rings.push_back(UserKernel(loop).allocateShared(
        stages * getSlotBytes(tile),
        cast<MemRefType>(tile.getType()).getMemorySpace()));
  }

  KernelBuilder b(loop);
  auto getSlot = [&](size_t i, Int slot) -> Value {
    return memref::ViewOp::create(b, tiles[i].getType(), rings[i],
                                  slot * getSlotBytes(tiles[i]), ValueRange());
  };
  // Starts the loads for the iteration `distance` after `trip`, if there is
  // one. `count` is the value of the slot counter at `trip`.
  auto loadAhead = [&](Value trip, Int count, Int distance) {
    // Compute in the index type, because a narrower induction variable might
    // wrap around past the last iteration.
    auto widen = [&](Value number) {
      return b(number.getType().isIndex()
                   ? number
                   : arith::IndexCastOp::create(b, b.getIndexType(), number));
    };
    Int later = distance * widen(loop.getStep());
    later = later + widen(trip);
    b.when(arith::CmpIOp::create(b, arith::CmpIPredicate::slt, later,
                                 widen(loop.getUpperBound())),
           [&] {
             IRMapping mapping;
             mapping.map(loop.getInductionVar(),
                         Value(trip.getType().isIndex()
                                   ? later
                                   : later.to(trip.getType())));
             Int slot = (count + distance) % stages;
             SmallVector<CopyOperands> ends;
             for (auto [i, transfer] : llvm::enumerate(transfers)) {
               auto [global, shared] = CopyOperands::of(transfer->copy);
               Value tile = getSlot(i, slot);
               ends.push_back(
                   {b.recompute(global, loop, mapping),
                    rebase(b, b.recompute(shared, loop, mapping), tile)});
             }
             buildStart(b, ends, {barriers, slot});
           });
    if (!barriers)
      getFirst().buildCommitGroup(b);
  };

  buildHandOver(b);
  Int before = b(memref::LoadOp::create(b, counter));
  Value zero = b.index(0), ahead = b.index(stages - 1);
  b.loop(zero, ahead, b.index(1), [&](Int distance) {
    loadAhead(loop.getLowerBound(), before, distance);
  });

  b.setInsertionPoint(getLast());
  Int count = b(memref::LoadOp::create(b, counter));
  if (!barriers)
    getFirst().buildWaitForGroups(b, stages - 2);
  buildHandOver(b, /*isSharedOnly=*/true);
  loadAhead(loop.getInductionVar(), count, b(ahead));
  if (barriers)
    buildBarrierWait(b, {barriers, count % stages}, count / stages);
  memref::StoreOp::create(b, (count + 1) % (2 * stages), counter);

  for (size_t i = 0; i < tiles.size(); ++i) {
    Value tile = getSlot(i, count % stages);
    for (OpOperand *access : accesses[i]) {
      KernelBuilder atUser(access->getOwner());
      access->set(rebase(atUser, access->get(), tile));
    }
  }
}
