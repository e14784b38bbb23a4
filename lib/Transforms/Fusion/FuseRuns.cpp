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
/// What the elements of a tensor stand for, in row-major order. Its shape does
/// not matter, so a reshape keeps the form.
enum class Form : uint8_t { PerElement, PerRun };

class RunFuser {
public:
  explicit RunFuser(KernelResults &results) : results(results) {}
  bool match();
  void fuse();

  int64_t span = 0;

private:
  bool isUniformInput(Value value) const;
  std::optional<Form> follow(Operation *op);
  std::optional<Form> followOp(linalg::LinalgOp op);
  Value compute(EpilogueBuilder &epilogue, linalg::LinalgOp op,
                const DenseMap<Value, Value> &known);
  Value storeRuns(EpilogueBuilder &epilogue, Value element);
  SmallVector<OpFoldResult> buildSizes(Value tensor);

  KernelResults &results;
  /// The tensors that the epilogue can compute, in the program's order.
  llvm::MapVector<Value, Form> forms;
  /// Those of them that other ops use.
  SmallVector<Value> stored;
  int64_t columns = 0;
};
} // namespace

/// Whether `value` is one number throughout, which the kernel can know.
bool RunFuser::isUniformInput(Value value) const {
  // Sinking a reshape past an op reshapes that op's empty result.
  if (auto flat = value.getDefiningOp<tensor::CollapseShapeOp>())
    return flat.getSrc().getDefiningOp<tensor::EmptyOp>() != nullptr;
  if (auto fill = value.getDefiningOp<linalg::FillOp>())
    value = fill.getInputs()[0];
  SplatElementsAttr splat;
  return isa<ShapedType>(value.getType())
             ? matchPattern(value, m_Constant(&splat)) ||
                   value.getDefiningOp<tensor::EmptyOp>()
             : canPrecede(value, results.kernel);
}

/// The loops along those dimensions of `operand` whose size is not 1.
static SmallVector<AffineExpr> listLongLoops(linalg::LinalgOp op,
                                             OpOperand &operand) {
  SmallVector<AffineExpr> loops;
  for (auto [index, size] :
       llvm::zip(op.getMatchingIndexingMap(&operand).getResults(),
                 op.getShape(&operand)))
    if (size != 1)
      loops.push_back(index);
  return loops;
}

/// Whether the first result of `op` depends on a `linalg.index`.
static bool usesIndex(linalg::LinalgOp op) {
  Value yielded = op.getBlock()->getTerminator()->getOperand(0);
  return llvm::any_of(collect<linalg::IndexOp>(op), [&](linalg::IndexOp index) {
    return dependsOn(yielded, index);
  });
}

std::optional<Form> RunFuser::followOp(linalg::LinalgOp op) {
  constexpr int64_t kLeastSpan = 16, kMostSpan = 128;
  if (!op || !op.hasPureTensorSemantics() || !isMemoryEffectFree(op) ||
      !EpilogueBuilder::canCompute(op) || usesIndex(op) ||
      !llvm::all_of(getInputs(op), [&](Value input) {
        return forms.contains(input) || isUniformInput(input);
      }))
    return std::nullopt;
  SmallVector<AffineExpr> all;
  int64_t last = 0;
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (size != 1) {
      all.push_back(getAffineDimExpr(loop, op.getContext()));
      last = size;
    }
  bool readsElements = llvm::any_of(op->getOperands(), [&](Value operand) {
    return forms.contains(operand) && forms[operand] == Form::PerElement;
  });
  // Among elements, the last loop runs along a run.
  auto fits = [&](OpOperand &operand, Form form) {
    return readsElements && form == Form::PerRun
               ? last == span && llvm::equal(listLongLoops(op, operand),
                                             ArrayRef(all).drop_back())
               : listLongLoops(op, operand) == all;
  };
  if (llvm::any_of(op->getOpOperands(), [&](OpOperand &operand) {
        return forms.contains(operand.get()) &&
               !fits(operand, forms[operand.get()]);
      }))
    return std::nullopt;
  OpOperand &out = *op.getDpsInitOperand(0);
  if (!isReduction(op)) {
    Form form = readsElements ? Form::PerElement : Form::PerRun;
    return fits(out, form) ? std::optional(form) : std::nullopt;
  }
  std::optional<SmallVector<Combiner>> combiners = matchCombiners(op);
  if (!readsElements || span || last < kLeastSpan || kMostSpan % last != 0 ||
      !llvm::equal(listLongLoops(op, out), ArrayRef(all).drop_back()) ||
      !combiners || combiners->empty() ||
      !getReductionKind(combiners->front().combine) ||
      cast<ShapedType>(out.get().getType()).getElementTypeBitWidth() > 32 ||
      forms.contains(out.get()))
    return std::nullopt;
  span = last;
  return Form::PerRun;
}

std::optional<Form> RunFuser::follow(Operation *op) {
  // torch-mlir's maximum also gives an index, which nothing uses.
  if (op->getNumResults() == 0 || !llvm::all_of(op->getResults().drop_front(),
                                                std::mem_fn(&Value::use_empty)))
    return std::nullopt;
  // The number of elements must determine the sizes.
  auto type = dyn_cast<RankedTensorType>(op->getResultTypes()[0]);
  if (!type || type.getRank() == 0 || type.getNumDynamicDims() > 1)
    return std::nullopt;
  if (isa<tensor::ExpandShapeOp, tensor::CollapseShapeOp>(op))
    return forms.lookup(op->getOperand(0));
  return followOp(dyn_cast<linalg::LinalgOp>(op));
}

