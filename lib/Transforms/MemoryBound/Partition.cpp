//===- Partition.cpp - Which ops share a memory-bound kernel --------------===//

#include "Partition.h"
#include "Accumulation.h"
#include "ThreadPlan.h"
#include "Transforms/Tile/Frame.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// The work of a division or a math function, where other ops count 1.
constexpr int64_t kHeavyWork = 8;
/// Beyond this work or these loads, an op becomes a node if...
constexpr int64_t kSharedWork = 16, kSharedLoads = 2; // several ops read it,
constexpr int64_t kRepeatedWork = 12, kRepeatedLoads = 3; // it is broadcast,
constexpr int64_t kInlinedWork = 128, kInlinedLoads = 12; // or in any case.
/// These keep a kernel's registers and its 4096 bytes of parameters in bounds.
constexpr int64_t kKernelWork = 512;
constexpr size_t kKernelBuffers = 24;
/// Older groups are closed, which keeps compile time linear.
constexpr size_t kMaxOpenGroups = 16;

//===----------------------------------------------------------------------===//
// Nodes
//===----------------------------------------------------------------------===//

bool Partition::isUsedOutside(Value tensor) const {
  return llvm::any_of(tensor.getUses(),
                      [&](OpOperand &use) { return leadsOutside(use); });
}

bool Partition::leadsOutside(OpOperand &use) const {
  Operation *user = use.getOwner();
  if (!fusible.contains(user))
    return !isa<tensor::DimOp>(user);
  return isTensorView(user) && isUsedOutside(user->getResult(0));
}

/// Whether every element of `value` is one constant, so that nothing is loaded.
static bool isUniform(Value value) {
  SplatElementsAttr splat;
  return !isa<ShapedType>(value.getType()) ||
         value.getDefiningOp<tensor::EmptyOp>() ||
         matchPattern(value, m_Constant(&splat));
}

/// Whether the op of `use` reads elements of it, and not just its shape.
static bool readsElements(OpOperand &use) {
  auto op = dyn_cast<linalg::LinalgOp>(use.getOwner());
  return !isa<tensor::DimOp>(use.getOwner()) &&
         (!op || op.payloadUsesValueFromOperand(&use));
}

Partition::Cost Partition::measure(Operation *op) const {
  Cost cost;
  for (Region &body : op->getRegions())
    body.walk([&](Operation *step) {
      cost.loads += isa<tensor::ExtractOp>(step);
      // A loop makes its op a node, so that no reader repeats the loop.
      if (isa<LoopLikeOpInterface>(step))
        cost.work += kInlinedWork + 1;
      else if (isHeavyStep(step))
        cost.work += kHeavyWork;
      else
        cost.work += step->getNumOperands() > 0 && step->getNumResults() > 0;
    });
  // Even an op that only moves elements deepens the recursion.
  cost.work = std::max<int64_t>(cost.work, 1);
  // An operand counts once for each position at which the op reads it.
  auto structured = dyn_cast<linalg::LinalgOp>(op);
  DenseSet<std::pair<Value, AffineMap>> seen;
  for (OpOperand &use : op->getOpOperands()) {
    if (isUniform(use.get()) || !readsElements(use) ||
        (structured &&
         !seen.insert({use.get(), structured.getMatchingIndexingMap(&use)})
              .second))
      continue;
    Cost more = inlined.lookup_or(use.get().getDefiningOp(), Cost{0, 1});
    cost.work += more.work;
    cost.loads += more.loads;
  }
  return cost;
}

/// Adds the uses that read elements of `tensor`, through any views, to `uses`.
static void findReaders(Value tensor, SmallVectorImpl<OpOperand *> &uses) {
  for (OpOperand &use : tensor.getUses()) {
    if (isTensorView(use.getOwner()))
      findReaders(use.getOwner()->getResult(0), uses);
    else if (readsElements(use))
      uses.push_back(&use);
  }
}

/// Whether the op of `use` reads each element many times.
static bool repeats(OpOperand *use) {
  auto op = dyn_cast<linalg::LinalgOp>(use->getOwner());
  if (!op)
    return false;
  AffineMap map = op.getMatchingIndexingMap(use);
  return llvm::any_of(
      llvm::enumerate(op.getStaticLoopRanges()), [&](auto loop) {
        return loop.value() != 1 && !map.getResultPosition(getAffineDimExpr(
                                        loop.index(), op.getContext()));
      });
}

