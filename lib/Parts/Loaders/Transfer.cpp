//===- Transfer.cpp - A copy by the block's threads -----------------------===//

#include "gemm/Parts/Transfer.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

CopyOperands CopyOperands::of(linalg::CopyOp copy) {
  Value from = copy.getInputs()[0], to = copy.getOutputs()[0];
  return isLoad(copy) ? CopyOperands{from, to} : CopyOperands{to, from};
}

void gemm::forEachPoint(KernelBuilder &b, ArrayRef<Value> counts,
                        function_ref<void(SmallVector<Value>)> body) {
  Int points = b.index(1);
  for (Value count : counts)
    points = points * count;
  Int first = buildThreadNumber(b);
  b.loop(first, points, buildThreadCount(b),
         [&](Int point) { body(b.delinearize(point, counts)); });
}

void gemm::asFirstThread(KernelBuilder &b, function_ref<void()> body) {
  b.when(buildThreadNumber(b) == 0, body);
}

void gemm::buildElementLoop(KernelBuilder &b, linalg::LinalgOp op, Value from,
                            Value to) {
  forEachPoint(b, b.dims(to), [&](const SmallVector<Value> &at) {
    // Clone the op's body, which may convert the element type.
    Block *body = op.getBlock();
    IRMapping scalars;
    scalars.map(body->getArgument(0), isa<MemRefType>(from.getType())
                                          ? memref::LoadOp::create(b, from, at)
                                          : from);
    for (Operation &step : body->without_terminator())
      b.clone(step, scalars);
    memref::StoreOp::create(
        b, scalars.lookup(body->getTerminator()->getOperand(0)), to, at);
  });
}

void Transfer::buildByThreads(KernelBuilder &b, CopyOperands ends) {
  buildElementLoop(b, copy, isLoad(copy) ? ends.global : ends.shared,
                   isLoad(copy) ? ends.shared : ends.global);
}
