//===- Launches.cpp - The host code around memory-bound kernels -----------===//

#include "Launches.h"
#include "MemoryKernel.h"
#include "Transforms/Tile/Frame.h"
#include "gemm/Analysis/Launches.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

/// Names what `group` computes. A `linalg.generic` is named by its arithmetic.
static std::string listOps(const Group &group) {
  SmallVector<Operation *> ops(group.ops.getArrayRef());
  llvm::sort(ops,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  SetVector<StringRef> names;
  for (Operation *op : ops) {
    if (!isa<linalg::GenericOp>(op) && !isTensorView(op))
      names.insert(op->getName().getStringRef());
    else if (!isTensorView(op))
      for (Operation &step : op->getRegion(0).front().without_terminator())
        names.insert(step.getName().stripDialect());
  }
  return names.empty() ? "copies" : "runs " + llvm::join(names, ", ");
}

/// The bytes that `kernel` moves, if it passes over each of its buffers once.
static std::optional<int64_t> countTraffic(KernelOp kernel,
                                           const Group &group) {
  uint64_t points = 1, bytes = 0;
  for (KernelLoop loop : group.loops) {
    if (ShapedType::isDynamic(loop.getStaticSize()))
      return std::nullopt;
    points = llvm::SaturatingMultiply<uint64_t>(points, loop.getStaticSize());
  }
  SetVector<Value> used;
  getUsedValuesDefinedAbove(kernel.getRegion(), used);
  for (Value value : used)
    if (auto type = dyn_cast<MemRefType>(value.getType()))
      bytes +=
          std::min<uint64_t>(
              type.hasStaticShape() ? type.getNumElements() : points, points) *
          getElementBytes(type);
  return static_cast<int64_t>(std::min<uint64_t>(bytes, INT64_MAX));
}

static bool onlyRounds(Operation *op) {
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && generic.getBody()->getOperations().size() == 2 &&
         isa<arith::TruncFOp>(generic.getBody()->front());
}

static void describeKernel(KernelOp kernel, const Group &group,
                           const ThreadPlan &plan) {
  Operation *last = group.nodes.back().op;
  // To round its result does not change what a helper is for.
  Operation *main = last;
  if (!last->hasAttr(kHelperAttrName) && onlyRounds(last) &&
      group.ops.contains(last->getOperand(0).getDefiningOp()))
    main = last->getOperand(0).getDefiningOp();
  if (main->hasAttr(kHelperAttrName)) {
    kernel->setAttr(kNotesAttrName, main->getAttr(kNotesAttrName));
  } else {
    addNote(kernel, "purpose", "memory-bound; " + listOps(group));
    kernel->setAttr(kUnfusedAttrName, last->getName().getIdentifier());
  }
  if (std::optional<int64_t> bytes = countTraffic(kernel, group))
    kernel->setAttr(kTrafficAttrName,
                    Builder(kernel).getI64IntegerAttr(*bytes));
  std::string how = llvm::formatv("{0} element(s) at a time", plan.width);
  if (plan.transposedLoop)
    how += ", transposed in registers";
  if (group.reduces())
    how +=
        llvm::formatv("; {0} reduction(s) by {1} thread(s) for each row, {2}",
                      group.combiners.size(), plan.teamThreads * group.parts,
                      plan.holdsRow ? "held in registers" : "in a loop");
  addNote(kernel, "threads", how);
}

/// Whether the result of `group` is small enough for its thin plan.
static Value buildThinTest(KernelBuilder &host, const Group &group) {
  Int results = host.index(1);
  for (KernelLoop loop : group.loops)
    if (!loop.isColumn)
      results = results * host.dim(loop.value, loop.dimension);
  return results < ThreadPlan::kMostThinResults + 1;
}

/// Builds the kernel of `group`. If the best plan depends on dynamic sizes,
/// builds a second kernel, and the host picks one.
static void buildKernels(KernelBuilder &host, const Group &group,
                         const DenseMap<Value, Value> &buffers) {
  auto build = [&](const ThreadPlan &plan) -> std::pair<KernelOp, Value> {
    auto kernel =
        KernelOp::create(host, /*clusters=*/Value(), plan.blockThreads);
    Value fits = buildMemoryKernel(kernel, group, plan, buffers);
    describeKernel(kernel, group, plan);
    return {kernel, fits};
  };
  auto choose = [&](Value test, KernelOp first, StringRef ofFirst,
                    KernelOp second, StringRef ofSecond) {
    second->removeAttr(kUnfusedAttrName);
    addNote(first, "variant", "1 of 2; for " + ofFirst);
    addNote(second, "variant", "2 of 2; for " + ofSecond);
    auto branch = scf::IfOp::create(host, test, /*withElseRegion=*/true);
    first->moveBefore(branch.thenYield());
    second->moveBefore(branch.elseYield());
  };
  ThreadPlan general = ThreadPlan::choose(group),
             wide = ThreadPlan::choose(group, /*assumesDivisible=*/true);
  if (wide.width > general.width) {
    KernelOp fallback = build(general).first;
    auto [fast, fits] = build(wide);
    return choose(fits, fast, "rows of whole chunks", fallback,
                  "rows of any length");
  }
  std::optional<ThreadPlan> thin = ThreadPlan::chooseThin(group);
  Value isThin = thin ? buildThinTest(host, group) : nullptr;
  if (!thin || getConstantIntValue(isThin)) {
    build(thin && !isZeroInteger(isThin) ? *thin : general);
    return;
  }
  KernelOp large = build(general).first, small = build(*thin).first;
  choose(host(isThin) ^ -1, large, "large results", small, "small results");
}

void gemm::requireMatchingSizes(KernelBuilder &host, linalg::LinalgOp op) {
  SmallVector<Value> sizes(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    for (auto [i, index] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(index);
      if (!loop)
        continue;
      Int size = host.dim(operand.get(), static_cast<int64_t>(i));
      if (Value &known = sizes[loop.getPosition()])
        host.require(size == known, "the operands' sizes disagree");
      else
        known = size;
    }
  }
}

static void requireMatchingSides(KernelBuilder &host, tensor::ConcatOp op) {
  for (Value input : op.getInputs().drop_front())
    for (int64_t i = 0; i < op.getRank(); ++i)
      if (i != static_cast<int64_t>(op.getDim()))
        host.require(host.dim(input, i) == host.dim(op.getInputs().front(), i),
                     "the operands' sizes disagree");
}

void gemm::buildMemoryKernels(const Partition &partition) {
  DenseSet<Value> loaded;
  for (const Group &group : partition.groups)
    for (const Access &load : group.loads)
      loaded.insert(load.value);
  auto leadsOutside = [&](OpOperand &use) {
    return partition.leadsOutside(use);
  };

  DenseMap<Value, Value> buffers;
  SmallVector<std::pair<Value, Value>> results;
  SetVector<Operation *> covered;
  for (const Group &group : partition.groups) {
    Operation *last = group.nodes.back().op;
    KernelBuilder host(last->getNextNode());
    host.setLoc(last->getLoc());
    for (Operation *op : group.ops) {
      if (!covered.insert(op))
        continue;
      if (auto structured = dyn_cast<linalg::LinalgOp>(op))
        requireMatchingSizes(host, structured);
      else if (auto concat = dyn_cast<tensor::ConcatOp>(op))
        requireMatchingSides(host, concat);
    }

    SmallVector<Value> stored;
    for (const Access &output : group.outputs) {
      if (!isa<TensorType>(output.value.getType()) ||
          !(loaded.contains(output.value) ||
            llvm::any_of(output.value.getUses(), leadsOutside)))
        continue;
      buffers[output.value] = allocateLike(host, output.value);
      stored.push_back(output.value);
    }
    buildKernels(host, group, buffers);
    for (Value tensor : stored)
      results.emplace_back(tensor, wrapInTensor(host, buffers[tensor]));
  }

  // The groups name the original values, so those are replaced only now.
  SmallVector<std::pair<OpOperand *, Value>> replacements;
  for (auto [tensor, result] : results)
    for (OpOperand &use :
         llvm::make_filter_range(tensor.getUses(), leadsOutside))
      replacements.emplace_back(&use, result);
  for (auto [use, result] : replacements)
    use->set(result);
  for (Operation *op : covered) {
    if (op->getNumResults() == 0)
      op->erase();
    else
      op->walk([](cf::AssertOp check) { check.erase(); });
  }
}
