//===- Sort.cpp - The order that sorts one dimension ----------------------===//
//
// This is a merge sort of indices, with one kernel for each doubling of the
// sorted runs. Each place of a merged run finds its element on its own, by a
// binary search for how many of the earlier places come from the left run.
//
//===----------------------------------------------------------------------===//

#include "Sort.h"
#include "ForeignOp.h"
#include "Transforms/Generate.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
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
          return sort.precedes(b, at, x, y);
        });
    Int last = b(length) - 1;
    Value x = lookUp((right + rank - taken).min(last)),
          y = lookUp((left + taken).min(last));
    Int isRight = b(sort.precedes(b, at, x, y));
    isRight = isRight & (rank - taken < rights);
    return (isRight | (taken == lefts)).select(x, y);
  };
  return generateAs(host, host.getIndexType(), sort.sizes, merge);
}

Value Sort::build(KernelBuilder &host) const {
  Value order = mergeRuns(host, *this, nullptr, host.index(1));
  if (std::optional<int64_t> length = getConstantIntValue(sizes[dimension])) {
    for (uint64_t width = 2; width < static_cast<uint64_t>(*length); width *= 2)
      order = mergeRuns(host, *this, order,
                        host.index(static_cast<int64_t>(width)));
    return order;
  }
  Int one = host.index(1);
  Int passes = findFirst(host, one, host.index(62), [&](Int count) -> Value {
    return host(sizes[dimension]) < (one << count) + 1;
  });
  auto loop = scf::ForOp::create(host, one, passes, one, order);
  OpBuilder::InsertionGuard guard(host);
  host.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(host, mergeRuns(host, *this, loop.getRegionIterArg(0),
                                       one << loop.getInductionVar()));
  return loop.getResult(0);
}

/// Replaces the floats `x` and `y`, so that a plain comparison of them treats
/// NaN as the greatest number, as PyTorch does.
static void orderNaNLast(KernelBuilder &b, Value &x, Value &y) {
  auto hasNaN = [&](Value own, Value other) {
    return b(arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, own, other));
  };
  Int isUnordered = hasNaN(x, y);
  for (Value *key : {&x, &y}) {
    Value flag =
        arith::UIToFPOp::create(b, key->getType(), Value(hasNaN(*key, *key)));
    *key = isUnordered.select(flag, *key);
  }
}

/// Replaces the floats `x` and `y`, so that a plain comparison of them follows
/// IEEE's total order, as JAX's top-k does. There, -NaN < -inf and -0 < 0.
static void orderTotally(KernelBuilder &b, Value &x, Value &y) {
  Type type = x.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  Type bitsType = b.getIntegerType(width);
  Value signBit = arith::ConstantOp::create(
      b, b.getIntegerAttr(bitsType, APInt::getSignMask(width)));
  // As an unsigned number, the key grows with the float.
  auto getKey = [&](Value number) {
    Int bits = b(arith::BitcastOp::create(b, bitsType, number));
    Int isPositive = bits < signBit;
    return bits ^ isPositive.select(signBit, b.constant(bitsType, -1));
  };
  Int first = getKey(x), second = getKey(y);
  x = arith::UIToFPOp::create(b, type, Value(second < first));
  y = arith::UIToFPOp::create(b, type, Value(first < second));
}

/// Whether the body of `op` puts `x` strictly before `y`. Bodies differ in what
/// they say of equal elements, so this asks in both directions.
static Value isStrictlyBefore(KernelBuilder &b, ForeignOp op, ValueRange x,
                              ValueRange y) {
  auto ask = [&](ValueRange first, ValueRange second) {
    SmallVector<Value> arguments;
    for (auto [own, other] : llvm::zip(first, second))
      arguments.append({own, other});
    if (isa_and_present<arith::CmpFOp>(op.getOnlyStep()))
      (op->getName().getDialectNamespace() == kTorchDialect
           ? orderNaNLast
           : orderTotally)(b, arguments[0], arguments[1]);
    return b(op.applyBody(b, arguments));
  };
  Int forwards = ask(x, y), backwards = ask(y, x);
  return backwards < forwards;
}

