//===- LoopTable.cpp - Loops that reshapes split on demand ----------------===//

#include "LoopTable.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

Digits LoopTable::add(int64_t size, LoopKind kind) {
  if (size == 1)
    return {};
  loops.push_back({size, kind});
  return {count() - 1};
}

Digits LoopTable::resolve(ArrayRef<int> digits) const {
  Digits all;
  for (int loop : digits)
    all.append(loops[loop].parts.empty() ? Digits{loop}
                                         : resolve(loops[loop].parts));
  return all;
}

Place LoopTable::resolve(const Place &place) const {
  return llvm::map_to_vector<4>(
      place, [&](ArrayRef<int> digits) { return resolve(digits); });
}

bool LoopTable::canExpand(const Place &place) const {
  return llvm::all_of(place, [&](ArrayRef<int> digits) {
    return llvm::count_if(resolve(digits), [&](int loop) {
             return ShapedType::isDynamic(getSize(loop));
           }) <= 1;
  });
}

/// Deals `digits` out to the dimensions `shape`, from the innermost on.
std::optional<Place> LoopTable::divide(Digits digits, ArrayRef<int64_t> shape,
                                       LoopKind limit) {
  Place place(shape.size());
  auto outermost = static_cast<size_t>(
      llvm::find_if(shape, [](int64_t size) { return size != 1; }) -
      shape.begin());
  if (outermost == shape.size())
    return digits.empty() ? std::optional(place) : std::nullopt;
  for (size_t i = shape.size() - 1; i > outermost; --i) {
    int64_t needed = shape[i];
    while (needed != 1) {
      if (digits.empty())
        return std::nullopt;
      int loop = digits.pop_back_val();
      auto [size, kind, parts] = loops[loop];
      bool isDynamic = ShapedType::isDynamic(size);
      if (ShapedType::isDynamic(needed)) {
        // The two dynamic sizes are equal if the static rest of both is.
        auto rest = llvm::map_to_vector(
            digits, [&](int each) { return getSize(each); });
        if (!isDynamic || !ShapedType::isStaticShape(rest) ||
            !ShapedType::isStaticShape(shape.take_front(i)) ||
            llvm::product_of(rest) != llvm::product_of(shape.take_front(i)))
          return std::nullopt;
        needed = 1;
      } else if (!isDynamic && needed % size == 0) {
        needed /= size;
      } else if (kind <= limit &&
                 (isDynamic ? digits.empty() : size % needed == 0)) {
        Digits halves = add(isDynamic ? size : size / needed, kind);
        halves.append(add(std::exchange(needed, 1), kind));
        loops[loop].parts = halves;
        digits.push_back(halves[0]);
        loop = halves[1];
      } else {
        return std::nullopt;
      }
      place[i].insert(place[i].begin(), loop);
    }
  }
  place[outermost] = digits;
  return place;
}

std::optional<Place> LoopTable::passView(Operation *view, const Place &place,
                                         LoopKind limit) {
  if (!isa_and_present<tensor::CastOp, tensor::ExpandShapeOp,
                       tensor::CollapseShapeOp>(view))
    return std::nullopt;
  auto type = dyn_cast<RankedTensorType>(view->getOperand(0).getType());
  if (!type || type.getEncoding() || llvm::is_contained(type.getShape(), 0))
    return std::nullopt;
  Place source;
  if (auto expand = dyn_cast<tensor::ExpandShapeOp>(view)) {
    for (ArrayRef<int64_t> group : expand.getReassociationIndices()) {
      source.emplace_back();
      for (int64_t dimension : group)
        source.back().append(place[dimension]);
    }
    return source;
  }
  auto collapse = dyn_cast<tensor::CollapseShapeOp>(view);
  if (!collapse)
    return place;
  for (auto [digits, group] :
       llvm::zip(place, collapse.getReassociationIndices())) {
    std::optional<Place> parts =
        divide(resolve(digits),
               type.getShape().slice(group.front(), group.size()), limit);
    if (!parts)
      return std::nullopt;
    source.append(*parts);
  }
  // A collapse to rank 0 has no groups.
  source.resize(type.getRank());
  return source;
}

/// Whether each dimension of `operand` has a loop of its own, or has size 1.
static bool isPlainlyIndexed(OpOperand &operand) {
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  AffineMap map = op.getMatchingIndexingMap(&operand);
  return llvm::all_of(llvm::zip(map.getResults(), op.getShape(&operand)),
                      [&](auto pair) {
                        auto [index, size] = pair;
                        return isa<AffineDimExpr>(index)
                                   ? llvm::count(map.getResults(), index) == 1
                                   : index == 0 && size == 1;
                      });
}

std::optional<Place> LoopTable::getLoopIndices(OpOperand &operand,
                                               const Place &place) {
  if (!isPlainlyIndexed(operand))
    return std::nullopt;
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  Place indices(op.getNumLoops());
  for (auto [index, digits] :
       llvm::zip(op.getMatchingIndexingMap(&operand).getResults(), place))
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      indices[loop.getPosition()] = digits;
  return indices;
}

std::optional<Place> LoopTable::locate(OpOperand &operand, const Place &loops) {
  if (!isPlainlyIndexed(operand))
    return std::nullopt;
  auto op = cast<linalg::LinalgOp>(operand.getOwner());
  return llvm::map_to_vector<4>(
      op.getMatchingIndexingMap(&operand).getResults(), [&](AffineExpr index) {
        auto loop = dyn_cast<AffineDimExpr>(index);
        return loop ? loops[loop.getPosition()] : Digits();
      });
}