bool Partition::shouldBeNode(Operation *op, Cost cost) const {
  if (isTensorView(op))
    return false;
  if (op->getNumResults() == 0 || isReduction(op) ||
      llvm::any_of(op->getResults(),
                   [&](Value result) { return isUsedOutside(result); }))
    return true;
  auto exceeds = [&](int64_t work, int64_t loads) {
    return cost.work > work || cost.loads > loads;
  };
  SmallVector<OpOperand *> readers;
  for (Value result : op->getResults())
    findReaders(result, readers);
  bool isShared = llvm::any_of(readers, [&](OpOperand *use) {
    return use->getOwner() != readers.front()->getOwner();
  });
  return exceeds(kInlinedWork, kInlinedLoads) ||
         (isShared && exceeds(kSharedWork, kSharedLoads)) ||
         (exceeds(kRepeatedWork, kRepeatedLoads) &&
          llvm::any_of(readers, repeats));
}

/// The elements of its operands that `op` reads for one element of a result.
static SmallVector<Access> getReads(Operation *any, unsigned result,
                                    const Indices &at, const Indices &reduced,
                                    Symbols &symbols) {
  SmallVector<Access> reads;
  if (auto op = dyn_cast<linalg::LinalgOp>(any)) {
    Indices loops = getLoopIndices(op, result, at, reduced);
    for (OpOperand &operand : op->getOpOperands())
      if (readsElements(operand))
        reads.push_back({operand.get(), getOperandIndices(operand, loops)});
  } else {
    for (Piece &piece : getPieces(any, at, symbols))
      reads.push_back({piece.source, std::move(piece.at)});
  }
  return reads;
}

/// Records what the group of `open` does to get the element `at` of `tensor`.
void Partition::trace(OpenGroup &open, Value tensor, const Indices &at,
                      DenseSet<std::pair<Value, AffineMap>> &done) {
  if (isUniform(tensor) ||
      !done.insert({tensor, getKey(at, tensor.getContext())}).second)
    return;
  open.seen.try_emplace(tensor, at);
  Operation *op = tensor.getDefiningOp();
  if (!inlined.contains(op))
    return open.group->loads.push_back({tensor, at});
  open.group->ops.insert(op);
  for (Access &read :
       getReads(op, cast<OpResult>(tensor).getResultNumber(), at, {}, symbols))
    trace(open, read.value, read.at, done);
}

/// Fills `group` with `op` alone.
Partition::OpenGroup Partition::describeNode(Operation *any, Group &group,
                                             Cost cost) {
  MLIRContext *context = any->getContext();
  auto addLoop = [&](KernelLoop loop) {
    if (loop.getStaticSize() == 1)
      return getAffineConstantExpr(0, context);
    group.loops.push_back(loop);
    return getAffineDimExpr(group.loops.size() - 1, context);
  };
  Node node{any, {}, {}};
  SmallVector<Value> outputs = getOutputs(any);
  for (int64_t i = 0; i < cast<ShapedType>(outputs[0].getType()).getRank(); ++i)
    node.at.push_back(addLoop({outputs[0], i}));
  group.outputs.push_back({outputs[0], node.at});
  if (auto op = dyn_cast<linalg::LinalgOp>(any)) {
    for (unsigned loop : getReducedLoops(op)) {
      auto [operand, dimension] = findLoopDimension(op, loop);
      node.reduced.push_back(addLoop({operand, dimension, /*isColumn=*/true}));
    }
    Indices loops = getLoopIndices(op, 0, node.at);
    for (size_t i = 1; i < outputs.size(); ++i)
      group.outputs.push_back(
          {outputs[i], getOperandIndices(*op.getDpsInitOperand(i), loops)});
  }

  OpenGroup open{&group, DenseMap<Value, Indices>(), cost.work};
  DenseSet<std::pair<Value, AffineMap>> done;
  group.ops.insert(any);
  for (Access &read : getReads(any, 0, node.at, node.reduced, symbols))
    trace(open, read.value, read.at, done);
  for (const Access &output : group.outputs)
    open.seen[output.value] = output.at;
  group.nodes.push_back(std::move(node));
  return open;
}

//===----------------------------------------------------------------------===//
// Groups
//===----------------------------------------------------------------------===//

