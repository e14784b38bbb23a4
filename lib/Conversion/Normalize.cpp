//===- Normalize.cpp - Calls, softmax and convolutions are spelled out ----===//

#include "gemm/Conversion/Passes.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/Placement.h"
#include "gemm/Transforms/Contraction.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMNORMALIZE
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Bounds both recursion and a call graph that multiplies out.
constexpr int64_t kMaxInlinedCalls = 10000;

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

/// Upstream's inliner would also take apart a transform script in the module.
static LogicalResult inlineCalls(Operation *function, bool mustInline,
                                 SymbolTableCollection &symbols,
                                 SetVector<Operation *> &called) {
  SmallVector<func::CallOp> calls = collect<func::CallOp>(function);
  for (int64_t done = 0; !calls.empty(); ++done) {
    func::CallOp call = calls.pop_back_val();
    auto callee = symbols.lookupNearestSymbolFrom<func::FuncOp>(
        call, call.getCalleeAttr());
    if (callee.isExternal() || (!mustInline && !callee.getBody().hasOneBlock()))
      continue;
    if (!callee.getBody().hasOneBlock())
      return emitError(call.getLoc())
             << "@" << call.getCallee()
             << " must have one block; use scf for control flow";
    if (callee->isAncestor(call) || done == kMaxInlinedCalls)
      return emitError(call.getLoc())
             << "calls must not be recursive, or number more than "
             << kMaxInlinedCalls;

    called.insert(callee);
    OpBuilder b(call);
    IRMapping mapping;
    mapping.map(callee.getArguments(), call.getOperands());
    for (Operation &op : callee.front().without_terminator())
      calls.append(collect<func::CallOp>(b.clone(op, mapping)));
    for (auto [result, value] :
         llvm::zip(call.getResults(), callee.front().back().getOperands()))
      result.replaceAllUsesWith(mapping.lookup(value));
    call.erase();
  }
  return success();
}

/// Whether `op` may change a layout without changing the type.
static bool mayKeepType(memref::ReinterpretCastOp op) {
  if (op.getType().getLayout().isIdentity())
    return false;
  auto [strides, offset] = op.getType().getStridesAndOffset();
  return llvm::any_of(strides, ShapedType::isDynamic) ||
         (ShapedType::isDynamic(offset) && op.getStaticOffsets()[0] == 0);
}

static void protectReinterpretations(Operation *function) {
  for (auto op : llvm::filter_to_vector(
           collect<memref::ReinterpretCastOp>(function), mayKeepType))
    op.getSourceMutable().assign(KernelBuilder(op).hideLayout(op.getSource()));
}

/// Once a kernel has made a tensor, bufferization no longer protects it from
/// writes through `bufferization.to_buffer`. So those go to a copy.
static void protectTensors(Operation *function) {
  SetVector<Value> written;
  function->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      if (hasEffect<MemoryEffects::Write>(op, operand))
        written.insert_range(getOrigins(operand));
  });
  for (Value buffer : written) {
    auto op = buffer.getDefiningOp<bufferization::ToBufferOp>();
    if (!op || op.getTensor().getDefiningOp<bufferization::ToTensorOp>())
      continue;
    KernelBuilder b(op);
    if (auto type = dyn_cast<RankedTensorType>(op.getTensor().getType()))
      op.getTensorMutable().assign(bufferization::AllocTensorOp::create(
          b, type, ValueRange(), /*copy=*/op.getTensor()));
  }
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

static void rewriteConvolutions(Operation *function) {
  IRRewriter rewriter(function->getContext());
  for (linalg::LinalgOp op : llvm::filter_to_vector(
           collect<linalg::LinalgOp>(function), isConvolution))
    convolutionToContraction(rewriter, op);
}

namespace {
struct Normalize : gemm::impl::GemmNormalizeBase<Normalize> {
  using Base::Base;

  LogicalResult normalize(ModuleOp module) {
    SetVector<Operation *> functions = findOwnFunctions(module), called;
    if (everything) {
      functions.insert_range(collect<func::FuncOp>(module));
      functions.insert_range(collect<gpu::GPUFuncOp>(module));
    }
    SymbolTableCollection symbols;
    for (Operation *function : functions)
      if (failed(inlineCalls(function, everything, symbols, called)))
        return failure();

    // What a program calls may take host memory, so it is no entry point.
    bool isProgram = everything && isHostProgram(module.lookupSymbol("main"));
    SymbolUserMap users(symbols, module);
    called.remove_if([&](Operation *callee) {
      return !users.useEmpty(callee) ||
             !(cast<func::FuncOp>(callee).isPrivate() || isProgram ||
               getUserKernel(callee));
    });
    functions.set_subtract(called);
    for (Operation *callee : called)
      callee->erase();

    OpPassManager pm;
    pm.addPass(createConvertElementwiseToLinalgPass());
    pm.addPass(createCSEPass());
    for (Operation *function : functions) {
      IRRewriter rewriter(&getContext());
      protectReinterpretations(function);
      protectTensors(function);
      prepareQuantized(rewriter, function);
      if (convolutions)
        rewriteConvolutions(function);
      if (failed(decomposeSoftmax(function)) ||
          failed(runPipeline(pm, function)))
        return failure();
    }
    return success();
  }

  void runOnOperation() override {
    if (failed(normalize(getOperation())))
      signalPassFailure();
  }
};
} // namespace
