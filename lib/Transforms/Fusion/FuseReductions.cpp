//===- FuseReductions.cpp - Reductions start in the epilogue --------------===//
//
// The epilogue reduces runs of a row or of a column to partial results. Each
// reduction after the kernel is replaced by one over those, which a
// memory-bound kernel runs in a fixed order, together with whatever follows it.
//
//===----------------------------------------------------------------------===//

#include "ForwardLookups.h"
#include "FuseRuns.h"
#include "FusibleReductions.h"
#include "Transforms/Generate.h"
#include "Transforms/MemoryBound/Accumulation.h"
#include "Transforms/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/Utils/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
class ReductionFuser {
public:
  ReductionFuser(KernelResults &results, FusibleReductions found)
      : results(results), found(std::move(found)), frame(results.frame),
        m(results.n - 1), n(results.n), epilogue(results.op, frame, m, n),
        body(epilogue.getBuilder()), host(results.kernel),
        known(results.getElements()) {}
  void run();

private:
  void prepareInputs(linalg::LinalgOp op);
  Value evaluate(Value tensor);
  SmallVector<int> getPartLoops(bool reducesN) const;
  Value allocateParts(bool reducesN);
  ReducePartOp reduce(Reduction kind, Value term, bool reducesN);
  Value readParts(Value buffer);
  Value
  combineParts(KernelBuilder &b, bool reducesN, ArrayRef<Indexed> inputs,
               const Indexed &out,
               function_ref<Value(KernelBuilder &, ValueRange)> buildBody);
  void fusePlain(const FusibleReduction &reduction);
  void fuseExponentials(const FusibleReduction &reduction);
  void fuseLookup(tensor::ExtractOp lookup);

  KernelResults &results;
  FusibleReductions found;
  Frame &frame;
  int m, n;
  EpilogueBuilder epilogue;
  KernelBuilder &body, host;
  /// The current element of each tensor that the epilogue has computed.
  DenseMap<Value, Value> known;
  /// The maximum along each row, for each term that has one.
  DenseMap<Value, ReducePartOp> maxima;
  /// The new value of each reduction that has been fused.
  IRMapping totals;
};
} // namespace

/// Computes the inputs of `op` that depend on the kernel, and moves the others
/// ahead of the kernel.
void ReductionFuser::prepareInputs(linalg::LinalgOp op) {
  for (Value input : getInputs(op)) {
    if (found.computable.contains(input))
      evaluate(input);
    else
      moveAhead(input, results.kernel);
  }
}

Value ReductionFuser::evaluate(Value tensor) {
  if (!known.contains(tensor)) {
    auto op = tensor.getDefiningOp<linalg::LinalgOp>();
    prepareInputs(op);
    Value element = epilogue.compute(
        op, *matchLoops(*op.getDpsInitOperand(0), found.computable[tensor]),
        known)[0];
    known[tensor] = element;
  }
  return known[tensor];
}

/// The loops along a buffer of partial results. The reduced loop counts parts.
/// It comes before the other loop of the tile, so that a warp's stores are
/// adjacent.
SmallVector<int> ReductionFuser::getPartLoops(bool reducesN) const {
  SmallVector<int> loops = llvm::to_vector(llvm::seq(m));
  loops.append({reducesN ? n : m, reducesN ? m : n});
  return loops;
}

static int64_t getSpan(bool reducesN) {
  return reducesN ? kReducedColumns : kReducedRows;
}

Value ReductionFuser::allocateParts(bool reducesN) {
  SmallVector<Value> sizes = llvm::map_to_vector(
      getPartLoops(reducesN), [&](int loop) { return frame.loops[loop].size; });
  sizes[m] = host(sizes[m]).ceilDiv(getSpan(reducesN));
  return memref::AllocOp::create(host, getAsOpFoldResult(sizes),
                                 host.getF32Type());
}

ReducePartOp ReductionFuser::reduce(Reduction kind, Value term, bool reducesN) {
  SmallVector<int> loops = getPartLoops(reducesN);
  SmallVector<Value> indices = llvm::map_to_vector(
      loops, [&](int loop) { return epilogue.getPosition(loop); });
  Value position = indices[m];
  indices.erase(indices.begin() + m);
  addNote(results.kernel, "fused",
          "a reduction by " + stringifyReduction(kind) +
              (reducesN ? " along each row" : " along each column"));
  term = convertFloats(body, term, body.getF32Type());
  return ReducePartOp::create(body, kind, term, position,
                              frame.loops[loops[m]].size, getSpan(reducesN),
                              allocateParts(reducesN),
                              /*exponentials=*/Value(), indices);
}

Value ReductionFuser::readParts(Value buffer) {
  KernelBuilder after(results.kernel->getNextNode());
  return wrapInTensor(after, buffer);
}

