//===- Sort.cpp - A stable sort along one dimension -----------------------===//
//
// In linalg, this is a merge sort of indices, with one op for each doubling of
// the sorted runs. Each place of a merged run finds its element on its own, by
// a binary search for how many of the earlier places come from the left run.
//
//===----------------------------------------------------------------------===//

#include "Sort.h"
#include "Transforms/Generate.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

/// Merges each pair of sorted runs of `width` in `order`. A null `order` is the
/// identity.
static Value mergeRuns(KernelBuilder &host, const Sort &sort, Value order,
                       Value width) {
  Value length = sort.sizes[sort.dimension];
  auto merge = [&](KernelBuilder &b, SmallVector<Value> at) -> Value {
    auto lookUp = [&](Int place) -> Value {
      return order ? extractAlong(b, order, at, sort.dimension, place) : place;
    };
    auto precedes = [&](Value x, Value y) {
      auto read = [&](Value index) {
        return llvm::map_to_vector(sort.keys, [&](Value key) {
          return extractAlong(b, key, at, sort.dimension, index);
        });
      };
      SmallVector<Value> first = read(x), second = read(y);
      return sort.precedes(b, first, second);
    };
    Int place = b(at[sort.dimension]);
    Int rank = place & (b(width) * 2 - 1), left = place - rank,
        right = (left + width).min(length);
    Int lefts = (right - left).min(sort.wanted),
        rights = ((right + width).min(length) - right).min(sort.wanted);
    // A place that is not wanted repeats the first, which needs no search.
    rank = (rank < sort.wanted).select(rank, b.index(0));

    Int taken =
        findFirst(b, rank - rank.min(rights), rank.min(lefts), [&](Int count) {
          Value x = lookUp(right + rank - count - 1), y = lookUp(left + count);
          return precedes(x, y);
        });
    Int last = b(length) - 1;
    Value x = lookUp((right + rank - taken).min(last)),
          y = lookUp((left + taken).min(last));
    Int isRight = b(precedes(x, y));
    isRight = isRight & (rank - taken < rights);
    return (isRight | (taken == lefts)).select(x, y);
  };
  return generateAs(host, host.getIndexType(), sort.sizes, merge);
}

static Value findOrder(KernelBuilder &host, const Sort &sort) {
  Value size = sort.sizes[sort.dimension];
  Value order = mergeRuns(host, sort, nullptr, host.index(1));
  if (std::optional<int64_t> length = getConstantIntValue(size)) {
    for (uint64_t width = 2; width < static_cast<uint64_t>(*length); width *= 2)
      order =
          mergeRuns(host, sort, order, host.index(static_cast<int64_t>(width)));
    return order;
  }
  Int one = host.index(1);
  Int passes = findFirst(host, one, host.index(62), [&](Int count) -> Value {
    return host(size) < (one << count) + 1;
  });
  auto loop = scf::ForOp::create(host, one, passes, one, order);
  OpBuilder::InsertionGuard guard(host);
  host.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(host, mergeRuns(host, sort, loop.getRegionIterArg(0),
                                       one << loop.getInductionVar()));
  return loop.getResult(0);
}

Int Sorted::readOrder(KernelBuilder &b, ValueRange at) const {
  return b(
      getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(),
                                      tensor::ExtractOp::create(b, order, at)));
}

Value Sorted::permute(KernelBuilder &host, Value source,
                      int64_t dimension) const {
  return generateAs(host, getElementTypeOrSelf(source), host.dims(order),
                    [&](KernelBuilder &b, const SmallVector<Value> &at) {
                      return extractAlong(b, source, at, dimension,
                                          readOrder(b, at));
                    });
}

Sorted Sort::build(KernelBuilder &host, bool hasKernels) const {
  if (std::optional<Sorted> sorted =
          hasKernels ? buildSortKernels(host, *this) : std::nullopt)
    return *sorted;
  Value all = findOrder(host, *this);
  SmallVector<Value> kept(sizes);
  kept[dimension] = wanted;
  Sorted sorted;
  sorted.order =
      generateAs(host, host.getIndexType(), kept,
                 [&](KernelBuilder &b, const SmallVector<Value> &at) -> Value {
                   return tensor::ExtractOp::create(b, all, at);
                 });
  for (Value key : keys)
    sorted.keys.push_back(sorted.permute(host, key, dimension));
  return sorted;
}
