//===- OutlineKernels.cpp - Kernels become functions ----------------------===//

#include "Conversion/RingToNVGPU/KernelPass.h"
#include "Conversion/ToLLVM.h"
#include "gemm/Analysis/Launches.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/Conversion/EntryPoint.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/RegionUtils.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMOUTLINEKERNELS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Assigns each shared-memory allocation its offset, and returns the total
/// bytes. Tiles precede mbarriers because tiles need the larger alignment.
static int64_t layOutSharedMemory(KernelOp kernel) {
  Builder b(kernel.getContext());
  int64_t bytes = 0;
  DenseMap<Attribute, int64_t> ends;
  auto place = [&](Operation *op) {
    if (int64_t size = getAllocatedBytes(op)) {
      int64_t &end = ends[op->removeAttr(kMemberAttrName)];
      op->setAttr(kSharedOffsetAttrName,
                  b.getI64IntegerAttr(std::exchange(end, end + size)));
      bytes = std::max(bytes, end);
    }
  };
  llvm::for_each(collect<memref::AllocOp>(kernel), place);
  llvm::for_each(collect<nvgpu::MBarrierCreateOp>(kernel), place);
  return bytes;
}

/// Applies `replacements` to the operands in `body`. Walking the body is faster
/// than walking the values' use lists, which are long in a large host function.
static void replaceInside(Region &body, const IRMapping &replacements) {
  body.walk([&](Operation *op) {
    for (OpOperand &operand : op->getOpOperands())
      if (Value replacement = replacements.lookupOrNull(operand.get()))
        operand.set(replacement);
  });
}

/// Returns the host values that `kernel` uses, tensor maps first. Constants are
/// cloned into the kernel instead of being returned.
static SmallVector<Value> captureValues(KernelOp kernel) {
  SetVector<Value> used;
  getUsedValuesDefinedAbove(kernel.getRegion(), used);
  auto b = OpBuilder::atBlockBegin(kernel.getBody());
  SmallVector<Value> maps, others;
  IRMapping constants;
  for (Value value : used) {
    if (matchPattern(value, m_Constant()))
      b.clone(*value.getDefiningOp(), constants);
    else if (isa<nvgpu::TensorMapDescriptorType>(value.getType()))
      maps.push_back(value);
    else
      others.push_back(value);
  }
  replaceInside(kernel.getRegion(), constants);
  maps.append(others);
  return maps;
}

gpu::GPUModuleOp gemm::getKernelModule(ModuleOp module) {
  if (auto known = module.lookupSymbol<gpu::GPUModuleOp>(kKernelModuleName))
    return known;
  auto b = OpBuilder::atBlockBegin(module.getBody());
  return gpu::GPUModuleOp::create(b, module.getLoc(), kKernelModuleName);
}

std::string gemm::getKernelName(FunctionOpInterface host) {
  std::string name = host ? host.getName().str() : "gemm";
  std::replace_if(
      name.begin(), name.end(), [](char c) { return !llvm::isAlnum(c); }, '_');
  return (llvm::isAlpha(name.front()) ? "" : "gemm_") + name + "_kernel";
}

namespace {
/// Adds kernels to the GPU module, merging those whose IR is identical.
class KernelLibrary {
public:
  explicit KernelLibrary(gpu::GPUModuleOp module) : symbols(module) {}

  /// Takes ownership of `function` and returns its symbol. If an identical
  /// kernel exists, erases `function` and returns that kernel's symbol.
  SymbolRefAttr add(func::FuncOp function) {
    std::string text;
    llvm::raw_string_ostream os(text);
    function.print(os, OpPrintingFlags().useLocalScope().assumeVerified());
    func::FuncOp &known = byText[text];
    if (known) {
      function.erase();
    } else {
      known = function;
      symbols.insert(function);
    }
    return SymbolRefAttr::get(SymbolTable::getSymbolName(symbols.getOp()),
                              FlatSymbolRefAttr::get(known));
  }

private:
  SymbolTable symbols;
  llvm::StringMap<func::FuncOp> byText;
};
} // namespace

static void outline(KernelOp kernel, KernelLibrary &kernels) {
  int64_t sharedBytes = layOutSharedMemory(kernel);
  SmallVector<Value> captured = captureValues(kernel);
  KernelBuilder b(kernel);
  auto function = func::FuncOp::create(
      kernel.getLoc(),
      getKernelName(kernel->getParentOfType<FunctionOpInterface>()),
      b.getFunctionType(ValueRange(captured), {}));

  kernel->removeAttr(kWorkAttrName);
  function->setDiscardableAttrs(kernel->getDiscardableAttrDictionary());
  using NVVM::NVVMDialect;
  auto threads = static_cast<int32_t>(kernel.getThreads());
  function->setAttr(NVVMDialect::getReqntidAttrName(),
                    b.getDenseI32ArrayAttr({threads, 1, 1}));
  function->setAttr(kSharedBytesAttrName, b.getI64IntegerAttr(sharedBytes));
  // Shared memory allows only one block per SM, so tell ptxas. Otherwise it may
  // spill registers to make room for a second block.
  if (2 * sharedBytes > getChip(kernel).sharedBytes)
    function->setAttr(NVVMDialect::getMinctasmAttrName(),
                      b.getI32IntegerAttr(1));
  // The roles' setmaxnreg budgets add up only if the kernel launches with
  // exactly the register count that they were computed from.
  kernel.walk([&](SetRegistersOp op) {
    function->setAttr(NVVMDialect::getMaxnregAttrName(), op.getFromAttr());
  });

  function.getBody().takeBody(kernel.getRegion());
  IRMapping arguments;
  for (Value value : captured)
    arguments.map(
        value, function.front().addArgument(value.getType(), value.getLoc()));
  replaceInside(function.getBody(), arguments);
  auto end = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(end, kernel.getLoc());

  LaunchOp::create(b, kernels.add(function), kernel.getClusters(), captured,
                   kernel.getThreads(), kernel.getClusterSize(), sharedBytes,
                   kernel.getPersistent(), kernel.getDependent());
  kernel.erase();
}

static ArrayAttr listLaunches(ModuleOp module) {
  Builder b(module.getContext());
  return b.getArrayAttr(llvm::map_to_vector(
      collect<LaunchOp>(module), [&](LaunchOp launch) -> Attribute {
        auto function = launch->getParentOfType<FunctionOpInterface>();
        LaunchCount count =
            launch->getParentOfType<LoopLikeOpInterface>() ? LaunchCount::InLoop
            : launch->getParentOp() == function            ? LaunchCount::Once
                                                : LaunchCount::IfChosen;
        auto place = launch.getLoc()->findInstanceOf<FileLineColLoc>();
        return b.getArrayAttr(
            {function.getNameAttr(), launch.getKernel().getLeafReference(),
             b.getI64IntegerAttr(place ? place.getLine() : 0),
             b.getI64IntegerAttr(static_cast<int64_t>(count))});
      }));
}

namespace {
struct OutlineKernels : gemm::impl::GemmOutlineKernelsBase<OutlineKernels> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (collect<KernelOp>(module).empty())
      return;
    KernelLibrary kernels(getKernelModule(module));
    if (failed(lowerKernels(module, [&](KernelOp kernel) -> LogicalResult {
          if (!kernel.getClusters() ||
              kernel->getParentOfType<ModuleOp>() != module)
            return kernel.emitOpError("must be scheduled, and lie in a "
                                      "function of the top-level module");
          outline(kernel, kernels);
          return success();
        })))
      return signalPassFailure();
    getKernelModule(module)->setAttr(kLaunchesAttrName, listLaunches(module));
  }
};
} // namespace
