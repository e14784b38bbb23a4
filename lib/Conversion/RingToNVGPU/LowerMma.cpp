//===- LowerMma.cpp - Accumulators become fragments -----------------------===//

#include "KernelPass.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/DialectConversion.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWERMMA
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// The types that hold one slab of `acc`. A promoted accumulator, to which
/// threads add partial sums in full precision, is an ordinary vector. For any
/// other accumulator the MMA atom chooses the types.
static SmallVector<Type> getSlabStorage(AccumulatorType acc) {
  if (acc.getPromoted())
    return {acc.getFragmentType()};
  return acc.getAtom().getSlabStorage(acc.getFragmentType());
}

/// Reads from slab `number` of `acc`, whose values are `slabs`.
static Value readSlab(KernelBuilder &b, AccumulatorType acc, VectorType type,
                      ValueRange slabs, int64_t number, int64_t first) {
  size_t size = getSlabStorage(acc).size();
  ValueRange slab = slabs.slice(number * size, size);
  return acc.getPromoted() ? b.slice(slab[0], first, type.getNumElements())
                           : acc.getAtom().buildRead(b, type, slab, first);
}

namespace {
/// A 1:N pattern that replaces an op with the values that `build` returns. Each
/// accumulator operand arrives as the values of its slabs, in order.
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

static SmallVector<Value> buildZeroSums(KernelBuilder &b, AccumulatorZeroOp op,
                                        FragmentsOf<AccumulatorZeroOp>) {
  AccumulatorType acc = op.getType();
  SmallVector<Type> types = getSlabStorage(acc);
  SmallVector<Value> zero, slabs;
  if (acc.getPromoted())
    zero = {arith::ConstantOp::create(b, b.getZeroAttr(types[0]))};
  else
    zero = acc.getAtom().buildZero(b, types);
  for (int64_t i = 0; i < acc.getSlabs(); ++i)
    slabs.append(zero);
  return slabs;
}

static SmallVector<Value> buildPlace(KernelBuilder &b, AccumulatorPlaceOp op,
                                     FragmentsOf<AccumulatorPlaceOp>) {
  return op.getType().getAtom().buildPlace(b, op);
}

static SmallVector<Value> buildAdd(KernelBuilder &b, AccumulatorAddOp op,
                                   FragmentsOf<AccumulatorAddOp> adaptor) {
  SmallVector<Value> totals = adaptor.getTotal();
  Value &total = totals[op.getSlab()];
  auto type = cast<VectorType>(total.getType());
  Value partial =
      readSlab(b, op.getPartial().getType(), type, adaptor.getPartial(), 0, 0);
  ValueRange rows = op.getRowScales(), columns = op.getColumnScales();
  if (rows.empty() && columns.empty()) {
    total = arith::AddFOp::create(b, total, partial);
    return totals;
  }
  FragmentLayout layout = op.getType().getLayout();
  SmallVector<Value> scales;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    Value row = rows.empty() ? nullptr : rows[layout.getRowNumber(i)],
          column =
              columns.empty() ? nullptr : columns[layout.getColumnNumber(i)];
    if (row && column)
      row = arith::MulFOp::create(b, row, column);
    scales.push_back(row ? row : column);
  }
  total = math::FmaOp::create(
      b, partial, vector::FromElementsOp::create(b, type, scales), total);
  return totals;
}

static SmallVector<Value> buildScale(KernelBuilder &b, AccumulatorScaleOp op,
                                     FragmentsOf<AccumulatorScaleOp> adaptor) {
  AccumulatorType acc = op.getType();
  VectorType type = acc.getFragmentType();
  Value sums = readSlab(b, acc, type, adaptor.getAcc(), 0, 0);
  auto rows =
      llvm::map_to_vector(llvm::seq(type.getNumElements()), [&](int64_t i) {
        return acc.getLayout().getRowNumber(i);
      });
  Value factors =
      vector::ShuffleOp::create(b, op.getFactors(), op.getFactors(), rows);
  return acc.getAtom().buildWrite(b, arith::MulFOp::create(b, sums, factors),
                                  adaptor.getAcc());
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
  AccumulatorType acc = op.getAcc().getType();
  return {readSlab(b, acc, op.getType(), adaptor.getAcc(), op.getSlab(),
                   acc.getLayout().countElements(op.getColumn()))};
}

static LogicalResult lowerLoadScale(LoadScaleOp op) {
  if (failed(checkPlaced(op, op.getTile())))
    return failure();
  KernelBuilder b(op);
  auto tile = op.getTile().getDefiningOp<TileViewOp>();
  Int offset =
      TileLayout(tile.getType()).getOffset(b.index(0), b(op.getPosition()));
  op.replaceAllUsesWith(
      Value(memref::LoadOp::create(b, viewTileBytes(b, tile, offset, {}))));
  op.erase();
  return success();
}

static LogicalResult lowerMma(KernelOp kernel) {
  for (LoadScaleOp op : collect<LoadScaleOp>(kernel))
    if (failed(lowerLoadScale(op)))
      return failure();
  KernelStructure structure(kernel);
  MmaAtom atom = structure.getAtom();
  for (ComputedSource source : structure.computedSources) {
    if (!atom || !isSharedTile(source->getResult(0).getType()))
      continue;
    Value tile = source.buildTile(atom);
    if (!tile)
      return checkPlaced(source, source->getResult(0));
    source->getResult(0).replaceAllUsesWith(tile);
    source.erase();
  }
  for (MmaOp mma : structure.mmas) {
    SmallVector<Value> tiles = mma.getScales();
    for (OpOperand *tile : getLoadedOperands(mma))
      tiles.push_back(tile->get());
    for (Value tile : tiles)
      if (failed(checkPlaced(mma, tile)))
        return failure();
    if (failed(mma.getType().getAtom().checkIssuer(
            Team::of(mma), [&] { return mma.emitOpError(); })))
      return failure();
  }
  for (AccumulatorPlaceOp place : collect<AccumulatorPlaceOp>(kernel))
    if (!place.getType().isInTensorMemory())
      return place.emitOpError("needs an accumulator in tensor memory");

  TypeConverter types;
  types.addConversion([](Type type) { return type; });
  types.addConversion([](AccumulatorType acc, SmallVectorImpl<Type> &results) {
    for (int64_t i = 0; i < acc.getSlabs(); ++i)
      results.append(getSlabStorage(acc));
    return success();
  });
  MLIRContext *context = kernel.getContext();
  RewritePatternSet patterns(context);
  patterns
      .add<FragmentPattern<AccumulatorZeroOp>>(types, context, buildZeroSums)
      .add<FragmentPattern<AccumulatorPlaceOp>>(types, context, buildPlace)
      .add<FragmentPattern<AccumulatorAddOp>>(types, context, buildAdd)
      .add<FragmentPattern<AccumulatorScaleOp>>(types, context, buildScale)
      .add<FragmentPattern<MmaOp>>(types, context, buildMma)
      .add<FragmentPattern<MmaWaitOp>>(types, context, buildWait)
      .add<FragmentPattern<AccumulatorReadOp>>(types, context, buildRead);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(
      [&](Operation *op) { return types.isLegal(op); });
  scf::populateSCFStructuralTypeConversionsAndLegality(types, patterns, target);
  if (failed(applyPartialConversion(kernel, target, std::move(patterns))))
    return failure();
  for (ComputedSource source : KernelStructure(kernel).computedSources)
    if (source->use_empty())
      source.erase();
  if (atom)
    atom.scheduleInstructions(kernel);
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
