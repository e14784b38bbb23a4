//===- MapBuilder.cpp - The body of a gemm.map, from tensor ops -----------===//

#include "MapBuilder.h"
#include "FusibleReductions.h"
#include "FusionPolicy.h"
#include "Transforms/MemoryBound/Accumulation.h"
#include "gemm/Analysis/Operands.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/Utils.h"
#include "gemm/Transforms/Transforms.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/AffineExprVisitor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// Limits on what a map fuses, which keep its tiles and its code small.
constexpr size_t kMaxProducers = 48, kMaxMapInputs = 4;

MapBuilder::MapBuilder(WindowOp window, Frame frame, bool reduces)
    : window(window), frame(std::move(frame)), reduces(reduces),
      k(static_cast<int>(this->frame.loops.size()) - 1),
      depth(window.getBuffer().getType().getShape().back()),
      host(window->getParentOfType<KernelOp>()), symbols(window.getContext()),
      row(map.block->addArgument(host.getIndexType(), window.getLoc())) {}

/// A view of `tensor` with a dimension for each loop that `at` depends on.
/// Empty unless the element's address is a linear function of the loops.
std::optional<Indexed> MapBuilder::buildView(Value tensor,
                                             ArrayRef<AffineExpr> at) {
  MemRefType type = getBufferType(tensor);
  auto [strides, offset] = type.getStridesAndOffset();
  if (ShapedType::isDynamic(offset) || ShapedType::isDynamicShape(strides))
    return std::nullopt;
  AffineExpr address = host.getAffineConstantExpr(offset);
  for (auto [index, stride] : llvm::zip(at, strides))
    address = address + index * stride;
  if (!address.isPureAffine())
    return std::nullopt;
  // The coefficients are those of the loops, the symbols and any divisions, and
  // then a constant.
  SimpleAffineExprFlattener flattener(frame.loops.size(), symbols.size());
  if (failed(flattener.walkPostOrder(address)))
    return std::nullopt;
  ArrayRef<int64_t> terms = flattener.operandExprStack.back();
  if (llvm::any_of(terms, [](int64_t term) { return term < 0; }) ||
      llvm::any_of(terms.drop_front(frame.loops.size()).drop_back(),
                   [](int64_t term) { return term != 0; }))
    return std::nullopt;

  Indexed view;
  SmallVector<OpFoldResult> sizes, steps;
  for (auto [i, loop, stride] :
       llvm::enumerate(frame.loops, terms.take_front(frame.loops.size()))) {
    if (stride == 0)
      continue;
    view.loops.push_back(static_cast<int>(i));
    sizes.push_back(getAsOpFoldResult(loop.size));
    steps.push_back(host.getIndexAttr(stride));
  }
  view.value = memref::ReinterpretCastOp::create(
      host, getBuffer(host, tensor), host.getIndexAttr(terms.back()), sizes,
      steps);
  return view;
}

Value MapBuilder::getPosition(int loop) {
  return loop == k - 1 ? row : frame.loops[loop].offset;
}

Value MapBuilder::read(Scope &scope, Value tensor, ArrayRef<AffineExpr> at) {
  std::optional<Indexed> view =
      isDense(tensor.getType()) && isa<TensorType>(tensor.getType())
          ? buildView(tensor, at)
          : std::nullopt;
  if (!view)
    return nullptr;
  if (!view->uses(k)) {
    KernelBuilder b = buildIn(map);
    return memref::LoadOp::create(
        b, view->value, llvm::map_to_vector(view->loops, [&](int loop) {
          return getPosition(loop);
        }));
  }
  auto type = cast<MemRefType>(view->value.getType());
  auto [strides, offset] = type.getStridesAndOffset();
  Type element = type.getElementType();
  auto isAligned = [&](int64_t elements) {
    return elements * getElementBytes(type) % kTmaAlignment == 0;
  };
  if (!element.isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U}, element.getIntOrFloatBitWidth()) ||
      strides.back() != 1 || !isAligned(offset) || !isAligned(depth) ||
      !llvm::all_of(ArrayRef(strides).drop_back(), isAligned) ||
      scope.inputs.size() == kMaxMapInputs)
    return nullptr;
  scope.inputs.push_back(*view);
  return scope.block->insertArgument(scope.inputs.size() - 1, element,
                                     window.getLoc());
}

