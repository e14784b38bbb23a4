//===- PrepareKernels.cpp - Checks and completes scheduled kernels --------===//

#include "KernelPass.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/Parts/Parts.h"
#include "gemm/Transforms/Transforms.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMPREPAREKERNELS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

static bool movesDynamicStrides(ArrangeOp op) {
  auto strides = op.getBuffer().getType().getStridesAndOffset().first;
  return !llvm::is_sorted(
      llvm::filter_to_vector(op.getOrder(), [&](int64_t from) {
        return from >= 0 && ShapedType::isDynamic(strides[from]);
      }));
}

static void lowerArrange(ArrangeOp op) {
  KernelBuilder b(op);
  auto layout = memref::ExtractStridedMetadataOp::create(b, op.getBuffer());
  auto [knownStrides, knownOffset] = op.getType().getStridesAndOffset();
  auto either = [&](int64_t known, auto getValue) {
    return ShapedType::isStatic(known) ? OpFoldResult(b.getIndexAttr(known))
                                       : OpFoldResult(Value(getValue()));
  };
  SmallVector<OpFoldResult> sizes, strides;
  for (size_t i = 0; i < knownStrides.size(); ++i) {
    int64_t from = op.getOrder()[i];
    sizes.push_back(either(op.getType().getDimSize(i),
                           [&] { return b.dim(op.getBuffer(), from); }));
    strides.push_back(
        either(knownStrides[i], [&] { return layout.getStrides()[from]; }));
  }
  Value source = op.getBuffer();
  if (movesDynamicStrides(op))
    source = b.hideLayout(source);
  op.replaceAllUsesWith(Value(memref::ReinterpretCastOp::create(
      b, op.getType(), source,
      either(knownOffset, [&] { return layout.getOffset(); }), sizes,
      strides)));
  op.erase();
}

/// Marks the loads of f32 MMA operands, so that TMA rounds them to tf32.
/// Other tiles may come through the same ring, and must keep all their
/// bits.
static void markTf32Loads(KernelOp kernel) {
  KernelStructure structure(kernel);
  if (structure.mmas.empty() || structure.getAtom().keepsAllBits() ||
      !structure.mmas.front().getA().getType().getElementType().isF32())
    return;
  for (AsyncLoadOp load : structure.loads)
    if (load.getCarries())
      load->setAttr(kRoundsToTf32AttrName, UnitAttr::get(kernel.getContext()));
}

/// Gives each `linalg.generic` that reads an accumulator a `gemm.epilogue`, if
/// the kernel's author left that out.
static void wrapEpilogues(KernelOp kernel) {
  for (linalg::GenericOp op : collect<linalg::GenericOp>(kernel)) {
    if (isa<EpilogueOp>(op->getParentOp()) ||
        llvm::none_of(op->getOperandTypes(), isIn<RegistersAttr>))
      continue;
    KernelBuilder b(op);
    Block *body = b.createBlock(&EpilogueOp::create(b).getRegion());
    op->moveBefore(body, body->end());
  }
}

static LogicalResult prepareKernel(KernelOp kernel) {
  if (!KernelStructure(kernel).matmuls.empty()) {
    InFlightDiagnostic error = emitError(kernel.getLoc());
    error << "the schedule leaves the kernel's matmul off the tensor cores";
    error.attachNote() << "add promote_operands and matmul_to_mma";
    return error;
  }
  if (!collect<StepScaleOp>(kernel).empty() ||
      !collect<StepFactorOp>(kernel).empty()) {
    InFlightDiagnostic error = emitError(kernel.getLoc());
    error << "the schedule does not apply the operands' scales";
    error.attachNote() << "add split_accumulation";
    return error;
  }
  if (failed(checkSharedBytes(kernel, 0, "all its tiles")))
    return failure();
  wrapEpilogues(kernel);
  IRRewriter rewriter(kernel.getContext());
  if (!kernel.getClusters() &&
      failed(schedule(rewriter, kernel, getPlainScheduler(kernel), {})))
    return failure();
  if (KernelStructure structure(kernel);
      structure.usesTensorMemory() && !structure.accumulatorRing &&
      failed(ringAccumulator(rewriter, kernel, /*stages=*/1)))
    return failure();

  markTf32Loads(kernel);
  for (memref::AllocOp alloc : collect<memref::AllocOp>(kernel)) {
    if (!isSharedTile(alloc.getType()))
      continue;
    KernelBuilder b(alloc);
    Value bytes = allocateSharedBytes(b, getAllocatedBytes(alloc));
    rewriter.replaceOp(
        alloc, TileViewOp::create(b, alloc.getType(), bytes, b.index(0)));
  }
  return success();
}

namespace {
struct PrepareKernels : gemm::impl::GemmPrepareKernelsBase<PrepareKernels> {
  void runOnOperation() override {
    llvm::for_each(collect<ArrangeOp>(getOperation()), lowerArrange);
    if (failed(lowerKernels(getOperation(), prepareKernel)))
      signalPassFailure();
  }
};
} // namespace
