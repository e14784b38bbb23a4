//===- LowerMma.cpp - Accumulators become fragments -----------------------===//

#include "KernelPass.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERMMA
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static Type getFragmentType(AccumulatorType acc) {
  int64_t size = acc.getRegisters() / acc.getSlabs();
  if (acc.getPromoted() || !acc.getAtom().isAsynchronous())
    return VectorType::get(size, acc.getElementType());
  return FragmentType::get(acc.getContext(), size, acc.getElementType());
}

static Value extract(KernelBuilder &b, VectorType type, Value fragment,
                     int64_t first) {
  if (isa<FragmentType>(fragment.getType()))
    return FragmentExtractOp::create(b, type, fragment, first);
  return b.slice(fragment, first, type.getNumElements());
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
using FragmentsOf = typename FragmentPattern<OpT>::Adaptor;

static SmallVector<Value> buildZero(KernelBuilder &b, AccumulatorZeroOp op,
                                    FragmentsOf<AccumulatorZeroOp>) {
  Type type = getFragmentType(op.getType());
  Value zero = isa<FragmentType>(type)
                   ? Value(FragmentZeroOp::create(b, type))
                   : arith::ConstantOp::create(b, b.getZeroAttr(type));
  return SmallVector<Value>(op.getType().getSlabs(), zero);
}

static SmallVector<Value> buildAdd(KernelBuilder &b, AccumulatorAddOp op,
                                   FragmentsOf<AccumulatorAddOp> adaptor) {
  SmallVector<Value> totals = adaptor.getTotal();
  Value &total = totals[op.getSlab()];
  auto type = cast<VectorType>(total.getType());
  Value partial = extract(b, type, adaptor.getPartial()[0], 0);
  ValueRange rows = op.getRowScales(), columns = op.getColumnScales();
  if (rows.empty() && columns.empty()) {
    total = arith::AddFOp::create(b, total, partial);
    return totals;
  }
  SmallVector<Value> scales;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    Value row = rows.empty() ? nullptr : rows[i / 2 % 2],
          column = columns.empty() ? nullptr : columns[i / 4 * 2 + i % 2];
    if (row && column)
      row = arith::MulFOp::create(b, row, column);
    scales.push_back(row ? row : column);
  }
  total = math::FmaOp::create(
      b, partial, vector::FromElementsOp::create(b, type, scales), total);
  return totals;
}

static SmallVector<Value> buildMma(KernelBuilder &b, MmaOp op,
                                   FragmentsOf<MmaOp> adaptor) {
  return op.getType().getAtom().buildMma(b, op, adaptor.getAcc());
}

static SmallVector<Value> buildWait(KernelBuilder &b, MmaWaitOp op,
                                    FragmentsOf<MmaWaitOp> adaptor) {
  return op.getType().getAtom().buildWait(b, op.getPending(), adaptor.getAcc());
}

static SmallVector<Value> buildRead(KernelBuilder &b, AccumulatorReadOp op,
                                    FragmentsOf<AccumulatorReadOp> adaptor) {
  return {extract(b, op.getType(), adaptor.getAcc()[op.getSlab()],
                  op.getColumn() / 2)};
}

/// Deals the copies that `commit` ends out among the MMAs that follow it, so
/// that they issue while the tensor cores are busy. Nothing can read what they
/// bring before the next wait.
static void spreadCopies(ArriveAfterCopiesOp commit) {
  auto isWait =
      llvm::IsaPred<nvgpu::MBarrierTryWaitParityOp, ArriveAfterCopiesOp>;
  SmallVector<Operation *> copies{commit}, mmas;
  for (Operation *op = commit->getPrevNode(); op && !isWait(op);
       op = op->getPrevNode())
    if (isa<nvgpu::DeviceAsyncCopyOp>(op) && op->use_empty())
      copies.insert(copies.begin(), op);
  for (Operation *op = commit->getNextNode();
       op && !isWait(op) && op->getNumRegions() == 0; op = op->getNextNode())
    if (isa<nvgpu::MmaSyncOp>(op))
      mmas.push_back(op);
  // They go in three batches, as each costs a few idle issue slots, and the
  // last quarter is left for them to land in.
  if (!mmas.empty())
    for (auto [i, copy] : llvm::enumerate(copies))
      copy->moveBefore(mmas[i * 3 / copies.size() * mmas.size() / 4]);
}

static LogicalResult lowerMma(KernelOp kernel) {
  for (MmaOp mma : collect<MmaOp>(kernel)) {
    SmallVector<Value> tiles{mma.getA()};
    if (auto weights = mma.getA().getDefiningOp<DecodeOp>())
      tiles = weights.getTiles();
    tiles.push_back(mma.getB());
    for (Value tile : tiles)
      if (failed(checkPlaced(mma, tile)))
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
      .add<FragmentPattern<AccumulatorAddOp>>(types, context, buildAdd)
      .add<FragmentPattern<MmaOp>>(types, context, buildMma)
      .add<FragmentPattern<MmaWaitOp>>(types, context, buildWait)
      .add<FragmentPattern<AccumulatorReadOp>>(types, context, buildRead);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(
      [&](Operation *op) { return types.isLegal(op); });
  scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns, target);
  if (failed(applyPartialConversion(kernel, target, std::move(patterns))))
    return failure();
  for (DecodeOp weights : collect<DecodeOp>(kernel))
    if (weights->use_empty())
      weights.erase();
  llvm::for_each(collect<ArriveAfterCopiesOp>(kernel), spreadCopies);
  return success();
}

namespace {
struct LowerMma : gemm::impl::GemmLowerMmaBase<LowerMma> {
  void runOnOperation() override {
    if (failed(lowerKernels(getOperation(), lowerMma)))
      signalPassFailure();
  }
};
} // namespace
