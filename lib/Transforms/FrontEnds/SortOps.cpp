//===- SortOps.cpp - The front ends' sort and top-k -----------------------===//

#include "ForeignOp.h"
#include "Sort.h"
#include "Transforms/Generate.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

using Predicate = arith::CmpFPredicate;

/// Whether the float `x` is below `y`, if NaN is the greatest number, as it is
/// in PyTorch.
static Value isBelowWithNaNLast(KernelBuilder &b, Value x, Value y) {
  Int isNumber = b(arith::CmpFOp::create(b, Predicate::ORD, x, x));
  return isNumber & Value(arith::CmpFOp::create(b, Predicate::ULT, x, y));
}

/// The same in IEEE's total order, which JAX's top-k follows. There, -NaN <
/// -inf and -0 < 0.
static Value isBelowTotally(KernelBuilder &b, Value x, Value y) {
  unsigned width = x.getType().getIntOrFloatBitWidth();
  Type bitsType = b.getIntegerType(width);
  Value signBit = arith::ConstantOp::create(
      b, b.getIntegerAttr(bitsType, APInt::getSignMask(width)));
  // As an unsigned number, the key grows with the float.
  auto getKey = [&](Value number) {
    Int bits = b(arith::BitcastOp::create(b, bitsType, number));
    Int isPositive = bits < signBit;
    return bits ^ isPositive.select(signBit, b.constant(bitsType, -1));
  };
  Int first = getKey(x);
  return first < getKey(y);
}

/// Whether the body of `op` is one comparison of floats that puts the greater
/// first. Empty for any other body.
static std::optional<bool> isDescending(ForeignOp op) {
  auto compare = dyn_cast_if_present<arith::CmpFOp>(op.getOnlyStep());
  if (!compare)
    return std::nullopt;
  bool isSwapped = cast<BlockArgument>(compare.getLhs()).getArgNumber() == 1;
  if (llvm::is_contained(
          {Predicate::OGT, Predicate::OGE, Predicate::UGT, Predicate::UGE},
          compare.getPredicate()))
    return !isSwapped;
  if (llvm::is_contained(
          {Predicate::OLT, Predicate::OLE, Predicate::ULT, Predicate::ULE},
          compare.getPredicate()))
    return isSwapped;
  return std::nullopt;
}

/// Whether the body of `op` puts `x` strictly before `y`, which have an element
/// of each tensor.
static Value isStrictlyBefore(KernelBuilder &b, ForeignOp op, ValueRange x,
                              ValueRange y) {
  if (std::optional<bool> descends = isDescending(op))
    return (op->getName().getDialectNamespace() == kTorchDialect
                ? isBelowWithNaNLast
                : isBelowTotally)(b, *descends ? y[0] : x[0],
                                  *descends ? x[0] : y[0]);
  // Bodies differ in what they say of equal elements, so ask both ways.
  auto ask = [&](ValueRange first, ValueRange second) {
    SmallVector<Value> arguments;
    for (auto [own, other] : llvm::zip(first, second))
      arguments.append({own, other});
    return b(op.applyBody(b, arguments));
  };
  Int forwards = ask(x, y), backwards = ask(y, x);
  return backwards < forwards;
}

/// Sorts `tensors` by the body of `op`. The result's `keys` has them all.
static FailureOr<Sorted> sortAll(KernelBuilder &host, ForeignOp op,
                                 ValueRange tensors, int64_t dimension,
                                 Value wanted) {
  SmallVector<Type> arguments;
  for (Value tensor : tensors)
    arguments.append(2, getElementTypeOrSelf(tensor));
  if (failed(op.checkBody(arguments, host.getI1Type())))
    return failure();
  // The tensors after the last one that the body reads are not keys.
  size_t count = tensors.size();
  while (count > 1 && op->getRegion(0).getArgument(2 * count - 2).use_empty() &&
         op->getRegion(0).getArgument(2 * count - 1).use_empty())
    --count;
  auto precedes = [&](KernelBuilder &b, ValueRange x, ValueRange y) {
    return isStrictlyBefore(b, op, x, y);
  };
  Sorted sorted = Sort{tensors.take_front(count), host.dims(tensors[0]),
                       dimension, precedes, wanted}
                      .build(host, op.hasKernels());
  for (Value tensor : tensors.drop_front(count))
    sorted.keys.push_back(sorted.permute(host, tensor, dimension));
  return sorted;
}

/// How many first places along `dimension` the users of `op` read, if they are
/// all slices. torch-mlir writes top-k as a sort and such slices.
static std::optional<int64_t> countUsedPlaces(ForeignOp op, int64_t dimension) {
  int64_t places = 0;
  for (Operation *user : op->getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    if (isa<tensor::DimOp>(user))
      continue;
    // A slice in a branch may be there because the row can be too short for it.
    if (!slice || slice->getBlock() != op->getBlock() ||
        slice.getStaticOffsets()[dimension] != 0 ||
        slice.getStaticStrides()[dimension] != 1 ||
        slice.isDynamicSize(dimension))
      return std::nullopt;
    places = std::max(places, slice.getStaticSize(dimension));
  }
  return places > 0 ? std::optional(places) : std::nullopt;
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
  Value wanted = places ? host.index(*places) : sizes[*dimension];
  host.require(host(wanted) < host(sizes[*dimension]) + 1,
               "a top-k needs at least k elements");
  FailureOr<Sorted> sorted = sortAll(host, op, keys, *dimension, wanted);
  if (failed(sorted))
    return failure();
  if (!places)
    return sorted->keys;
  for (auto [result, key, first] :
       llvm::zip(op->getResults(), keys, sorted->keys))
    for (OpOperand &use : llvm::make_early_inc_range(result.getUses()))
      use.set(isa<tensor::DimOp>(use.getOwner()) ? key : first);
  return SmallVector<Value>(keys.size());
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
  FailureOr<Sorted> sorted = sortAll(host, op, ins, *dimension, wanted);
  if (failed(sorted))
    return failure();
  Type type = getElementTypeOrSelf(outs[1]);
  auto getIndex = [&](KernelBuilder &b, const SmallVector<Value> &at) -> Value {
    return sorted->readOrder(b, at).to(type);
  };
  return SmallVector<Value>{
      sorted->keys[0],
      generateAs(host, type, host.dims(sorted->order), getIndex)};
}
