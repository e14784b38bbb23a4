//===- EpilogueBuilder.h - Growing a kernel's epilogue ----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_EPILOGUEBUILDER_H
#define GEMM_LIB_TRANSFORMS_FUSION_EPILOGUEBUILDER_H

#include "Transforms/Tile/Frame.h"

namespace mlir::gemm {

/// Adds inputs, arithmetic and results to the `linalg.generic` that ends a
/// tile.
class EpilogueBuilder {
public:
  /// The rows of the tile run along the loop `m` of `frame`, and its columns
  /// along `n`.
  EpilogueBuilder(linalg::GenericOp op, Frame &frame, int m, int n);

  /// Whether `op` can be computed one element at a time, by `compute`.
  static bool isElementwise(linalg::LinalgOp op);

  /// Whether `epilogue` can take the operands of `op` and stay small enough not
  /// to spill registers.
  static bool hasRoom(linalg::GenericOp epilogue, linalg::LinalgOp op);

  /// Builds scalar code, before the body's end.
  KernelBuilder &getBuilder() { return body; }

  /// One element of a tensor or a buffer, or a scalar. Cheap producers and
  /// those with no other user are computed on the spot.
  Value read(const Indexed &operand);

  /// One element of each result of `op`, whose loops are `loops` of the frame.
  /// `known` gives the elements of operands that are not to be read.
  SmallVector<Value>
  compute(linalg::LinalgOp op, ArrayRef<int> loops,
          const DenseMap<Value, Value> &known = DenseMap<Value, Value>());

  void addResult(const Indexed &buffer, Value element);
  void removeResult(unsigned index);

private:
  Value load(const Indexed &operand);
  /// Null unless `operand` is a `gemm.by_group` with the kernel's own groups.
  Value readOwnExpert(const Indexed &operand);
  Value getPosition(int loop);
  /// Runs an op that may fault only for the elements that are inside the
  /// result.
  ValueRange buildGuarded(TypeRange types, function_ref<Operation *()> build);
  void addOperand(bool isInput, Value window, AffineMap map);

  linalg::GenericOp op;
  Frame &frame;
  int m, n;
  /// The operands that the ops being computed have yet to add.
  unsigned pending = 0;
  KernelBuilder body;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_EPILOGUEBUILDER_H
