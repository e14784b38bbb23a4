//===- RunOnBuffers.cpp - One linalg op is bufferized early ---------------===//

#include "Transforms/Tile/Frame.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StructuredOpsUtils.h"

using namespace mlir;
using namespace mlir::gemm;

void gemm::runOnBuffers(linalg::LinalgOp op) {
  KernelBuilder b(op);
  SmallVector<Value> operands;
  for (OpOperand &operand : op->getOpOperands()) {
    Value buffer = getBuffer(b, operand.get());
    if (op.isDpsInit(&operand)) {
      Value copy = allocateLike(b, buffer);
      memref::CopyOp::create(b, std::exchange(buffer, copy), copy);
    }
    operands.push_back(buffer);
  }
  clone(b, op.getOperation(), TypeRange(), operands);
  for (auto [result, buffer] : llvm::zip(
           op->getResults(), ArrayRef(operands).take_back(op->getNumResults())))
    result.replaceAllUsesWith(b.createOrFold<tensor::CastOp>(
        result.getType(), wrapInTensor(b, buffer)));
  op.erase();
}
