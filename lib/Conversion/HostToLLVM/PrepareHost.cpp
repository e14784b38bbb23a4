//===- PrepareHost.cpp - Checks host code and frees its temporaries -------===//

#include "HostAccesses.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Conversion/EntryPoint.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Utils.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMPREPAREHOST
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static bool isBuffer(Type type) { return isa<BaseMemRefType>(type); }

static bool isForTheGpu(Operation *op) {
  return isa_and_present<GemmDialect, gpu::GPUDialect, nvgpu::NVGPUDialect>(
      op->getDialect());
}

/// Whether `op` takes the address of a shared-memory global. Host code may do
/// so ahead of the `gpu.launch` that uses the global.
static bool namesSharedMemory(Operation *op) {
  return isa<memref::GetGlobalOp>(op) &&
         isInSharedMemory(op->getResultTypes()[0]);
}

/// Whether `op` is a branch whose every buffer result is a new allocation of
/// the region that yields it. Such a result is a temporary like any other.
static bool isOwningBranch(Operation *op) {
  if (!isa<scf::IfOp, scf::IndexSwitchOp>(op))
    return false;
  DenseSet<Value> yielded;
  for (Region &arm : op->getRegions()) {
    for (Value result : arm.empty()
                            ? ValueRange()
                            : arm.front().getTerminator()->getOperands()) {
      Value base = getBaseBuffer(result);
      if (isBuffer(result.getType()) &&
          !(base.getDefiningOp<memref::AllocOp>() &&
            base.getParentRegion() == &arm && yielded.insert(base).second))
        return false;
    }
  }
  return true;
}

static bool isAllowedOnHost(Operation *op) {
  if (isForTheGpu(op) ||
      isa<func::ReturnOp, memref::DeallocOp, cf::AssertOp, arith::SelectOp,
          memref::LoadOp>(op) ||
      isOwningBranch(op) ||
      (isa<scf::YieldOp>(op) && isOwningBranch(op->getParentOp())))
    return true;
  if (auto alloc = dyn_cast<memref::AllocOp>(op))
    return alloc.getType().getLayout().isIdentity() &&
           !alloc.getType().getMemorySpace() &&
           isNumber(alloc.getType().getElementType());
  if (auto address = dyn_cast<memref::GetGlobalOp>(op)) {
    auto global = SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
        op, address.getNameAttr());
    return global.getConstantInitValue() && !address.getType().getMemorySpace();
  }
  if (isa<memref::MemRefDialect>(op->getDialect()))
    return isMemoryEffectFree(op);
  return isa<arith::ArithDialect, scf::SCFDialect, cf::ControlFlowDialect,
             affine::AffineDialect, complex::ComplexDialect,
             index::IndexDialect, math::MathDialect>(op->getDialect()) &&
         llvm::none_of(op->getOperandTypes(), isBuffer);
}

static LogicalResult checkHostOp(Operation *op) {
  if (op->getDialect() && (namesSharedMemory(op) || isAllowedOnHost(op)))
    return success();
  InFlightDiagnostic error = emitError(op->getLoc());
  if (auto call = dyn_cast<func::CallOp>(op))
    return error << "@" << call.getCallee()
                 << " must be defined in this module, unless @main calls it";
  if (isa<memref::AllocOp>(op))
    return error << "a temporary must hold numbers, with the default layout "
                    "and memory space";
  if (isa_and_present<scf::SCFDialect>(op->getDialect()))
    return error << "loops and branches cannot carry buffers; carry a tensor, "
                    "or write to the memref in place";
  error << "unsupported op '" << op->getName() << "'";
  error.attachNote()
      << "buffers live on the GPU, where only linalg ops can reach them";
  return error;
}

/// Checks an op of a host program, which is a function that manages memory
/// itself. Any op is allowed there, unless it has the CPU access device memory.
static LogicalResult checkProgramOp(Operation *op) {
  if (isForTheGpu(op) || op->getNumRegions() != 0 || isMemoryEffectFree(op))
    return success();
  for (Value operand : op->getOperands()) {
    Value base = getBaseBuffer(operand);
    auto alloc = base.getDefiningOp<gpu::AllocOp>();
    bool isArgument = isa<BlockArgument>(base) &&
                      isa<func::FuncOp>(base.getParentBlock()->getParentOp()) &&
                      base.getParentBlock()->isEntryBlock();
    if (!isBuffer(base.getType()) ||
        !(isArgument || (alloc && !alloc.getHostShared())))
      continue;
    InFlightDiagnostic error = emitError(op->getLoc());
    error << "the CPU cannot reach this buffer, which lives on the GPU";
    error.attachNote()
        << "copy it with gpu.memcpy, or allocate it as host_shared";
    return error;
  }
  return success();
}

static LogicalResult
checkHostOps(func::FuncOp function,
             function_ref<LogicalResult(Operation *)> check) {
  WalkResult result =
      function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
        if (failed(check(op)))
          return WalkResult::interrupt();
        return isa<KernelOp, gpu::LaunchOp>(op) ? WalkResult::skip()
                                                : WalkResult::advance();
      });
  return failure(result.wasInterrupted());
}

/// Moves assertions that depend only on the arguments ahead of the first side
/// effect, so that a call with bad arguments fails before it launches anything.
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
        op.getNumRegions() == 0 &&
        !isa<TensorMapOp, Im2colMapOp, func::ReturnOp>(op) &&
        llvm::all_of(op.getOperands(), isAhead))
      op.moveBefore(fence);
}

