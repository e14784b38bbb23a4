//===- PromoteOperands.cpp - Operands pass through shared tiles -----------===//

#include "PackScales.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::promoteOperands(RewriterBase &rewriter, KernelOp kernel,
                                    std::optional<int64_t> swizzle) {
  KernelStructure structure(kernel);
  linalg::MatmulOp matmul = structure.expectMatmul(
      "promote_operands", "it must come before matmul_to_mma");
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (!matmul || (swizzle && failed(SharedAttr::verify(error, *swizzle))))
    return failure();

  SmallVector<MemRefType> tiles;
  int64_t bytes = 0;
  SmallVector<OpOperand *> operands = getLoadedOperands(matmul);
  for (OpOperand *use : operands) {
    Value operand = use->get();
    SmallVector<TilePart, 2> parts = getTileWindows(operand);
    if (parts.empty())
      return error() << "the operands are already promoted";
    auto window = cast<MemRefType>(operand.getType());
    int64_t rowBytes =
        parts[0].window.getType().getShape().back() * getElementBytes(window);
    int64_t span = TileLayout::getWidestSpan(rowBytes);
    if (swizzle && !isa<ComputedSource>(use->getOwner()))
      span = *swizzle;
    tiles.push_back(
        TileLayout::getType(window.getShape(), window.getElementType(), span));
    if (!isSharedTile(tiles.back()) || rowBytes % span != 0)
      return error() << "a swizzle of " << span << " bytes does not divide a "
                     << "tile whose rows are " << rowBytes << " bytes long";
    // An asynchronous load starts at a whole line of shared memory.
    TileLayout layout(tiles.back());
    if (isa<ComputedSource>(use->getOwner()) &&
        layout.getPlainOffset(parts.back().row, parts.back().column) %
            kLineBytes)
      return error() << "each half of a gate's scales or zero points must fill "
                        "a multiple of "
                     << kLineBytes << " bytes; use a wider tile";
    bytes += layout.getPaddedBytes();
  }
  auto getSharedResult = [](ComputedSource source) {
    auto type = cast<MemRefType>(source->getResult(0).getType());
    return isSharedTile(type) ? type : nullptr;
  };
  for (ComputedSource source : structure.computedSources)
    if (MemRefType type = getSharedResult(source))
      bytes += TileLayout(type).getPaddedBytes();
  SmallVector<OperandScales, 2> scales = OperandScales::find(matmul);
  for (const OperandScales &side : scales)
    bytes += TileLayout(side.getTileType()).getPaddedBytes();
  if (failed(checkSharedBytes(kernel, bytes, "its operand tiles")))
    return failure();

  KernelBuilder entry(&kernel.getBody()->front()), b(matmul);
  auto promote = [&](Value window, MemRefType type) {
    Value tile = memref::AllocOp::create(entry, type);
    linalg::CopyOp::create(b, window, tile);
    return tile;
  };
  SmallVector<MemRefType> scaleTypes =
      llvm::map_to_vector(scales, std::mem_fn(&OperandScales::getTileType));
  SmallVector<Value> scaleWindows = llvm::map_to_vector(
      scales, [&](OperandScales &side) { return side.pack(b); });
  for (auto [operand, type] : llvm::zip(operands, tiles))
    operand->set(promote(operand->get(), type));
  if (!scales.empty()) {
    Value ofA = promote(scaleWindows[0], scaleTypes[0]);
    BlockScalesOp::create(b, ofA, promote(scaleWindows[1], scaleTypes[1]));
  }
  for (ComputedSource source : structure.computedSources) {
    rewriter.moveOpBefore(source, matmul);
    if (MemRefType type = getSharedResult(source))
      source.setDestination(memref::AllocOp::create(entry, type));
  }
  return success();
}
