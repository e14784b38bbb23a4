//===- MathToNVVM.cpp - Math ops become instructions or libdevice calls ---===//

#include "Conversion/ToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::gemm;

static Value buildScalar(LLVMBuilder &b, Approximation kind,
                         ValueRange arguments) {
  if (kind == Approximation::Tanh)
    return LLVM::TanhOp::create(b, arguments[0], LLVM::FastmathFlags::afn);
  StringRef name = kind == Approximation::Exp2 ? "llvm.nvvm.ex2.approx.ftz"
                   : kind == Approximation::Reciprocal
                       ? "llvm.nvvm.rcp.approx.ftz.f"
                       : "llvm.nvvm.div.full";
  return LLVM::CallIntrinsicOp::create(b, b.getF32Type(), b.getStringAttr(name),
                                       arguments)
      .getResults();
}

static Value lowerApproximation(LLVMBuilder &b, ApproximateOp op,
                                ApproximateOp::Adaptor adaptor) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type)
    return buildScalar(b, op.getKind(), adaptor.getArguments());
  Value result = LLVM::PoisonOp::create(b, type);
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    Value index = b.i32(i);
    SmallVector<Value> scalars;
    for (Value argument : adaptor.getArguments())
      scalars.push_back(LLVM::ExtractElementOp::create(b, argument, index));
    result = LLVM::InsertElementOp::create(
        b, result, buildScalar(b, op.getKind(), scalars), index);
  }
  return result;
}

void gemm::populateDeviceMathPatterns(RewritePatternSet &patterns,
                                      const LLVMTypeConverter &types) {
  addLowering<ApproximateOp>(patterns, types, lowerApproximation);
}

template <typename... OpTs>
static bool isAnyOf(OperationName name) {
  return ((name.getTypeID() == TypeID::get<OpTs>()) || ...);
}

bool gemm::needsLibdevice(OperationName name) {
  // LLVM expands frem using a rounded quotient, which is not exact.
  return isAnyOf<arith::RemFOp>(name) ||
         (isa_and_present<math::MathDialect>(name.getDialect()) &&
          !isAnyOf<math::AbsFOp, math::AbsIOp, math::CeilOp, math::CopySignOp,
                   math::CountLeadingZerosOp, math::CountTrailingZerosOp,
                   math::CtPopOp, math::FloorOp, math::FmaOp, math::IsFiniteOp,
                   math::IsNaNOp, math::RoundEvenOp, math::RoundOp,
                   math::SqrtOp, math::TruncOp>(name));
}
