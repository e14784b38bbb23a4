//===- Addresses.cpp - Alignment and overlap of memref views --------------===//

#include "gemm/Analysis/Addresses.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Analysis/UserKernel.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

constexpr Alignment kUnknown{1, kBoxAlignment};

Alignment Alignment::of(int64_t number) {
  if (ShapedType::isDynamic(number))
    return kUnknown;
  return {std::gcd(number, kBoxAlignment), std::gcd(number, kBoxAlignment)};
}

Alignment Alignment::operator*(Alignment other) const {
  return {std::min(known * other.known, kBoxAlignment),
          std::min(possible * other.possible, kBoxAlignment)};
}

Alignment Alignment::operator+(Alignment other) const {
  // If one term is known to be less aligned than the other, the sum has that
  // term's alignment. Otherwise their low bits may cancel.
  if (possible < other.known)
    return *this;
  if (other.possible < known)
    return other;
  return {std::min(known, other.known), kBoxAlignment};
}

static Alignment getAlignment(AffineExpr expr, AffineMap map,
                              ValueRange operands) {
  if (auto number = dyn_cast<AffineConstantExpr>(expr))
    return Alignment::of(number.getValue());
  if (auto dimension = dyn_cast<AffineDimExpr>(expr))
    return Alignment::of(operands[dimension.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return Alignment::of(operands[map.getNumDims() + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Alignment left = getAlignment(binary.getLHS(), map, operands),
            right = getAlignment(binary.getRHS(), map, operands);
  if (expr.getKind() == AffineExprKind::Mul)
    return left * right;
  return expr.getKind() == AffineExprKind::Add ? left + right : kUnknown;
}

static Alignment getAlignment(OpFoldResult number, int depth) {
  if (std::optional<int64_t> constant = getConstantIntValue(number))
    return Alignment::of(*constant);
  auto value = cast<Value>(number);
  auto below = [&](Value operand) { return getAlignment(operand, depth - 1); };
  if (depth == 0)
    return kUnknown;
  if (scf::ForOp loop = scf::getForInductionVarOwner(value))
    return below(loop.getLowerBound()) + below(loop.getStep()) * kUnknown;
  if (affine::AffineForOp loop = affine::getForInductionVarOwner(value);
      loop && loop.hasConstantLowerBound())
    return Alignment::of(loop.getConstantLowerBound()) +
           Alignment::of(loop.getStepAsInt()) * kUnknown;

  Operation *op = value.getDefiningOp();
  if (auto apply = dyn_cast_if_present<affine::AffineApplyOp>(op))
    return getAlignment(apply.getMap().getResult(0), apply.getMap(),
                        apply.getOperands());
  if (isa_and_present<arith::MulIOp>(op))
    return below(op->getOperand(0)) * below(op->getOperand(1));
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return below(op->getOperand(0)) + below(op->getOperand(1));
  return kUnknown;
}

Alignment Alignment::of(OpFoldResult number) {
  return getAlignment(number, /*depth=*/8);
}

/// The alignment of the base pointer of `view`, before its offset is added.
static Alignment getBaseAlignment(Value view) {
  if (auto bytes = view.getDefiningOp<memref::ViewOp>())
    return Alignment::ofStart(bytes.getSource()) +
           Alignment::of(bytes.getByteShift());
  if (getBaseBuffer(view) != view)
    return getBaseAlignment(view.getDefiningOp()->getOperand(0));
  Operation *op = view.getDefiningOp();
  if (isInSharedMemory(view.getType()))
    return isa_and_present<memref::GetGlobalOp, memref::AllocOp,
                           memref::AllocaOp>(op)
               ? Alignment::of(kBoxAlignment)
               : kUnknown;

  Alignment base = Alignment::of(kBufferAlignment) * kUnknown;
  auto kernel = dyn_cast<gpu::GPUFuncOp>(view.getParentBlock()->getParentOp());
  if (auto argument = dyn_cast<BlockArgument>(view);
      argument && kernel && argument.getOwner()->isEntryBlock())
    for (gpu::LaunchFuncOp launch : findLaunches(kernel))
      base = base &
             getBaseAlignment(launch.getKernelOperand(argument.getArgNumber()));
  return base;
}

Alignment Alignment::ofStart(Value view) {
  auto type = cast<MemRefType>(view.getType());
  Alignment bytes = of(getElementBytes(type));
  if (int64_t offset = type.getStridesAndOffset().second;
      ShapedType::isStatic(offset))
    return getBaseAlignment(view) + of(offset) * bytes;
  auto part = view.getDefiningOp<memref::SubViewOp>();
  if (!part)
    return bytes * kUnknown;
  Alignment start = ofStart(part.getSource());
  SmallVector<int64_t> strides =
      part.getSourceType().getStridesAndOffset().first;
  for (auto [offset, stride] : llvm::zip(part.getMixedOffsets(), strides))
    start = start + of(offset) * of(stride) * bytes;
  return start;
}

void gemm::alignAllocation(Value view) {
  Operation *op = getBaseBuffer(view).getDefiningOp();
  if (auto address = dyn_cast_if_present<memref::GetGlobalOp>(op))
    op = SymbolTable::lookupNearestSymbolFrom(op, address.getNameAttr());
  if (op)
    llvm::TypeSwitch<Operation *>(op)
        .Case<memref::GlobalOp, memref::AllocOp, memref::AllocaOp>(
            [](auto allocation) {
              allocation.setAlignment(std::max<uint64_t>(
                  allocation.getAlignment().value_or(0), kBoxAlignment));
            });
}

Int gemm::buildAddress(KernelBuilder &b, Value view) {
  Value offset = memref::ExtractStridedMetadataOp::create(b, view).getOffset();
  Value base = memref::ExtractAlignedPointerAsIndexOp::create(b, view);
  return b(offset) * getElementBytes(cast<ShapedType>(view.getType())) + base;
}

Value gemm::buildDenseView(KernelBuilder &b, Value view,
                           ArrayRef<Value> indices, ArrayRef<int64_t> shape) {
  auto layout = memref::ExtractStridedMetadataOp::create(b, view);
  Int offset = b(layout.getOffset());
  for (auto [index, stride] : llvm::zip(indices, layout.getStrides()))
    offset = b(index) * stride + offset;
  return memref::ReinterpretCastOp::create(
      b, layout.getBaseBuffer(), OpFoldResult(Value(offset)),
      getAsIndexOpFoldResult(b.getContext(), shape),
      getAsIndexOpFoldResult(b.getContext(), computeStrides(shape)));
}

/// Whether `base` is the kernel's dynamic shared memory. All such values alias.
static bool isDynamicShared(Value base) {
  return base.getDefiningOp<gpu::DynamicSharedMemoryOp>() ||
         (base.getDefiningOp<memref::GetGlobalOp>() &&
          cast<MemRefType>(base.getType()).getNumElements() == 0);
}

bool gemm::isSameAllocation(Value x, Value y) {
  auto first = x.getDefiningOp<memref::GetGlobalOp>(),
       second = y.getDefiningOp<memref::GetGlobalOp>();
  return x == y || (first && second && first.getName() == second.getName()) ||
         (isDynamicShared(x) && isDynamicShared(y));
}

static bool isAllocation(Value base) {
  if (auto argument = dyn_cast<BlockArgument>(base))
    return argument.getOwner()->isEntryBlock() &&
           isa<FunctionOpInterface, gpu::LaunchOp>(
               argument.getOwner()->getParentOp());
  return isa<memref::AllocOp, memref::AllocaOp, memref::GetGlobalOp,
             gpu::AllocOp, gpu::DynamicSharedMemoryOp>(base.getDefiningOp());
}

/// The half-open range of bytes that `view` spans in its allocation, if that
/// range is static.
static std::optional<std::pair<int64_t, int64_t>> getBytes(Value view) {
  auto type = dyn_cast<MemRefType>(view.getType());
  if (!type || !type.hasStaticShape() || !type.isStrided())
    return std::nullopt;
  auto [strides, first] = type.getStridesAndOffset();
  if (ShapedType::isDynamic(first) ||
      llvm::any_of(strides, [](int64_t stride) { return stride < 0; }))
    return std::nullopt;
  int64_t end = first + 1, shift = 0;
  for (auto [size, stride] : llvm::zip(type.getShape(), strides))
    end += (size - 1) * stride;
  for (; view != getBaseBuffer(view);
       view = view.getDefiningOp()->getOperand(0)) {
    auto bytes = view.getDefiningOp<memref::ViewOp>();
    std::optional<int64_t> more =
        bytes ? getConstantIntValue(bytes.getByteShift()) : 0;
    if (!more)
      return std::nullopt;
    shift += *more;
  }
  return std::pair(shift + first * getElementBytes(type),
                   shift + end * getElementBytes(type));
}

bool gemm::mayOverlap(Value x, Value y) {
  if (isInSharedMemory(x.getType()) != isInSharedMemory(y.getType()))
    return false;
  if (isSameAllocation(getBaseBuffer(x), getBaseBuffer(y))) {
    auto first = getBytes(x), second = getBytes(y);
    return !first || !second ||
           (first->first < second->second && second->first < first->second);
  }
  for (Value first : getOrigins(x))
    for (Value second : getOrigins(y))
      if (isSameAllocation(first, second) || !isAllocation(first) ||
          !isAllocation(second))
        return true;
  return false;
}
