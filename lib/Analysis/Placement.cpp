//===- Placement.cpp - Where ops run and where buffers live ---------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/Gemm.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::gemm;

Operation *gemm::getUserKernel(Operation *op) {
  while (op && !isa<gpu::LaunchOp>(op) &&
         !(isa<FunctionOpInterface>(op) &&
           isa_and_present<gpu::GPUModuleOp>(op->getParentOp())))
    op = op->getParentOp();
  return op;
}

bool gemm::isInSharedMemory(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref && nvgpu::NVGPUDialect::hasSharedMemoryAddressSpace(memref);
}

bool gemm::isHostProgram(Operation *op) {
  auto function = dyn_cast_if_present<FunctionOpInterface>(op);
  if (!function || getUserKernel(op))
    return false;
  if (function.getName() == "main" && function.getNumArguments() == 0 &&
      llvm::none_of(function.getResultTypes(), llvm::IsaPred<ShapedType>))
    return true;
  return op
      ->walk<WalkOrder::PreOrder>([](Operation *inner) {
        if (isa<gpu::AllocOp, gpu::MemcpyOp, gpu::MemsetOp,
                gpu::HostRegisterOp>(inner))
          return WalkResult::interrupt();
        return isa<KernelOp>(inner) ? WalkResult::skip()
                                    : WalkResult::advance();
      })
      .wasInterrupted();
}

bool gemm::isDeviceBuffer(Value buffer) {
  return isa<BaseMemRefType>(buffer.getType()) &&
         llvm::all_of(getOrigins(buffer), [](Value origin) {
           return isa<BlockArgument>(origin) ||
                  origin.getDefiningOp<gpu::AllocOp>();
         });
}

bool gemm::needsKernel(Operation *op) {
  if (op->getParentOfType<KernelOp>() || getUserKernel(op))
    return false;
  return op->hasAttr(kHelperAttrName) ||
         llvm::all_of(op->getOperands(),
                      [](Value operand) {
                        return !isa<ShapedType>(operand.getType()) ||
                               isDeviceBuffer(operand);
                      }) ||
         !isHostProgram(op->getParentOfType<FunctionOpInterface>());
}

/// The buffers that `base` may stand for: the buffer of a tensor map, both arms
/// of a select, or what each launch passes for a kernel argument.
static SmallVector<Value> getSources(Value base) {
  if (isa_and_present<TensorMapOp, Im2colMapOp, nvgpu::TmaCreateDescriptorOp>(
          base.getDefiningOp()))
    return {base.getDefiningOp()->getOperand(0)};
  if (auto choice = base.getDefiningOp<arith::SelectOp>())
    return {choice.getTrueValue(), choice.getFalseValue()};

  SmallVector<Value> passed;
  auto argument = dyn_cast<BlockArgument>(base);
  auto kernel = dyn_cast<gpu::GPUFuncOp>(base.getParentBlock()->getParentOp());
  if (argument && kernel && argument.getOwner()->isEntryBlock() &&
      argument.getArgNumber() < kernel.getNumArguments())
    for (gpu::LaunchFuncOp launch : findLaunches(kernel))
      passed.push_back(launch.getKernelOperand(argument.getArgNumber()));
  return passed;
}

SmallVector<Value> gemm::getOrigins(Value value) {
  SetVector<Value> seen;
  seen.insert(getBaseBuffer(value));
  SmallVector<Value> origins;
  for (size_t i = 0; i < seen.size(); ++i) {
    SmallVector<Value> sources = getSources(seen[i]);
    if (sources.empty())
      origins.push_back(seen[i]);
    for (Value source : sources)
      seen.insert(getBaseBuffer(source));
  }
  return origins;
}

static bool comesFromControlFlow(Value origin) {
  if (Operation *op = origin.getDefiningOp())
    return op->getNumRegions() != 0;
  Block *block = origin.getParentBlock();
  return !block->isEntryBlock() ||
         !isa<FunctionOpInterface>(block->getParentOp());
}

bool gemm::mayShareOrigin(Value x, Value y) {
  bool areBuffers =
      isa<BaseMemRefType>(x.getType()) && isa<BaseMemRefType>(y.getType());
  for (Value first : getOrigins(x))
    for (Value second : getOrigins(y))
      if (first == second || (areBuffers && (comesFromControlFlow(first) ||
                                             comesFromControlFlow(second))))
        return true;
  return false;
}

SmallVector<gpu::LaunchFuncOp> gemm::findLaunches(gpu::GPUFuncOp kernel) {
  auto module = kernel->getParentOfType<ModuleOp>();
  return llvm::filter_to_vector(
      collect<gpu::LaunchFuncOp>(module), [&](gpu::LaunchFuncOp launch) {
        return SymbolTable::lookupSymbolIn(module, launch.getKernel()) ==
               kernel;
      });
}

SetVector<Operation *> gemm::findFunctionsWithKernels(ModuleOp module) {
  SetVector<Operation *> functions;
  for (KernelOp kernel : collect<KernelOp>(module))
    functions.insert(
        kernel->getParentWithTrait<OpTrait::IsIsolatedFromAbove>());
  return functions;
}
