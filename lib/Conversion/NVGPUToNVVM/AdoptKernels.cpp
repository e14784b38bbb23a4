//===- AdoptKernels.cpp - Moves user kernels into the kernel module -------===//

#include "Adoption.h"
#include "Conversion/ToLLVM.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/Conversion/VectorToSCF/VectorToSCF.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/GPU/Transforms/Passes.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/Index/IR/IndexDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMADOPTKERNELS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Rewrites the ops of the vector and GPU dialects that have no direct
/// conversion, as upstream's own passes would.
static void expandCompoundOps(Operation *function) {
  RewritePatternSet patterns(function->getContext());
  populateGpuGlobalIdPatterns(patterns);
  populateGpuShufflePatterns(patterns);
  populateGpuLowerSubgroupReduceToShufflePatterns(patterns, kWarpThreads);
  populateVectorToSCFConversionPatterns(
      patterns, VectorTransferToSCFOptions().enableFullUnroll());
  vector::populateVectorBroadcastLoweringPatterns(patterns);
  vector::populateVectorContractLoweringPatterns(
      patterns, vector::VectorContractLowering::Dot);
  vector::populateVectorFromElementsUnrollPatterns(patterns);
  vector::populateVectorMaskMaterializationPatterns(
      patterns, /*force32BitVectorIndices=*/true);
  vector::populateVectorMaskOpLoweringPatterns(patterns);
  vector::populateVectorShapeCastLoweringPatterns(patterns);
  vector::populateVectorTransferLoweringPatterns(patterns,
                                                 /*maxTransferRank=*/1);
  vector::populateVectorTransposeLoweringPatterns(
      patterns, vector::VectorTransposeLowering::EltWise);
  std::ignore = applyPatternsGreedily(function, std::move(patterns));
}

namespace {
struct Adopted {
  SymbolRefAttr name;
  /// Bytes of static shared memory, which precede the kernel's dynamic part.
  int64_t staticBytes;
};

class Adopter {
public:
  explicit Adopter(ModuleOp module)
      : module(module), kernels(getKernelModule(module)) {}

  LogicalResult adopt(gpu::LaunchOp launch);
  LogicalResult adopt(gpu::GPUFuncOp kernel);

private:
  FailureOr<Adopted> take(gpu::GPUFuncOp kernel, Operation *symbols);
  void takeGlobals(gpu::GPUFuncOp kernel, Operation *symbols);

  ModuleOp module;
  SymbolTable kernels;
  DenseMap<Operation *, StringAttr> globals;
};
} // namespace

void Adopter::takeGlobals(gpu::GPUFuncOp kernel, Operation *symbols) {
  for (memref::GetGlobalOp address : collect<memref::GetGlobalOp>(kernel)) {
    Operation *global = SymbolTable::lookupSymbolIn(symbols, address.getName());
    StringAttr &name = globals[global];
    if (!name)
      name = kernels.insert(global->clone());
    address.setName(name);
  }
}

FailureOr<Adopted> Adopter::take(gpu::GPUFuncOp kernel, Operation *symbols) {
  for (nvgpu::WarpgroupMmaOp mma : collect<nvgpu::WarpgroupMmaOp>(kernel)) {
    MemRefType a = mma.getDescriptorA().getType().getTensor();
    if (a.getDimSize(1) * a.getElementTypeBitWidth() % 256 != 0)
      return mma.emitOpError("needs a K that is a multiple of 32 bytes");
  }
  expandCompoundOps(kernel);
  addSafeguards(kernel);
  expandAllReduces(kernel);
  FailureOr<int64_t> bytes = layOutUserMemory(kernel, symbols);
  if (failed(bytes))
    return failure();
  takeGlobals(kernel, symbols);

  auto function = func::FuncOp::create(kernel.getLoc(), kernel.getName(),
                                       kernel.getFunctionType());
  Builder b(function);
  function->setAttr(kSharedBytesAttrName, b.getI64IntegerAttr(*bytes));
  for (NamedAttribute attr : kernel->getDiscardableAttrs())
    if (isa_and_present<NVVM::NVVMDialect>(attr.getNameDialect()))
      function->setAttr(attr.getName(), attr.getValue());
  if (DenseI32ArrayAttr block = kernel.getKnownBlockSizeAttr())
    function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(), block);
  function.getBody().takeBody(kernel.getBody());
  for (gpu::ReturnOp exit : collect<gpu::ReturnOp>(function)) {
    KernelBuilder end(exit);
    func::ReturnOp::create(end);
    exit.erase();
  }
  auto name = FlatSymbolRefAttr::get(kernels.insert(function));
  return Adopted{SymbolRefAttr::get(b.getStringAttr(kKernelModuleName), name),
                 *bytes};
}