/// The current row of `view`, as a buffer of rank 1.
Value MapBuilder::buildRow(const Indexed &view) {
  KernelBuilder b = buildIn(map);
  auto [strides, offset] =
      cast<MemRefType>(view.value.getType()).getStridesAndOffset();
  Int first = b.index(offset);
  for (auto [loop, stride] :
       llvm::zip(ArrayRef(view.loops).drop_back(), strides))
    first = b(getPosition(loop)) * stride + first;
  return memref::ReinterpretCastOp::create(
      b, view.value, getAsOpFoldResult(first),
      ArrayRef<OpFoldResult>{b.getIndexAttr(depth)},
      ArrayRef<OpFoldResult>{b.getIndexAttr(1)});
}

Value MapBuilder::reduce(linalg::LinalgOp op, unsigned result,
                         ArrayRef<AffineExpr> at) {
  SmallVector<unsigned> reduced = getReducedLoops(op);
  SmallVector<Combiner> combiners = *matchCombiners(op);
  const Combiner *combiner = llvm::find_if(
      combiners, [&](const Combiner &each) { return each.result == result; });
  std::optional<Reduction> kind = getReductionKind(combiner->combine);
  Type type = combiner->term.getType();
  if (!reduces || !kind || !isa<Float16Type, BFloat16Type, Float32Type>(type) ||
      reduced.size() != 1 || op.getStaticLoopRanges()[reduced[0]] != depth ||
      llvm::any_of(at,
                   [&](AffineExpr index) { return index.isFunctionOfDim(k); }))
    return nullptr;
  Value initial = get(map, op.getDpsInits()[result], at);
  Scope own;
  IRMapping values;
  Value term = getScalar(
      own, op, getLoopIndices(op, result, at, host.getAffineDimExpr(k)),
      combiner->term, values);
  if (!initial || !term || own.inputs.empty())
    return nullptr;
  auto convert = [](KernelBuilder &b, Value value, Type to) {
    return convertScalarToDtype(b, b.getLoc(), value, to,
                                /*isUnsignedCast=*/false);
  };
  KernelBuilder inner = buildIn(own), b = buildIn(map);
  YieldOp::create(inner, convert(inner, term, b.getF32Type()));
  auto total = ReduceRowOp::create(
      b, *kind, llvm::map_to_vector(own.inputs, [&](const Indexed &view) {
        return buildRow(view);
      }));
  total.getRegion().push_back(own.block.release());
  return convert(
      b, combine(b, *combiner, convert(b, initial, b.getF32Type()), total),
      type);
}

/// Builds `scalar`, a value in the body of `op`, where the op's loops are
/// `loops`.
Value MapBuilder::getScalar(Scope &scope, linalg::LinalgOp op,
                            ArrayRef<AffineExpr> loops, Value scalar,
                            IRMapping &values) {
  if (Value known = values.lookupOrNull(scalar))
    return known;
  if (scalar.getParentBlock() != op.getBlock())
    return get(scope, scalar, {});
  Operation *step = scalar.getDefiningOp();
  if (!step) {
    OpOperand *operand = op.getMatchingOpOperand(cast<BlockArgument>(scalar));
    return get(scope, operand->get(), getOperandIndices(*operand, loops));
  }
  // The op also runs on the padding of a tile, so it must not be able to fault.
  if (!isPure(step) ||
      !(isa<arith::ConstantOp>(step) ||
        OpTrait::hasElementwiseMappableTraits(step)) ||
      !llvm::all_of(step->getResultTypes(),
                    [](Type type) { return type.isIntOrIndexOrFloat(); }))
    return nullptr;
  bool isInScope = false;
  for (Value operand : step->getOperands()) {
    Value own = getScalar(scope, op, loops, operand, values);
    if (!own)
      return nullptr;
    values.map(operand, own);
    isInScope |= own.getParentBlock() == scope.block.get();
  }
  buildIn(isInScope ? scope : map).clone(*step, values);
  return values.lookup(scalar);
}

