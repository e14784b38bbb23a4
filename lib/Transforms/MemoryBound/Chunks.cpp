//===- Chunks.cpp - A thread's neighbouring elements ----------------------===//

#include "Chunks.h"
#include "gemm/Analysis/Placement.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

Value ChunkBuilder::remember(Value subject, ArrayRef<AffineExpr> at,
                             function_ref<Value()> build) {
  std::pair key(subject, getKey(at, b.getContext()));
  Value value = memo.lookup(key);
  if (!value) {
    value = build();
    memo.insert(key, value);
  }
  return value;
}

Value ChunkBuilder::broadcast(Value value) {
  if (width == 1 || isa<VectorType>(value.getType()))
    return value;
  return b.createOrFold<vector::BroadcastOp>(
      VectorType::get(width, value.getType()), value);
}

Value ChunkBuilder::extract(Value value, int64_t lane) {
  return width > 1 && isa<VectorType>(value.getType())
             ? b.createOrFold<vector::ExtractOp>(value, lane)
             : value;
}

Value ChunkBuilder::gather(function_ref<Value(int64_t)> buildLane) {
  SmallVector<Value> elements =
      llvm::map_to_vector(llvm::seq(width), buildLane);
  if (llvm::all_equal(elements))
    return elements.front();
  return vector::FromElementsOp::create(
      b, VectorType::get(width, elements.front().getType()), elements);
}

//===----------------------------------------------------------------------===//
// Indices
//===----------------------------------------------------------------------===//

AffineExpr ChunkBuilder::atLane(AffineExpr index, int64_t lane) const {
  return index.replace(getLane(), b.getAffineConstantExpr(lane));
}

Indices ChunkBuilder::atLane(ArrayRef<AffineExpr> at, int64_t lane) const {
  return llvm::map_to_vector(
      at, [&](AffineExpr index) { return atLane(index, lane); });
}

static bool variesInChunk(ArrayRef<AffineExpr> at) {
  return llvm::any_of(
      at, [](AffineExpr index) { return index.isFunctionOfDim(0); });
}

static bool isMultiple(AffineExpr index, int64_t factor) {
  return index.getLargestKnownDivisor() % factor == 0;
}

std::optional<ChunkBuilder::Progression>
ChunkBuilder::asProgression(AffineExpr index) const {
  if (!index.isFunctionOfDim(0))
    return Progression{index, 0};
  auto binary = dyn_cast<AffineBinaryOpExpr>(index);
  if (!binary)
    return Progression{b.getAffineConstantExpr(0), 1};
  std::optional<Progression> left = asProgression(binary.getLHS()),
                             right = asProgression(binary.getRHS());
  if (!left || !right)
    return std::nullopt;
  AffineExprKind kind = index.getKind();
  AffineExpr start = getAffineBinaryOpExpr(kind, left->start, right->start);
  if (kind == AffineExprKind::Add || (left->step == 0 && right->step == 0))
    return Progression{start, left->step + right->step};
  auto number = dyn_cast<AffineConstantExpr>(right->start);
  if (!number || right->step != 0)
    return std::nullopt;
  if (kind == AffineExprKind::Mul)
    return Progression{start, left->step * number.getValue()};
  // An aligned chunk does not cross a multiple of a divisor that it divides.
  if (kind == AffineExprKind::CeilDiv || left->step != 1 ||
      !isMultiple(left->start, width) || number.getValue() % width != 0)
    return std::nullopt;
  return Progression{start, kind == AffineExprKind::Mod};
}

Value ChunkBuilder::buildScalar(AffineExpr index) {
  return remember(nullptr, index, [&]() -> Value {
    if (auto number = dyn_cast<AffineConstantExpr>(index))
      return b.index(number.getValue());
    if (auto symbol = dyn_cast<AffineSymbolExpr>(index)) {
      auto [value, dimension] = symbols.lookUp(symbol);
      return dimension < 0 ? getScalar(value)
                           : KernelBuilder(b.getKernel()).dim(value, dimension);
    }
    auto binary = cast<AffineBinaryOpExpr>(index);
    Int left = b(buildScalar(binary.getLHS()));
    Value right = buildScalar(binary.getRHS());
    AffineExprKind kind = index.getKind();
    if (kind == AffineExprKind::Add)
      return left + right;
    if (kind == AffineExprKind::Mul)
      return left * right;
    if (kind == AffineExprKind::CeilDiv)
      left = left + right - 1;
    // Unsigned division is much the cheaper.
    if (!symbols.mayBeNegative(binary.getLHS()))
      return kind == AffineExprKind::Mod ? left % right : left / right;
    Int quotient = b(b.createOrFold<arith::FloorDivSIOp>(left, right));
    return kind == AffineExprKind::Mod ? left - quotient * right : quotient;
  });
}

Value ChunkBuilder::build(AffineExpr index) {
  std::optional<Progression> progression = asProgression(index);
  if (progression && progression->step == 0)
    return buildScalar(progression->start);
  return gather([&](int64_t lane) {
    return buildScalar(progression
                           ? progression->start + lane * progression->step
                           : atLane(index, lane));
  });
}

Value ChunkBuilder::buildUniformTest(ArrayRef<AffineExpr> conditions) {
  SmallVector<AffineExpr> starts;
  for (AffineExpr condition : conditions) {
    // The sign changes between -1 and 0, which an aligned chunk does not cross.
    std::optional<Progression> each = asProgression(condition);
    if (!each ||
        (each->step != 0 &&
         (std::abs(each->step) != 1 ||
          !isMultiple(simplifyAffineExpr(each->start + (each->step < 0), 0,
                                         symbols.size()),
                      width))))
      return nullptr;
    starts.push_back(each->start);
  }
  Int holds = b.constant(b.getI1Type(), -1);
  for (AffineExpr start : starts) {
    Value number = buildScalar(start);
    holds = b(b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sge, number,
                                            b.index(0))) &
            holds;
  }
  return holds;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

