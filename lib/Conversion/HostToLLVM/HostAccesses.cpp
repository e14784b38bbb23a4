//===- HostAccesses.cpp - Host code that touches single elements ----------===//

#include "HostAccesses.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

template <typename OpT>
static SmallVector<OpT> collectOnHost(Operation *function) {
  return llvm::filter_to_vector(collect<OpT>(function), [](Operation *op) {
    return !op->getParentOfType<KernelOp>() && !getUserKernel(op);
  });
}

/// Ends `loop` once the call has failed. The values that the host reads from
/// the GPU are then wrong, and might keep the loop going for ever.
static void stopOnFailure(scf::WhileOp loop) {
  scf::ConditionOp condition = loop.getConditionOp();
  KernelBuilder b(condition);
  Value never = b.constant(b.getI1Type(), 0);
  condition.getConditionMutable().assign(Value(
      b(CallFailedOp::create(b)).select(never, condition.getCondition())));
}

void gemm::lowerHostAccesses(func::FuncOp function) {
  SmallVector<memref::StoreOp> stores =
      collectOnHost<memref::StoreOp>(function);
  if (!stores.empty())
    emitRemark(stores.front().getLoc())
        << "this store of one element launches a kernel of its own";
  for (memref::StoreOp store : stores) {
    KernelBuilder host(store);
    KernelOp kernel = host.flatKernel(
        Value(host.index(1)),
        [&](KernelBuilder &b, const SmallVector<Value> &) { b.clone(*store); });
    addNote(kernel, "purpose", "stores one element");
    store.erase();
  }

  SmallVector<memref::LoadOp> loads = collectOnHost<memref::LoadOp>(function);
  if (loads.empty())
    return;
  emitRemark(loads.front().getLoc()) << "the host needs this element, so each "
                                        "call waits for the GPU here, and "
                                        "cannot be captured in a CUDA graph";
  llvm::for_each(collectOnHost<scf::WhileOp>(function), stopOnFailure);
}
