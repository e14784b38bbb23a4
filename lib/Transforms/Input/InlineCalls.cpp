//===- InlineCalls.cpp - Calls are inlined, within limits -----------------===//
//
// Upstream's inliner is not used, because it would also inline the sequences of
// a transform script in the module.
//
//===----------------------------------------------------------------------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/IR/Gemm.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::gemm;

/// The most calls inlined into one function, nested calls included. The limit
/// also stops recursion.
constexpr int64_t kMaxCalls = 10000;
/// The most ops that inlining may add to the whole module.
constexpr int64_t kMaxInlinedOps = 1000000;

namespace {
class Inliner {
public:
  explicit Inliner(bool mustInline) : mustInline(mustInline) {}

  /// Checks, without changing the IR, that inlining all calls of `function`
  /// stays within the limits above.
  LogicalResult checkSize(Operation *function);
  void inlineInto(Operation *function);
  /// The function to inline at `call`, or null.
  func::FuncOp getCallee(func::CallOp call);

private:
  struct Summary {
    SmallVector<func::CallOp> calls;
    int64_t ops;
  };
  const Summary &summarize(Operation *function);

  bool mustInline;
  SymbolTableCollection symbols;
  DenseMap<Operation *, Summary> summaries;
  int64_t inlinedOps = 0;
};
} // namespace

func::FuncOp Inliner::getCallee(func::CallOp call) {
  auto callee =
      symbols.lookupNearestSymbolFrom<func::FuncOp>(call, call.getCalleeAttr());
  return callee.isExternal() || (!mustInline && !callee.getBody().hasOneBlock())
             ? nullptr
             : callee;
}

const Inliner::Summary &Inliner::summarize(Operation *function) {
  auto [entry, isNew] = summaries.try_emplace(function);
  if (isNew)
    entry->second = {
        collect<func::CallOp>(function),
        static_cast<int64_t>(collect<Operation *>(function).size())};
  return entry->second;
}

LogicalResult Inliner::checkSize(Operation *function) {
  SmallVector<func::CallOp> calls = summarize(function).calls;
  for (int64_t count = 0; !calls.empty();) {
    func::CallOp call = calls.pop_back_val();
    func::FuncOp callee = getCallee(call);
    if (!callee)
      continue;
    if (!callee.getBody().hasOneBlock())
      return emitError(call.getLoc())
             << "@" << call.getCallee()
             << " must have one block; use scf for control flow";
    if (callee->isAncestor(call) || ++count > kMaxCalls)
      return emitError(call.getLoc())
             << "calls must not be recursive, or number more than "
             << kMaxCalls;
    const Summary &summary = summarize(callee);
    inlinedOps += summary.ops;
    if (inlinedOps > kMaxInlinedOps)
      return emitError(call.getLoc())
             << "inlining the calls would add more than " << kMaxInlinedOps
             << " ops";
    calls.append(summary.calls);
  }
  return success();
}

void Inliner::inlineInto(Operation *function) {
  SmallVector<func::CallOp> calls = collect<func::CallOp>(function);
  while (!calls.empty()) {
    func::CallOp call = calls.pop_back_val();
    func::FuncOp callee = getCallee(call);
    if (!callee)
      continue;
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
}

LogicalResult gemm::inlineCalls(ModuleOp module,
                                SetVector<Operation *> &functions,
                                bool mustInline) {
  Inliner inliner(mustInline);
  // In a host program, callees may be passed host memory, so they cannot remain
  // as entry points. Even public callees are erased after inlining.
  bool isProgram = mustInline && isHostProgram(module.lookupSymbol("main"));
  SymbolTableCollection symbols;
  SymbolUserMap users(symbols, module);
  auto isInlinedCall = [&](Operation *user) {
    auto call = dyn_cast<func::CallOp>(user);
    Operation *caller = user->getParentOfType<FunctionOpInterface>();
    return call && functions.contains(caller) && inliner.getCallee(call) &&
           inliner.getCallee(call) != caller;
  };
  // Find the functions whose every use will be inlined. They are erased at the
  // end, so nothing needs to be inlined into them.
  SetVector<Operation *> fullyInlined;
  for (func::FuncOp function : collect<func::FuncOp>(module))
    if ((function.isPrivate() || isProgram || getUserKernel(function)) &&
        !users.useEmpty(function) &&
        llvm::all_of(users.getUsers(function), isInlinedCall))
      fullyInlined.insert(function);
  functions.set_subtract(fullyInlined);

  for (Operation *function : functions)
    if (failed(inliner.checkSize(function)))
      return failure();
  for (Operation *function : functions)
    inliner.inlineInto(function);
  for (Operation *function : fullyInlined)
    function->erase();
  return success();
}
