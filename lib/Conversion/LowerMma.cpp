//===- LowerMma.cpp - Accumulators become fragments -----------------------===//

#include "KernelPass.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERMMA
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static FragmentType getFragmentType(AccumulatorType acc) {
  return FragmentType::get(acc.getContext(),
                           acc.getRegisters() / acc.getSlabs(),
                           acc.getElementType());
}

namespace {
/// Replaces an op with the values that `build` makes from its fragments.
template <typename OpT>
struct FragmentPattern : OpConversionPattern<OpT> {
  using Adaptor = typename OpConversionPattern<OpT>::OneToNOpAdaptor;
  using Build = SmallVector<Value> (*)(KernelBuilder &, OpT, Adaptor);

  FragmentPattern(const TypeConverter &types, MLIRContext *context, Build build)
      : OpConversionPattern<OpT>(types, context), build(build) {}

  LogicalResult
  matchAndRewrite(OpT op, Adaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    KernelBuilder b(op.getLoc(), rewriter);
    SmallVector<SmallVector<Value>> results{build(b, op, adaptor)};
    rewriter.replaceOpWithMultiple(op, std::move(results));
    return success();
  }

  Build build;
};
} // namespace

template <typename OpT>
using AdaptorOf = typename FragmentPattern<OpT>::Adaptor;

static SmallVector<Value> buildZero(KernelBuilder &b, AccumulatorZeroOp op,
                                    AdaptorOf<AccumulatorZeroOp>) {
  return SmallVector<Value>(
      op.getType().getSlabs(),
      FragmentZeroOp::create(b, getFragmentType(op.getType())));
}

static SmallVector<Value> buildMma(KernelBuilder &b, MmaOp op,
                                   AdaptorOf<MmaOp> adaptor) {
  return op.getType().getAtom().buildMma(b, op, adaptor.getAcc());
}

static SmallVector<Value> buildWait(KernelBuilder &b, MmaWaitOp op,
                                    AdaptorOf<MmaWaitOp> adaptor) {
  return op.getType().getAtom().buildWait(b, op.getPending(), adaptor.getAcc());
}

static SmallVector<Value> buildRead(KernelBuilder &b, AccumulatorReadOp op,
                                    AdaptorOf<AccumulatorReadOp> adaptor) {
  return {FragmentExtractOp::create(
      b, op.getType(), adaptor.getAcc()[op.getSlab()], op.getColumn() / 2)};
}

static LogicalResult lowerMma(KernelOp kernel) {
  for (MmaOp mma : collect<MmaOp>(kernel)) {
    if (failed(checkPlaced(mma, mma.getA())) ||
        failed(checkPlaced(mma, mma.getB())))
      return failure();
    Team team = Team::of(mma);
    int64_t threads = mma.getType().getAtom().getThreads();
    if (team.single || team.threads != threads)
      return mma.emitOpError() << "needs a team of " << threads << " threads";
  }

  TypeConverter types;
  types.addConversion([](Type type) { return type; });
  types.addConversion([](AccumulatorType acc, SmallVectorImpl<Type> &results) {
    results.append(acc.getSlabs(), getFragmentType(acc));
    return success();
  });
  MLIRContext *context = kernel.getContext();
  RewritePatternSet patterns(context);
  patterns.add<FragmentPattern<AccumulatorZeroOp>>(types, context, buildZero)
      .add<FragmentPattern<MmaOp>>(types, context, buildMma)
      .add<FragmentPattern<MmaWaitOp>>(types, context, buildWait)
      .add<FragmentPattern<AccumulatorReadOp>>(types, context, buildRead);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(
      [&](Operation *op) { return types.isLegal(op); });
  scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns, target);
  return applyPartialConversion(kernel, target, std::move(patterns));
}

namespace {
struct LowerMma : gemm::impl::GemmLowerMmaBase<LowerMma> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerMma)))
      signalPassFailure();
  }
};
} // namespace