/// Builds a reduction over the loops of the partial results that `out` lacks.
Value ReductionFuser::combineParts(
    KernelBuilder &b, bool reducesN, ArrayRef<Indexed> inputs,
    const Indexed &out,
    function_ref<Value(KernelBuilder &, ValueRange)> buildBody) {
  SmallVector<int> loops = getPartLoops(reducesN);
  SmallVector<AffineMap> maps;
  for (const Indexed &operand :
       llvm::concat<const Indexed>(inputs, ArrayRef(out))) {
    auto indices = llvm::map_to_vector(operand.loops, [&](int loop) {
      return loop == kNoLoop
                 ? b.getAffineConstantExpr(0)
                 : b.getAffineDimExpr(llvm::find(loops, loop) - loops.begin());
    });
    maps.push_back(AffineMap::get(loops.size(), 0, indices, b.getContext()));
  }
  auto kinds = llvm::map_to_vector(loops, [&](int loop) {
    return out.uses(loop) ? utils::IteratorType::parallel
                          : utils::IteratorType::reduction;
  });
  return linalg::GenericOp::create(
             b, out.getType(),
             llvm::map_to_vector(
                 inputs, [](const Indexed &input) { return input.value; }),
             out.value, maps, kinds,
             [&](OpBuilder &inner, Location loc, ValueRange args) {
               KernelBuilder scalar(loc, inner);
               linalg::YieldOp::create(scalar, buildBody(scalar, args));
             })
      .getResult(0);
}

void ReductionFuser::fusePlain(const FusibleReduction &reduction) {
  linalg::LinalgOp op = reduction.op;
  const Combiner &combiner = reduction.combiner;
  prepareInputs(op);
  Value term = epilogue.compute(op, reduction.loops, known, combiner.term)[0];
  ReducePartOp parts = reduce(reduction.kind, term, reduction.reducesN);
  if (reduction.reducesN && reduction.kind == Reduction::Maximum)
    maxima[term] = parts;
  KernelBuilder b(op);
  // The body rounds each part to the result's type. The memory-bound kernel
  // leaves that rounding out, and sums in 32 bits.
  Value total = combineParts(
      b, reduction.reducesN,
      Indexed{readParts(parts.getParts()), getPartLoops(reduction.reducesN)},
      *getIndexed(*op.getDpsInitOperand(combiner.result), reduction.loops),
      [&](KernelBuilder &scalar, ValueRange args) {
        return combine(scalar, combiner, args[1],
                       convertFloats(scalar, args[0], args[1].getType()));
      });
  results.rewriter.replaceAllUsesWith(op->getResult(combiner.result), total);
  totals.map(op->getResult(combiner.result), total);
}

/// Each part sums `exp(x - m)` with its own maximum m, and is scaled by
/// `exp(m - shift)` once the program's shift is known.
void ReductionFuser::fuseExponentials(const FusibleReduction &reduction) {
  linalg::LinalgOp op = reduction.op;
  Value exponent = evaluate(reduction.exponent);
  ReducePartOp &parts = maxima[exponent];
  if (!parts)
    parts = reduce(Reduction::Maximum, exponent, /*reducesN=*/true);
  if (!parts.getExponentials())
    parts.getExponentialsMutable().assign(allocateParts(/*reducesN=*/true));
  addNote(results.kernel, "fused", "a sum of exponentials along each row");
  SmallVector<int> loops = getPartLoops(/*reducesN=*/true);
  Indexed inputs[] = {
      {readParts(parts.getParts()), loops},
      {readParts(parts.getExponentials()), loops},
      {totals.lookupOrDefault(reduction.shift.value), reduction.shift.loops}};
  KernelBuilder b(op);
  unsigned result = reduction.combiner.result;
  Value total = combineParts(
      b, /*reducesN=*/true, inputs,
      *getIndexed(*op.getDpsInitOperand(result), reduction.loops),
      [&](KernelBuilder &scalar, ValueRange args) -> Value {
        Value distance = arith::SubFOp::create(
            scalar, args[0],
            convertFloats(scalar, args[2], scalar.getF32Type()));
        Value term = arith::MulFOp::create(
            scalar, args[1], math::ExpOp::create(scalar, distance));
        return arith::AddFOp::create(
            scalar, args[3], convertFloats(scalar, term, args[3].getType()));
      });
  results.rewriter.replaceAllUsesWith(op->getResult(result), total);
}

