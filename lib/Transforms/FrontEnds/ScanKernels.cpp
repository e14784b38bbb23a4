//===- ScanKernels.cpp - The kernels of a scan ----------------------------===//
//
// A team walks along one row and carries its total. Where a row is contiguous,
// the team is a warp, which scans 32 terms at a time by shuffles. Otherwise it
// is one thread, whose neighbours have the neighbouring rows.
//
// If the rows are too few to fill the GPU, they are cut into blocks. One kernel
// finds the blocks' totals, a scan of those gives each block its carry, and the
// last kernel writes the result.
//
//===----------------------------------------------------------------------===//

#include "Scan.h"
#include "Transforms/MemoryBound/Accumulation.h"
#include "Transforms/Tile/Frame.h"
#include "Transforms/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// The terms that a thread has in flight.
constexpr int64_t kUnroll = 8;
/// Rows are cut until there are this many threads. The number is the same for
/// every GPU, so that the results are too.
constexpr int64_t kWantedThreads = 1 << 18;
/// This many trips of a team take about as long as two more launches.
constexpr int64_t kMostUncutTrips = 8;
/// A dynamic length is cut only once, so one team scans all totals of a row, in
/// at most this many trips.
constexpr int64_t kMostTripsOverTotals = 32;

namespace {
/// One pass over the first `blocks` blocks of each row.
struct Walk {
  Value build(KernelBuilder &host, bool findsTotals) const;

  const Scan &scan;
  int64_t lanes;
  Value blocks, blockLength;
  /// The running total at the end of each block, or null.
  Value earlier = {};

private:
  Value combineInTeam(KernelBuilder &b, Value total, Int lane,
                      Int predecessors) const;
  void buildTeam(KernelBuilder &b, SmallVector<Value> at, Int lane,
                 Value result, bool findsTotals) const;
};
} // namespace

/// Combines `total` with those of up to `predecessors` lanes before `lane`.
Value Walk::combineInTeam(KernelBuilder &b, Value total, Int lane,
                          Int predecessors) const {
  Int reach = predecessors.min(lane);
  for (int32_t distance = 1; distance < lanes; distance *= 2) {
    Value before = shuffle(b, total, distance, gpu::ShuffleMode::UP);
    Value both = scan.combine(b, before, total);
    total = (reach < distance).select(total, both);
  }
  return total;
}

void Walk::buildTeam(KernelBuilder &b, SmallVector<Value> at, Int lane,
                     Value result, bool findsTotals) const {
  Int block = b(at[scan.dimension]), from = block * blockLength;
  Int to = (from + blockLength).min(scan.sizes[scan.dimension]), last = to - 1;
  if (findsTotals)
    from = from.max(scan.getFirst(b, last));
  Value carry =
      earlier ? extractAlong(b, earlier, at, scan.dimension, block.max(1) - 1)
              : buildZero(b, scan.elementType);
  auto loop = scf::ForOp::create(b, from, to, b.index(lanes * kUnroll), carry);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToEnd(loop.getBody());

  // A thread past the end repeats the last term, and stores nothing.
  SmallVector<Int> starts, firsts;
  SmallVector<Value> totals;
  for (int64_t i = 0; i < kUnroll; ++i) {
    starts.push_back(b(loop.getInductionVar()) + i * lanes);
    Int index = (starts[i] + lane).min(last), first = scan.getFirst(b, index);
    firsts.push_back(earlier ? first : first.max(from));
    at[scan.dimension] = index;
    totals.push_back(scan.term(b, at));
  }
  carry = loop.getRegionIterArg(0);
  for (auto [start, first, total] : llvm::zip(starts, firsts, totals)) {
    total = combineInTeam(b, total, lane,
                          scan.firsts ? start + lane - first : lane);
    Value both = scan.combine(b, carry, total);
    total = (first < start).select(both, total);
    carry = lanes == 1
                ? total
                : shuffle(b, total, kWarpThreads - 1, gpu::ShuffleMode::IDX);
  }
  for (auto [start, total] : llvm::zip(starts, totals)) {
    Int index = start + lane;
    at[scan.dimension] = findsTotals ? block : index;
    Value stored = convertFloats(b, total, getElementTypeOrSelf(result));
    b.when(findsTotals ? index == last : index < to,
           [&] { memref::StoreOp::create(b, stored, result, at); });
  }
  scf::YieldOp::create(b, carry);
}

