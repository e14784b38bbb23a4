//===- Batch.cpp - Copies that start and end together ---------------------===//

#include "Batch.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

void Batch::buildHandOver(KernelBuilder &b, bool isSharedOnly) {
  getFirst().buildFence(b, isSharedOnly);
  gpu::BarrierOp::create(b);
}

void gemm::buildBarrierWait(KernelBuilder &b, SlotBarrier barrier, Int phase) {
  Value parity = phase % 2 == 1;
  nvgpu::MBarrierTryWaitParityOp::create(
      b, barrier.barriers, parity, b.index(kSuspendNanoseconds), barrier.slot);
}

/// The barriers need no sync of their own: `buildHandOver` syncs the block
/// before the first load.
Value Batch::buildBarriers(int64_t count) {
  if (getFirst().getBarrierBytes() == 0)
    return nullptr;
  KernelBuilder b(getLast());
  b.setInsertionPointToStart(&UserKernel(getLast()).getEntry());
  Attribute space =
      cast<MemRefType>(CopyOperands::of(getLast()).shared.getType())
          .getMemorySpace();
  Value barriers = nvgpu::MBarrierCreateOp::create(
      b, nvgpu::MBarrierGroupType::get(b.getContext(), space, count));
  asFirstThread(b, [&] {
    Value arrivals = b.index(1);
    for (int64_t slot = 0; slot < count; ++slot)
      nvgpu::MBarrierInitOp::create(b, barriers, arrivals, b.index(slot),
                                    /*predicate=*/Value());
  });
  return barriers;
}

/// The counter lives in an alloca, so it need not be threaded through the
/// user's control flow. LLVM promotes the alloca to a register.
Value Batch::buildCounter() {
  KernelBuilder b(getLast());
  b.setInsertionPointToStart(&UserKernel(getLast()).getEntry());
  Value counter =
      memref::AllocaOp::create(b, MemRefType::get({}, b.getIndexType()));
  memref::StoreOp::create(b, b.index(0), counter);
  return counter;
}

bool Batch::buildStart(KernelBuilder &b, ArrayRef<CopyOperands> ends,
                       SlotBarrier barrier) {
  SmallVector<Int> checks;
  Int bytes = b.index(0);
  for (auto [transfer, each] : llvm::zip(transfers, ends)) {
    b.setLoc(transfer->copy.getLoc());
    checks.push_back(transfer->buildCheck(b, each));
    Value all = b.index(transfer->getBarrierBytes());
    bytes = checks.back().select(all, b.index(0)) + bytes;
  }
  if (barrier.barriers)
    asFirstThread(b, [&] {
      nvgpu::MBarrierArriveExpectTxOp::create(
          b, barrier.barriers, bytes, barrier.slot, /*predicate=*/Value());
    });
  for (size_t i = 0; i < transfers.size(); ++i) {
    b.setLoc(transfers[i]->copy.getLoc());
    b.branch(
        checks[i], [&] { transfers[i]->buildStart(b, ends[i], barrier); },
        [&] { transfers[i]->buildByThreads(b, ends[i]); });
  }
  return llvm::any_of(
      checks, [](Value check) { return !matchPattern(check, m_One()); });
}

void Batch::buildInPlace() {
  Value barriers = buildBarriers(1);
  KernelBuilder b(getLast());
  SlotBarrier barrier{barriers, b.index(0)};
  buildHandOver(b);
  bool threadsWrite =
      buildStart(b,
                 llvm::map_to_vector(transfers,
                                     [](const auto &transfer) {
                                       return CopyOperands::of(transfer->copy);
                                     }),
                 barrier);

  if (barriers) {
    Value counter = buildCounter();
    Int phase = b(memref::LoadOp::create(b, counter));
    buildBarrierWait(b, barrier, phase);
    memref::StoreOp::create(b, phase ^ 1, counter);
  } else {
    getFirst().buildWaitForAll(b);
  }
  if (!barriers || threadsWrite)
    gpu::BarrierOp::create(b);
}
