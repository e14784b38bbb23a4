//===- Scan.cpp - Running totals along one dimension ----------------------===//
//
// In linalg, the dimension is cut into blocks. An element's total is that of
// all earlier blocks, combined with the terms of its own block up to itself.
// The totals of the blocks come from a scan in turn, so the work is linear in
// the length.
//
//===----------------------------------------------------------------------===//

#include "Scan.h"
#include "ForeignOp.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kBlock = 16;
/// Up to this length, one launch with longer loops replaces three launches.
constexpr int64_t kLongestUncut = 64;
/// How often a dynamic length is cut into blocks.
constexpr int kDynamicLevels = 3;

Int Scan::getFirst(KernelBuilder &b, Value index) const {
  return firsts ? b(tensor::ExtractOp::create(b, firsts, index)) : b.index(0);
}

/// Combines the terms from `first` to `last`, both included, in the row `at`.
static Value combineRange(KernelBuilder &b, const Scan &scan,
                          SmallVector<Value> at, Int first, Int last) {
  at[scan.dimension] = first;
  Value initial = scan.term(b, at);
  auto loop = scf::ForOp::create(b, first + 1, last + 1, b.index(1), initial);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  at[scan.dimension] = loop.getInductionVar();
  Value term = scan.term(b, at);
  scf::YieldOp::create(b, scan.combine(b, loop.getRegionIterArg(0), term));
  return loop.getResult(0);
}

static Value buildLevel(KernelBuilder &host, const Scan &scan, int level);

/// The running total at the end of each block.
static Value scanBlocks(KernelBuilder &host, const Scan &scan, int level) {
  Value length = scan.sizes[scan.dimension];
  auto getLast = [&](KernelBuilder &b, Value block) {
    return (b(block) * kBlock + kBlock).min(length) - 1;
  };
  Scan outer = scan;
  Value blocks = outer.sizes[scan.dimension] = host(length).ceilDiv(kBlock);
  Value totals = generateAs(
      host, scan.elementType, outer.sizes,
      [&](KernelBuilder &b, SmallVector<Value> at) {
        Int block = b(at[scan.dimension]), last = getLast(b, block);
        return combineRange(b, scan, at,
                            scan.getFirst(b, last).max(block * kBlock), last);
      });
  if (scan.firsts)
    outer.firsts =
        generateAs(host, host.getIndexType(), blocks,
                   [&](KernelBuilder &b, SmallVector<Value> at) -> Value {
                     return scan.getFirst(b, getLast(b, at[0])) / kBlock;
                   });
  auto readTotal = [&](KernelBuilder &b,
                       const SmallVector<Value> &at) -> Value {
    return tensor::ExtractOp::create(b, totals, at);
  };
  outer.term = readTotal;
  return buildLevel(host, outer, level + 1);
}

static Value buildLevel(KernelBuilder &host, const Scan &scan, int level) {
  std::optional<int64_t> length =
      getConstantIntValue(scan.sizes[scan.dimension]);
  bool isCut = scan.isAssociative &&
               (length ? *length > kLongestUncut : level < kDynamicLevels);
  Value earlier = isCut ? scanBlocks(host, scan, level) : nullptr;
  return generateAs(
      host, scan.elementType, scan.sizes,
      [&](KernelBuilder &b, SmallVector<Value> at) -> Value {
        Int index = b(at[scan.dimension]), first = scan.getFirst(b, index);
        if (!isCut)
          return combineRange(b, scan, at, first, index);
        Int block = index / kBlock, start = block * kBlock;
        Value own = combineRange(b, scan, at, first.max(start), index);
        Value before =
            extractAlong(b, earlier, at, scan.dimension, block.max(1) - 1);
        Value total = scan.combine(b, before, own);
        return (first < start).select(total, own);
      });
}

Value Scan::build(KernelBuilder &host, bool hasKernels) const {
  if (Value totals = hasKernels ? buildScanKernels(host, *this) : nullptr)
    return totals;
  return convertFloats(host, buildLevel(host, *this, 0), resultType);
}

Lowered gemm::lowerScan(KernelBuilder &host, ForeignOp op) {
  auto inclusive = op->getAttrOfType<BoolAttr>("inclusive");
  if (op.getIns().size() != 1 || op->getNumResults() != 2 || !inclusive ||
      !inclusive.getValue() || !op->getResult(1).use_empty())
    return op.emitError() << "must be an inclusive scan of one tensor, whose "
                             "final accumulator is not used";
  Value input = op.getIns()[0], out = op.getOuts()[0];
  Type type = getElementTypeOrSelf(out);
  SmallVector<Value> sizes = host.dims(input);
  FailureOr<int64_t> dimension = op.getDimension(input);
  if (failed(dimension) || failed(op.requireSizes(host, out, sizes)) ||
      failed(op.checkBody({getElementTypeOrSelf(input), type}, type)) ||
      failed(op.checkBody({type, type}, type)))
    return failure();

  // StableHLO itself requires a longer body, such as log-sum-exp, to be
  // associative.
  if (!op.isKnownAssociative() &&
      (op.getOnlyStep() || op->getName().getDialectNamespace() != kIreeDialect))
    return op.emitError() << "needs an associative body, such as a sum";

  Type wide = op.getAccumulatorType();
  auto term = [&](KernelBuilder &b, const SmallVector<Value> &at) {
    return convertFloats(b, tensor::ExtractOp::create(b, input, at), wide);
  };
  auto combine = [&](KernelBuilder &b, Value earlier, Value later) {
    return op.applyBody(b, {earlier, later});
  };
  Scan scan{wide, type, sizes, *dimension, term, combine};
  return SmallVector<Value>{scan.build(host, op.hasKernels()), nullptr};
}
