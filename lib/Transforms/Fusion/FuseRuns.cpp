//===- FuseRuns.cpp - A quantiser by blocks joins the epilogue ------------===//
//
//   runs   = reshape(x) to m x groups x span
//   scales = f(reduce(runs))                    m x groups
//   codes  = g(runs, scales)                    bytes
//
// A run lies within one row of one tile, so the epilogue can finish its
// reduction, and x itself is never stored.
//
//===----------------------------------------------------------------------===//

#include "FuseRuns.h"
#include "FusibleReductions.h"
#include "Transforms/MemoryBound/Accumulation.h"
#include "Transforms/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// What the dimensions of a tensor stand for, after the first, which is m.
enum class Form : uint8_t {
  /// The columns.
  Flat,
  /// The runs, and the elements of a run.
  Split,
  /// The runs, and perhaps a dimension of size 1.
  PerRun
};

class RunFuser {
public:
  explicit RunFuser(KernelResults &results) : results(results) {}
  bool match();
  void fuse();

  int64_t span = 0;

private:
  bool isUniformInput(Value value) const;
  std::optional<Form> followReshape(Operation *op);
  std::optional<Form> followOp(linalg::LinalgOp op);
  Value compute(EpilogueBuilder &epilogue, linalg::LinalgOp op,
                const DenseMap<Value, Value> &known);
  Value storeRuns(EpilogueBuilder &epilogue, Value element);

  KernelResults &results;
  /// The tensors that the epilogue can compute, in the program's order.
  llvm::MapVector<Value, Form> forms;
  /// Those of them that other ops use.
  SmallVector<Value> stored;
  bool hasReduction = false;
};
} // namespace

/// Whether `value` is one number throughout, which the kernel can know.
bool RunFuser::isUniformInput(Value value) const {
  if (auto fill = value.getDefiningOp<linalg::FillOp>())
    value = fill.getInputs()[0];
  SplatElementsAttr splat;
  return isa<ShapedType>(value.getType())
             ? matchPattern(value, m_Constant(&splat)) ||
                   value.getDefiningOp<tensor::EmptyOp>()
             : canPrecede(value, results.kernel);
}

std::optional<Form> RunFuser::followReshape(Operation *op) {
  constexpr int64_t kLeastSpan = 16, kMostSpan = 128;
  Form from = forms.lookup(op->getOperand(0));
  auto type = cast<ShapedType>(op->getResult(0).getType());
  auto groups = op->getAttrOfType<ArrayAttr>("reassociation");
  if (groups.size() != 2 || cast<ArrayAttr>(groups[0]).size() != 1 ||
      type.getRank() > 3)
    return std::nullopt;
  int64_t last = type.getShape().back();
  if (isa<tensor::CollapseShapeOp>(op))
    return from == Form::Split ? Form::Flat : from;
  if (from == Form::PerRun)
    return last == 1 ? std::optional(from) : std::nullopt;
  if (last < kLeastSpan || kMostSpan % last != 0 || (span && last != span))
    return std::nullopt;
  span = last;
  return Form::Split;
}

