//===- Scatter.cpp - Updates at indices that are in a tensor --------------===//
//
// The indexed dimensions of the destination are flattened to rows, and
// `gemm.put` writes each updated row once. If indices may repeat, the updates
// are first sorted by row and combined by a segmented scan. Atomics would be
// faster, but their sums differ from call to call.
//
//===----------------------------------------------------------------------===//

#include "ForeignOp.h"
#include "Scan.h"
#include "Sort.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
class Scatter {
public:
  explicit Scatter(ForeignOp op)
      : op(op), updates(op.getIns()[0]), indices(op.getIns()[1]),
        original(op.getOuts()[0]) {}

  LogicalResult check(KernelBuilder &host);
  Value build(KernelBuilder &host);

private:
  Value findRow(KernelBuilder &b, Value update);
  Value readUpdate(KernelBuilder &b, SmallVector<Value> at, Value update);
  Value readOriginal(KernelBuilder &b, SmallVector<Value> at, Int row);
  Value forEachUpdate(KernelBuilder &host,
                      function_ref<Value(KernelBuilder &, Int)> element);
  Value applyEach(KernelBuilder &host, Value rows, Value order);
  Value applyAll(KernelBuilder &host, Value rows, Value order, Value targets);
  Sorted sortUpdates(KernelBuilder &host);
  Value putRows(KernelBuilder &host);

  ForeignOp op;
  Value updates, indices, original;
  /// The dimension of `original` that each column of `indices` selects along.
  SmallVector<int64_t> indexed;
  SmallVector<Value> originalSizes;
  /// The number of updates, and then the sizes of a row.
  SmallVector<Value> sizes;
  /// `original` as rows, and their number, which also stands for "no row".
  Value table, rowCount;
};
} // namespace

static int64_t getRank(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getRank();
}

static SmallVector<int64_t> readNumbers(Attribute list) {
  if (auto dense = dyn_cast_if_present<DenseI64ArrayAttr>(list))
    return llvm::to_vector(dense.asArrayRef());
  SmallVector<int64_t> numbers;
  if (auto array = dyn_cast_if_present<ArrayAttr>(list))
    for (Attribute number : array)
      numbers.push_back(getConstantIntValue(number).value_or(-1));
  return numbers;
}

LogicalResult Scatter::check(KernelBuilder &host) {
  indexed = readNumbers(op->getAttr("dimension_map"));
  auto depth = static_cast<int64_t>(indexed.size());
  if (depth == 0 || depth > getRank(original) ||
      !llvm::all_of(llvm::seq(depth),
                    [&](int64_t i) { return llvm::is_contained(indexed, i); }))
    return op.emitError()
           << "needs a dimension_map that orders the first dimensions of "
           << original.getType();
  if (Attribute isUnique = op->getAttr("unique_indices");
      isUnique && !isa<BoolAttr>(isUnique))
    return op.emitError() << "needs true or false for unique_indices";
  if (getRank(indices) != 2 ||
      !getElementTypeOrSelf(indices).isSignlessIntOrIndex())
    return op.emitError() << "needs a matrix of integer indices, not "
                          << indices.getType();

  originalSizes = host.dims(original);
  sizes = {host.dim(indices, 0)};
  sizes.append(originalSizes.begin() + depth, originalSizes.end());
  // An update may have the indexed dimensions too, with size 1.
  SmallVector<Value> expected(sizes);
  while (expected.size() < static_cast<size_t>(getRank(updates)))
    expected.insert(expected.begin() + 1, host.index(1));
  Type type = getElementTypeOrSelf(original);
  return failure(
      failed(op.requireSizes(host, indices, {sizes[0], host.index(depth)})) ||
      failed(op.requireSizes(host, updates, expected)) ||
      failed(op.checkBody({getElementTypeOrSelf(updates), type}, type)) ||
      failed(op.checkBody({type, type}, type)));
}

/// The row that `update` goes to. An update that is out of range is dropped.
Value Scatter::findRow(KernelBuilder &b, Value update) {
  // JAX has already wrapped negative indices around, but torch-mlir has not.
  bool wraps = op->getName().getDialectNamespace() == kTorchDialect;
  Int row = b.index(0), isInside = b.constant(b.getI1Type(), 1);
  for (size_t i = 0; i < indexed.size(); ++i) {
    Value column = b.index(llvm::find(indexed, i) - indexed.begin());
    Value stored =
        tensor::ExtractOp::create(b, indices, ValueRange{update, column});
    Int index = b(getValueOrCreateCastToIndexLike(b, b.getLoc(),
                                                  b.getIndexType(), stored));
    // The comparisons are unsigned, so a negative index fails them.
    Value size = originalSizes[i];
    if (wraps)
      index = index.min(index + size);
    isInside = isInside & (index < size);
    row = row * size + index;
  }
  return isInside.select(row, rowCount);
}

Value Scatter::readUpdate(KernelBuilder &b, SmallVector<Value> at,
                          Value update) {
  at.insert(at.begin() + 1, getRank(updates) - at.size(), b.index(0));
  return extractAlong(b, updates, at, 0, update);
}

/// The result is arbitrary if `row` stands for no row.
Value Scatter::readOriginal(KernelBuilder &b, SmallVector<Value> at, Int row) {
  Type type = getElementTypeOrSelf(table);
  return b.either(
      b.index(0) < rowCount, [&](bool exists) -> SmallVector<Value> {
        return {exists ? extractAlong(b, table, at, 0, row.min(b(rowCount) - 1))
                       : buildZero(b, type)};
      })[0];
}

