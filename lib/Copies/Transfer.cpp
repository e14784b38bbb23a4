//===- Transfer.cpp - A copy by the block's threads -----------------------===//

#include "Transfer.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

Ends Ends::of(linalg::CopyOp copy) {
  Value from = copy.getInputs()[0], to = copy.getOutputs()[0];
  return isLoad(copy) ? Ends{from, to} : Ends{to, from};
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

void Transfer::buildByThreads(KernelBuilder &b, Ends ends) {
  Value from = isLoad(copy) ? ends.global : ends.shared,
        to = isLoad(copy) ? ends.shared : ends.global;
  forEachPoint(b, b.dims(ends.shared), [&](const SmallVector<Value> &at) {
    // The body converts between element types.
    Block *body = copy.getBlock();
    IRMapping scalars;
    scalars.map(body->getArgument(0),
                Value(memref::LoadOp::create(b, from, at)));
    for (Operation &step : body->without_terminator())
      b.clone(step, scalars);
    memref::StoreOp::create(
        b, scalars.lookup(body->getTerminator()->getOperand(0)), to, at);
  });
}
