//===- FoldConstants.cpp - Arithmetic on small constants ------------------===//

#include "FoldConstants.h"
#include "FusibleOps.h"
#include "Transforms/Constants.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// Each element costs a few attributes, which live as long as the context.
constexpr int64_t kMaxFoldedElements = 8192;
/// The most ops between a constant and a folded result.
constexpr int kMaxFoldedDepth = 16;

namespace {
class ConstantFolder {
public:
  /// The elements of `tensor`, or null.
  DenseElementsAttr evaluate(Value tensor, int depth = 0);

private:
  DenseElementsAttr run(linalg::GenericOp op, int depth);

  DenseMap<Value, DenseElementsAttr> known;
};
} // namespace

static DenseElementsAttr readConstant(Attribute constant) {
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  ArrayRef<char> bytes = getConstantBytes(constant);
  return resource && !bytes.empty()
             ? DenseElementsAttr::getFromRawBuffer(resource.getType(), bytes)
             : dyn_cast<DenseElementsAttr>(constant);
}

/// The results of `step`, or none.
static SmallVector<OpFoldResult> foldStep(Operation &step,
                                          ArrayRef<Attribute> operands) {
  // Upstream folds only exact roundings. Ours to fp8 also saturate.
  if (auto round = dyn_cast<arith::TruncFOp>(step);
      round && !round.getRoundingmode() &&
      isa<Float32Type, Float16Type, BFloat16Type>(round.getType()))
    if (auto number = dyn_cast_if_present<FloatAttr>(operands[0]))
      return {FloatAttr::get(round.getType(), number.getValueAsDouble())};
  SmallVector<OpFoldResult> results;
  std::ignore = step.fold(operands, results);
  return results;
}

/// The result of `body`, whose arguments are in `scalars`, or null.
static Attribute interpret(Block &body, DenseMap<Value, Attribute> scalars) {
  auto lookUp = [&](Value scalar) {
    Attribute number = scalars.lookup(scalar);
    if (!number)
      matchPattern(scalar, m_Constant(&number));
    return number;
  };
  for (Operation &step : body.without_terminator()) {
    SmallVector<OpFoldResult> results =
        foldStep(step, llvm::map_to_vector(step.getOperands(), lookUp));
    if (results.empty())
      return nullptr;
    for (auto [result, folded] : llvm::zip(step.getResults(), results)) {
      Attribute number = isa<Value>(folded) ? lookUp(cast<Value>(folded))
                                            : cast<Attribute>(folded);
      scalars[result] = number;
    }
  }
  return lookUp(body.getTerminator()->getOperand(0));
}

DenseElementsAttr ConstantFolder::run(linalg::GenericOp op, int depth) {
  if (op->getNumResults() != 1 ||
      !llvm::all_of(op.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isIdentity(); }))
    return nullptr;
  SmallVector<DenseElementsAttr> inputs;
  for (Value input : op.getInputs())
    if (!inputs.emplace_back(evaluate(input, depth + 1)))
      return nullptr;

  // A fold may change its op in place, so it gets a copy.
  OwningOpRef<linalg::GenericOp> copy = op.clone();
  auto type = cast<ShapedType>(op->getResult(0).getType());
  SmallVector<Attribute> elements;
  for (int64_t i = 0; i < type.getNumElements(); ++i) {
    DenseMap<Value, Attribute> scalars;
    for (auto [argument, input] :
         llvm::zip(copy->getBody()->getArguments(), inputs))
      scalars[argument] = input.getValues<Attribute>()[i];
    elements.push_back(interpret(*copy->getBody(), std::move(scalars)));
    if (!isa_and_present<IntegerAttr, FloatAttr>(elements.back()))
      return nullptr;
  }
  return DenseElementsAttr::get(type, elements);
}

DenseElementsAttr ConstantFolder::evaluate(Value tensor, int depth) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || !type.hasStaticShape() ||
      type.getNumElements() > kMaxFoldedElements ||
      !type.getElementType().isIntOrFloat() || depth > kMaxFoldedDepth)
    return nullptr;
  if (known.contains(tensor))
    return known.lookup(tensor);
  DenseElementsAttr elements;
  if (Attribute constant; matchPattern(tensor, m_Constant(&constant)))
    elements = readConstant(constant);
  else if (auto op = tensor.getDefiningOp<linalg::GenericOp>())
    elements = run(op, depth);
  return known[tensor] = elements;
}

void gemm::foldSmallConstants(Block &block) {
  ConstantFolder folder;
  for (auto op : block.getOps<linalg::GenericOp>()) {
    if (op->getNumResults() != 1 ||
        llvm::none_of(llvm::make_pointer_range(*op.getBody()), isHeavyStep))
      continue;
    if (DenseElementsAttr elements = folder.evaluate(op->getResult(0))) {
      ImplicitLocOpBuilder b(op.getLoc(), op);
      op->getResult(0).replaceAllUsesWith(
          arith::ConstantOp::create(b, elements));
    }
  }
}