std::optional<Form> RunFuser::followOp(linalg::LinalgOp op) {
  if (!op || op->getNumResults() != 1 || !op.hasPureTensorSemantics() ||
      !isMemoryEffectFree(op) || !EpilogueBuilder::canCompute(op) ||
      op.hasIndexSemantics() || !llvm::all_of(getInputs(op), [&](Value input) {
        return forms.contains(input) || isUniformInput(input);
      }))
    return std::nullopt;
  // Each operand's dimensions must follow the loops in their order.
  auto isInOrder = [&](OpOperand &operand) {
    return llvm::all_of(
        llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults(),
                        op.getShape(&operand)),
        [&](auto each) {
          auto [i, index, size] = each;
          return index == getAffineDimExpr(i, op.getContext()) ||
                 (index == 0 && size == 1);
        });
  };
  std::optional<Form> form;
  bool readsRuns = false;
  for (OpOperand &operand : op->getOpOperands()) {
    auto *known = forms.find(operand.get());
    if ((known != forms.end() || op.isDpsInit(&operand)) && !isInOrder(operand))
      return std::nullopt;
    if (known == forms.end())
      continue;
    if (known->second == Form::PerRun)
      readsRuns = true;
    else if (form.value_or(known->second) != known->second)
      return std::nullopt;
    else
      form = known->second;
  }
  auto type = cast<ShapedType>(op->getResult(0).getType());
  bool isPerRun = type.getRank() == 2 ||
                  (type.getRank() == 3 && type.getShape().back() == 1);
  if (!isReduction(op)) {
    if (!form)
      return isPerRun ? std::optional(Form::PerRun) : std::nullopt;
    bool fits = form == Form::Split ? type.getRank() == 3
                                    : type.getRank() == 2 && !readsRuns;
    return fits ? form : std::nullopt;
  }
  std::optional<SmallVector<Combiner>> combiners = matchCombiners(op);
  if (form != Form::Split || op.getNumLoops() != 3 ||
      getReducedLoops(op) != SmallVector<unsigned>{2} || !combiners ||
      !getReductionKind(combiners->front().combine) ||
      type.getElementTypeBitWidth() > 32 ||
      forms.contains(op.getDpsInits()[0]) || std::exchange(hasReduction, true))
    return std::nullopt;
  return Form::PerRun;
}

bool RunFuser::match() {
  if (results.outputs.size() != 1 || !results.outputs[0].tensor ||
      results.outputs[0].buffer.loops != SmallVector<int>{0, 1} ||
      results.n != 1 ||
      !llvm::all_of(*results.op.getBody(),
                    [](Operation &step) { return isMemoryEffectFree(&step); }))
    return false;
  Value whole = results.outputs[0].tensor;
  forms[whole] = Form::Flat;
  // Go through the block until every user of a known tensor has been seen.
  DenseSet<Operation *> pending(llvm::from_range, whole.getUsers());
  for (Operation *op = whole.getDefiningOp(); op && !pending.empty();
       op = op->getNextNode()) {
    if (!pending.erase(op))
      continue;
    if (std::optional<Form> form =
            isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op)
                ? followReshape(op)
                : followOp(dyn_cast<linalg::LinalgOp>(op))) {
      forms[op->getResult(0)] = *form;
      pending.insert_range(op->getUsers());
      continue;
    }
    // The result itself must not be needed, which also ends most searches
    // early.
    if (!isa<tensor::DimOp>(op) && !isOpTriviallyDead(op) &&
        llvm::is_contained(op->getOperands(), whole))
      return false;
  }
  for (auto [tensor, form] : forms)
    if (llvm::any_of(tensor.getUsers(), [&](Operation *user) {
          return !isa<tensor::DimOp>(user) && !isOpTriviallyDead(user) &&
                 (user->getNumResults() != 1 ||
                  !forms.contains(user->getResult(0)));
        }))
      stored.push_back(tensor);
  // Wider results would be staged, in pieces that are narrower than a run.
  auto isScales = [&](Value tensor) {
    return forms[tensor] == Form::PerRun &&
           getElementTypeOrSelf(tensor).isF32();
  };
  auto isCodes = [&](Value tensor) {
    return forms[tensor] != Form::PerRun && tensor != whole &&
           getElementTypeOrSelf(tensor).isIntOrFloat() &&
           getElementTypeOrSelf(tensor).getIntOrFloatBitWidth() == 8;
  };
  return hasReduction && stored.size() == 2 && llvm::any_of(stored, isScales) &&
         llvm::any_of(stored, isCodes) &&
         results.frame.loops[1].extent % span == 0;
}

/// The current element of the result of `op`, or that of its current run.
Value RunFuser::compute(EpilogueBuilder &epilogue, linalg::LinalgOp op,
                        const DenseMap<Value, Value> &known) {
  for (Value input : getInputs(op)) {
    if (auto fill = input.getDefiningOp<linalg::FillOp>())
      input = fill.getInputs()[0];
    if (!isa<ShapedType>(input.getType()))
      moveAhead(input, results.kernel);
  }
  SmallVector<int> loops(op.getNumLoops(), kNoLoop);
  if (!isReduction(op))
    return epilogue.compute(op, loops, known)[0];
  Combiner combiner = matchCombiners(op)->front();
  KernelBuilder &b = epilogue.getBuilder();
  auto convert = [&](Value value, Type type) {
    return convertScalarToDtype(b, b.getLoc(), value, type,
                                /*isUnsignedCast=*/false);
  };
  Value term = epilogue.compute(op, loops, known, combiner.term)[0];
  Value total = ReduceRunOp::create(b, *getReductionKind(combiner.combine),
                                    convert(term, b.getF32Type()), span);
  Value initial = epilogue.read(*getIndexed(*op.getDpsInitOperand(0), loops));
  return combine(b, combiner, initial, convert(total, term.getType()));
}