Value Walk::build(KernelBuilder &host, bool findsTotals) const {
  SmallVector<Value> counts(scan.sizes);
  counts[scan.dimension] = blocks;
  Value result = memref::AllocOp::create(
      host, getAsOpFoldResult(findsTotals ? counts : scan.sizes),
      findsTotals ? scan.elementType : scan.resultType);
  counts.push_back(host.index(lanes));
  KernelOp kernel =
      host.flatKernel(counts, [&](KernelBuilder &b, SmallVector<Value> at) {
        Int lane = b(at.pop_back_val());
        buildTeam(b, at, lane, result, findsTotals);
      });
  overlapWithNeighbours(kernel);
  addNote(kernel, "purpose",
          findsTotals ? "finds the totals of a scan's blocks" : "scans");
  return wrapInTensor(host, result);
}

static int64_t chooseLanes(const Scan &scan, bool ignoresRows) {
  constexpr int64_t kShortRow = 16;
  int64_t stride = 1;
  for (Value size : ArrayRef(scan.sizes).drop_front(scan.dimension + 1))
    stride = ignoresRows ? kWarpThreads
                         : std::min(kWarpThreads,
                                    stride * getConstantIntValue(size).value_or(
                                                 kWarpThreads));
  bool isShort =
      getConstantIntValue(scan.sizes[scan.dimension]).value_or(INT64_MAX) <=
      kShortRow;
  return isShort || stride == kWarpThreads ? 1 : kWarpThreads;
}

static Value buildLevel(KernelBuilder &host, const Scan &scan,
                        bool mayCutDynamic) {
  // In batch-invariant mode the order of a sum must not depend on its rows.
  bool ignoresRows =
      hasInheritedAttr(&*host.getInsertionPoint(), kBatchInvariantAttrName);
  int64_t lanes = chooseLanes(scan, ignoresRows), trip = lanes * kUnroll;
  Int length = host(scan.sizes[scan.dimension]), threads = host.index(lanes);
  if (!ignoresRows)
    for (auto [i, size] : llvm::enumerate(scan.sizes))
      if (static_cast<int64_t>(i) != scan.dimension)
        threads = threads * size;
  Int most = host.index(kWantedThreads) / threads.max(1);
  std::optional<int64_t> known = getConstantIntValue(Value(length));
  // Two blocks would not make up for reading the terms twice.
  if (getConstantIntValue(Value(most)).value_or(INT64_MAX) <= 2 ||
      (known ? *known <= kMostUncutTrips * trip : !mayCutDynamic))
    return Walk{scan, lanes, length.min(1), length}.build(host, false);

  if (!known || !getConstantIntValue(Value(most)))
    most = most.min(kMostTripsOverTotals * trip);
  Int blockLength = length.ceilDiv(most.max(1) * trip).max(1) * trip;
  Int blocks = length.ceilDiv(blockLength);
  // No block needs the total of the last. A lone block still reads one, which
  // then covers only one term.
  Scan outer = scan;
  Value others = outer.sizes[scan.dimension] = blocks.min(blocks.max(2) - 1);
  Value covered = (blocks == 1).select(host.index(1), blockLength);
  Value totals = Walk{scan, lanes, others, covered}.build(host, true);
  if (scan.firsts)
    outer.firsts =
        generateAs(host, host.getIndexType(), others,
                   [&](KernelBuilder &b, SmallVector<Value> at) -> Value {
                     Int last = ((b(at[0]) + 1) * blockLength).min(length) - 1;
                     return scan.getFirst(b, last) / blockLength;
                   });
  auto readTotal = [&](KernelBuilder &b,
                       const SmallVector<Value> &at) -> Value {
    return tensor::ExtractOp::create(b, totals, at);
  };
  outer.term = readTotal;
  outer.resultType = scan.elementType;
  Value earlier = buildLevel(host, outer, /*mayCutDynamic=*/false);
  return Walk{scan, lanes, blocks, blockLength, earlier}.build(host, false);
}

Value gemm::buildScanKernels(KernelBuilder &host, const Scan &scan) {
  if (!scan.isAssociative || !scan.elementType.isIntOrFloat() ||
      llvm::any_of(scan.sizes, [](Value size) { return isZeroInteger(size); }))
    return nullptr;
  return buildLevel(host, scan, /*mayCutDynamic=*/true);
}