/// The dimension along which the rows of `buffer` run. Any after it have
/// size 1.
static size_t findRowDimension(Value buffer) {
  ArrayRef<int64_t> shape = cast<MemRefType>(buffer.getType()).getShape();
  while (shape.size() > 1 && shape.back() == 1)
    shape = shape.drop_back();
  return shape.size() - 1;
}

/// Whether every row of `value` starts on a multiple of the chunk's width, and
/// holds whole bytes that are contiguous.
bool ChunkBuilder::hasAlignedRows(Value value) {
  auto buffer = cast<MemRefType>(value.getType());
  Type element = buffer.getElementType();
  if (buffer.getRank() == 0 || !element.isIntOrFloat() ||
      element.getIntOrFloatBitWidth() < 8 ||
      !llvm::isPowerOf2_32(element.getIntOrFloatBitWidth()))
    return false;
  auto [strides, offset] = buffer.getStridesAndOffset();
  auto isAligned = [&](int64_t number) {
    return ShapedType::isStatic(number) && number % width == 0;
  };
  size_t rows = findRowDimension(value);
  if (buffer.getLayout().isIdentity() && isAligned(buffer.getDimSize(rows)))
    return true;
  if (buffer.getLayout().isIdentity() && assumesDivisible &&
      ShapedType::isDynamic(buffer.getShape().back())) {
    assumedDivisible.insert(value);
    return true;
  }
  bool isContiguous = strides.back() == 1 && strides[rows] == 1;
  strides.truncate(rows);
  return isContiguous && isAligned(offset) &&
         llvm::all_of(llvm::zip(strides, buffer.getShape()), [&](auto pair) {
           return std::get<1>(pair) == 1 || isAligned(std::get<0>(pair));
         });
}

/// The indices of the chunk's first element, if the chunk is one aligned vector
/// in `buffer`.
std::optional<SmallVector<Value>>
ChunkBuilder::locateVector(Value buffer, ArrayRef<AffineExpr> at) {
  if (width == 1 || !hasAlignedRows(buffer))
    return std::nullopt;
  Indices starts;
  for (auto [i, index] : llvm::enumerate(at)) {
    std::optional<Progression> each = asProgression(index);
    bool isLast = i == findRowDimension(buffer);
    if (!each || each->step != isLast ||
        (isLast && !isMultiple(each->start, width)))
      return std::nullopt;
    starts.push_back(each->start);
  }
  return llvm::map_to_vector(
      starts, [&](AffineExpr start) { return buildScalar(start); });
}

static llvm::Align getVectorAlignment(VectorType type) {
  return llvm::Align(std::min(type.getNumElements() * getElementBytes(type),
                              kBufferAlignment));
}

/// Loads a column of the thread's square as one element from each of its rows,
/// which are loaded as vectors and remembered. Null if `at` is no such column.
Value ChunkBuilder::loadTransposed(Value buffer, ArrayRef<AffineExpr> at) {
  if (!transposedCounter || !variesInChunk(at) ||
      at.back().isFunctionOfDim(0) ||
      !at.back().isFunctionOfSymbol(
          cast<AffineSymbolExpr>(transposedCounter).getPosition()) ||
      !hasAlignedRows(buffer))
    return nullptr;
  for (int64_t column = 0; column < width; ++column) {
    AffineExpr start = at.back() - column;
    if (!isMultiple(start, width))
      continue;
    return gather([&](int64_t lane) {
      Indices row = atLane(at, lane);
      row.back() = start + getLane();
      return extract(load(buffer, row), column);
    });
  }
  return nullptr;
}

Value ChunkBuilder::load(Value buffer, ArrayRef<AffineExpr> at) {
  return remember(buffer, at, [&]() -> Value {
    if (std::optional<SmallVector<Value>> first = locateVector(buffer, at)) {
      auto type = VectorType::get(width, getElementTypeOrSelf(buffer));
      return vector::LoadOp::create(b, type, buffer, *first,
                                    /*nontemporal=*/false,
                                    getVectorAlignment(type));
    }
    if (Value column = width > 1 ? loadTransposed(buffer, at) : nullptr)
      return column;
    SmallVector<Value> indices =
        llvm::map_to_vector(at, [&](AffineExpr index) { return build(index); });
    auto loadLane = [&](int64_t lane) -> Value {
      return memref::LoadOp::create(
          b, buffer, llvm::map_to_vector(indices, [&](Value index) {
            return extract(index, lane);
          }));
    };
    return llvm::any_of(ValueRange(indices).getTypes(),
                        llvm::IsaPred<VectorType>)
               ? gather(loadLane)
               : loadLane(0);
  });
}

void ChunkBuilder::store(Value value, Value buffer, ArrayRef<AffineExpr> at) {
  if (std::optional<SmallVector<Value>> first = locateVector(buffer, at)) {
    value = broadcast(value);
    vector::StoreOp::create(
        b, value, buffer, *first, /*nontemporal=*/false,
        getVectorAlignment(cast<VectorType>(value.getType())));
    return;
  }
  for (int64_t lane = 0; lane < (variesInChunk(at) ? width : 1); ++lane) {
    Value element = extract(value, lane);
    memref::StoreOp::create(
        b, element, buffer,
        llvm::map_to_vector(atLane(at, lane), [&](AffineExpr index) {
          return buildScalar(index);
        }));
  }
}
