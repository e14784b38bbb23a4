//===- LowerOtherLinalg.cpp - Other ops become plain kernels --------------===//

#include "Launches.h"
#include "Transforms/Tile/Frame.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "gemm/Transforms/Input.h"
#include "gemm/Transforms/UserCopies.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMLOWEROTHERLINALG
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Replaces each of the `parallel` loops in `loops` by its one iteration at
/// `point`, which is this thread's share.
static void keepOnePoint(RewriterBase &rewriter, ArrayRef<Operation *> loops,
                         ArrayRef<unsigned> parallel, ArrayRef<Value> point) {
  for (auto [dimension, index] : llvm::zip(parallel, point)) {
    auto loop = cast<scf::ForOp>(loops[dimension]);
    rewriter.eraseOp(loop.getBody()->getTerminator());
    rewriter.inlineBlockBefore(loop.getBody(), loop, index);
    rewriter.eraseOp(loop);
  }
}

static void remarkPlainKernel(Location loc, OperationName name) {
  emitRemark(loc) << "'" << name
                  << "' runs as a slow, plain kernel, with one thread for each "
                     "point of its parallel loops";
}

/// Makes `op` take narrow sums in f32. It then counts as a helper, so its
/// remark comes from here, under the name that the user wrote.
static LogicalResult widenToF32(linalg::LinalgOp op) {
  Location loc = op.getLoc();
  OperationName name = op->getName();
  bool isKernel = needsKernel(op);
  FailureOr<bool> widened = widenSums(op, Float32Type::get(op.getContext()));
  if (isKernel && widened.value_or(false))
    remarkPlainKernel(loc, name);
  return widened;
}

static LogicalResult lowerToKernel(linalg::LinalgOp op) {
  KernelBuilder host(op);
  SmallVector<Range, 4> ranges = op.createLoopRanges(host, op.getLoc());
  requireMatchingSizes(host, op);
  // Spread a loop over threads only if it indexes every result, so that no two
  // threads write the same element.
  SmallVector<unsigned> parallel;
  SmallVector<Value> counts;
  for (auto [loop, kind] : llvm::enumerate(op.getIteratorTypesArray())) {
    AffineExpr index = host.getAffineDimExpr(loop);
    if (!linalg::isParallelIterator(kind) ||
        llvm::any_of(op.getDpsInitsMutable(), [&](OpOperand &out) {
          return !op.getMatchingIndexingMap(&out).getResultPosition(index);
        }))
      continue;
    parallel.push_back(loop);
    counts.push_back(
        getValueOrCreateConstantIndexOp(host, op.getLoc(), ranges[loop].size));
  }

  // If each thread has one element, the rate at which the GPU starts blocks
  // limits the kernel.
  int64_t threads = parallel.size() == ranges.size() ? 512 : 128;
  IRRewriter rewriter(op.getContext());
  FailureOr<linalg::LinalgLoops> loops = failure();
  KernelOp kernel = host.flatKernel(
      counts,
      [&](KernelBuilder &b, const SmallVector<Value> &point) {
        rewriter.restoreInsertionPoint(b.saveInsertionPoint());
        loops = linalg::linalgOpToLoops(rewriter, op);
        if (succeeded(loops))
          keepOnePoint(rewriter, *loops, parallel, point);
      },
      threads);
  if (failed(loops))
    return emitError(op.getLoc())
           << "cannot lower '" << op->getName() << "' to loops";

  overlapWithNeighbours(kernel);
  if (Attribute notes = op->getAttr(kNotesAttrName)) {
    kernel->setAttr(kNotesAttrName, notes);
  } else {
    addNote(kernel, "purpose",
            "runs " + op->getName().getStringRef() + ", which was not fused");
    remarkPlainKernel(op.getLoc(), op->getName());
  }
  op.erase();
  return success();
}

static LogicalResult lower(linalg::LinalgOp op) {
  if (!op.hasPureBufferSemantics())
    return emitError(op.getLoc())
           << "'" << op->getName() << "' must be bufferized first";
  if (needsKernel(op))
    return lowerToKernel(op);
  if (getUserKernel(op) && succeeded(spreadOverBlock(op)))
    return success();

  if (getUserKernel(op))
    emitRemark(op.getLoc()) << "each thread that reaches this '"
                            << op->getName() << "' runs all of it";
  else if (op.getNumReductionLoops() > 0)
    emitRemark(op.getLoc())
        << "'" << op->getName()
        << "' runs on the CPU, as its buffers do not come from gpu.alloc";
  IRRewriter rewriter(op);
  if (failed(linalg::linalgOpToLoops(rewriter, op)))
    return emitError(op.getLoc())
           << "cannot lower '" << op->getName() << "' to loops";
  op.erase();
  return success();
}

/// Makes one remark about all the memory-bound kernels of `function`.
static void summarizeUnfused(func::FuncOp function) {
  SmallVector<std::pair<Location, StringAttr>> kernels;
  for (KernelOp kernel : collect<KernelOp>(function))
    if (Attribute name = kernel->removeAttr(kUnfusedAttrName))
      kernels.emplace_back(kernel.getLoc(), cast<StringAttr>(name));
  if (kernels.empty())
    return;
  InFlightDiagnostic remark = emitRemark(kernels.front().first);
  remark
      << "'" << kernels.front().second.getValue()
      << "' is not fused with a contraction, and runs in a memory-bound kernel";
  if (kernels.size() > 1)
    remark << "; the function has " << kernels.size()
           << " such kernels, which --report lists";
}

namespace {
struct LowerOtherLinalg
    : gemm::impl::GemmLowerOtherLinalgBase<LowerOtherLinalg> {
  void runOnOperation() override {
    for (memref::CopyOp copy : collect<memref::CopyOp>(getOperation())) {
      if (!isa<MemRefType>(copy.getSource().getType()) ||
          !isa<MemRefType>(copy.getTarget().getType()))
        continue;
      KernelBuilder b(copy);
      auto op = linalg::CopyOp::create(b, copy.getSource(), copy.getTarget());
      copy.erase();
      if (failed(checkOverlaps(op)))
        return signalPassFailure();
    }
    for (linalg::LinalgOp op : collect<linalg::LinalgOp>(getOperation()))
      if (op.hasPureBufferSemantics() && needsKernel(op) && isFusible(op))
        buildMemoryKernels(Partition::ofBufferOp(op));
    llvm::for_each(getOperation().getOps<func::FuncOp>(), summarizeUnfused);
    for (linalg::LinalgOp op : collect<linalg::LinalgOp>(getOperation()))
      if (!op->getParentOfType<KernelOp>() && op.hasPureBufferSemantics() &&
          failed(widenToF32(op)))
        return signalPassFailure();
    for (linalg::LinalgOp op : collect<linalg::LinalgOp>(getOperation()))
      if (!op->getParentOfType<KernelOp>() && failed(lower(op)))
        return signalPassFailure();
  }
};
} // namespace
