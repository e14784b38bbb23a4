//===- Signedness.cpp - Unsigned numbers that are exported as signed ------===//
//
// torch-mlir writes the same body for booleans and unsigned bytes as for signed
// integers. IREE's conversion does so for top-k, on integers of any width.
//
//===----------------------------------------------------------------------===//

#include "ForeignOp.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::gemm;

static bool ordersBySign(Operation *step) {
  auto test = dyn_cast<arith::CmpIOp>(step);
  return isa<arith::MaxSIOp, arith::MinSIOp>(step) ||
         (test && llvm::is_contained(
                      {arith::CmpIPredicate::slt, arith::CmpIPredicate::sle,
                       arith::CmpIPredicate::sgt, arith::CmpIPredicate::sge},
                      test.getPredicate()));
}

/// Makes true greater than false in `step`, and a sum a logical or.
static void treatAsBoolean(Operation *step) {
  IRRewriter rewriter(step);
  Value x = step->getOperand(0), y = step->getOperand(1);
  if (isa<arith::AddIOp, arith::MaxSIOp>(step))
    rewriter.replaceOpWithNewOp<arith::OrIOp>(step, x, y);
  else if (isa<arith::MinSIOp>(step))
    rewriter.replaceOpWithNewOp<arith::AndIOp>(step, x, y);
  else
    // As a signed number, true is -1, so the order is reversed.
    step->setOperands({y, x});
}

LogicalResult gemm::repairSignedness(ForeignOp op) {
  bool isTorch = op->getName().getDialectNamespace() == kTorchDialect;
  if (!isTorch && op->getName().stripDialect() != "topk")
    return success();
  for (Operation *step : collect<Operation *>(op)) {
    if (!ordersBySign(step) && !isa<arith::AddIOp>(step))
      continue;
    Type type = step->getOperand(0).getType();
    if (type.isInteger(1))
      treatAsBoolean(step);
    else if (ordersBySign(step) && (!isTorch || type.isInteger(8)))
      return op.emitError()
             << "compares " << type
             << " numbers, and the export does not say whether they are "
                "signed; "
             << (isTorch ? "convert them to int16 first"
                         : "use a sort, or convert them to floats first");
  }
  return success();
}