/// Stores `element`, which is the same throughout each run, in a new buffer of
/// m x groups.
Value RunFuser::storeRuns(EpilogueBuilder &epilogue, Value element) {
  KernelBuilder host(results.kernel), &b = epilogue.getBuilder();
  Value rows = results.frame.loops[0].size,
        columns = results.frame.loops[1].size, groups = host(columns) / span;
  Value buffer = memref::AllocOp::create(
      host, getAsOpFoldResult(ValueRange{rows, groups}), host.getF32Type());
  Value row = epilogue.getPosition(0), column = epilogue.getPosition(1);
  ReducePartOp::create(b, Reduction::Maximum, element, column, columns, span,
                       host.arrange(buffer, {1, 0}), /*exponentials=*/Value(),
                       row);
  return buffer;
}

void RunFuser::fuse() {
  RewriterBase &rewriter = results.rewriter;
  EpilogueBuilder epilogue(results.op, results.frame, 0, 1);
  DenseMap<Value, Value> known = results.getElements();
  for (auto [tensor, form] : llvm::drop_begin(forms)) {
    Operation *op = tensor.getDefiningOp();
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    Value element = structured ? compute(epilogue, structured, known)
                               : known[op->getOperand(0)];
    known[tensor] = element;
  }

  KernelBuilder host(results.kernel), after(results.kernel->getNextNode());
  Value rows = results.frame.loops[0].size,
        groups = host(results.frame.loops[1].size) / span;
  for (auto [tensor, form] : forms)
    for (Operation *user : llvm::to_vector(tensor.getUsers()))
      if (auto size = dyn_cast<tensor::DimOp>(user);
          size && size.getConstantIndex() == 0)
        rewriter.replaceOp(size, rows);
  for (Value tensor : stored) {
    auto type = cast<RankedTensorType>(tensor.getType());
    Value buffer;
    if (forms[tensor] == Form::PerRun) {
      buffer = storeRuns(epilogue, known[tensor]);
    } else {
      Value like = results.outputs[0].buffer.value;
      buffer = memref::AllocOp::create(host, getAsOpFoldResult(host.dims(like)),
                                       type.getElementType());
      epilogue.addResult({buffer, {0, 1}}, known[tensor]);
    }
    Value flat = wrapInTensor(after, buffer);
    if (type.getRank() == 3) {
      SmallVector<OpFoldResult> sizes = getAsOpFoldResult(
          ValueRange{rows, groups, host.index(type.getDimSize(2))});
      flat = tensor::ExpandShapeOp::create(
          after, type.clone(decomposeMixedValues(sizes).first), flat,
          ArrayRef<ReassociationIndices>{{0}, {1, 2}}, sizes);
    }
    rewriter.replaceAllUsesWith(tensor,
                                after.createOrFold<tensor::CastOp>(type, flat));
  }
  addNote(results.kernel, "fused",
          "a quantiser with a scale for each " + Twine(span) + " columns");
  eraseUnusedTensors(rewriter, results.kernel->getBlock());
}

std::optional<int64_t> gemm::findQuantizedRuns(KernelResults &results) {
  RunFuser fuser(results);
  return fuser.match() ? std::optional(fuser.span) : std::nullopt;
}

bool gemm::fuseQuantizedRuns(KernelResults &results) {
  RunFuser fuser(results);
  if (!fuser.match())
    return false;
  fuser.fuse();
  KernelResults updated(results.rewriter, results.op);
  EpilogueBuilder epilogue(updated.op, updated.frame, 0, 1);
  updated.dropUnusedOutputs(epilogue);
  eraseDeadOps(results.rewriter, results.kernel);
  return true;
}
