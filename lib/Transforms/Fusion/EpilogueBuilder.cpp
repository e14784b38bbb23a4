//===- EpilogueBuilder.cpp - Growing a kernel's epilogue ------------------===//

#include "EpilogueBuilder.h"
#include "FusionPolicy.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::gemm;

/// The most operands of a fused epilogue. Registers start to spill at about 25
/// inputs.
constexpr unsigned kMaxOperands = 16;

EpilogueBuilder::EpilogueBuilder(linalg::GenericOp op, Frame &frame, int m,
                                 int n)
    : op(op), frame(frame), m(m), n(n), body(op.getBody()->getTerminator()) {}

linalg::GenericOp EpilogueBuilder::start(KernelBuilder &b, ValueRange sums) {
  OpBuilder::InsertionGuard guard(b);
  b.createBlock(&EpilogueOp::create(b).getRegion());
  return linalg::GenericOp::create(
      b, sums, ValueRange(),
      SmallVector<AffineMap>(sums.size(), b.getMultiDimIdentityMap(2)),
      SmallVector<utils::IteratorType>(2, utils::IteratorType::parallel),
      [](OpBuilder &body, Location loc, ValueRange) {
        linalg::YieldOp::create(body, loc);
      });
}

static bool isRegisterType(Type type) {
  return type.isIntOrIndex() ||
         isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) ||
         isFloat8(type);
}

bool EpilogueBuilder::isElementwise(linalg::LinalgOp op) {
  return op && op.getNumReductionLoops() == 0 && canCompute(op) &&
         llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &out) {
           return op.getMatchingIndexingMap(&out).isPermutation();
         });
}

bool EpilogueBuilder::canCompute(linalg::LinalgOp op) {
  SmallVector<int> loops(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    auto memref = dyn_cast<MemRefType>(operand.get().getType());
    if (!getIndexed(operand, loops) ||
        !isRegisterType(getElementTypeOrSelf(operand.get())) ||
        (memref && (!memref.isStrided() || memref.getMemorySpace())))
      return false;
  }
  return llvm::all_of(op.getBlock()->without_terminator(), [](Operation &step) {
    return llvm::all_of(step.getResultTypes(), isRegisterType) &&
           (OpTrait::hasElementwiseMappableTraits(&step) ||
            isa<arith::ConstantOp, linalg::IndexOp, tensor::ExtractOp,
                memref::LoadOp, memref::StoreOp>(step));
  });
}

bool EpilogueBuilder::hasRoom(linalg::GenericOp epilogue, linalg::LinalgOp op) {
  return epilogue->getNumOperands() + op->getNumOperands() <= kMaxOperands;
}

void EpilogueBuilder::addOperand(bool isInput, Value window, AffineMap map) {
  unsigned position = isInput ? op.getNumDpsInputs() : op->getNumOperands();
  (isInput ? op.getInputsMutable() : op.getOutputsMutable()).append(window);
  op.getBody()->insertArgument(position, getElementTypeOrSelf(window),
                               op.getLoc());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.insert(maps.begin() + position, map);
  op.setIndexingMapsAttr(body.getAffineMapArrayAttr(maps));
}

Value EpilogueBuilder::addInitial(Value sum, Value initial) {
  Type wide = sum.getType(), narrow = initial.getType();
  if (isa<IntegerType>(wide)) {
    sum = body(sum) + initial;
  } else if (!matchPattern(initial, m_AnyZeroFloat())) {
    if (narrow != wide)
      initial = arith::ExtFOp::create(body, wide, initial);
    sum = arith::AddFOp::create(body, initial, sum);
  }
  if (narrow != wide)
    sum = arith::TruncFOp::create(body, narrow, sum);
  return sum;
}

void EpilogueBuilder::addResult(const Indexed &buffer, Value element) {
  KernelBuilder b(op->getParentOp());
  addOperand(/*isInput=*/false,
             frame.buildWindow(b, buffer, {m, n}, /*masked=*/true),
             b.getMultiDimIdentityMap(2));
  Operation *yield = op.getBody()->getTerminator();
  yield->insertOperands(yield->getNumOperands(), element);
}

void EpilogueBuilder::removeResult(unsigned index) {
  unsigned position = op.getNumDpsInputs() + index;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.erase(maps.begin() + position);
  op.setIndexingMapsAttr(body.getAffineMapArrayAttr(maps));
  op.getOutputsMutable().erase(index);
  op.getBody()->eraseArgument(position);
  op.getBody()->getTerminator()->eraseOperand(index);
}

void EpilogueBuilder::store(Value element, Value buffer, ValueRange indices) {
  buildGuarded({}, [&]() -> Operation * {
    return memref::StoreOp::create(body, element, buffer, indices);
  });
}