/// The loop of `earlier` for each loop of `newcomer`, or null where there is
/// none. Two loops match if they run along the same dimension of one tensor,
/// which also shows that their sizes are equal. Those that are left match in
/// order, if their sizes are static and equal.
static Indices pairLoops(const Group &earlier,
                         const DenseMap<Value, Indices> &seen,
                         const Group &newcomer, ArrayRef<Access> reads) {
  Indices matches(newcomer.loops.size());
  auto match = [&](unsigned own, AffineExpr other) {
    if (!matches[own] && !llvm::is_contained(matches, other))
      matches[own] = other;
  };
  auto spans = [](const Group &group, AffineExpr index, ShapedType type,
                  size_t dimension) {
    // A loop over a slice that starts at 0 has the same index, but is shorter.
    auto loop = dyn_cast<AffineDimExpr>(index);
    return loop && group.loops[loop.getPosition()].getStaticSize() ==
                       type.getDimSize(dimension);
  };
  for (const Access &read : reads) {
    auto type = cast<ShapedType>(read.value.getType());
    if (auto known = seen.find(read.value); known != seen.end())
      for (auto [i, own, other] : llvm::enumerate(read.at, known->second))
        if (spans(newcomer, own, type, i) && spans(earlier, other, type, i))
          match(cast<AffineDimExpr>(own).getPosition(), other);
  }
  for (auto [own, loop] : llvm::enumerate(newcomer.loops))
    for (auto [other, candidate] : llvm::enumerate(earlier.loops))
      if (ShapedType::isStatic(loop.getStaticSize()) &&
          loop.getStaticSize() == candidate.getStaticSize())
        match(own, getAffineDimExpr(other, loop.value.getContext()));
  return matches;
}

/// Whether loops that are `matches` of `earlier` make `newcomer` a valid node
/// of it.
static bool fitsLoops(const Group &earlier, const Group &newcomer,
                      ArrayRef<AffineExpr> matches) {
  if (llvm::is_contained(matches, nullptr))
    return false;
  auto isColumn = [&](AffineExpr loop) {
    return earlier.loops[cast<AffineDimExpr>(loop).getPosition()].isColumn;
  };
  bool spansAll = matches.size() == earlier.loops.size();
  if (newcomer.reduces())
    return spansAll && (!earlier.reduces() ||
                        llvm::equal(newcomer.loops, matches,
                                    [&](KernelLoop own, AffineExpr other) {
                                      return own.isColumn == isColumn(other);
                                    }));
  size_t rows = llvm::count_if(earlier.loops,
                               [](KernelLoop loop) { return !loop.isColumn; });
  return spansAll ||
         (matches.size() == rows && llvm::none_of(matches, isColumn));
}

/// If the loops of `newcomer` that have no `matches` cut the one column loop of
/// `earlier` into runs, completes `matches` and returns the length of a run.
static std::optional<int64_t>
pairRuns(const Group &earlier, const Group &newcomer, Indices &matches) {
  auto isColumn = [](KernelLoop loop) { return loop.isColumn; };
  size_t rows = earlier.loops.size() - 1;
  if (llvm::count_if(earlier.loops, isColumn) != 1 ||
      !earlier.loops.back().isColumn || matches.size() <= rows ||
      matches.size() > rows + 2 ||
      llvm::any_of(ArrayRef(newcomer.loops).take_front(rows + 1), isColumn))
    return std::nullopt;
  AffineExpr column =
      getAffineDimExpr(rows, earlier.nodes.front().op->getContext());
  int64_t columns = earlier.loops.back().getStaticSize(),
          count = newcomer.loops[rows].getStaticSize();
  if (llvm::any_of(ArrayRef(matches).take_front(rows),
                   [&](AffineExpr loop) { return !loop || loop == column; }) ||
      count <= 0 || columns <= count || columns % count != 0 ||
      !llvm::isPowerOf2_64(columns / count))
    return std::nullopt;
  int64_t run = columns / count;
  matches[rows] = column.floorDiv(run);
  if (matches.size() == rows + 1)
    return run;
  matches.back() = column % run;
  return newcomer.loops.back().getStaticSize() == run ? std::optional(run)
                                                      : std::nullopt;
}

/// Whether the lanes of a warp can reduce each run of `group` by shuffles,
/// which must stand outside any loop or branch.
static bool canShuffleRuns(const Group &group) {
  if (group.runs.empty())
    return true;
  ThreadPlan plan = ThreadPlan::choose(group);
  return plan.holdsRow && plan.reducesChunks(group) && !plan.sharingLoop &&
         llvm::none_of(group.ops, llvm::IsaPred<tensor::PadOp, tensor::ConcatOp,
                                                tensor::InsertSliceOp>) &&
         llvm::all_of(llvm::make_second_range(group.runs), [&](int64_t run) {
           return run % plan.width == 0 &&
                  run / plan.width <= std::min(plan.teamThreads, kWarpThreads);
         });
}

