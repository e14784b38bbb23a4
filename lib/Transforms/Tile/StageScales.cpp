//===- StageScales.cpp - The rows' scales travel with the operand tiles ---===//
//
// A thread that loads its scales from global memory misses the cache in every
// step of K, and cannot run far enough ahead to hide that. The ring can.
//
//===----------------------------------------------------------------------===//

#include "RepackOperands.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

static bool canStage(StepScaleOp op) {
  MemRefType scales = op.getScales().getType();
  return !op.isForMma() && !op.getColumns() && op.getBlock() == 1 &&
         scales.getRank() == 2 && scales.isLastDimUnitStride() &&
         !isSharedTile(scales) && !isVirtual(op.getScales());
}

LogicalResult gemm::stageScales(RewriterBase &rewriter, KernelOp kernel) {
  KernelStructure structure(kernel);
  linalg::MatmulOp matmul = structure.expectMatmul(
      "stage_scales", "it must come before matmul_to_mma");
  if (!matmul)
    return failure();
  if (readsWindows(matmul) || !structure.loads.empty())
    return emitError(kernel.getLoc()) << "stage_scales must come between "
                                         "promote_operands and copy_to_async";
  // A group starts at any row, which a load could not align.
  if (structure.hasGroups)
    return success();
  int64_t rows = matmul.getStaticLoopRanges()[0];
  MemRefType tile =
      TileLayout::getType({1, rows}, rewriter.getF32Type(), kLineBytes);
  for (StepScaleOp op : collect<StepScaleOp>(kernel)) {
    if (!canStage(op) || !isSharedTile(tile))
      continue;
    if (failed(checkSharedBytes(kernel, TileLayout(tile).getPaddedBytes(),
                                "its tiles and their scales")))
      return failure();
    KernelBuilder host(kernel), entry(&kernel.getBody()->front()), b(matmul);
    Value window = WindowOp::create(
        b,
        MemRefType::get(tile.getShape(), tile.getElementType(), AffineMap(),
                        ClippedAttr::get(b.getContext())),
        repackRows(host, op.getScales(), "the rows' scales"), op.getOffsets(),
        /*end=*/Value());
    Value staged = memref::AllocOp::create(entry, tile), zero = b.index(0);
    linalg::CopyOp::create(b, window, staged);
    rewriter.moveOpBefore(op, matmul);
    op->setOperands({staged, zero, zero});
  }
  return success();
}

bool gemm::hasStagedScales(KernelOp kernel) {
  return llvm::any_of(collect<StepScaleOp>(kernel), [](StepScaleOp op) {
    return isSharedTile(op.getScales().getType());
  });
}