/// Whether `x` and `y` are the same view of the same memory.
static bool isSameView(Value x, Value y) {
  Operation *first = x.getDefiningOp(), *second = y.getDefiningOp();
  return x == y ||
         (first && second && first->getNumResults() == 1 &&
          isa<WindowOp, ArrangeOp, bufferization::ToBufferOp, memref::SubViewOp,
              memref::ExpandShapeOp, arith::ConstantOp>(first) &&
          OperationEquivalence::isEquivalentTo(
              first, second,
              [](Value a, Value b) { return success(isSameView(a, b)); },
              nullptr, OperationEquivalence::IgnoreLocations));
}

Value EpilogueBuilder::load(const Indexed &operand) {
  KernelBuilder host(op->getParentOfType<KernelOp>()), b(op->getParentOp());
  SmallVector<int> tile;
  SmallVector<unsigned> dimensions;
  for (int loop : operand.loops) {
    if (loop != m && loop != n)
      continue;
    tile.push_back(loop);
    dimensions.push_back(loop == n);
  }
  WindowOp window = frame.buildWindow(b, frame.bind(host, operand), tile);
  AffineMap map =
      AffineMap::getMultiDimMapWithTargets(2, dimensions, b.getContext());
  for (OpOperand *input : op.getDpsInputOperands()) {
    if (op.getMatchingIndexingMap(input) == map &&
        isSameView(input->get(), window)) {
      window.erase();
      return op.getMatchingBlockArgument(input);
    }
  }
  addOperand(/*isInput=*/true, window, map);
  return op.getBody()->getArgument(op.getNumDpsInputs() - 1);
}

/// Whether `buffer` is the bufferized form of `tensor`, or both are null.
static bool isBufferOfTensor(Value buffer, Value tensor) {
  if (!buffer || !tensor)
    return !buffer && !tensor;
  auto unwrap = buffer.getDefiningOp<bufferization::ToBufferOp>();
  auto wrap = tensor.getDefiningOp<bufferization::ToTensorOp>();
  return (unwrap && unwrap.getTensor() == tensor) ||
         (wrap && wrap.getBuffer() == buffer);
}

Value EpilogueBuilder::readOwnExpert(const Indexed &operand) {
  auto each = operand.value.getDefiningOp<ByGroupOp>();
  auto group = frame.loops[m].end ? frame.loops[m].end.getDefiningOp<GroupOp>()
                                  : nullptr;
  if (!each || !group || operand.loops[0] != m ||
      !isBufferOfTensor(group.getOffsets(), each.getOffsets()) ||
      !isBufferOfTensor(group.getExperts(), each.getExperts()))
    return nullptr;
  Indexed source{each.getSource(), operand.loops};
  source.loops[0] = static_cast<int>(frame.loops.size());
  frame.loops.push_back({group.getCount(), group.getExpert()});
  KernelBuilder host(op->getParentOfType<KernelOp>());
  frame.setSize(host, m,
                each.getRows() ? Value(each.getRows())
                               : host.index(each.getType().getDimSize(0)));
  Value element = read(source);
  Value zero =
      arith::ConstantOp::create(body, body.getZeroAttr(element.getType()));
  return body(group.getLive()).select(element, zero);
}

Value EpilogueBuilder::lookUp(tensor::ExtractOp lookup, ValueRange indices) {
  KernelBuilder host(op->getParentOfType<KernelOp>());
  Value table = frame.bind(host, {lookup.getTensor(), {}}).value;
  return loadClamped(table, indices);
}

Value EpilogueBuilder::loadClamped(Value buffer, SmallVector<Value> indices) {
  KernelBuilder host(op->getParentOfType<KernelOp>());
  for (auto [index, size] : llvm::zip(indices, host.dims(buffer))) {
    Value last = host(size) - 1;
    index = body(index).min(last);
  }
  return memref::LoadOp::create(body, buffer, indices);
}

Value EpilogueBuilder::import(Value scalar) {
  if (!comesFromDevice(scalar))
    return scalar;
  Operation *source = scalar.getDefiningOp();
  if (auto lookup = dyn_cast<tensor::ExtractOp>(source))
    return lookup.getIndices().empty()
               ? read({lookup.getTensor(), {}})
               : lookUp(lookup, llvm::map_to_vector(lookup.getIndices(),
                                                    [&](Value index) {
                                                      return import(index);
                                                    }));
  IRMapping scalars;
  for (Value operand : source->getOperands())
    scalars.map(operand, import(operand));
  body.clone(*source, scalars);
  return scalars.lookup(scalar);
}

/// Whether `op` is too slow to repeat for each row, as the root in a batch norm
/// is. A thread has few rows but many columns, so it repeats little for each
/// column.
static bool isCostly(linalg::LinalgOp op) {
  return llvm::any_of(*op.getBlock(), [](Operation &step) {
    return isa<arith::DivFOp>(step) ||
           (isa<math::MathDialect>(step.getDialect()) &&
            !isa<math::AbsFOp, math::FmaOp>(step));
  });
}