Value MapBuilder::compute(Scope &scope, Value tensor, ArrayRef<AffineExpr> at) {
  Operation *source = tensor.getDefiningOp();
  KernelBuilder b = buildIn(map);
  if (SplatElementsAttr splat;
      matchPattern(tensor, m_Constant(&splat)) &&
      splat.getElementType().isSignlessIntOrIndexOrFloat())
    return buildNumber(b, splat.getElementType(),
                       splat.getSplatValue<Attribute>());
  // An op that is not fused here would need a memory-bound kernel, which might
  // as well run the rest.
  if (!source || isProduct(source) ||
      !(isFusible(source) ||
        isa<linalg::LinalgOp, tensor::EmptyOp, VirtualSource>(source)))
    return read(scope, tensor, at);
  fused.insert(source);
  if (!isFusible(source) || fused.size() > kMaxProducers)
    return nullptr;
  if (isTensorView(source))
    return get(scope, source->getOperand(0),
               getPieces(source, at, symbols).front().at);
  auto op = dyn_cast<linalg::LinalgOp>(source);
  if (!op || !isMemoryEffectFree(op))
    return nullptr;
  unsigned result = cast<OpResult>(tensor).getResultNumber();
  if (isReduction(op))
    return reduce(op, result, at);
  IRMapping values;
  return getScalar(scope, op, getLoopIndices(op, result, at),
                   op.getBlock()->getTerminator()->getOperand(result), values);
}

Value MapBuilder::get(Scope &scope, Value tensor, ArrayRef<AffineExpr> at) {
  if (!isa<ShapedType>(tensor.getType()))
    return comesFromDevice(tensor) || !tensor.getType().isIntOrIndexOrFloat()
               ? nullptr
               : tensor;
  // What does not depend on k is computed once, outside any reduction.
  Scope &own =
      llvm::any_of(at,
                   [&](AffineExpr index) { return index.isFunctionOfDim(k); })
          ? scope
          : map;
  std::pair key(tensor, getKey(at, tensor.getContext()));
  if (!own.known.contains(key)) {
    Value element = compute(own, tensor, at);
    own.known[key] = element;
  }
  return own.known[key];
}

MapOp MapBuilder::build(Value tensor, ArrayRef<AffineExpr> at,
                        function_ref<bool(ArrayRef<Operation *>)> accept) {
  Value element = get(map, tensor, at);
  int64_t bits = 0;
  for (const Indexed &view : map.inputs)
    if (view.uses(k - 1))
      bits += view.getType().getElementTypeBitWidth();
  if (!element || map.inputs.empty() || bits > kMaxMappedBits ||
      !accept(fused.getArrayRef())) {
    map.block.reset();
    return nullptr;
  }
  KernelBuilder body = buildIn(map), b(window);
  YieldOp::create(body, element);
  SmallVector<Value> tiles;
  for (const Indexed &view : map.inputs) {
    Frame own = frame;
    if (!view.uses(k - 1))
      own.loops[k - 1] = {host.index(1), b.index(0)};
    tiles.push_back(own.buildWindow(b, view, {k - 1, k}));
  }
  MemRefType shape = window.getType();
  auto op = MapOp::create(
      b,
      TileLayout::getType(shape.getShape(), shape.getElementType(),
                          TileLayout::getWidestSpan(shape.getDimSize(1) *
                                                    getElementBytes(shape))),
      tiles, /*into=*/Value(), frame.loops[k - 1].offset, frame.loops[k].offset,
      frame.loops[k - 1].size, depth);
  op.getRegion().push_back(map.block.release());
  return op;
}
