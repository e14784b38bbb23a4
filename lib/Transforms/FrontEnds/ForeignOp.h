//===- ForeignOp.h - An op of a front end's own dialect ---------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FRONTENDS_FOREIGNOP_H
#define GEMM_LIB_TRANSFORMS_FRONTENDS_FOREIGNOP_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

constexpr StringLiteral kTorchDialect = "tm_tensor",
                        kIreeDialect = "iree_linalg_ext";

/// A view of an op whose operands are its `ins`, and then one `outs` for each
/// result. No verifier has seen the op, so each lowering checks what it needs.
class ForeignOp {
public:
  ForeignOp(Operation *op, bool hasKernels) : op(op), kernels(hasKernels) {}
  Operation *operator->() const { return op; }
  operator Operation *() const { return op; }

  /// Whether the op may become kernels, and not only linalg.
  bool hasKernels() const { return kernels; }

  ValueRange getIns() const {
    return op->getOperands().drop_back(op->getNumResults());
  }
  ValueRange getOuts() const {
    return op->getOperands().take_back(op->getNumResults());
  }
  /// The attribute `dimension`, which must name a dimension of `tensor`.
  FailureOr<int64_t> getDimension(Value tensor) const;

  /// Starts an error with the op's name.
  InFlightDiagnostic emitError() const;
  /// Checks that `tensor` has `sizes`, at run time where they are dynamic.
  LogicalResult requireSizes(KernelBuilder &host, Value tensor,
                             ArrayRef<Value> sizes) const;
  /// Checks that the body is scalar arithmetic with the given signature.
  LogicalResult checkBody(TypeRange arguments, Type result) const;

  /// The one op of the body, if the body applies it to its first two arguments
  /// and does nothing else. Otherwise null.
  Operation *getOnlyStep() const;
  /// Whether that op is a sum, a product, an extreme or a bitwise op.
  bool isKnownAssociative() const;
  /// The type in which to combine many terms: f32 if the body is plain
  /// arithmetic on narrower floats, and otherwise that of the body's result.
  Type getAccumulatorType() const;
  /// Builds the body's result for `arguments`, which may have the accumulator's
  /// type.
  Value applyBody(KernelBuilder &b, ValueRange arguments) const;

private:
  Block &getBody() const { return op->getRegion(0).front(); }

  Operation *op;
  bool kernels;
};

/// Gives booleans in the body of `op` the meaning that the framework has.
/// Refuses a comparison of integers whose signedness the export has lost.
LogicalResult repairSignedness(ForeignOp op);

/// A value for each result of an op. That of an unused result may be null.
using Lowered = FailureOr<SmallVector<Value>>;

Lowered lowerAttention(KernelBuilder &host, ForeignOp op);
Lowered lowerScan(KernelBuilder &host, ForeignOp op);
Lowered lowerScatter(KernelBuilder &host, ForeignOp op);
Lowered lowerSort(KernelBuilder &host, ForeignOp op);
Lowered lowerTopK(KernelBuilder &host, ForeignOp op);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FRONTENDS_FOREIGNOP_H
