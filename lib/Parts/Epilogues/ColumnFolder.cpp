//===- ColumnFolder.cpp - Folds arithmetic on a column's number -----------===//

#include "ColumnFolder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"

#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

/// A number that is known to divide `offset`, if the kernel has computed it.
static int64_t findDivisor(Value offset) {
  Operation *op = offset.getDefiningOp();
  if (op && !op->getParentOfType<KernelOp>())
    op = nullptr;
  if (isa_and_present<arith::AddIOp>(op))
    return std::gcd(findDivisor(op->getOperand(0)),
                    findDivisor(op->getOperand(1)));
  if (isa_and_present<arith::MulIOp>(op))
    offset = op->getOperand(1);
  return getConstantIntValue(offset).value_or(1);
}

int64_t ColumnFolder::countNumbers() const {
  return block.layout.countElements(block.width) * block.layout.lanesPerRow;
}

std::optional<ColumnFolder::Numbers> ColumnFolder::lookUp(Value scalar) const {
  if (auto found = values.find(scalar); found != values.end())
    return found->second;
  if (std::optional<int64_t> number = getConstantIntValue(scalar))
    return Numbers{SmallVector<int64_t>(countNumbers(), *number)};
  if (!scalar.getType().isIndex() ||
      isa<linalg::GenericOp>(scalar.getParentBlock()->getParentOp()))
    return std::nullopt;
  return Numbers{SmallVector<int64_t>(countNumbers()), findDivisor(scalar)};
}

/// The result of `op` on the constants `x` and `y`.
static std::optional<int64_t> evaluate(Operation &op, int64_t x, int64_t y) {
  Type type = op.getOperand(0).getType();
  SmallVector<OpFoldResult> results;
  if (failed(op.fold({IntegerAttr::get(type, x), IntegerAttr::get(type, y)},
                     results)) ||
      results.empty())
    return std::nullopt;
  // An op may fold to one of its operands.
  if (auto same = dyn_cast<Value>(results[0]))
    return same == op.getOperand(0)   ? std::optional(x)
           : same == op.getOperand(1) ? std::optional(y)
                                      : std::nullopt;
  return getConstantIntValue(results[0]);
}

std::optional<ColumnFolder::Numbers> ColumnFolder::derive(Operation &op) const {
  FragmentLayout layout = block.layout;
  Numbers result;
  if (auto index = dyn_cast<linalg::IndexOp>(op)) {
    std::optional<int64_t> first = getConstantIntValue(Value(block.column));
    if (index.getDim() != 1 || !first)
      return std::nullopt;
    for (int64_t i : llvm::seq(countNumbers()))
      result.known.push_back(*first + layout.getColumn(i / layout.lanesPerRow) +
                             layout.getFirstColumn(i % layout.lanesPerRow));
    return result;
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::DivUIOp,
           arith::RemUIOp, arith::MinUIOp, arith::XOrIOp, arith::CmpIOp>(op) ||
      !op.getOperand(0).getType().isIndex())
    return std::nullopt;
  std::optional<Numbers> x = lookUp(op.getOperand(0)),
                         y = lookUp(op.getOperand(1));
  if (!x || !y)
    return std::nullopt;
  int64_t divisor = getConstantIntValue(op.getOperand(1)).value_or(0);
  bool dividesUnit = isa<arith::DivUIOp, arith::RemUIOp>(op) && divisor > 0 &&
                     x->unit % divisor == 0 &&
                     *llvm::min_element(x->known) >= 0;
  if (isa<arith::AddIOp>(op))
    result.unit = std::gcd(x->unit, y->unit);
  else if (y->unit || (x->unit && !dividesUnit))
    return std::nullopt;
  else if (isa<arith::DivUIOp>(op) && x->unit)
    result.unit = x->unit / divisor;
  for (auto [left, right] : llvm::zip(x->known, y->known)) {
    std::optional<int64_t> number = evaluate(op, left, right);
    if (!number)
      return std::nullopt;
    result.known.push_back(*number);
  }
  return result;
}

/// Builds `numbers` if those of each element rise evenly from lane to lane.
Value ColumnFolder::build(KernelBuilder &b, const Numbers &numbers,
                          Type type) const {
  int64_t lanes = block.layout.lanesPerRow;
  SmallVector<std::pair<int64_t, int64_t>> lines;
  for (ArrayRef<int64_t> rest = numbers.known; !rest.empty();
       rest = rest.drop_front(lanes)) {
    int64_t step = rest[1] - rest[0];
    for (int64_t lane : llvm::seq(lanes))
      if (rest[lane] != rest[0] + lane * step || (step && !type.isIndex()))
        return nullptr;
    lines.emplace_back(rest[0], step);
  }
  auto elements = llvm::map_to_vector(lines, [&](auto line) -> Value {
    auto [first, step] = line;
    return step ? block.lane % lanes * step + first : b.constant(type, first);
  });
  return b.createOrFold<vector::FromElementsOp>(
      VectorType::get(llvm::size(elements), type), elements);
}

bool ColumnFolder::startsPair(Value index, int64_t element) const {
  auto found = values.find(index);
  if (found == values.end() || found->second.unit % 2 != 0 ||
      (element + 1) % block.layout.run == 0)
    return false;
  int64_t lanes = block.layout.lanesPerRow;
  ArrayRef<int64_t> known = found->second.known;
  return llvm::equal(
      known.slice(element * lanes, lanes),
      known.slice((element + 1) * lanes, lanes),
      [](int64_t x, int64_t y) { return x % 2 == 0 && y == x + 1; });
}

Value ColumnFolder::fold(KernelBuilder &b, Operation &op) {
  std::optional<Numbers> numbers = derive(op);
  if (!numbers)
    return nullptr;
  values[op.getResult(0)] = *numbers;
  return numbers->unit ? nullptr
                       : build(b, *numbers, op.getResult(0).getType());
}
