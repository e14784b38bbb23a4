//===- Copies.cpp - Choosing and grouping transfers -----------------------===//

#include "Batch.h"
#include "gemm/Parts/Parts.h"
#include "gemm/Target/Chip.h"
#include "gemm/Transforms/UserCopies.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxStages = 32;

static bool isInGlobalMemory(Value view) {
  auto type = dyn_cast<MemRefType>(view.getType());
  if (!type || getBaseBuffer(view).getDefiningOp<memref::AllocaOp>())
    return false;
  if (auto space =
          dyn_cast_if_present<gpu::AddressSpaceAttr>(type.getMemorySpace()))
    return space.getValue() == gpu::AddressSpace::Global;
  auto number = dyn_cast_if_present<IntegerAttr>(type.getMemorySpace());
  return !type.getMemorySpace() || (number && number.getInt() == 1);
}

static bool isBlockCopy(linalg::CopyOp copy) {
  auto [global, shared] = CopyOperands::of(copy);
  return getUserKernel(copy) && isInGlobalMemory(global) &&
         isInSharedMemory(shared.getType());
}

SmallVector<linalg::CopyOp> gemm::findBlockCopies(Operation *root) {
  return llvm::filter_to_vector(collect<linalg::CopyOp>(root), isBlockCopy);
}

static LogicalResult checkCollective(linalg::CopyOp copy, EmitError emitError) {
  if (!isBlockCopy(copy))
    return emitError() << "it is not between global and shared memory in a "
                          "gpu.launch or a gpu.func";
  if (!UserKernel(copy).isCollective(copy))
    return emitError() << "the threads of a block may not all reach it with "
                          "the same operands";
  return success();
}

static LogicalResult checkBits(linalg::CopyOp copy, EmitError emitError) {
  auto from = cast<MemRefType>(copy.getInputs()[0].getType()),
       to = cast<MemRefType>(copy.getOutputs()[0].getType());
  Type element = from.getElementType();
  if (element != to.getElementType())
    return emitError() << "it converts " << element << " to "
                       << to.getElementType();
  if (!element.isIntOrFloat() ||
      !llvm::is_contained({8, 16, 32, 64}, element.getIntOrFloatBitWidth()))
    return emitError()
           << "its elements are not numbers of 8, 16, 32 or 64 bits";
  if (!from.isStrided() || !to.isStrided())
    return emitError() << "its layouts are not strided";
  return success();
}

/// Plans `copy` with `loader`, or with the first loader that can do it if
/// `loader` is null. On failure returns null, and appends the reasons to
/// `problems`.
static std::unique_ptr<Transfer> plan(linalg::CopyOp copy, Loader loader,
                                      std::string &problems) {
  ScopedDiagnosticHandler listener(copy.getContext(), [&](Diagnostic &report) {
    problems += (problems.empty() ? "" : "; and ") + report.str();
    return success();
  });
  auto error = [&] { return emitError(copy.getLoc()); };
  if (failed(checkCollective(copy, error)) || failed(checkBits(copy, error)))
    return nullptr;
  std::unique_ptr<Transfer> transfer;
  for (Loader each : loader ? SmallVector<Loader, 2>{loader}
                            : getDenseLoaders(copy.getContext()))
    if (succeeded(requireFeature(copy, each.getRequiredFeature())) &&
        succeeded(each.planTransfer(copy, transfer, error)))
      break;
  return transfer;
}

/// Whether `next` can start and end together with the loads of `batch`.
static bool canJoin(const Batch &batch, const Transfer &next) {
  Operation *op = batch.getLast()->getNextNode();
  while (op && op != next.copy && isMemoryEffectFree(op))
    op = op->getNextNode();
  return op == next.copy && batch.getFirst().loader == next.loader &&
         isLoad(next.copy) && isLoad(batch.getLast()) &&
         llvm::none_of(batch.transfers, [&](const auto &earlier) {
           return mayOverlap(CopyOperands::of(earlier->copy).shared,
                             CopyOperands::of(next.copy).shared);
         });
}

