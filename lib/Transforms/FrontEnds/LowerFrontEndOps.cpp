//===- LowerFrontEndOps.cpp - Front ends' own ops become linalg -----------===//

#include "ForeignOp.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Transforms/FrontEnds.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct Lowering {
  Lowered (*build)(KernelBuilder &, ForeignOp) = nullptr;
  /// The attributes whose meaning `build` keeps.
  SmallVector<StringRef> settings;
};
} // namespace

static Lowering findLowering(OperationName name) {
  if (name.getStringRef() == "tm_tensor.attention")
    return {lowerAttention, {"scale"}};
  return llvm::StringSwitch<Lowering>(name.stripDialect())
      .Case("scan", {lowerScan, {"dimension", "inclusive"}})
      .Case("scatter", {lowerScatter, {"dimension_map", "unique_indices"}})
      .Case("sort", {lowerSort, {"dimension", "is_stable"}})
      .Case("topk", {lowerTopK, {"dimension"}})
      .Default({});
}

/// A setting from a later release of a front end may change what `op` means. An
/// attribute with a dialect's prefix cannot.
static LogicalResult checkSettings(ForeignOp op, ArrayRef<StringRef> known) {
  SmallVector<NamedAttribute> settings(op->getAttrs());
  if (auto properties =
          dyn_cast_if_present<DictionaryAttr>(op->getPropertiesAsAttribute()))
    llvm::append_range(settings, properties);
  for (NamedAttribute setting : settings)
    if (StringRef name = setting.getName(); !llvm::is_contained(known, name) &&
                                            !name.contains('.') &&
                                            name != "operandSegmentSizes")
      return op.emitError() << "has the unknown setting '" << name << "'";
  return success();
}

static LogicalResult lower(ForeignOp op) {
  Lowering lowering = findLowering(op->getName());
  if (!lowering.build)
    return op.emitError() << "is not supported; decompose it in the front end";
  if (failed(checkSettings(op, lowering.settings)) ||
      failed(repairSignedness(op)))
    return failure();
  if (op->getNumResults() == 0 || op->getNumOperands() < op->getNumResults() ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      op.getOuts().getTypes() != op->getResultTypes())
    return op.emitError()
           << "needs ranked tensors, and a result of the type of each 'outs'";

  KernelBuilder host(op);
  Lowered values = lowering.build(host, op);
  if (failed(values))
    return failure();
  for (auto [result, value] : llvm::zip_equal(op->getResults(), *values))
    if (!result.use_empty())
      result.replaceAllUsesWith(
          host.createOrFold<tensor::CastOp>(result.getType(), value));
  op->erase();
  return success();
}

/// torch-mlir asserts that the operand of a reciprocal is neither zero nor NaN,
/// where PyTorch just divides. The assertion would also keep every batch norm
/// out of its convolution's epilogue.
static void allowReciprocalsOfZero(Operation *function) {
  for (cf::AssertOp check : collect<cf::AssertOp>(function))
    if (check.getMsg() == "unimplemented: tensor with zero element")
      check.erase();
}

LogicalResult gemm::lowerFrontEndOps(Operation *function, bool buildsKernels) {
  allowReciprocalsOfZero(function);
  WalkResult result = function->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!llvm::is_contained({kTorchDialect, kIreeDialect},
                            op->getName().getDialectNamespace()))
      return WalkResult::advance();
    return failed(lower(ForeignOp(op, buildsKernels && needsKernel(op))))
               ? WalkResult::interrupt()
               : WalkResult::skip();
  });
  return failure(result.wasInterrupted());
}
