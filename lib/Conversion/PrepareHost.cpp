//===- PrepareHost.cpp - Every buffer gets an owner -----------------------===//

#include "KernelPass.h"
#include "gemm/Conversion/EntryPoint.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMPREPAREHOST
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static bool isBuffer(Type type) { return isa<BaseMemRefType>(type); }

static bool isAllowedOnHost(Operation *op) {
  if (isa<KernelOp, LaunchOp, TensorMapOp, func::ReturnOp, memref::DeallocOp,
          cf::AssertOp, arith::SelectOp>(op))
    return true;
  if (auto alloc = dyn_cast<memref::AllocOp>(op))
    return alloc.getType().getLayout().isIdentity() &&
           !alloc.getType().getMemorySpace() &&
           alloc.getType().getElementType().isIntOrIndexOrFloat();
  if (auto address = dyn_cast<memref::GetGlobalOp>(op)) {
    auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
        op, address.getNameAttr());
    return global.getConstantInitValue() && !address.getType().getMemorySpace();
  }
  if (isa<memref::MemRefDialect>(op->getDialect()))
    return isMemoryEffectFree(op);
  return isa<arith::ArithDialect, scf::SCFDialect, cf::ControlFlowDialect,
             affine::AffineDialect, math::MathDialect>(op->getDialect()) &&
         llvm::none_of(op->getOperandTypes(), isBuffer);
}

static LogicalResult checkHostOp(Operation *op) {
  if (op->getDialect() && isAllowedOnHost(op))
    return success();
  InFlightDiagnostic error = emitError(op->getLoc());
  if (isa<scf::SCFDialect>(op->getDialect()))
    return error << "loops and branches cannot carry tensors or buffers; write "
                    "to a memref in place";
  error << "unsupported op '" << op->getName() << "'";
  error.attachNote()
      << "buffers live on the GPU, where only linalg ops can reach them";
  return error;
}

static LogicalResult checkHostOps(func::FuncOp function) {
  WalkResult result =
      function.getBody().walk<WalkOrder::PreOrder>([](Operation *op) {
        if (failed(checkHostOp(op)))
          return WalkResult::interrupt();
        return isa<KernelOp>(op) ? WalkResult::skip() : WalkResult::advance();
      });
  return failure(result.wasInterrupted());
}

/// Moves the checks that need only the arguments ahead of every launch.
static void hoistChecks(func::FuncOp function) {
  Block &body = function.front();
  auto firstEffect = llvm::find_if(body, [](Operation &op) {
    return !isPure(&op) && !isa<cf::AssertOp>(op);
  });
  if (firstEffect == body.end())
    return;
  Operation *fence = &*firstEffect;
  auto isAhead = [&](Value value) {
    return !value.getDefiningOp() ||
           value.getDefiningOp()->isBeforeInBlock(fence);
  };
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(std::next(firstEffect), body.end())))
    if ((isPure(&op) || isa<cf::AssertOp, memref::DimOp>(op)) &&
        op.getNumRegions() == 0 && !isa<TensorMapOp, func::ReturnOp>(op) &&
        llvm::all_of(op.getOperands(), isAhead))
      op.moveBefore(fence);
}

static void markWrittenArguments(func::FuncOp function) {
  std::function<void(Value)> mark = [&](Value buffer) {
    if (auto choice = getBaseBuffer(buffer).getDefiningOp<arith::SelectOp>())
      llvm::for_each(choice->getOperands().drop_front(), mark);
    auto argument = dyn_cast<BlockArgument>(getBaseBuffer(buffer));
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
      if (hasEffect<MemoryEffects::Write>(op, operand))
        mark(operand);
  });
}

/// The last op in the block of `alloc` that uses it or anything made from it.
/// Null if one of them frees it.
static Operation *findLastUse(memref::AllocOp alloc) {
  Operation *last = alloc;
  SetVector<Value> aliases;
  aliases.insert(alloc);
  for (size_t i = 0; i < aliases.size(); ++i) {
    for (Operation *user : aliases[i].getUsers()) {
      if (isa<memref::DeallocOp>(user))
        return nullptr;
      for (Value result : user->getResults())
        if (isa<BaseMemRefType, nvgpu::TensorMapDescriptorType>(
                result.getType()))
          aliases.insert(result);
      Operation *outer = alloc->getBlock()->findAncestorOpInBlock(*user);
      if (last->isBeforeInBlock(outer))
        last = outer;
    }
  }
  return last;
}

static void freeTemporaries(func::FuncOp function) {
  SmallVector<std::pair<memref::AllocOp, Operation *>> ends;
  for (memref::AllocOp alloc : collect<memref::AllocOp>(function))
    if (Operation *last =
            alloc->getParentOfType<KernelOp>() ? nullptr : findLastUse(alloc))
      ends.emplace_back(alloc, last);
  for (auto [alloc, last] : ends) {
    KernelBuilder b(last->getNextNode());
    memref::DeallocOp::create(b, alloc);
  }
}

namespace {
struct PrepareHost : gemm::impl::GemmPrepareHostBase<PrepareHost> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      if (function.isExternal())
        continue;
      if (function.getNumResults() != 0) {
        function.emitOpError("still has results; run --gemm-pass-results");
        return signalPassFailure();
      }
      if (failed(checkHostOps(function)))
        return signalPassFailure();
      hoistChecks(function);
      markWrittenArguments(function);
      freeTemporaries(function);
    }
  }
};
} // namespace
