//===- Utils.cpp - What the rewrites share --------------------------------===//

#include "Utils.h"
#include "gemm/IR/Resources.h"
#include "gemm/Transforms/Contraction.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;
using namespace mlir::gemm;

bool gemm::isTileLoop(scf::ForallOp loop) {
  return loop.getRank() >= 2 && loop.getNumResults() == 0 &&
         areAllConstantIntValue(loop.getMixedLowerBound(), 0) &&
         llvm::all_of(loop.getStaticStep(),
                      [](int64_t step) { return step > 0; });
}

SmallVector<Operation *> gemm::getBodyOps(Block *block) {
  return llvm::to_vector(llvm::make_pointer_range(block->without_terminator()));
}

void gemm::eraseDeadOps(RewriterBase &rewriter, Operation *root) {
  root->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    if (op != root && isOpTriviallyDead(op))
      rewriter.eraseOp(op);
  });
}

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
                          SplitGroupsOp, GatherOp, ScaleOp, UnpackOp,
                          PatchesOp>(producer) &&
          !isContraction(producer) && isOpTriviallyDead(producer))
        dead.insert(producer);
    }
  }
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

RingCreateOp gemm::findRing(KernelOp kernel, StringRef step) {
  auto rings = llvm::filter_to_vector(
      collect<RingCreateOp>(kernel),
      [](RingCreateOp ring) { return ring.getLoader().has_value(); });
  return expectOne<RingCreateOp>(rings, kernel, step, "ring",
                                 "copy_to_async creates the ring");
}

SmallVector<scf::ForOp> gemm::findKLoops(Operation *root) {
  return llvm::filter_to_vector(collect<scf::ForOp>(root), [](scf::ForOp loop) {
    return collect<scf::ForOp>(loop).size() == 1 &&
           llvm::any_of(*loop.getBody(),
                        llvm::IsaPred<linalg::MatmulOp, MmaOp, AsyncLoadOp>);
  });
}

bool gemm::isArithmetic(Operation *op) {
  return isMemoryEffectFree(op) &&
         (op->getNumRegions() == 0 || isa<scf::ForOp>(op));
}

bool gemm::isPrologue(Operation *op) {
  // A read must wait for the kernel before, which the prologue does not.
  return getAllocatedBytes(op) > 0 ||
         (isArithmetic(op) && collect<ReadOp>(op).empty());
}

IRMapping gemm::getCounters(Operation *op) {
  IRMapping counters;
  counters.map(op->getBlock()->getArguments(), op->getBlock()->getArguments());
  return counters;
}

int64_t gemm::countProducts(scf::ForallOp tiles) {
  SmallVector<linalg::GenericOp> epilogues =
      collect<linalg::GenericOp>(tiles->getParentOfType<KernelOp>());
  return epilogues.empty() ? 1
                           : llvm::count_if(epilogues[0]->getOperandTypes(),
                                            isIn<RegistersAttr>);
}

std::optional<std::array<Value, 4>> gemm::buildSizes(KernelBuilder &host,
                                                     scf::ForallOp tiles) {
  SmallVector<scf::ForOp> loops = findKLoops(tiles);
  SmallVector<Value> sizes = tiles.getUpperBound(host);
  // A group of the mean size stands for all.
  IRMapping typical;
  for (GroupOp group : tiles.getOps<GroupOp>()) {
    sizes[0] = host.dim(group.getOffsets(), 0);
    if (group.getCount())
      sizes[0] = host(sizes[0]).min(group.getRows());
    Value rows = host(group.getRows()).ceilDiv(host(sizes[0]).max(1));
    typical.map(group.getResults(),
                ValueRange{host.index(0), rows, host.index(0),
                           host.constant(host.getI1Type(), -1)});
    if (group.getCount())
      sizes[1] = rows;
  }
  Value k = loops.empty()
                ? nullptr
                : host.recompute(loops.back().getUpperBound(),
                                 tiles->getParentOfType<KernelOp>(), typical);
  if (!k)
    return std::nullopt;
  Int batch = host.index(1);
  for (Value size : ArrayRef(sizes).drop_back(2))
    batch = batch * size;
  return {
      {batch, sizes.end()[-2], host(sizes.back()) * countProducts(tiles), k}};
}

void gemm::moveAhead(Value value, Operation *op) {
  Operation *source = value.getDefiningOp();
  if (!source || source->getBlock() != op->getBlock() ||
      source->isBeforeInBlock(op))
    return;
  for (Value input : source->getOperands())
    moveAhead(input, op);
  source->moveBefore(op);
}

AsyncLoadOp gemm::buildLoad(KernelBuilder &b, TilePart part, Value tile,
                            Value ring) {
  Value row = b.index(part.row), column = b.index(part.column);
  return AsyncLoadOp::create(b, part.window, tile, row, column, ring,
                             /*slot=*/Value(), /*mask=*/Value(),
                             /*eviction=*/nullptr, /*trimmed=*/false,
                             /*loader=*/nullptr);
}

bool gemm::dependsOn(Value value, Value source) {
  SetVector<Value> inputs;
  inputs.insert(value);
  for (size_t i = 0; i < inputs.size(); ++i)
    if (Operation *op = inputs[i].getDefiningOp())
      inputs.insert_range(op->getOperands());
  return inputs.contains(source);
}

bool gemm::hasGroups(KernelOp kernel) {
  return !collect<GroupOp>(kernel).empty() || !collect<ReadOp>(kernel).empty();
}

bool gemm::hasOneIssuer(KernelOp kernel) {
  return llvm::all_of(collect<AsyncLoadOp>(kernel), [](AsyncLoadOp load) {
    return load.findLoader().isSingleThreaded();
  });
}

linalg::FillOp gemm::findFill(Operation *user, Value buffer) {
  for (Operation *op = user->getPrevNode(); op; op = op->getPrevNode()) {
    auto fill = dyn_cast<linalg::FillOp>(op);
    if (fill && fill.hasPureBufferSemantics() && fill.getOutputs()[0] == buffer)
      return fill;
    // split_operands prepares the operands in between.
    bool isUnrelated =
        op->hasAttr(kNotesAttrName) && isa<linalg::GenericOp>(op) &&
        getBaseBuffer(op->getOperand(0)) != getBaseBuffer(buffer);
    if (!isUnrelated && !isMemoryEffectFree(op) &&
        !isa<memref::AllocOp, cf::AssertOp>(op))
      break;
  }
  return nullptr;
}

SmallVector<OpOperand *> gemm::getLoadedOperands(linalg::MatmulOp matmul) {
  SmallVector<OpOperand *> operands;
  for (OpOperand &input : matmul.getInputsMutable()) {
    if (auto decode = input.get().getDefiningOp<DecodeOp>())
      llvm::append_range(operands,
                         llvm::make_pointer_range(decode->getOpOperands()));
    else
      operands.push_back(&input);
  }
  return operands;
}

bool gemm::readsWindows(linalg::MatmulOp matmul) {
  return llvm::all_of(getLoadedOperands(matmul), [](OpOperand *operand) {
    return !getParts(operand->get()).empty();
  });
}