template <typename LaunchT>
static void replaceLaunch(LaunchT launch, const Adopted &kernel,
                          ValueRange arguments) {
  KernelBuilder b(launch);
  Value one = b.index(1);
  gpu::KernelDim3 cluster{one, one, one};
  if (launch.hasClusterSize())
    cluster = {launch.getClusterSizeX(), launch.getClusterSizeY(),
               launch.getClusterSizeZ()};
  auto toIndex = [&](Value number) {
    return number.getType().isIndex() ? b(number)
                                      : b(number).to(b.getIndexType());
  };
  SmallVector<Value> shape;
  for (gpu::KernelDim3 sizes : {launch.getGridSizeOperandValues(),
                                launch.getBlockSizeOperandValues(), cluster})
    for (Value size : {sizes.x, sizes.y, sizes.z})
      shape.push_back(toIndex(size));
  Value dynamic = launch.getDynamicSharedMemorySize();
  shape.push_back((dynamic ? toIndex(dynamic) : b.index(0)) +
                  kernel.staticBytes);
  LaunchGridOp::create(b, kernel.name, shape, arguments);
  // All work goes to one stream, which already orders it, so the launch's async
  // token can be a dummy.
  if (Value token = launch.getAsyncToken())
    token.replaceAllUsesWith(
        gpu::WaitOp::create(b, token.getType(), ValueRange()).getAsyncToken());
  launch.erase();
}

LogicalResult Adopter::adopt(gpu::LaunchOp launch) {
  std::ignore = sinkOperationsIntoLaunchOp(launch, [](Operation *op) {
    return matchPattern(op, m_Constant()) ||
           (isMemoryEffectFree(op) &&
            llvm::any_of(op->getResultTypes(), isInSharedMemory));
  });
  SmallVector<Value> captured;
  OwningOpRef<gpu::GPUFuncOp> kernel = outlineKernelFunc(
      launch, getKernelName(launch->getParentOfType<FunctionOpInterface>()),
      captured);
  kernels.getOp()->getRegion(0).front().push_back(*kernel);
  FailureOr<Adopted> adopted = take(*kernel, module);
  if (succeeded(adopted))
    replaceLaunch(launch, *adopted, captured);
  return adopted;
}

LogicalResult Adopter::adopt(gpu::GPUFuncOp kernel) {
  SmallVector<gpu::LaunchFuncOp> launches = findLaunches(kernel);
  FailureOr<Adopted> adopted = take(kernel, kernel->getParentOp());
  if (failed(adopted))
    return failure();
  for (gpu::LaunchFuncOp launch : launches)
    replaceLaunch(launch, *adopted, launch.getKernelOperands());
  return success();
}

static LogicalResult adoptKernels(ModuleOp module) {
  SmallVector<gpu::LaunchOp> launches = collect<gpu::LaunchOp>(module);
  SmallVector<gpu::GPUFuncOp> kernels = collect<gpu::GPUFuncOp>(module);
  if (!launches.empty() || !kernels.empty()) {
    Adopter adopter(module);
    for (gpu::LaunchOp launch : launches)
      if (failed(adopter.adopt(launch)))
        return failure();
    for (gpu::GPUFuncOp kernel : kernels)
      if (kernel.isKernel() && failed(adopter.adopt(kernel)))
        return failure();
  }
  for (gpu::LaunchFuncOp launch : collect<gpu::LaunchFuncOp>(module))
    return launch.emitOpError(
        "must launch a gpu.func, not code that is already lowered");

  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (!launches.empty() || isHostProgram(function))
      expandCompoundOps(function);
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    auto global = dyn_cast<memref::GlobalOp>(op);
    auto other = dyn_cast<gpu::GPUModuleOp>(op);
    if (global ? isInSharedMemory(global.getType()) &&
                     global.symbolKnownUseEmpty(module)
               : other && other.getName() != kKernelModuleName)
      op.erase();
  }
  return success();
}

namespace {
struct AdoptKernels : gemm::impl::GemmAdoptKernelsBase<AdoptKernels> {
  void runOnOperation() override {
    if (failed(adoptKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace
