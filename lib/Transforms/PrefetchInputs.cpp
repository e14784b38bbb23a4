//===- PrefetchInputs.cpp - The epilogue finds its inputs in L2 -----------===//

#include "Utils.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::prefetchInputs(RewriterBase &rewriter, KernelOp kernel) {
  StringRef step = "prefetch_inputs";
  auto matmul = findOne<linalg::MatmulOp>(kernel, step, "linalg.matmul",
                                          "it must come before matmul_to_mma");
  auto epilogue = matmul
                      ? findOne<linalg::GenericOp>(kernel, step, "epilogue",
                                                   "tile_to_kernel creates it")
                      : nullptr;
  if (!epilogue)
    return failure();
  auto loop = dyn_cast<scf::ForOp>(matmul->getParentOp());
  if (!loop || loop->getBlock() != epilogue->getBlock())
    return matmul.emitError("expected a K loop beside the epilogue");

  // A vector is shared by many tiles, and is in the cache already.
  SmallVector<Value> windows =
      llvm::filter_to_vector(epilogue.getInputs(), [&](Value input) {
        auto window = input.getDefiningOp<WindowOp>();
        return window && window.getType().getRank() == 2 &&
               window.getBuffer().getType().isLastDimUnitStride() &&
               canRecompute(input, loop->getParentOp(), getCounters(loop));
      });
  if (windows.empty())
    return success();

  // At the first step the operands' loads still need all the bandwidth.
  KernelBuilder b(loop);
  Int middle = b(loop.getUpperBound()) / 2 / loop.getStep() * loop.getStep();
  b.setInsertionPointToStart(loop.getBody());
  b.when(middle == loop.getInductionVar(), [&] {
    for (Value window : windows)
      PrefetchOp::create(
          b, b.recompute(window, loop->getParentOp(), getCounters(loop)));
  });
  return success();
}
