//===- ConvertToNVVM.cpp - Converts kernels and host code to LLVM ---------===//

#include "Conversion/ToLLVM.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Passes.h"
#include "gemm/Target/Chip.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/GPUCommon/GPUCommonPass.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/Transforms/LoweringPatterns.h"
#include "mlir/Dialect/Vector/Transforms/VectorRewritePatterns.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMCONVERTTONVVM
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static void addTypeConversions(LLVMTypeConverter &types) {
  MLIRContext *context = &types.getContext();
  types.addConversion([=](nvgpu::TensorMapDescriptorType) {
    return LLVM::LLVMPointerType::get(context);
  });
  types.addConversion([=](nvgpu::MBarrierGroupType) {
    return LLVM::LLVMPointerType::get(context, kSharedSpace);
  });
  types.addConversion(
      [=](nvgpu::MBarrierTokenType) { return IntegerType::get(context, 64); });
  types.addConversion([=](Type type) -> std::optional<Type> {
    if (isa<nvgpu::DeviceAsyncTokenType, gpu::AsyncTokenType>(type))
      return IntegerType::get(context, 32);
    if (isa<nvgpu::WarpgroupMatrixDescriptorType>(type))
      return IntegerType::get(context, 64);
    return std::nullopt;
  });
  // An accumulator is a struct with one fragment for each 64 rows, as
  // upstream's patterns expect.
  types.addConversion([=, &types](nvgpu::WarpgroupAccumulatorType type) {
    VectorType sums = type.getFragmented();
    int64_t perRegister = 32 / sums.getElementTypeBitWidth();
    Type fragment = types.convertType(FragmentType::get(
        context, sums.getDimSize(1) / 2 / perRegister, sums.getElementType()));
    return LLVM::LLVMStructType::getLiteral(
        context, SmallVector<Type>(sums.getDimSize(0) / kWgmmaSizeM, fragment));
  });
  // Map global memory (space 1) to the generic address space, so that host code
  // and kernels use the same pointer type.
  types.addTypeAttributeConversion([](BaseMemRefType, IntegerAttr space) {
    return space.getInt() == 1 ? IntegerAttr::get(space.getType(), 0) : space;
  });
  populateGpuMemorySpaceAttributeConversions(
      types, [](gpu::AddressSpace space) {
        return space == gpu::AddressSpace::Workgroup ? kSharedSpace : 0;
      });
  types.addConversion([](gpu::MMAMatrixType type) -> Type {
    return convertMMAToLLVMType(type);
  });
  types.addConversion([=](FragmentType fragment) {
    return LLVM::LLVMStructType::getLiteral(
        context,
        SmallVector<Type>(fragment.getSize(), fragment.getElementType()));
  });
}