Value EpilogueBuilder::read(const Indexed &operand) {
  Value value = operand.value;
  if (!isa<ShapedType>(value.getType()))
    return import(value);
  Type element = getElementTypeOrSelf(value);
  if (SplatElementsAttr splat; matchPattern(value, m_Constant(&splat)))
    return arith::ConstantOp::create(body, splat.getSplatValue<TypedAttr>());
  if (value.getDefiningOp<tensor::EmptyOp>())
    return arith::ConstantOp::create(body, body.getZeroAttr(element));

  if (Value own = readOwnExpert(operand))
    return own;

  auto producer = value.getDefiningOp<linalg::LinalgOp>();
  bool isCheap = producer && producer.getNumDpsInputs() <= 1 &&
                 producer.getBlock()->getOperations().size() <= 2;
  if (!isElementwise(producer) || !isMemoryEffectFree(producer) ||
      op->getNumOperands() + pending + producer.getNumDpsInputs() >
          kMaxOperands ||
      !(producer->hasOneUse() || isCheap || endsShortChain(producer)) ||
      (operand.uses(n) && !operand.uses(m) && isCostly(producer)))
    return load(operand);
  unsigned result = cast<OpResult>(value).getResultNumber();
  return compute(producer, *matchLoops(*producer.getDpsInitOperand(result),
                                       operand.loops))[result];
}

Value EpilogueBuilder::getPosition(int loop) {
  if (loop == kNoLoop)
    return body.index(0);
  Int offset = body(frame.loops[loop].offset);
  if (loop != m && loop != n)
    return offset;
  return offset + Value(linalg::IndexOp::create(body, loop == n));
}

ValueRange EpilogueBuilder::buildGuarded(TypeRange types,
                                         function_ref<Operation *()> build) {
  const Frame::Loop &rows = frame.loops[m];
  Int inRows = body(getPosition(m)) < (rows.end ? rows.end : rows.size);
  Int inside = inRows & (body(getPosition(n)) < frame.loops[n].size);
  auto branch = scf::IfOp::create(body, types, inside, /*addThenBlock=*/true,
                                  /*addElseBlock=*/true);
  OpBuilder::InsertionGuard guard(body);
  body.setInsertionPointToEnd(branch.thenBlock());
  scf::YieldOp::create(body, build()->getResults());
  body.setInsertionPointToEnd(branch.elseBlock());
  scf::YieldOp::create(
      body, llvm::map_to_vector(types, [&](Type type) -> Value {
        return arith::ConstantOp::create(body, body.getZeroAttr(type));
      }));
  return branch.getResults();
}

SmallVector<Value>
EpilogueBuilder::compute(linalg::LinalgOp source, ArrayRef<int> loops,
                         const DenseMap<Value, Value> &known) {
  return compute(source, loops, known,
                 source.getBlock()->getTerminator()->getOperands());
}

SmallVector<Value> EpilogueBuilder::compute(linalg::LinalgOp source,
                                            ArrayRef<int> loops,
                                            const DenseMap<Value, Value> &known,
                                            ValueRange wanted) {
  IRMapping scalars;
  bool reduces = source.getNumReductionLoops() > 0;
  auto used = llvm::filter_to_vector(
      source.getOpOperandsMatchingBBargs(), [&](OpOperand *operand) {
        return source.payloadUsesValueFromOperand(operand) &&
               !(reduces && source.isDpsInit(operand));
      });
  pending += used.size();
  for (OpOperand *operand : used) {
    --pending;
    Value element = known.lookup(operand->get());
    scalars.map(source.getMatchingBlockArgument(operand),
                element ? element : read(*getIndexed(*operand, loops)));
  }
  visitUsedValuesDefinedAbove(source->getRegions(), [&](OpOperand *use) {
    if (!isa<ShapedType>(use->get().getType()) && !scalars.contains(use->get()))
      scalars.map(use->get(), import(use->get()));
  });
  auto mapped = [&](ValueRange values) {
    return llvm::map_to_vector(
        values, [&](Value value) { return scalars.lookupOrDefault(value); });
  };
  for (Operation &step : source.getBlock()->without_terminator()) {
    // Skip the ops that need an accumulator.
    if (llvm::any_of(step.getOperands(), [&](Value operand) {
          return operand.getParentBlock() == source.getBlock() &&
                 !scalars.contains(operand);
        }))
      continue;
    if (auto index = dyn_cast<linalg::IndexOp>(step)) {
      scalars.map(index, getPosition(loops[index.getDim()]));
    } else if (auto lookup = dyn_cast<tensor::ExtractOp>(step)) {
      scalars.map(lookup, lookUp(lookup, mapped(lookup.getIndices())));
    } else if (isa<arith::DivUIOp, arith::RemUIOp>(step)) {
      // A divisor outside the result may be 0. A guard would hide what is known
      // of the quotient's bits.
      Value divisor = body(scalars.lookupOrDefault(step.getOperand(1))).max(1);
      body.clone(step, scalars)->setOperand(1, divisor);
    } else if (isa<memref::LoadOp, memref::StoreOp, arith::DivSIOp,
                   arith::RemSIOp>(step)) {
      scalars.map(step.getResults(), buildGuarded(step.getResultTypes(), [&] {
                    return body.clone(step, scalars);
                  }));
    } else {
      body.clone(step, scalars);
    }
  }
  return mapped(wanted);
}
