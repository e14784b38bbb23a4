//===- Normalize.cpp - Calls and softmax are spelled out ------------------===//

#include "gemm/Conversion/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMNORMALIZE
#include "gemm/Conversion/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Bounds both recursion and a call graph that multiplies out.
constexpr int64_t kMaxInlinedCalls = 10000;

/// Upstream's inliner would also take apart a transform script in the module.
static LogicalResult inlineCalls(ModuleOp module) {
  SymbolTable symbols(module);
  DenseSet<Operation *> called;
  SmallVector<func::CallOp> calls = collect<func::CallOp>(module);
  for (int64_t done = 0; !calls.empty(); ++done) {
    func::CallOp call = calls.pop_back_val();
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || !callee.getBody().hasOneBlock())
      return emitError(call.getLoc())
             << "@" << call.getCallee()
             << " must be defined in this module, with one block";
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
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (function.isPrivate() && called.contains(function))
      function.erase();
  return success();
}

static LogicalResult decomposeSoftmax(ModuleOp module) {
  for (linalg::SoftmaxOp op : collect<linalg::SoftmaxOp>(module)) {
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

namespace {
struct Normalize : gemm::impl::GemmNormalizeBase<Normalize> {
  void runOnOperation() override {
    if (failed(inlineCalls(getOperation())) ||
        failed(decomposeSoftmax(getOperation())))
      signalPassFailure();
  }
};
} // namespace