/// Converts `ops` fully, with `patterns` plus upstream's patterns for arith,
/// math, memref, vector and the other common dialects.
static LogicalResult convert(ArrayRef<Operation *> ops,
                             LLVMTypeConverter &types,
                             RewritePatternSet patterns,
                             bool isKernel = false) {
  RewritePatternSet arithmetic(&types.getContext());
  arith::populateCeilFloorDivExpandOpsPatterns(arithmetic);
  arith::populateArithToLLVMConversionPatterns(types, arithmetic);
  populateMathToLLVMConversionPatterns(types, arithmetic);
  if (!isKernel)
    populateMathToLibmConversionPatterns(patterns, /*benefit=*/0);
  for (std::unique_ptr<RewritePattern> &pattern :
       arithmetic.getNativePatterns())
    if (!isKernel || !needsLibdevice(*pattern->getRootKind()))
      patterns.add(std::move(pattern));
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateComplexToLLVMConversionPatterns(types, patterns);
  index::populateIndexToLLVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  vector::populateVectorFromElementsUnrollPatterns(patterns);
  vector::populateVectorShapeCastLoweringPatterns(patterns);
  vector::populateVectorInsertExtractStridedSliceTransforms(patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(types.getContext());
  target.addLegalDialect<NVVM::NVVMDialect>();
  // Our patterns build barrier wait loops and predicated instructions from
  // these scf ops, and a later pass lowers them to branches.
  target.addDynamicallyLegalOp<scf::WhileOp, scf::IfOp, scf::ConditionOp,
                               scf::YieldOp>(
      [&](Operation *op) { return types.isLegal(op); });
  return applyFullConversion(ops, target, std::move(patterns));
}

static LogicalResult convertGlobals(Operation *module,
                                    LLVMTypeConverter &types) {
  SmallVector<Operation *> globals(
      llvm::map_to_vector(module->getRegion(0).getOps<memref::GlobalOp>(),
                          [](Operation *op) { return op; }));
  return success(globals.empty() ||
                 succeeded(convert(globals, types,
                                   RewritePatternSet(module->getContext()))));
}

/// The chip feature that `op` needs, or none if every chip has the instruction.
/// Checking this gives a user's kernel a diagnostic where LLVM would abort.
static std::optional<Feature> getRequiredFeature(Operation *op) {
  if (op->hasAttr(kPairedAttrName))
    return Feature::Tcgen05;
  if (auto load = dyn_cast<nvgpu::TmaAsyncLoadOp>(op);
      load && load.getMulticastMask())
    return Feature::Clusters;
  if (auto load = dyn_cast<Im2colLoadOp>(op); load && load.getMask())
    return Feature::Clusters;
  if (isa<nvgpu::TmaAsyncLoadOp, nvgpu::TmaAsyncStoreOp, nvgpu::TmaPrefetchOp,
          nvgpu::MBarrierArriveExpectTxOp, Im2colLoadOp, TmaPrefetchOp,
          FenceProxyOp, NVVM::CpAsyncBulkCommitGroupOp,
          NVVM::CpAsyncBulkWaitGroupOp>(op))
    return Feature::Tma;
  if (isa<nvgpu::WarpgroupMmaOp, WgmmaOp, NVVM::WgmmaMmaAsyncOp,
          NVVM::WgmmaFenceAlignedOp, NVVM::WgmmaGroupSyncAlignedOp,
          NVVM::WgmmaWaitGroupSyncOp>(op))
    return Feature::Wgmma;
  if (auto mma = dyn_cast<Tcgen05MmaOp>(op);
      mma && mma.getAType().isInteger() && !mma.getScaleType())
    return Feature::Int8Tcgen05;
  if (isa<TensorAllocOp, TensorFreeOp, TensorLoadOp, TensorReleaseOp,
          TensorAcquireOp, TensorCopyOp, Tcgen05MmaOp, Tcgen05CommitOp>(op))
    return Feature::Tcgen05;
  if (isa<ScaledMmaOp>(op))
    return Feature::BlockScaledMma;
  if (isa<CancelClusterOp, CancelledBlockOp>(op))
    return Feature::LaunchControl;
  if (isa<Float8MmaOp>(op))
    return Feature::Fp8Mma;
  if (isa<ClusterBarrierOp, RemoteArriveOp, RemoteLoadOp, NVVM::ClusterArriveOp,
          NVVM::ClusterArriveRelaxedOp, NVVM::ClusterWaitOp, NVVM::MapaOp>(op))
    return Feature::Clusters;
  if (isa<DependencyWaitOp, DependencySignalOp, NVVM::GriddepcontrolOp>(op))
    return Feature::DependentLaunch;
  if (isa<SetRegistersOp, NVVM::SetMaxRegisterOp>(op))
    return Feature::RegisterBudgets;
  if (isa<StMatrixOp, NVVM::StMatrixOp>(op))
    return Feature::StoreMatrix;
  if (isa<ElectOp, NVVM::ElectSyncOp>(op))
    return Feature::Elect;
  return std::nullopt;
}

static LogicalResult convertKernel(func::FuncOp kernel,
                                   LLVMTypeConverter &types) {
  for (Operation *op : collect<Operation *>(kernel))
    if (isa<memref::AllocOp, nvgpu::MBarrierCreateOp>(op) &&
        !op->hasAttrOfType<IntegerAttr>(kSharedOffsetAttrName))
      return op->emitOpError("has no place in the kernel's shared memory");

  for (Operation *op : collect<Operation *>(kernel))
    if (std::optional<Feature> feature = getRequiredFeature(op);
        feature && failed(requireFeature(
                       op, *feature, "'" + op->getName().getStringRef() + "'")))
      return failure();

  Operation *parent = kernel->getParentOp();
  StringAttr name = kernel.getNameAttr();
  SmallVector<unsigned> maps;
  unsigned position = 0;
  for (Type type : kernel.getArgumentTypes()) {
    if (isa<nvgpu::TensorMapDescriptorType>(type))
      maps.push_back(position);
    auto buffer = dyn_cast<MemRefType>(type);
    position += buffer ? MemRefDescriptor::getNumUnpackedValues(buffer) : 1;
  }
  RewritePatternSet patterns(&types.getContext());
  populateDevicePatterns(patterns, types);
  populateUserOpPatterns(patterns, types);
  populateDeviceMathPatterns(patterns, types);
  if (failed(convert(kernel.getOperation(), types, std::move(patterns),
                     /*isKernel=*/true)))
    return failure();

  // Pass tensor maps by value as grid constants, so that TMA reads them
  // straight from the kernel's parameters.
  auto function =
      cast<LLVM::LLVMFuncOp>(SymbolTable::lookupSymbolIn(parent, name));
  Builder b(function.getContext());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  for (unsigned i : maps) {
    function.setArgAttr(i, LLVM::LLVMDialect::getByValAttrName(),
                        TypeAttr::get(LLVM::LLVMArrayType::get(
                            b.getI8Type(), kTensorMapBytes)));
    function.setArgAttr(i, LLVM::LLVMDialect::getAlignAttrName(),
                        b.getI64IntegerAttr(kTensorMapAlignment));
    function.setArgAttr(i, NVVM::NVVMDialect::getGridConstantAttrName(),
                        b.getUnitAttr());
  }
  return success();
}

static LogicalResult convertKernels(gpu::GPUModuleOp module,
                                    LLVMTypeConverter &types) {
  auto b =
      ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
  // Declare dynamic shared memory as an external array of size 0. Upstream
  // would lower gpu.dynamic_shared_memory to a static array of one byte.
  if (!module.lookupSymbol(kSharedSymbol))
    LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                           /*isConstant=*/false, LLVM::Linkage::External,
                           kSharedSymbol, Attribute(), TileLayout::kAlignment,
                           kSharedSpace);
  for (auto kernel : llvm::to_vector(module.getOps<func::FuncOp>()))
    if (failed(convertKernel(kernel, types)))
      return failure();
  return convertGlobals(module, types);
}