bool RunFuser::match() {
  if (results.n != 1 ||
      !llvm::all_of(results.outputs,
                    [](const auto &output) {
                      return output.tensor &&
                             output.buffer.loops == SmallVector<int>{0, 1};
                    }) ||
      !llvm::all_of(*results.op.getBody(),
                    [](Operation &step) { return isMemoryEffectFree(&step); }))
    return false;
  // Go through the block until every user of a known tensor has been seen.
  SmallVector<Value> products;
  DenseSet<Operation *> pending;
  for (const auto &output : results.outputs) {
    products.push_back(output.tensor);
    columns = cast<ShapedType>(output.tensor.getType()).getDimSize(1);
    forms[output.tensor] = Form::PerElement;
    pending.insert_range(output.tensor.getUsers());
  }
  auto isProduct = [&](Value tensor) {
    return llvm::is_contained(products, tensor);
  };
  for (Operation *op = results.kernel; op && !pending.empty();
       op = op->getNextNode()) {
    if (!pending.erase(op))
      continue;
    if (std::optional<Form> form = follow(op)) {
      forms[op->getResult(0)] = *form;
      pending.insert_range(op->getUsers());
      continue;
    }
    // The products themselves must not be needed, which also ends most searches
    // early.
    if (!isa<tensor::DimOp>(op) && !isOpTriviallyDead(op) &&
        llvm::any_of(op->getOperands(), isProduct))
      return false;
  }
  for (auto [tensor, form] : forms)
    if (llvm::any_of(tensor.getUsers(), [&](Operation *user) {
          return !isa<tensor::DimOp>(user) && !isOpTriviallyDead(user) &&
                 (user->getNumResults() == 0 ||
                  !forms.contains(user->getResult(0)));
        }))
      stored.push_back(tensor);
  // Wider results would be staged, in pieces that are narrower than a run.
  auto isScales = [&](Value tensor) {
    return forms[tensor] == Form::PerRun &&
           getElementTypeOrSelf(tensor).isF32();
  };
  auto isCodes = [&](Value tensor) {
    return forms[tensor] != Form::PerRun && !isProduct(tensor) &&
           getElementTypeOrSelf(tensor).isIntOrFloat() &&
           getElementTypeOrSelf(tensor).getIntOrFloatBitWidth() == 8;
  };
  // A run must cross neither a row's end nor a tile's.
  return span && stored.size() == 2 && llvm::any_of(stored, isScales) &&
         llvm::any_of(stored, isCodes) && ShapedType::isStatic(columns) &&
         columns % span == 0 && results.frame.loops[1].extent % span == 0;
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
  Value rows = results.frame.loops[0].size, groups = host.index(columns / span);
  Value buffer = memref::AllocOp::create(
      host, getAsOpFoldResult(ValueRange{rows, groups}), host.getF32Type());
  Value row = epilogue.getPosition(0), column = epilogue.getPosition(1);
  ReducePartOp::create(
      b, Reduction::Maximum, element, column, results.frame.loops[1].size, span,
      host.arrange(buffer, {1, 0}), /*exponentials=*/Value(), row);
  return buffer;
}

/// Builds the sizes of a known `tensor` ahead of the kernel.
SmallVector<OpFoldResult> RunFuser::buildSizes(Value tensor) {
  KernelBuilder host(results.kernel);
  ArrayRef<int64_t> shape = cast<ShapedType>(tensor.getType()).getShape();
  Int rest = host(results.frame.loops[0].size) *
             (columns / (forms[tensor] == Form::PerRun ? span : 1));
  for (int64_t size : shape)
    rest = size > 0 ? rest / size : rest;
  return llvm::map_to_vector(shape, [&](int64_t size) -> OpFoldResult {
    if (ShapedType::isDynamic(size))
      return Value(rest);
    return host.getIndexAttr(size);
  });
}

/// Reshapes `matrix` to `type`, through a vector.
static Value reshapeMatrix(KernelBuilder &b, Value matrix,
                           RankedTensorType type,
                           ArrayRef<OpFoldResult> sizes) {
  auto getAll = [](int64_t rank) {
    return SmallVector<ReassociationIndices>{
        llvm::to_vector<2>(llvm::seq(rank))};
  };
  Value flat = tensor::CollapseShapeOp::create(b, matrix, getAll(2));
  flat = b.createOrFold<tensor::CastOp>(
      type.clone({type.hasStaticShape() ? type.getNumElements()
                                        : ShapedType::kDynamic}),
      flat);
  return b.createOrFold<tensor::ExpandShapeOp>(type, flat,
                                               getAll(type.getRank()), sizes);
}

void RunFuser::fuse() {
  RewriterBase &rewriter = results.rewriter;
  EpilogueBuilder epilogue(results.op, results.frame, 0, 1);
  DenseMap<Value, Value> known = results.getElements();
  for (auto [tensor, form] : llvm::drop_begin(forms, results.outputs.size())) {
    Operation *op = tensor.getDefiningOp();
    auto structured = dyn_cast<linalg::LinalgOp>(op);
    Value element = structured ? compute(epilogue, structured, known)
                               : known[op->getOperand(0)];
    known[tensor] = element;
  }

  KernelBuilder host(results.kernel), after(results.kernel->getNextNode());
  for (auto [tensor, form] : forms)
    for (Operation *user : llvm::to_vector(tensor.getUsers()))
      if (auto size = dyn_cast<tensor::DimOp>(user);
          size && size.getConstantIndex()) {
        OpFoldResult known = buildSizes(tensor)[*size.getConstantIndex()];
        rewriter.replaceOp(
            size, getValueOrCreateConstantIndexOp(host, host.getLoc(), known));
      }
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
    Value result = wrapInTensor(after, buffer);
    if (result.getType() != type)
      result = reshapeMatrix(after, result, type, buildSizes(tensor));
    rewriter.replaceAllUsesWith(tensor, result);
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
