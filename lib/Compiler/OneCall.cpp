//===- OneCall.cpp - Compiling only what one call needs -------------------===//

#include "OneCall.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/ShapedOpInterfaces.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// Evaluates the integers of host code for arguments of known shapes.
class Evaluator {
public:
  explicit Evaluator(ArrayRef<ArgumentShape> shapes) : shapes(shapes) {}

  /// Null if the shapes do not determine `value`.
  Attribute evaluate(Value value) {
    if (!known.contains(value)) {
      Attribute result = compute(value);
      known[value] = result;
    }
    return known[value];
  }

private:
  /// The `index`th number of the shape of `argument`, as a `type`.
  Attribute read(Value argument, uint64_t index, Type type) const {
    auto given = dyn_cast<BlockArgument>(argument);
    if (!given || !given.getOwner()->isEntryBlock() || !type.isIntOrIndex() ||
        !isa<FunctionOpInterface>(given.getOwner()->getParentOp()) ||
        given.getArgNumber() >= shapes.size() ||
        index >= shapes[given.getArgNumber()].size())
      return {};
    return IntegerAttr::get(type, shapes[given.getArgNumber()][index]);
  }

  Attribute compute(Value value) {
    Operation *op = value.getDefiningOp();
    if (!op)
      return read(value, 0, value.getType());
    if (auto dim = dyn_cast<ShapedDimOpInterface>(op)) {
      std::optional<int64_t> index = getConstantIntValue(dim.getDimension());
      if (index && isa<BlockArgument>(dim.getShapedValue()))
        return read(dim.getShapedValue(), *index, value.getType());
    }
    if (op->getNumRegions() != 0 || op->getNumResults() != 1)
      return {};
    SmallVector<Attribute> operands = llvm::map_to_vector(
        op->getOperands(), [&](Value operand) { return evaluate(operand); });
    // Folding may change an op, so fold a copy.
    OwningOpRef<Operation *> copy = op->clone();
    SmallVector<OpFoldResult> folded;
    if (failed(copy.get()->fold(operands, folded)) || folded.empty())
      return {};
    auto other = dyn_cast<Value>(folded.front());
    return other ? evaluate(other) : cast<Attribute>(folded.front());
  }

  ArrayRef<ArgumentShape> shapes;
  DenseMap<Value, Attribute> known;
};
} // namespace

void gemm::pinVariants(ModuleOp module, ArrayRef<ArgumentShape> shapes) {
  // In a copy without the variants' kernels, trace each size to the arguments.
  constexpr StringLiteral kNumberAttrName = "gemm.number";
  SmallVector<VariantsOp> originals = collect<VariantsOp>(module);
  if (originals.empty())
    return;
  OwningOpRef<ModuleOp> copy = module.clone();
  for (auto [i, op] : llvm::enumerate(collect<VariantsOp>(*copy))) {
    op->setAttr(kNumberAttrName,
                Builder(op).getIndexAttr(static_cast<int64_t>(i)));
    for (Region &variant : op.getVariants())
      variant.front().clear();
  }
  PassManager pm(module.getContext());
  pm.enableVerifier(false);
  // Each pass can uncover a size that only the other can trace further.
  for (int round = 0; round < 2; ++round) {
    pm.addPass(createCanonicalizerPass());
    pm.addPass(memref::createResolveShapedTypeResultDimsPass());
  }
  if (failed(pm.run(*copy)))
    return;

  Evaluator evaluator(shapes);
  for (VariantsOp op : collect<VariantsOp>(*copy)) {
    VariantsOp original =
        originals[op->getAttrOfType<IntegerAttr>(kNumberAttrName).getInt()];
    for (auto [size, traced] :
         llvm::zip(original->getOpOperands(), op.getOperands()))
      if (auto number =
              dyn_cast_or_null<IntegerAttr>(evaluator.evaluate(traced)))
        size.set(KernelBuilder(original).index(number.getInt()));
  }
}