/// Whether `op` computes an index from a dynamic loop, or into a dynamic
/// dimension.
static bool hasDynamicWindow(linalg::LinalgOp op) {
  SmallVector<int64_t> ranges = op.getStaticLoopRanges();
  for (OpOperand &operand : op->getOpOperands())
    for (auto [index, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                   op.getShape(&operand)))
      for (auto [loop, range] : llvm::enumerate(ranges))
        if (isa<AffineBinaryOpExpr>(index) && index.isFunctionOfDim(loop) &&
            ShapedType::isDynamicShape({size, range}))
          return true;
  return false;
}

/// Whether `group` may read only a part of a dynamic dimension, as a slice or a
/// pooling window does. Two loops along that dimension may then differ in size.
static bool mayReadPartly(const Group &group) {
  return llvm::any_of(group.ops, [](Operation *op) {
    if (auto structured = dyn_cast<linalg::LinalgOp>(op))
      return hasDynamicWindow(structured);
    if (auto pad = dyn_cast<tensor::PadOp>(op))
      return llvm::any_of(llvm::to_vector(pad.getPaddedDims().set_bits()),
                          [&](unsigned i) {
                            return pad.getResultType().isDynamicDim(i) ||
                                   pad.getSourceType().isDynamicDim(i);
                          });
    return isa<tensor::ExtractSliceOp, tensor::InsertSliceOp, tensor::ConcatOp>(
               op) &&
           !cast<ShapedType>(op->getResult(0).getType()).hasStaticShape();
  });
}

bool Partition::tryJoining(OpenGroup &open, const OpenGroup &own) {
  Group &earlier = *open.group;
  const Group &newcomer = *own.group;
  if (open.work + own.work > kKernelWork ||
      earlier.loads.size() + earlier.outputs.size() + newcomer.loads.size() >
          kKernelBuffers ||
      mayReadPartly(earlier) || mayReadPartly(newcomer))
    return false;
  // The group's own nodes decide first, as their reads must line up.
  SmallVector<Access> reads(newcomer.loads);
  auto isInternal = [&](const Access &read) {
    return groupOfNode.lookup(read.value.getDefiningOp()) == &earlier;
  };
  std::partition(reads.begin(), reads.end(), isInternal);
  Indices matches = pairLoops(earlier, open.seen, newcomer, reads);
  std::optional<int64_t> run;
  if (!fitsLoops(earlier, newcomer, matches)) {
    run = pairRuns(earlier, newcomer, matches);
    if (!run)
      return false;
  }
  auto rename = [&](ArrayRef<AffineExpr> at) {
    return llvm::map_to_vector(
        at, [&](AffineExpr index) { return index.replaceDims(matches); });
  };

  auto isSeenAt = [&](Value tensor, ArrayRef<AffineExpr> at) {
    auto known = open.seen.find(tensor);
    return known != open.seen.end() &&
           llvm::equal(rename(at), known->second,
                       [&](AffineExpr x, AffineExpr y) {
                         return x == y ||
                                simplifyAffineExpr(x - y, earlier.loops.size(),
                                                   symbols.size()) == 0;
                       });
  };

  Node node = newcomer.nodes.front();
  for (const Access &read : llvm::make_filter_range(reads, isInternal)) {
    if (!isSeenAt(read.value, read.at))
      return false;
    Operation *source = read.value.getDefiningOp();
    auto *producer = llvm::find_if(
        earlier.nodes, [&](const Node &each) { return each.op == source; });
    node.phase = std::max(node.phase,
                          producer->phase + earlier.combiners.contains(source));
  }

  node.at = rename(node.at);
  node.reduced = rename(node.reduced);
  Group joined = earlier;
  if (!run) {
    for (AffineExpr loop : node.reduced)
      joined.loops[cast<AffineDimExpr>(loop).getPosition()].isColumn = true;
    joined.combiners.insert_range(newcomer.combiners);
  } else if (newcomer.reduces()) {
    joined.runs[node.op] = *run;
  }
  joined.nodes.push_back(node);
  joined.ops.insert_range(newcomer.ops);
  for (const Access &read : newcomer.loads)
    if (!isInternal(read) && !isSeenAt(read.value, read.at))
      joined.loads.push_back({read.value, rename(read.at)});
  for (const Access &output : newcomer.outputs)
    joined.outputs.push_back({output.value, rename(output.at)});
  if (!canShuffleRuns(joined))
    return false;
  earlier = std::move(joined);
  for (const auto &[tensor, at] : own.seen)
    open.seen.try_emplace(tensor, rename(at));
  open.work += own.work;
  groupOfNode[node.op] = &earlier;
  return true;
}

void Partition::close(Value tensor) {
  Group *group = groupOfNode.lookup(tensor.getDefiningOp());
  llvm::erase_if(openGroups,
                 [&](const OpenGroup &open) { return open.group == group; });
}

