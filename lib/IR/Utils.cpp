//===- Utils.cpp - Small helpers for any IR -------------------------------===//

#include "gemm/IR/Utils.h"
#include "mlir/IR/Iterators.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;
using namespace mlir::gemm;

SmallVector<Operation *> gemm::getBodyOps(Block *block) {
  return llvm::to_vector(llvm::make_pointer_range(block->without_terminator()));
}

void gemm::eraseDeadOps(RewriterBase &rewriter, Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      rewriter.eraseOp(op);
  });
}

bool gemm::dependsOn(Value value, Value source) {
  SetVector<Value> inputs;
  inputs.insert(value);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (Operation *op = inputs[i].getDefiningOp())
      inputs.insert_range(op->getOperands());
  return inputs.contains(source);
}
