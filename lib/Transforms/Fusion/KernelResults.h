//===- KernelResults.h - What an epilogue stores ----------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_KERNELRESULTS_H
#define GEMM_LIB_TRANSFORMS_FUSION_KERNELRESULTS_H

#include "EpilogueBuilder.h"

namespace mlir::gemm {

/// The results of a kernel's epilogue, and the values by which later ops use
/// them.
struct KernelResults {
  struct Output {
    /// The value through which later ops use this result: the tensor if there
    /// is one, and otherwise the buffer.
    Value getName() const { return tensor ? tensor : buffer.value; }

    Indexed buffer;
    Value tensor;
  };

  /// Each result of the epilogue's `op` must be a window on the same tile.
  KernelResults(RewriterBase &rewriter, linalg::GenericOp op);

  SmallVector<Value> getNames() const {
    return llvm::map_to_vector(
        outputs, [](const Output &output) { return output.getName(); });
  }
  const Output *findOutput(Value value) const;
  /// The scalar that the epilogue yields, for each output's name.
  DenseMap<Value, Value> getElements();
  /// Replaces each `tensor.dim` of a result by its buffer's size, so that a
  /// query of the size does not count as a user that ends fusion.
  void resolveSizes();
  void moveKernelBefore(Operation *place);
  void dropUnusedOutputs(EpilogueBuilder &epilogue);

  RewriterBase &rewriter;
  linalg::GenericOp op;
  KernelOp kernel;
  Frame frame;
  /// The frame's loop along the columns. The loop along the rows is `n - 1`.
  int n = 0;
  SmallVector<Output> outputs;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_KERNELRESULTS_H
