//===- PrepareHost.cpp - Every buffer gets an owner -----------------------===//

#include "KernelPass.h"
#include "gemm/Conversion/EntryPoint.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMPREPAREHOST
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// The buffer of which `value` is a view.
static Value getBase(Value value) {
  while (auto view = value.getDefiningOp<ViewLikeOpInterface>())
    value = view.getViewSource();
  return value;
}

static bool isBuffer(Type type) { return isa<BaseMemRefType>(type); }

static bool isAllowedOnHost(Operation *op) {
  if (isa<linalg::LinalgOp>(op))
    return false;
  if (isa<KernelOp, LaunchOp, TensorMapOp, func::CallOp, func::ReturnOp,
          memref::DeallocOp, cf::AssertOp>(op))
    return true;
  if (auto alloc = dyn_cast<memref::AllocOp>(op))
    return alloc.getType().getLayout().isIdentity() &&
           !alloc.getType().getMemorySpace() &&
           alloc.getType().getElementType().isIntOrFloat();
  if (isa<memref::MemRefDialect>(op->getDialect()))
    return isMemoryEffectFree(op) && !isa<memref::GetGlobalOp>(op);
  return isa<arith::ArithDialect, scf::SCFDialect, cf::ControlFlowDialect,
             affine::AffineDialect>(op->getDialect()) &&
         llvm::none_of(op->getOperandTypes(), isBuffer);
}

static LogicalResult checkHostOps(func::FuncOp function) {
  WalkResult result =
      function.getBody().walk<WalkOrder::PreOrder>(
          [](Operation *op) {
            if (op->getDialect() && isAllowedOnHost(op))
              return isa<KernelOp>(op) ? WalkResult::skip()
                                       : WalkResult::advance();
            InFlightDiagnostic error = emitError(op->getLoc());
            error << "unsupported op '" << op->getName() << "'";
            error.attachNote()
                << "buffers live on the GPU, where only contractions "
                   "and the fills that start them can run";
            return WalkResult::interrupt();
          });
  return failure(result.wasInterrupted());
}

/// For each dynamic size of `alloc`, the argument and dimension that give it.
static SmallVector<int64_t> findSizeSources(memref::AllocOp alloc) {
  SmallVector<int64_t> sources;
  for (Value size : alloc.getDynamicSizes()) {
    auto dim = size.getDefiningOp<memref::DimOp>();
    auto argument = dim ? dyn_cast<BlockArgument>(dim.getSource()) : nullptr;
    if (argument)
      sources.append(
          {argument.getArgNumber(), dim.getConstantIndex().value_or(-1)});
    else
      sources.append({-1, -1});
  }
  return sources;
}

/// Makes the caller provide the buffer that `alloc` made for a result.
static LogicalResult passResult(func::FuncOp function, memref::AllocOp alloc) {
  KernelBuilder b(alloc);
  unsigned position = function.getNumArguments();
  NamedAttribute marker(kResultAttrName,
                        b.getDenseI64ArrayAttr(findSizeSources(alloc)));
  if (failed(function.insertArgument(position, alloc.getType(),
                                     b.getDictionaryAttr(marker),
                                     alloc.getLoc())))
    return failure();
  Value result = function.getArgument(position);
  for (int64_t i = 0; i < alloc.getType().getRank(); ++i)
    if (alloc.getType().isDynamicDim(i))
      cf::AssertOp::create(
          b, b.dim(result, i) == b.dim(alloc, i),
          ("dimension " + Twine(i) + " of a result has the wrong size").str());
  alloc.replaceAllUsesWith(result);
  alloc.erase();
  return success();
}

static LogicalResult passResults(func::FuncOp function, ModuleOp module) {
  if (function.getNumResults() == 0)
    return success();
  SmallVector<func::ReturnOp> returns = collect<func::ReturnOp>(function);
  if (returns.size() != 1 ||
      !SymbolTable::symbolKnownUseEmpty(function, module))
    return emitError(function.getLoc())
           << "a function with results needs one return and no callers in the "
              "module";
  func::ReturnOp exit = returns.front();
  for (OpOperand &result : exit->getOpOperands()) {
    Value buffer = result.get();
    while (auto cast = buffer.getDefiningOp<memref::CastOp>())
      buffer = cast.getSource();
    auto alloc = buffer.getDefiningOp<memref::AllocOp>();
    if (!alloc)
      return emitError(exit.getLoc())
             << "result " << result.getOperandNumber()
             << " is not the whole result of a contraction of its own";
    if (failed(passResult(function, alloc)))
      return failure();
  }
  exit->setOperands({});
  return function.eraseResults(BitVector(function.getNumResults(), true));
}

static void markWrittenArguments(func::FuncOp function) {
  auto mark = [&](Value buffer) {
    auto argument = dyn_cast<BlockArgument>(getBase(buffer));
    if (argument && argument.getOwner() == &function.front() &&
        isBuffer(argument.getType()))
      function.setArgAttr(argument.getArgNumber(), kWrittenAttrName,
                          UnitAttr::get(function.getContext()));
  };
  function.walk([&](Operation *op) {
    if (auto store = dyn_cast<nvgpu::TmaAsyncStoreOp>(op)) {
      if (auto map =
              store.getTensorMapDescriptor().getDefiningOp<TensorMapOp>())
        mark(map.getBuffer());
      return;
    }
    for (Value operand : op->getOperands())
      if (isa<func::CallOp>(op) || hasEffect<MemoryEffects::Write>(op, operand))
        mark(operand);
  });
}

static void freeTemporaries(func::FuncOp function) {
  DenseSet<Value> freed;
  function.walk(
      [&](memref::DeallocOp op) { freed.insert(getBase(op.getMemref())); });
  for (memref::AllocOp alloc : collect<memref::AllocOp>(function)) {
    if (alloc->getParentOfType<KernelOp>() || freed.contains(alloc))
      continue;
    KernelBuilder b(alloc->getBlock()->getTerminator());
    memref::DeallocOp::create(b, alloc);
  }
}

namespace {
struct PrepareHost : gemm::impl::GemmPrepareHostBase<PrepareHost> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      if (!function.getBody().hasOneBlock()) {
        emitError(function.getLoc())
            << "a function must have one block; use scf for control flow";
        return signalPassFailure();
      }
      if (failed(checkHostOps(function)) ||
          failed(passResults(function, getOperation())))
        return signalPassFailure();
      markWrittenArguments(function);
      freeTemporaries(function);
    }
  }
};
} // namespace
