//===- LowerFrontEndOps.cpp - Front ends' own ops become linalg -----------===//

#include "ForeignOp.h"
#include "gemm/Transforms/FrontEnds.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

static LogicalResult lower(ForeignOp op) {
  auto *lowering = llvm::StringSwitch<Lowered (*)(KernelBuilder &, ForeignOp)>(
                       op->getName().stripDialect())
                       .Case("attention", op->getName().getDialectNamespace() ==
                                                  kTorchDialect
                                              ? lowerAttention
                                              : nullptr)
                       .Case("scan", lowerScan)
                       .Case("scatter", lowerScatter)
                       .Case("sort", lowerSort)
                       .Case("topk", lowerTopK)
                       .Default(nullptr);
  if (!lowering)
    return op.emitError() << "is not supported; decompose it in the front end";
  if (op->getNumResults() == 0 || op->getNumOperands() < op->getNumResults() ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      op.getOuts().getTypes() != op->getResultTypes())
    return op.emitError()
           << "needs ranked tensors, and a result of the type of each 'outs'";

  KernelBuilder host(op);
  Lowered values = lowering(host, op);
  if (failed(values))
    return failure();
  for (auto [result, value] : llvm::zip_equal(op->getResults(), *values))
    if (!result.use_empty())
      result.replaceAllUsesWith(
          host.createOrFold<tensor::CastOp>(result.getType(), value));
  op->erase();
  return success();
}

/// torch-mlir asserts that the operand of a reciprocal is neither zero nor NaN,
/// where PyTorch just divides. The assertion would also keep every batch norm
/// out of its convolution's epilogue.
static void allowReciprocalsOfZero(Operation *function) {
  for (cf::AssertOp check : collect<cf::AssertOp>(function))
    if (check.getMsg() == "unimplemented: tensor with zero element")
      check.erase();
}

LogicalResult gemm::lowerFrontEndOps(Operation *function) {
  allowReciprocalsOfZero(function);
  WalkResult result = function->walk<WalkOrder::PreOrder>([](Operation *op) {
    if (!llvm::is_contained({kTorchDialect, kIreeDialect},
                            op->getName().getDialectNamespace()))
      return WalkResult::advance();
    return failed(lower(ForeignOp(op))) ? WalkResult::interrupt()
                                        : WalkResult::skip();
  });
  return failure(result.wasInterrupted());
}