/// The order in which the body of `op` sorts `keys`.
static FailureOr<Value> findOrder(KernelBuilder &host, ForeignOp op,
                                  ValueRange keys, int64_t dimension,
                                  Value wanted) {
  SmallVector<Type> arguments;
  for (Value key : keys)
    arguments.append(2, getElementTypeOrSelf(key));
  if (failed(op.checkBody(arguments, host.getI1Type())))
    return failure();
  auto precedes = [&](KernelBuilder &b, const SmallVector<Value> &at, Value x,
                      Value y) {
    auto read = [&](Value index) {
      return llvm::map_to_vector(keys, [&](Value key) {
        return extractAlong(b, key, at, dimension, index);
      });
    };
    SmallVector<Value> first = read(x), second = read(y);
    return isStrictlyBefore(b, op, first, second);
  };
  return Sort{host.dims(keys[0]), dimension, precedes, wanted}.build(host);
}

/// A tensor of `sizes` with the elements of `source` in `order`.
static Value permute(KernelBuilder &host, Value source, Value order,
                     ArrayRef<Value> sizes, int64_t dimension) {
  return generateAs(host, getElementTypeOrSelf(source), sizes,
                    [&](KernelBuilder &b, const SmallVector<Value> &at) {
                      Value index = tensor::ExtractOp::create(b, order, at);
                      return extractAlong(b, source, at, dimension, index);
                    });
}

/// How many first places along `dimension` the users of `op` read, if they are
/// all slices. torch-mlir writes top-k as a sort and such slices.
static std::optional<int64_t> countUsedPlaces(ForeignOp op, int64_t dimension) {
  int64_t places = 1;
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (isa<tensor::DimOp>(user))
      continue;
    if (!slice || slice.getStaticOffsets()[dimension] != 0 ||
        slice.getStaticStrides()[dimension] != 1 ||
        slice.isDynamicSize(dimension))
      return std::nullopt;
    places = std::max(places, slice.getStaticSize(dimension));
  }
  return places;
}

Lowered gemm::lowerSort(KernelBuilder &host, ForeignOp op) {
  // With no `ins`, the op sorts its `outs`.
  ValueRange keys = op.getIns().empty() ? op.getOuts() : op.getIns();
  if (keys.getTypes() != op->getResultTypes())
    return op.emitError() << "needs 'ins' and 'outs' of the same types";
  SmallVector<Value> sizes = host.dims(keys[0]);
  FailureOr<int64_t> dimension = op.getDimension(keys[0]);
  if (failed(dimension) || llvm::any_of(keys, [&](Value key) {
        return failed(op.requireSizes(host, key, sizes));
      }))
    return failure();
  std::optional<int64_t> places = countUsedPlaces(op, *dimension);
  FailureOr<Value> order =
      findOrder(host, op, keys, *dimension,
                places ? host.index(*places) : sizes[*dimension]);
  if (failed(order))
    return failure();
  return SmallVector<Value>(llvm::map_range(keys, [&](Value key) {
    return permute(host, key, *order, sizes, *dimension);
  }));
}

/// Front ends fill the `outs` with the worst value, so those are not read.
Lowered gemm::lowerTopK(KernelBuilder &host, ForeignOp op) {
  ValueRange ins = op.getIns(), outs = op.getOuts();
  if (ins.size() != 1 || outs.size() != 2 ||
      getElementTypeOrSelf(ins[0]) != getElementTypeOrSelf(outs[0]) ||
      !getElementTypeOrSelf(outs[1]).isSignlessInteger())
    return op.emitError()
           << "must take one tensor, and return its values and their indices";
  FailureOr<int64_t> dimension = op.getDimension(ins[0]);
  if (failed(dimension) || failed(op.getDimension(outs[0])))
    return failure();
  SmallVector<Value> sizes = host.dims(ins[0]);
  Int length = host(sizes[*dimension]), wanted = host.dim(outs[0], *dimension);
  sizes[*dimension] = wanted.min(length);
  if (failed(op.requireSizes(host, outs[0], sizes)) ||
      failed(op.requireSizes(host, outs[1], sizes)))
    return failure();
  sizes[*dimension] = wanted;
  FailureOr<Value> order = findOrder(host, op, ins, *dimension, wanted.max(1));
  if (failed(order))
    return failure();
  Type type = getElementTypeOrSelf(outs[1]);
  auto getIndex = [&](KernelBuilder &b, const SmallVector<Value> &at) -> Value {
    return b(tensor::ExtractOp::create(b, *order, at)).to(type);
  };
  return SmallVector<Value>{permute(host, ins[0], *order, sizes, *dimension),
                            generateAs(host, type, sizes, getIndex)};
}