static Int read(KernelBuilder &b, Value vector, Value index) {
  return b(getValueOrCreateCastToIndexLike(
      b, b.getLoc(), b.getIndexType(),
      tensor::ExtractOp::create(b, vector, index)));
}

/// A vector with an index for each update.
Value Scatter::forEachUpdate(
    KernelBuilder &host, function_ref<Value(KernelBuilder &, Int)> element) {
  return generateAs(host, host.getIndexType(), sizes[0],
                    [&](KernelBuilder &b, SmallVector<Value> at) {
                      return element(b, b(at[0]));
                    });
}

/// Applies the update `order[i]`, or `i` if `order` is null, to `rows[i]`.
Value Scatter::applyEach(KernelBuilder &host, Value rows, Value order) {
  return generateAs(
      host, getElementTypeOrSelf(table), sizes,
      [&](KernelBuilder &b, const SmallVector<Value> &at) {
        Value update = readUpdate(b, at, order ? read(b, order, at[0]) : at[0]);
        return op.applyBody(
            b, {update, readOriginal(b, at, read(b, rows, at[0]))});
      });
}

/// Like `applyEach`, but the last update of each row gives the result of all of
/// that row's updates. `rows` is sorted, and `targets` marks the last ones.
Value Scatter::applyAll(KernelBuilder &host, Value rows, Value order,
                        Value targets) {
  Value firsts = forEachUpdate(host, [&](KernelBuilder &b, Int place) -> Value {
    Int row = read(b, rows, place);
    return findFirst(b, b.index(0), place, [&](Int other) -> Value {
      return read(b, rows, other) == row;
    });
  });
  Type wide = op.getAccumulatorType();
  auto combine = [&](KernelBuilder &b, Value current, Value update) {
    return op.applyBody(b, {update, current});
  };
  // With no branch, the loads of several terms can be in flight together.
  auto term = [&](KernelBuilder &b, const SmallVector<Value> &at) -> Value {
    Value update = readUpdate(b, at, read(b, order, at[0]));
    update = convertFloats(b, update, wide);
    Value old = readOriginal(b, at, read(b, rows, at[0]));
    Value both = combine(b, convertFloats(b, old, wide), update);
    return (read(b, firsts, at[0]) == at[0]).select(both, update);
  };
  Scan scan{
      wide,  getElementTypeOrSelf(table), sizes, /*dimension=*/0, term, combine,
      firsts};
  scan.isAssociative = op.isKnownAssociative();
  // Term by term, the totals that nothing reads would take quadratic time.
  if (!scan.isAssociative)
    scan.firsts =
        forEachUpdate(host, [&](KernelBuilder &b, Int place) -> Value {
          Int isLast = read(b, targets, place) < rowCount;
          return isLast.select(read(b, firsts, place), place);
        });
  return scan.build(host, op.hasKernels());
}

/// Sorts the updates by their rows.
Sorted Scatter::sortUpdates(KernelBuilder &host) {
  bool isSmall = getConstantIntValue(rowCount).value_or(INT64_MAX) <= INT32_MAX;
  Type type = host.getIntegerType(isSmall ? 32 : 64);
  Value rows =
      generateAs(host, type, sizes[0],
                 [&](KernelBuilder &b, SmallVector<Value> at) -> Value {
                   return b(findRow(b, at[0])).to(type);
                 });
  auto precedes = [](KernelBuilder &b, ValueRange x, ValueRange y) -> Value {
    return b(x[0]) < y[0];
  };
  return Sort{{rows}, {sizes[0]}, /*dimension=*/0, precedes, sizes[0]}.build(
      host, op.hasKernels());
}

Value Scatter::putRows(KernelBuilder &host) {
  auto isUnique = op->getAttrOfType<BoolAttr>("unique_indices");
  if (!isUnique || isUnique.getValue() || isOneInteger(sizes[0])) {
    Value rows = forEachUpdate(
        host, [&](KernelBuilder &b, Int update) { return findRow(b, update); });
    return PutOp::create(host, applyEach(host, rows, nullptr), rows, table);
  }

  Sorted sorted = sortUpdates(host);
  Value rows = sorted.keys[0];
  Value targets =
      forEachUpdate(host, [&](KernelBuilder &b, Int place) -> Value {
        Int row = read(b, rows, place), last = b(sizes[0]) - 1;
        Int isLast = row < read(b, rows, (place + 1).min(last));
        return (isLast | (place == last)).select(row, rowCount);
      });
  bool overwrites = op->getRegion(0).getArgument(1).use_empty();
  return PutOp::create(host,
                       overwrites ? applyEach(host, targets, sorted.order)
                                  : applyAll(host, rows, sorted.order, targets),
                       targets, table);
}

Value Scatter::build(KernelBuilder &host) {
  auto depth = static_cast<int64_t>(indexed.size());
  SmallVector<ReassociationIndices> groups{
      llvm::to_vector<2>(llvm::seq(depth))};
  for (int64_t i = depth; i < getRank(original); ++i)
    groups.push_back({i});
  table = host.createOrFold<tensor::CollapseShapeOp>(original, groups);
  rowCount = host.dim(table, 0);
  SmallVector<OpFoldResult> shape =
      tensor::getMixedSizes(host, host.getLoc(), original);
  return host.createOrFold<tensor::ExpandShapeOp>(original.getType(),
                                                  putRows(host), groups, shape);
}

Lowered gemm::lowerScatter(KernelBuilder &host, ForeignOp op) {
  if (op.getIns().size() != 2 || op->getNumResults() != 1)
    return op.emitError() << "must take updates and indices, with no mask, and "
                             "have one result";
  Scatter scatter(op);
  if (failed(scatter.check(host)))
    return failure();
  return SmallVector<Value>{scatter.build(host)};
}
