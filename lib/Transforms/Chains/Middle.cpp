//===- Middle.cpp - One tile of a chain's middle --------------------------===//

#include "Middle.h"
#include "Factors.h"
#include "Scores.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

Box Middle::getBox(Value low, Value high) {
  Box box;
  for (const Frame::Loop &loop : frame.loops)
    box.push_back({loop.offset, loop.offset});
  const Frame::Loop &rows = frame.loops[chain.m];
  box[chain.m].high = (b(rows.offset) + rows.extent).min(rows.size) - 1;
  Int last = b(frame.loops[chain.k].size).max(1) - 1;
  box[chain.k] = {last.min(low), last.min(high)};
  return box;
}

/// Narrows the interval from 0 to `count` down to where `test` turns true.
/// `test` has failed just below the first result, and has held at the second.
std::pair<Value, Value> Middle::bisect(Value count,
                                       function_ref<Value(Int)> test) {
  KernelBuilder host(b.getKernel());
  Value word = host(count).to(host.getI32Type());
  Value from = host(host.createOrFold<math::CountLeadingZerosOp>(word))
                   .to(host.getIndexType());
  Value to = b.index(32), one = b.index(1);
  auto loop =
      scf::ForOp::create(b, from, to, one, ValueRange{b.index(0), count});
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());
  Int low = b(loop.getRegionIterArg(0)), high = b(loop.getRegionIterArg(1));
  Int center = (low + high) / 2, holds = b(test(center));
  scf::YieldOp::create(b, ValueRange{holds.select(low, (center + 1).min(high)),
                                     holds.select(center, high)});
  return {loop.getResult(0), loop.getResult(1)};
}

std::pair<Value, Value> Middle::findTiles() {
  const Frame::Loop &k = frame.loops[chain.k];
  Value zero = b.index(0),
        count = KernelBuilder(b.getKernel())(k.size).ceilDiv(k.extent);
  if (!mask.hidesTiles())
    return {zero, count};
  Value end = bisect(count, [&](Int tile) {
                return mask.buildIsHidden(b, getBox(tile * k.extent, k.size));
              }).second;
  Value first = bisect(count, [&](Int tile) {
                  Value last = (tile + 1) * k.extent - 1;
                  return mask.buildIsHidden(b, getBox(zero, last)) ^ -1;
                }).first;
  first = b(first).min(end);
  if (!mask.needsVisibleScore())
    return {first, end};

  // Look for a column that all rows see: the first one, or, with a sliding
  // window, one before the diagonal.
  int64_t diagonal = frame.loops[chain.m].extent + k.extent;
  Int left = b(first) * k.extent;
  Int right = (b(end) * k.extent).max(left + diagonal) - diagonal;
  Int isSafe = mask.buildIsOpen(b, getBox(left, left));
  isSafe = isSafe | mask.buildIsOpen(b, getBox(right, right));
  return {isSafe.select(first, zero), isSafe.select(end, count)};
}

Value Middle::readExtra(const Indexed &buffer) {
  SmallVector<int> tile;
  SmallVector<unsigned> dimensions;
  for (int loop : buffer.loops) {
    if (loop != chain.m && loop != chain.k)
      continue;
    tile.push_back(loop);
    dimensions.push_back(loop == chain.k);
  }
  return WindowReadOp::create(
      b, VectorType::get(countElements(), buffer.getType().getElementType()),
      frame.buildWindow(b, buffer, tile),
      AffineMap::getMultiDimMapWithTargets(2, dimensions, b.getContext()));
}

void Middle::prefetchExtras() {
  inputs.clear();
  // There is room for one matrix of 16-bit elements, two in each register.
  for (auto [extra, buffer] : llvm::zip(chain.extras, extras))
    if (inputs.empty() && isHalf(extra.first.getType()) && buffer.uses(chain.k))
      inputs[extra.first] = readExtra(buffer);
}

/// The index along `loop` of each of this thread's elements.
Value Middle::buildIndices(int loop, Value thread) {
  auto type = VectorType::get(countElements(), b.getIndexType());
  Int first = b(frame.loops[loop].offset);
  if (loop != chain.m && loop != chain.k)
    return vector::BroadcastOp::create(b, type, first);
  FragmentLayout layout = kM16N8Layout;
  Int lane = b(thread) % kWarpThreads;
  if (loop == chain.m) {
    first = first + b(thread) / kWarpThreads * layout.warpRows;
    first = first + layout.getFirstRow(lane);
  } else {
    first = first + layout.getFirstColumn(lane);
  }
  auto distances =
      llvm::map_to_vector(llvm::seq(countElements()), [&](int64_t i) {
        return static_cast<int32_t>(loop == chain.m ? layout.getRow(i)
                                                    : layout.getColumn(i));
      });
  // Adding in 32 bits lets LLVM narrow the program's comparisons too.
  Value all = vector::BroadcastOp::create(b, type.clone(b.getI32Type()),
                                          first.to(b.getI32Type()));
  return (b(all) +
          Value(arith::ConstantOp::create(b, b.getI32VectorAttr(distances))))
      .to(type);
}

/// With `isOpen`, the tile is known to lie inside
/// the edge, and no condition of the mask hides any of it.
Middle::Result Middle::buildVersion(bool isOpen, Value thread) {
  auto getInput = [&](Value argument) {
    Value known = inputs.lookup(argument);
    return known ? known : buildIndices(chain.positions.at(argument), thread);
  };
  auto [values, scale, rounding] = gemm::buildScores(
      b, chain, countElements(), getInput,
      isOpen ? mask.conditions : llvm::MapVector<Value, bool>());
  const Frame::Loop &k = frame.loops[chain.k];
  if (!isOpen && !isZeroInteger(Value(b(k.size) % k.extent))) {
    Value columns = buildIndices(chain.k, thread);
    Value size = vector::BroadcastOp::create(b, columns.getType(), k.size);
    values =
        (b(columns) < size)
            .select(values, b.real(values, chain.hasSoftmax ? -INFINITY : 0));
  }
  return {values,
          arith::ConstantOp::create(b, b.getFloatAttr(b.getF32Type(), scale)),
          rounding ? TypeAttr::get(rounding) : nullptr};
}

Middle::Result Middle::buildScores(Value product) {
  inputs[chain.product] = AccumulatorReadOp::create(
      b, cast<AccumulatorType>(product.getType()).getFragmentType(), product,
      /*slab=*/0, /*column=*/0);
  for (auto [extra, buffer] : llvm::zip(chain.extras, extras))
    if (!inputs.contains(extra.first))
      inputs[extra.first] = readExtra(buffer);
  const Frame::Loop &k = frame.loops[chain.k];
  bool isRagged = !isZeroInteger(Value(b(k.size) % k.extent));
  Value thread = isRagged || !chain.positions.empty()
                     ? Value(TeamThreadOp::create(b))
                     : nullptr;

  Int end = b(k.offset) + k.extent;
  Int isOpen = mask.buildIsOpen(b, getBox(k.offset, end - 1));
  if (isRagged)
    isOpen = (end < b(k.size) + 1) & isOpen;
  if (matchPattern(Value(isOpen), m_Constant()))
    return buildVersion(!matchPattern(Value(isOpen), m_Zero()), thread);
  TypeAttr rounding;
  ValueRange results = b.either(isOpen, [&](bool isTileOpen) {
    Result own = buildVersion(isTileOpen, thread);
    rounding = own.rounding ? own.rounding : rounding;
    return SmallVector<Value>{own.scores, own.scale};
  });
  return {results[0], results[1], rounding};
}
