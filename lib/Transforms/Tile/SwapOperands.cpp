//===- SwapOperands.cpp - A kernel computes its tile transposed -----------===//
//
// wgmma takes 64 rows at a time, but as few as 8 columns. So for a small m it
// is better to compute the transpose of B times the transpose of A.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::swapOperands(RewriterBase &rewriter, KernelOp kernel) {
  StringRef step = "swap_operands", hint = "it must come before matmul_to_mma";
  KernelStructure structure(kernel);
  linalg::MatmulOp matmul = structure.expectMatmul(step, hint);
  if (!matmul || !structure.expectEpilogue(step, hint))
    return failure();
  linalg::GenericOp epilogue = structure.epilogues.front().getCompute();
  Value a = matmul.getInputs()[0], b = matmul.getInputs()[1],
        sums = matmul.getOutputs()[0];
  SmallVector<memref::SubViewOp> halves = collect<memref::SubViewOp>(kernel);
  auto isHalf = [&](memref::SubViewOp half) {
    return half.getSource() == sums && half->getNumOperands() == 1 &&
           half.getType().getRank() == 2 && half.hasUnitStride();
  };
  if (!sums.getDefiningOp<memref::AllocaOp>() || epilogue.getNumLoops() != 2 ||
      !llvm::all_of(halves, isHalf) ||
      !isIn<RegistersAttr>(epilogue.getInputs()[0].getType()))
    return emitError(kernel.getLoc())
           << "swap_operands needs an epilogue that reads the sums of the "
              "kernel's matmul";

  if (hasStagedScales(kernel))
    return emitError(kernel.getLoc())
           << "swap_operands must come before stage_scales";

  SmallVector<AffineMap> maps = matmul.getIndexingMapsArray();
  kernel.setSwapped(!kernel.getSwapped());
  matmul.getInputsMutable().assign({b, a});
  setTransposition(matmul, /*transposeA=*/maps[1].getDimPosition(0) == 2,
                   /*transposeB=*/maps[0].getDimPosition(1) == 2);
  if (matmul->hasAttr(kUnsignedAttrName))
    matmul->setAttr(kUnsignedAttrName, rewriter.getDenseBoolArrayAttr(
                                           {hasUnsignedOperand(matmul, 1),
                                            hasUnsignedOperand(matmul, 0)}));
  auto type = cast<MemRefType>(sums.getType());
  sums.setType(type.clone({type.getDimSize(1), type.getDimSize(0)}));
  for (memref::SubViewOp half : halves) {
    KernelBuilder builder(half);
    rewriter.replaceOp(
        half, memref::SubViewOp::create(
                  builder, sums,
                  ArrayRef{half.getStaticOffset(1), half.getStaticOffset(0)},
                  ArrayRef{half.getStaticSize(1), half.getStaticSize(0)},
                  half.getStaticStrides()));
  }

  // The epilogue's loops follow the transposed accumulator, so the indexing
  // maps of all other operands are transposed.
  maps = epilogue.getIndexingMapsArray();
  AffineMap swap = AffineMap::getPermutationMap(ArrayRef<unsigned>{1, 0},
                                                kernel.getContext());
  for (AffineMap &map : llvm::drop_begin(maps, structure.countProducts()))
    map = map.compose(swap);
  epilogue.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
  for (StepScaleOp scale : collect<StepScaleOp>(kernel))
    scale.setColumns(!scale.getColumns());
  if (BlockScalesOp scales = structure.blockScales)
    scales->setOperands({scales.getB(), scales.getA()});
  for (linalg::IndexOp index : collect<linalg::IndexOp>(epilogue))
    index.setDim(1 - index.getDim());
  return success();
}