/// Makes the one reduction of `group` write `parts` partial results for each
/// row, and adds a reduction over those that takes its place.
void Partition::split(Group &group, int64_t parts) {
  auto op = cast<linalg::LinalgOp>(group.nodes.front().op);
  SmallVector<Combiner> combiners = *matchCombiners(op);
  group.parts = parts;
  KernelBuilder before(op), after(op->getNextNode());
  for (const Combiner &combiner : combiners) {
    Value out = op.getDpsInits()[combiner.result];
    SmallVector<OpFoldResult> sizes{before.getIndexAttr(parts)};
    llvm::append_range(sizes, getAsOpFoldResult(before.dims(out)));
    Value partial =
        memref::AllocOp::create(before, sizes, getAccumulatorType(combiner));
    group.partialResults.push_back(partial);

    bool onTensors = op->getNumResults() > 0;
    int64_t rank = static_cast<int64_t>(sizes.size());
    AffineMap all = after.getMultiDimIdentityMap(rank);
    SmallVector<utils::IteratorType> loops(rank, utils::IteratorType::parallel);
    loops.front() = utils::IteratorType::reduction;
    auto total = linalg::GenericOp::create(
        after, onTensors ? TypeRange(ValueRange(out)) : TypeRange(),
        onTensors ? wrapInTensor(after, partial) : partial, out,
        ArrayRef{all, all.dropResult(0)}, loops,
        [&](OpBuilder &inner, Location loc, ValueRange args) {
          KernelBuilder body(loc, inner);
          // `MemoryKernel::addTerm` leaves this rounding out.
          Value term =
              convertScalarToDtype(body, loc, args[0], args[1].getType(),
                                   /*isUnsignedCast=*/false);
          linalg::YieldOp::create(body, combine(body, combiner, args[1], term));
        });
    markAsHelper(total, "combines the partial results of a reduction");
    if (onTensors)
      op->getResult(combiner.result).replaceAllUsesWith(total.getResult(0));
    fusible.insert(total);
  }
}

void Partition::visit(Operation *op) {
  op->walk([&](Operation *user) {
    for (OpOperand &use : user->getOpOperands())
      if (groupOfNode.contains(use.get().getDefiningOp()) && leadsOutside(use))
        close(use.get());
  });
  if (!fusible.contains(op) || (op->getNumResults() > 0 && op->use_empty()))
    return;
  Cost cost = measure(op);
  if (!shouldBeNode(op, cost)) {
    inlined[op] = cost;
    return;
  }

  Group &group = groups.emplace_back();
  OpenGroup own = describeNode(op, group, cost);
  if (group.reduces()) {
    group.combiners[op] = *matchCombiners(cast<linalg::LinalgOp>(op));
    if (int64_t parts = ThreadPlan::choose(group).proposedParts;
        parts > 1 && !op->hasAttr(kHelperAttrName))
      split(group, parts);
  }
  // Sharing a kernel pays only if it saves memory traffic.
  auto sharesData = [&](const OpenGroup &open) {
    return llvm::any_of(group.loads, [&](const Access &read) {
      return open.seen.contains(read.value);
    });
  };
  bool hasJoined =
      group.parts == 1 &&
      llvm::any_of(llvm::reverse(openGroups), [&](OpenGroup &open) {
        return sharesData(open) && tryJoining(open, own);
      });
  if (!hasJoined)
    groupOfNode[op] = &group;
  for (const Access &read : group.loads)
    if (groupOfNode.lookup(read.value.getDefiningOp()) != groupOfNode[op])
      close(read.value);
  if (hasJoined)
    groups.pop_back();
  else if (group.parts == 1 && op->getNumResults() > 0)
    openGroups.push_back(std::move(own));
  if (openGroups.size() > kMaxOpenGroups)
    openGroups.erase(openGroups.begin());
}

void Partition::visitAll(Operation *first, Operation *end) {
  for (Operation *op = first; op != end; op = op->getNextNode())
    visit(op);
  llvm::sort(groups, [](const Group &x, const Group &y) {
    return x.nodes.back().op->isBeforeInBlock(y.nodes.back().op);
  });
}

Partition Partition::ofTensorOps(Block &block) {
  Partition partition(block.getParent()->getContext());
  for (Operation &op : block)
    if (op.getNumResults() > 0 && isFusible(&op))
      partition.fusible.insert(&op);
  partition.visitAll(&block.front(), nullptr);
  return partition;
}

Partition Partition::ofBufferOp(Operation *op) {
  Partition partition(op->getContext());
  partition.fusible.insert(op);
  partition.visitAll(op, op->getNextNode());
  return partition;
}