static void append(SmallVectorImpl<Batch> &batches,
                   std::unique_ptr<Transfer> transfer) {
  if (batches.empty() || !canJoin(batches.back(), *transfer))
    batches.emplace_back();
  batches.back().transfers.push_back(std::move(transfer));
}

static bool runsAhead(const Batch &batch, int64_t stages) {
  auto loop = batch.getLast()->getParentOfType<LoopLikeOpInterface>();
  return stages > 1 && isLoad(batch.getLast()) && loop && getUserKernel(loop);
}

static void build(RewriterBase &rewriter, MutableArrayRef<Batch> batches,
                  int64_t stages) {
  for (Batch &batch : batches) {
    for (const std::unique_ptr<Transfer> &transfer : batch.transfers) {
      auto [global, shared] = CopyOperands::of(transfer->copy);
      alignAllocation(shared);
      if (getBaseBuffer(global).getDefiningOp<memref::GetGlobalOp>())
        alignAllocation(global);
    }
    if (runsAhead(batch, stages))
      batch.buildPipeline(stages);
    else
      batch.buildInPlace();
    for (const std::unique_ptr<Transfer> &transfer : batch.transfers)
      rewriter.eraseOp(transfer->copy);
  }
}

LogicalResult gemm::copiesToAsync(RewriterBase &rewriter,
                                  ArrayRef<linalg::CopyOp> copies,
                                  Loader loader, int64_t stages) {
  SmallVector<Batch> batches;
  for (linalg::CopyOp copy : copies) {
    if (stages < 1 || stages > kMaxStages)
      return copy.emitOpError()
             << "can have 1 to " << kMaxStages << " stages, not " << stages;
    std::string problems;
    std::unique_ptr<Transfer> transfer = plan(copy, loader, problems);
    if (!transfer)
      return copy.emitOpError("cannot become asynchronous: ") << problems;
    append(batches, std::move(transfer));
  }
  bool anyRunsAhead = false;
  for (Batch &batch : batches) {
    anyRunsAhead |= runsAhead(batch, stages);
    if (runsAhead(batch, stages) && failed(batch.checkPipeline(stages)))
      return failure();
  }
  if (stages > 1 && !anyRunsAhead && !copies.empty())
    return copies.front()->emitOpError(
        "cannot run ahead: it is not a load in a loop");
  build(rewriter, batches, stages);
  return success();
}

void gemm::lowerBlockCopies(RewriterBase &rewriter,
                            ArrayRef<linalg::CopyOp> copies, bool isPlain) {
  SmallVector<Batch> batches;
  for (linalg::CopyOp copy : copies) {
    if (!UserKernel(copy).isCollective(copy)) {
      emitRemark(copy.getLoc())
          << "this copy is left to each thread, as they may not all reach it "
             "with the same operands";
      continue;
    }
    std::string problems;
    std::unique_ptr<Transfer> transfer =
        isPlain ? nullptr : plan(copy, nullptr, problems);
    if (!transfer && !isPlain)
      emitRemark(copy.getLoc())
          << "the block's threads carry out this copy, as " << problems;
    append(batches,
           transfer ? std::move(transfer) : std::make_unique<Transfer>(copy));
  }
  build(rewriter, batches, /*stages=*/1);
}

LogicalResult gemm::spreadOverBlock(linalg::LinalgOp op) {
  if (!isa<linalg::FillOp, linalg::CopyOp>(op) ||
      !isInSharedMemory(op.getDpsInits()[0].getType()) ||
      !UserKernel(op).isCollective(op))
    return failure();
  KernelBuilder b(op);
  gpu::BarrierOp::create(b);
  buildElementLoop(b, op, op.getDpsInputs()[0], op.getDpsInits()[0]);
  gpu::BarrierOp::create(b);
  op.erase();
  return success();
}

SetVector<Operation *> gemm::findFunctionsWithCopies(ModuleOp module) {
  SetVector<Operation *> functions;
  for (linalg::CopyOp copy : findBlockCopies(module))
    functions.insert(copy->getParentWithTrait<OpTrait::IsIsolatedFromAbove>());
  return functions;
}
