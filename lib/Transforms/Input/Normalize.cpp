//===- Normalize.cpp - Calls, softmax and convolutions are spelled out ----===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "gemm/Support/Source.h"
#include "gemm/Transforms/FrontEnds.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMNORMALIZE
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// The functions of `module` that hold a contraction or call one that does.
static SetVector<Operation *> findOwnFunctions(ModuleOp module) {
  SetVector<Operation *> own;
  for (Operation *op : collect<linalg::LinalgOp>(module))
    if (auto function = op->getParentOfType<func::FuncOp>();
        function &&
        ((isContraction(op) && needsKernel(op)) || isConvolution(op)))
      own.insert(function);
  SymbolTableCollection symbols;
  SymbolUserMap users(symbols, module);
  for (size_t i = 0; i < own.size(); ++i)
    for (Operation *user : users.getUsers(own[i]))
      if (auto caller = user->getParentOfType<func::FuncOp>())
        own.insert(caller);
  return own;
}

static LogicalResult decomposeSoftmax(Operation *function) {
  for (linalg::SoftmaxOp op : collect<linalg::SoftmaxOp>(function)) {
    if (!op.hasPureTensorSemantics())
      return emitError(op.getLoc())
             << "linalg.softmax is supported on tensors only";
    OpBuilder b(op);
    FailureOr<SmallVector<Value>> results = op.decomposeOperation(b);
    if (failed(results))
      return emitError(op.getLoc()) << "cannot decompose this softmax";
    op->replaceAllUsesWith(*results);
    op.erase();
  }
  return success();
}

/// Gives the body of a named op, which the parser builds with no locations, the
/// location of `op`, so that an error in it points at what the user wrote.
static void locateBody(linalg::LinalgOp op) {
  op->walk([&](Operation *step) {
    if (isa<UnknownLoc>(step->getLoc()))
      step->setLoc(op.getLoc());
  });
}

static LogicalResult checkFloatTypes(linalg::LinalgOp op) {
  for (Operation &step : op.getBlock()->without_terminator())
    for (Type type :
         llvm::concat<Type>(step.getOperandTypes(), step.getResultTypes()))
      if (isa<FloatType>(type) && !isFloat8(type) &&
          !isa<Float16Type, BFloat16Type, Float32Type, Float64Type>(type) &&
          !isa<arith::BitcastOp, arith::SelectOp, arith::ConstantOp,
               tensor::ExtractOp>(step) &&
          !(isa<Float4E2M1FNType, Float8E8M0FNUType>(type) &&
            isa<arith::ExtFOp, arith::ScalingExtFOp>(step)) &&
          needsKernel(op))
        return emitError(op.getLoc()) << "unsupported type " << type
                                      << "; kernels compute with f64, f32, "
                                         "f16, bf16, f8E4M3FN and f8E5M2, and "
                                         "can widen f4E2M1FN and f8E8M0FNU";
  return success();
}

static void rewriteConvolutions(Operation *function) {
  IRRewriter rewriter(function->getContext());
  foldStems(rewriter, function);
  SetVector<Block *> blocks;
  // Each op takes up the layout that the ops before it have left.
  for (Operation *op : llvm::filter_to_vector(
           collect<Operation *>(function), [](Operation *op) {
             return isConvolution(op) || mayKeepChannelsLast(op);
           })) {
    blocks.insert(op->getBlock());
    if (isConvolution(op))
      convolutionToContraction(rewriter, cast<linalg::LinalgOp>(op));
    else
      keepChannelsLast(rewriter, op);
  }
  arrangeStencils(rewriter, function);
  // An unused op would count as a user that needs a result in memory.
  for (Block *block : blocks)
    eraseUnusedTensors(rewriter, block);
}

namespace {
struct Normalize : gemm::impl::GemmNormalizeBase<Normalize> {
  using Base::Base;

  LogicalResult normalize(ModuleOp module) {
    if (failed(setChip(module, chip)))
      return failure();
    SetVector<Operation *> functions = findOwnFunctions(module);
    if (everything) {
      functions.insert_range(collect<func::FuncOp>(module));
      functions.insert_range(collect<gpu::GPUFuncOp>(module));
    }
    if (everything && failed(checkLimits(module)))
      return failure();
    if (failed(inlineCalls(module, functions, /*mustInline=*/everything)))
      return failure();
    for (Operation *function : functions)
      if (failed(normalizeFunction(function)))
        return failure();
    if (everything)
      for (auto global :
           llvm::make_early_inc_range(module.getOps<ml_program::GlobalOp>()))
        if (global.symbolKnownUseEmpty(module))
          global.erase();
    return success();
  }

  LogicalResult normalizeFunction(Operation *function) {
    IRRewriter rewriter(&getContext());
    if (everything &&
        failed(lowerFrontEndOps(function, /*buildsKernels=*/!asWritten)))
      return failure();
    if (!asWritten)
      requireStaticSizes(function);
    if (failed(lowerUnbufferizable(function)))
      return failure();
    if (!asWritten)
      simplifyShapes(function, /*describesResults=*/everything);
    if (failed(shieldFromUpstream(function)))
      return failure();
    prepareQuantized(rewriter, function);
    OpPassManager pm;
    pm.addPass(createConvertElementwiseToLinalgPass());
    if (asWritten)
      return failure(failed(decomposeSoftmax(function)) ||
                     failed(runPipeline(pm, function)));

    for (linalg::LinalgOp op : collect<linalg::LinalgOp>(function)) {
      locateBody(op);
      if (failed(checkOverlaps(op)))
        return failure();
    }
    raiseIdioms(rewriter, function);
    rewriteConvolutions(function);
    unpackLate(rewriter, function);
    pm.addPass(createCSEPass());
    if (failed(decomposeSoftmax(function)) || failed(runPipeline(pm, function)))
      return failure();
    // Arithmetic on whole tensors has only now become linalg.
    for (linalg::LinalgOp op : collect<linalg::LinalgOp>(function))
      if (everything && failed(checkFloatTypes(op)))
        return failure();
    for (Operation *op : findContractions(function))
      absorbWidening(rewriter, op);
    return success();
  }

  void runOnOperation() override {
    if (failed(normalize(getOperation())))
      signalPassFailure();
  }
};
} // namespace