/// Builds a copy of `op` that writes its value `column` to `out`.
static Value buildColumns(KernelBuilder &b, linalg::GenericOp op, Value column,
                          Value out, ArrayRef<AffineMap> maps) {
  SmallVector<utils::IteratorType> kinds(op.getNumLoops(),
                                         utils::IteratorType::parallel);
  return linalg::GenericOp::create(
             b, out.getType(), op.getInputs(), out, maps, kinds,
             [&](OpBuilder &inner, Location loc, ValueRange args) {
               KernelBuilder scalar(loc, inner);
               IRMapping scalars;
               scalars.map(op.getRegionInputArgs(), args.drop_back());
               for (Operation &step : op.getBody()->without_terminator())
                 if (llvm::any_of(step.getResults(), [&](Value result) {
                       return dependsOn(column, result);
                     }))
                   scalar.clone(step, scalars);
               linalg::YieldOp::create(
                   scalar, Value(scalar(scalars.lookupOrDefault(column))
                                     .to(scalar.getI32Type())));
             })
      .getResult(0);
}

/// Turns `lookup` into a sum along each row in which one term is not zero.
void ReductionFuser::fuseLookup(tensor::ExtractOp lookup) {
  auto op = cast<linalg::GenericOp>(lookup->getParentOp());
  Indexed rows;
  SmallVector<Value> at;
  SmallVector<OpFoldResult> sizes;
  // The frame's loop, and its size, for each loop of the op.
  Indexed columns{nullptr, SmallVector<int>(op.getNumLoops(), kNoLoop)};
  SmallVector<OpFoldResult> loopSizes(op.getNumLoops(), host.getIndexAttr(1));
  Value column;
  for (auto [index, loop] :
       llvm::zip(lookup.getIndices(), found.computable[lookup.getTensor()])) {
    if (loop == n) {
      column = index;
      continue;
    }
    rows.loops.push_back(loop);
    at.push_back(index);
    sizes.push_back(loop == kNoLoop
                        ? host.getIndexAttr(1)
                        : getAsOpFoldResult(frame.loops[loop].size));
    uint64_t own = index.getDefiningOp<linalg::IndexOp>().getDim();
    columns.loops[own] = loop;
    loopSizes[own] = sizes.back();
  }

  // A copy of the op, ahead of the kernel, stores each row's column.
  KernelBuilder b(op);
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  maps.resize(op.getNumDpsInputs());
  maps.push_back(b.getMultiDimIdentityMap(op.getNumLoops()));
  Value room = tensor::EmptyOp::create(
      b, tensor::getMixedSizes(b, b.getLoc(), op.getOutputs()[0]),
      b.getI32Type());
  columns.value = buildColumns(b, op, column, room, maps);
  // With dynamic sizes, the op may look only at the first rows of the result.
  auto [shape, dynamicSizes] = decomposeMixedValues(loopSizes);
  if (!dynamicSizes.empty())
    columns.value =
        tensor::createPadHighOp(RankedTensorType::get(shape, b.getI32Type()),
                                columns.value, b.constant(b.getI32Type(), -1),
                                /*nofold=*/false, b.getLoc(), b, dynamicSizes);
  moveAhead(columns.value, results.kernel);
  Value wanted = epilogue.read(columns);
  Int isWanted = body(epilogue.getPosition(n)).to(body.getI32Type()) == wanted;
  Value element =
      convertFloats(body, known[lookup.getTensor()], body.getF32Type());
  Value zero = arith::ConstantOp::create(body, body.getF32FloatAttr(-0.0));
  ReducePartOp parts = reduce(Reduction::Add, isWanted.select(element, zero),
                              /*reducesN=*/true);

  Value empty = tensor::EmptyOp::create(b, sizes, b.getF32Type());
  rows.value =
      linalg::FillOp::create(
          b, Value(arith::ConstantOp::create(b, b.getF32FloatAttr(-0.0))),
          empty)
          .getResult(0);
  Value picked =
      combineParts(b, /*reducesN=*/true,
                   Indexed{readParts(parts.getParts()), getPartLoops(true)},
                   rows, [](KernelBuilder &scalar, ValueRange args) -> Value {
                     return arith::AddFOp::create(scalar, args[1], args[0]);
                   });
  b.setInsertionPoint(lookup);
  results.rewriter.replaceOp(
      lookup, convertFloats(b, tensor::ExtractOp::create(b, picked, at),
                            lookup.getType()));
}

/// Erases the ops after `kernel` that have no user left, last first.
static void eraseDeadUsers(RewriterBase &rewriter, KernelOp kernel) {
  for (Operation *op = &kernel->getBlock()->back(); op != kernel;) {
    Operation *user = std::exchange(op, op->getPrevNode());
    if (isa<linalg::LinalgOp>(user) && !isContraction(user) &&
        isOpTriviallyDead(user))
      rewriter.eraseOp(user);
  }
}

