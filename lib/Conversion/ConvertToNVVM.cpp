//===- ConvertToNVVM.cpp - Kernels and host code reach LLVM ---------------===//

#include "KernelPass.h"
#include "ToLLVM.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMCONVERTTONVVM
#include "gemm/Conversion/Passes.h.inc"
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
  types.addConversion([=](nvgpu::DeviceAsyncTokenType) {
    return IntegerType::get(context, 32);
  });
  types.addConversion([=](FragmentType fragment) {
    return LLVM::LLVMStructType::getLiteral(
        context,
        SmallVector<Type>(fragment.getSize(), fragment.getElementType()));
  });
}

/// Converts all of `ops`, by `patterns` and upstream's for the common dialects.
static LogicalResult convert(ArrayRef<Operation *> ops,
                             LLVMTypeConverter &types,
                             RewritePatternSet patterns) {
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(types.getContext());
  target.addLegalDialect<NVVM::NVVMDialect>();
  // Waits and predicates become these, and a later pass flattens them.
  target.addDynamicallyLegalOp<scf::WhileOp, scf::IfOp, scf::ConditionOp,
                               scf::YieldOp>(
      [&](Operation *op) { return types.isLegal(op); });
  return applyFullConversion(ops, target, std::move(patterns));
}

static LogicalResult convertKernel(func::FuncOp kernel,
                                   LLVMTypeConverter &types) {
  for (Operation *op : collect<Operation *>(kernel))
    if (isa<memref::AllocOp, nvgpu::MBarrierCreateOp>(op) &&
        !op->hasAttrOfType<IntegerAttr>(kSharedOffsetAttrName))
      return op->emitOpError("has no place in the kernel's shared memory");

  Operation *parent = kernel->getParentOp();
  StringAttr name = kernel.getNameAttr();
  unsigned maps = llvm::count_if(kernel.getArgumentTypes(),
                                 llvm::IsaPred<nvgpu::TensorMapDescriptorType>);
  RewritePatternSet patterns(&types.getContext());
  populateDevicePatterns(patterns, types);
  if (failed(convert(kernel.getOperation(), types, std::move(patterns))))
    return failure();

  // Tensor maps come by value, and TMA reads them where they arrive.
  auto function =
      cast<LLVM::LLVMFuncOp>(SymbolTable::lookupSymbolIn(parent, name));
  Builder b(function.getContext());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    b.getUnitAttr());
  for (unsigned i = 0; i < maps; ++i) {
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
  // gpu.dynamic_shared_memory would become a static array of one byte.
  if (!module.lookupSymbol(kSharedSymbol))
    LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), 0),
                           /*isConstant=*/false, LLVM::Linkage::External,
                           kSharedSymbol, Attribute(), TileLayout::kAlignment,
                           kSharedSpace);
  for (auto kernel : llvm::to_vector(module.getOps<func::FuncOp>()))
    if (failed(convertKernel(kernel, types)))
      return failure();
  return success();
}

static LogicalResult convertHost(ModuleOp module, LLVMTypeConverter &types) {
  SmallVector<Operation *> functions;
  SmallVector<EntryPoint> entries;
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.getName().starts_with("gemmrt") ||
        function.getName().starts_with("__gemm"))
      return emitError(function.getLoc())
             << "names that start with gemmrt or __gemm are reserved";
    functions.push_back(function);
    if (function.isPrivate() || function.getNumResults() != 0)
      continue;
    FailureOr<EntryPoint> entry = describeEntryPoint(function);
    if (failed(entry))
      return failure();
    entries.push_back(std::move(*entry));
    function.removeArgAttrsAttr();
  }

  RuntimeCalls runtime(module);
  RewritePatternSet patterns(module.getContext());
  populateHostPatterns(patterns, types, runtime);
  if (!functions.empty() &&
      failed(convert(functions, types, std::move(patterns))))
    return failure();
  SmallVector<Operation *> globals(llvm::map_to_vector(
      module.getOps<memref::GlobalOp>(), [](Operation *op) { return op; }));
  if (!globals.empty() &&
      failed(convert(globals, types, RewritePatternSet(module.getContext()))))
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