static void markWrittenArguments(Operation *op) {
  auto store = dyn_cast<nvgpu::TmaAsyncStoreOp>(op);
  for (Value operand : op->getOperands()) {
    if (store ? operand != store.getTensorMapDescriptor()
              : !writesTo(op, operand))
      continue;
    for (Value origin : getOrigins(operand)) {
      auto argument = dyn_cast<BlockArgument>(origin);
      auto function =
          dyn_cast<func::FuncOp>(origin.getParentBlock()->getParentOp());
      if (argument && function && argument.getOwner()->isEntryBlock() &&
          isBuffer(argument.getType()))
        function.setArgAttr(argument.getArgNumber(), kWrittenAttrName,
                            UnitAttr::get(op->getContext()));
    }
  }
}

/// Returns `buffer` and every memref or tensor map derived from it.
static SetVector<Value> getAliases(Value buffer) {
  SetVector<Value> aliases;
  aliases.insert(buffer);
  for (size_t i = 0; i < aliases.size(); ++i)
    for (Operation *user : aliases[i].getUsers())
      for (Value result : user->getResults())
        if (isa<BaseMemRefType, nvgpu::TensorMapDescriptorType>(
                result.getType()))
          aliases.insert(result);
  return aliases;
}

/// Returns the last op in the block of `buffer` that uses the buffer or an
/// alias of it. Returns null if the program already deallocates the buffer, or
/// if a branch yields it.
static Operation *findLastUse(Value buffer) {
  Operation *last = buffer.getDefiningOp();
  for (Value alias : getAliases(buffer)) {
    for (Operation *user : alias.getUsers()) {
      Operation *outer = buffer.getParentBlock()->findAncestorOpInBlock(*user);
      if (isa<memref::DeallocOp, scf::YieldOp>(user) &&
          (outer == user || isa<memref::DeallocOp>(user)))
        return nullptr;
      if (last->isBeforeInBlock(outer))
        last = outer;
    }
  }
  return last;
}

static bool isUsedByGeneratedKernel(Value buffer) {
  return llvm::any_of(getAliases(buffer), [](Value alias) {
    return llvm::any_of(alias.getUsers(), [](Operation *user) {
      return user->getParentOfType<KernelOp>();
    });
  });
}

/// Checks at run time that each `memref.view` used by a generated kernel starts
/// at a multiple of 16 bytes, as kernels assume of buffers with a static
/// offset.
static void requireAlignedViews(func::FuncOp function) {
  for (memref::ViewOp view : collect<memref::ViewOp>(function)) {
    if (view->getParentOfType<KernelOp>() || !isUsedByGeneratedKernel(view))
      continue;
    KernelBuilder b(view);
    b.require(b(view.getByteShift()) % kBufferAlignment == 0,
              "a memref.view must start at a multiple of 16 bytes");
  }
}

static void freeTemporaries(func::FuncOp function, bool isProgram) {
  SmallVector<std::pair<memref::AllocOp, Operation *>> ends;
  for (memref::AllocOp alloc : collect<memref::AllocOp>(function)) {
    // In a host program `memref.alloc` is host memory, which the user manages.
    // The exceptions are the compiler's own workspaces, which are the only
    // allocations there that a generated kernel uses.
    if (alloc->getParentOfType<KernelOp>() || getUserKernel(alloc) ||
        (isProgram && !isUsedByGeneratedKernel(alloc)))
      continue;
    if (Operation *last = findLastUse(alloc))
      ends.emplace_back(alloc, last);
  }
  for (auto [alloc, last] : ends) {
    KernelBuilder b(last->getNextNode());
    if (!isProgram) {
      memref::DeallocOp::create(b, alloc);
      continue;
    }
    gpu::DeallocOp::create(b, Type(), ValueRange(), alloc);
    b.setInsertionPoint(alloc);
    alloc.replaceAllUsesWith(
        gpu::AllocOp::create(b, alloc.getType(), Type(), ValueRange(),
                             alloc.getDynamicSizes(), ValueRange())
            .getMemref());
    alloc.erase();
  }
}

static void freeBranchResults(func::FuncOp function) {
  function.walk<WalkOrder::PreOrder>([](Operation *op) {
    if (isOwningBranch(op))
      for (Value result : op->getResults())
        if (Operation *last =
                isBuffer(result.getType()) ? findLastUse(result) : nullptr) {
          KernelBuilder b(last->getNextNode());
          memref::DeallocOp::create(b, result);
        }
    return isa<KernelOp, gpu::LaunchOp>(op) ? WalkResult::skip()
                                            : WalkResult::advance();
  });
}

/// Adds a `gpu.wait` after each launch that has no async token, because a host
/// program may read a kernel's results as soon as the launch returns.
static void waitForKernels(func::FuncOp function) {
  function.walk([](Operation *op) {
    auto launch = dyn_cast<gpu::AsyncOpInterface>(op);
    if (!isa<KernelOp, gpu::LaunchOp, gpu::LaunchFuncOp>(op) ||
        (launch && launch.getAsyncToken()))
      return;
    KernelBuilder b(op->getNextNode());
    gpu::WaitOp::create(b, Type(), ValueRange());
  });
}

static LogicalResult prepareHost(func::FuncOp function) {
  if (function.getNumResults() != 0)
    return function.emitOpError("still has results; run --gemm-pass-results");
  bool isProgram = isHostProgram(function);
  if (!isProgram)
    lowerHostAccesses(function);
  if (failed(checkHostOps(function, isProgram ? checkProgramOp : checkHostOp)))
    return failure();
  requireAlignedViews(function);
  if (isProgram) {
    waitForKernels(function);
  } else {
    hoistChecks(function);
    freeBranchResults(function);
  }
  freeTemporaries(function, isProgram);
  return success();
}

namespace {
struct PrepareHost : gemm::impl::GemmPrepareHostBase<PrepareHost> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(prepareHost(function)))
        return signalPassFailure();
    getOperation().walk(markWrittenArguments);
  }
};
} // namespace