void ReductionFuser::run() {
  for (const FusibleReduction &reduction : found.reductions)
    if (!reduction.exponent)
      fusePlain(reduction);
  for (const FusibleReduction &reduction : found.reductions)
    if (reduction.exponent)
      fuseExponentials(reduction);
  for (tensor::ExtractOp lookup : found.lookups)
    fuseLookup(lookup);
  eraseDeadUsers(results.rewriter, results.kernel);
  results.dropUnusedOutputs(epilogue);
  eraseDeadOps(results.rewriter, results.kernel);
}

/// The ops that the tensors of `kernel` reach through elementwise ops and
/// reshapes, and with `passesReductions` through reductions too.
static SetVector<Operation *> findUsers(KernelOp kernel,
                                        bool passesReductions = false) {
  SetVector<Operation *> users;
  for (EpilogueOp epilogue : collect<EpilogueOp>(kernel))
    for (Value out : epilogue.getCompute().getOutputs())
      if (auto window = out.getDefiningOp<WindowOp>())
        for (Operation *wrap : getBaseBuffer(window.getBuffer()).getUsers())
          if (isa<bufferization::ToTensorOp>(wrap))
            users.insert_range(wrap->getUsers());
  // The limit keeps the search short on the residual stream of a deep model.
  constexpr size_t kMaxOps = 64;
  for (size_t i = 0; i < std::min(users.size(), kMaxOps); ++i) {
    Operation *user = users[i];
    if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(user) ||
        EpilogueBuilder::isElementwise(dyn_cast<linalg::LinalgOp>(user)) ||
        (passesReductions && isReduction(user) && !isContraction(user)))
      users.insert_range(user->getUsers());
  }
  return users;
}

static bool leadsToReduction(KernelOp kernel) {
  return llvm::any_of(findUsers(kernel), [](Operation *user) {
    return isReduction(user) && !isContraction(user);
  });
}

/// Front ends flatten the batch for a contraction, and restore it before a loss
/// or a norm. Rewrites the ops after `kernel` to work on its flat results.
static void flattenUsers(RewriterBase &rewriter, KernelOp kernel) {
  auto advances = [&](Operation *user) {
    auto reshape = dyn_cast<tensor::ExpandShapeOp>(user);
    return reshape && succeeded(flattenOneUser(rewriter, reshape));
  };
  while (llvm::any_of(findUsers(kernel, /*passesReductions=*/true), advances)) {
  }
}

/// Lets each lookup that depends on a result of `kernel` read that result
/// itself.
static void prepareLookups(RewriterBase &rewriter, KernelOp kernel) {
  SetVector<Operation *> gathers;
  for (Operation *user : findUsers(kernel))
    if (isa<tensor::ExtractOp>(user) &&
        isa<linalg::LinalgOp>(user->getParentOp()))
      gathers.insert(user->getParentOp());
  for (Operation *op : gathers)
    forwardLookups(cast<linalg::LinalgOp>(op));
  if (!gathers.empty())
    eraseDeadUsers(rewriter, kernel);
}

std::optional<int64_t> gemm::findReducedColumns(RewriterBase &rewriter,
                                                KernelOp kernel) {
  if (!leadsToReduction(kernel))
    return std::nullopt;
  linalg::GenericOp op = KernelStructure(kernel).epilogues.front().getCompute();
  if (op.getNumDpsInits() == 0)
    return std::nullopt;
  KernelResults results(rewriter, op);
  return std::max(findQuantizedRuns(results).value_or(0), kReducedColumns);
}

LogicalResult gemm::fuseReductions(RewriterBase &rewriter, KernelOp kernel) {
  KernelStructure structure(kernel);
  StringRef hint = "it must come before swap_operands and stage_output";
  EpilogueOp epilogue = structure.expectEpilogue("fuse_reductions", hint);
  if (!epilogue)
    return failure();
  linalg::GenericOp op = epilogue.getCompute();
  if (kernel.getSwapped() || isa<VariantsOp>(kernel->getParentOp()) ||
      !llvm::all_of(op.getOutputs(),
                    [](Value out) { return out.getDefiningOp<WindowOp>(); }))
    return emitError(kernel.getLoc())
           << "fuse_reductions must come before make_variants, swap_operands "
              "and stage_output";
  // The tiles of a grouped kernel start at any row, and so do not line up with
  // the parts. Quantised weights need swapped operands.
  if (structure.hasGroups || structure.findRegisterSource() ||
      op.getNumDpsInits() == 0)
    return success();
  KernelResults results(rewriter, op);
  results.resolveSizes();
  if (fuseQuantizedRuns(results))
    return success();

  if (leadsToReduction(kernel))
    flattenUsers(rewriter, kernel);
  prepareLookups(rewriter, kernel);
  if (std::optional<FusibleReductions> found = FusibleReductions::find(results))
    ReductionFuser(results, std::move(*found)).run();
  return success();
}