static LogicalResult convertHost(ModuleOp module, LLVMTypeConverter &types) {
  if (module.walk([](Operation *op) { return WalkResult(checkGpuHostOp(op)); })
          .wasInterrupted())
    return failure();
  SmallVector<Operation *> functions, programs;
  SmallVector<EntryPoint> entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.getName().starts_with("gemmrt") ||
        function.getName().starts_with("__gemm"))
      return emitError(function.getLoc())
             << "names that start with gemmrt or __gemm are reserved";
    (isHostProgram(function) ? programs : functions).push_back(function);
    if (function.isPrivate() || function.getNumResults() != 0)
      continue;
    FailureOr<EntryPoint> entry = describeEntryPoint(function);
    if (failed(entry))
      return failure();
    // A function that reads from the GPU cannot tell its workspace in advance.
    entry->allocates = !isHostProgram(function) &&
                       !collect<memref::AllocOp>(function).empty() &&
                       collect<memref::LoadOp>(function).empty();
    entries.push_back(std::move(*entry));
    function.removeArgAttrsAttr();
  }

  RuntimeCalls runtime(module);
  for (const SmallVector<Operation *> *group : {&programs, &functions}) {
    RewritePatternSet patterns(module.getContext());
    populateHostPatterns(patterns, types, runtime);
    populateGpuHostPatterns(patterns, types, runtime);
    if (group == &functions)
      populateDeviceMemoryPatterns(patterns, types, runtime);
    if (!group->empty() && failed(convert(*group, types, std::move(patterns))))
      return failure();
  }
  if (failed(convertGlobals(module, types)))
    return failure();

  for (const EntryPoint &entry : entries) {
    LLVMBuilder b(entry.loc, OpBuilder::atBlockEnd(module.getBody()), types);
    buildEntryPoint(b, entry, runtime);
  }
  return success();
}

namespace {
struct ConvertToNVVM : gemm::impl::GemmConvertToNVVMBase<ConvertToNVVM> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    LLVMTypeConverter types(&getContext());
    addTypeConversions(types);
    auto kernels = module.lookupSymbol<gpu::GPUModuleOp>(kKernelModuleName);
    if (failed(convertHost(module, types)) ||
        (kernels && failed(convertKernels(kernels, types))))
      signalPassFailure();
  }
};
} // namespace
