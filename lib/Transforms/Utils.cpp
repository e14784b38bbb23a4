//===- Utils.cpp - What the rewrites share --------------------------------===//

#include "Utils.h"
#include "gemm/Analysis/Resources.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

void gemm::eraseWithProducers(RewriterBase &rewriter, Operation *root) {
  SetVector<Operation *> dead;
  dead.insert(root);
  while (!dead.empty()) {
    Operation *op = dead.pop_back_val();
    SmallVector<Value> operands = op->getOperands();
    rewriter.eraseOp(op);
    for (Value operand : operands) {
      Operation *producer = operand.getDefiningOp();
      if (isa_and_present<linalg::LinalgOp, tensor::EmptyOp,
                          tensor::CollapseShapeOp, tensor::PadOp, ByGroupOp,
                          SplitGroupsOp, ScaleOp, UnpackOp, VirtualSource>(
              producer) &&
          !isContraction(producer) && isOpTriviallyDead(producer))
        dead.insert(producer);
    }
  }
}

void gemm::eraseUnusedTensors(RewriterBase &rewriter, Block *block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*block)))
    if (llvm::any_of(op.getResultTypes(), llvm::IsaPred<TensorType>) &&
        (op.getNumRegions() == 0 || isa<linalg::LinalgOp, tensor::PadOp>(op)) &&
        !isContraction(&op) && isOpTriviallyDead(&op))
      rewriter.eraseOp(&op);
}

void gemm::setTransposition(linalg::MatmulOp matmul, bool transposeA,
                            bool transposeB) {
  auto getMap = [&](unsigned row, unsigned column, bool transposed) {
    if (transposed)
      std::swap(row, column);
    return AffineMap::getMultiDimMapWithTargets(3, {row, column},
                                                matmul.getContext());
  };
  matmul.setIndexingMapsAttr(
      Builder(matmul.getContext())
          .getAffineMapArrayAttr({getMap(0, 2, transposeA),
                                  getMap(2, 1, transposeB),
                                  getMap(0, 1, false)}));
}

bool gemm::isArithmetic(Operation *op) {
  return isMemoryEffectFree(op) &&
         (op->getNumRegions() == 0 || isa<scf::ForOp>(op));
}

bool gemm::isPrologue(Operation *op) {
  // A gemm.read is excluded: with dependent launch it must wait for the
  // previous kernel, and the prologue runs before that wait.
  return getAllocatedBytes(op) > 0 ||
         (isArithmetic(op) && collect<ReadOp>(op).empty());
}

IRMapping gemm::getCounters(Operation *op) {
  IRMapping counters;
  counters.map(op->getBlock()->getArguments(), op->getBlock()->getArguments());
  return counters;
}

bool gemm::rewriteContractions(Operation *root, int rounds,
                               function_ref<bool(Contraction &)> rewrite) {
  // Suppress errors here; tile_to_kernel reports unsupported ops later.
  ScopedDiagnosticHandler quiet(root->getContext(), [](Diagnostic &) {});
  for (int round = 0; round < rounds; ++round) {
    bool hasProgress = false;
    for (Operation *op : findContractions(root))
      if (FailureOr<Contraction> c = Contraction::match(op); succeeded(c))
        hasProgress |= rewrite(*c);
    if (!hasProgress)
      return round > 0;
  }
  return true;
}

bool gemm::canPrecede(Value value, Operation *op, ArrayRef<Value> unread) {
  SetVector<Value> needed;
  needed.insert(value);
  for (size_t i = 0; i < needed.size(); ++i) {
    Operation *source = needed[i].getDefiningOp();
    if (!source || source->getBlock() != op->getBlock() ||
        source->isBeforeInBlock(op))
      continue;
    // A to_tensor can move up only if no op in between may write its buffer.
    auto isHarmless = [](Operation &between) {
      return isa<bufferization::ToTensorOp>(between) ||
             isMemoryEffectFree(&between);
    };
    if (source == op || isContraction(source) || !isHarmless(*source) ||
        (isa<bufferization::ToTensorOp>(source) &&
         !std::all_of(op->getIterator(), source->getIterator(), isHarmless)))
      return false;
    SetVector<Value> inputs = getInputs(source);
    if (llvm::any_of(unread, [&](Value each) { return inputs.contains(each); }))
      return false;
    needed.insert_range(inputs);
  }
  return true;
}

void gemm::moveAhead(Value value, Operation *op) {
  Operation *source = value.getDefiningOp();
  if (!source || source->getBlock() != op->getBlock() ||
      source->isBeforeInBlock(op))
    return;
  for (Value input : getInputs(source))
    moveAhead(input, op);
  source->moveBefore(op);
}

void gemm::guardFirstStep(RewriterBase &rewriter, scf::ForOp loop) {
  KernelBuilder b(loop);
  Value runs = b(loop.getLowerBound()) < loop.getUpperBound();
  if (matchPattern(runs, m_One()))
    return;
  auto guard = scf::IfOp::create(b, loop.getResultTypes(), runs,
                                 /*withElseRegion=*/true);
  rewriter.replaceAllUsesWith(loop.getResults(), guard.getResults());
  b.setInsertionPointToEnd(guard.elseBlock());
  scf::YieldOp::create(b, loop.getInitArgs());
  b.setInsertionPointToEnd(guard.thenBlock());
  rewriter.moveOpBefore(loop, scf::YieldOp::create(b, loop.getResults()));
}

void gemm::inheritNotes(KernelOp kernel, Operation *op) {
  for (StringRef name : {kNotesAttrName, kExpectedAttrName})
    if (Attribute own = op->getAttr(name))
      kernel->setAttr(name, own);
}

Value gemm::buildJoin(KernelBuilder &b, Value first, Value second,
                      unsigned dimension) {
  auto half = cast<MemRefType>(first.getType());
  SmallVector<int64_t> shape(half.getShape());
  shape[dimension] *= 2;
  return JoinOp::create(b, half.clone(shape), first, second);
}

AsyncLoadOp gemm::buildLoad(KernelBuilder &b, TilePart part, Value tile,
                            Value ring) {
  Value row = b.index(part.row), column = b.index(part.column);
  return AsyncLoadOp::create(b, part.window, tile, row, column, ring,
                             /*slot=*/Value(), /*mask=*/Value(),
                             /*eviction=*/nullptr, /*trimmed=*/false,
                             /*loader=*/nullptr, /*carries=*/nullptr);
}

linalg::FillOp gemm::findFill(Operation *user, Value buffer) {
  for (Operation *op = user->getPrevNode(); op; op = op->getPrevNode()) {
    auto fill = dyn_cast<linalg::FillOp>(op);
    if (fill && fill.hasPureBufferSemantics() && fill.getOutputs()[0] == buffer)
      return fill;
    // Look past the helper ops that split_operands inserts between the fill and
    // the contraction, unless they read `buffer`.
    bool isUnrelated =
        op->hasAttr(kHelperAttrName) && isa<linalg::GenericOp>(op) &&
        getBaseBuffer(op->getOperand(0)) != getBaseBuffer(buffer);
    if (!isUnrelated && !isMemoryEffectFree(op) &&
        !isa<memref::AllocOp, cf::AssertOp>(op))
      break;
  }
  return nullptr;
}
