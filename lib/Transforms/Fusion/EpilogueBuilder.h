//===- EpilogueBuilder.h - Growing a kernel's epilogue ----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_EPILOGUEBUILDER_H
#define GEMM_LIB_TRANSFORMS_FUSION_EPILOGUEBUILDER_H

#include "Transforms/Tile/Frame.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::gemm {

/// Adds inputs, arithmetic and results to the `linalg.generic` of an epilogue.
class EpilogueBuilder {
public:
  /// The rows of the tile run along the loop `m` of `frame`, and its columns
  /// along `n`.
  EpilogueBuilder(linalg::GenericOp op, Frame &frame, int m, int n);

  /// Builds an epilogue that reads the accumulator tiles `sums` and has no
  /// results yet, and returns its `linalg.generic`.
  static linalg::GenericOp start(KernelBuilder &b, ValueRange sums);

  /// Whether `compute` can run the body of `op`.
  static bool canCompute(linalg::LinalgOp op);
  /// Whether `compute` can also give each element of the results of `op`.
  static bool isElementwise(linalg::LinalgOp op);

  /// Whether `epilogue` can take the operands of `op` and stay small enough not
  /// to spill registers.
  static bool hasRoom(linalg::GenericOp epilogue, linalg::LinalgOp op);

  /// The builder for scalar code, which inserts before the body's terminator.
  KernelBuilder &getBuilder() { return body; }

  /// Returns the current element of `operand`: a tensor, a buffer or a scalar.
  /// An elementwise producer is fused instead of being read from memory, if it
  /// is cheap or has no other user.
  Value read(const Indexed &operand);

  /// Fuses the body of `op`, and returns the current element of each result.
  /// `loops` maps the op's loops to the frame's. `known` gives the elements of
  /// operands that are already computed, and so need no load.
  SmallVector<Value>
  compute(linalg::LinalgOp op, ArrayRef<int> loops,
          const DenseMap<Value, Value> &known = DenseMap<Value, Value>());
  /// Does the same, but returns the values `wanted` of the body, which must not
  /// depend on the accumulators if `op` is a reduction.
  SmallVector<Value> compute(linalg::LinalgOp op, ArrayRef<int> loops,
                             const DenseMap<Value, Value> &known,
                             ValueRange wanted);

  /// The current element's index along `loop` of the frame.
  Value getPosition(int loop);

  /// Loads any element of `buffer`. Elements outside the result may have any
  /// `indices`. Clamping those, instead of branching, lets all of a thread's
  /// loads be in flight together.
  Value loadClamped(Value buffer, SmallVector<Value> indices);

  /// Adds the `initial` value of a contraction's result to its `sum`, and
  /// rounds to the result's type.
  Value addInitial(Value sum, Value initial);

  void addResult(const Indexed &buffer, Value element);
  void removeResult(unsigned index);
  /// Stores `element` at any place in `buffer`, unless the current element is
  /// outside the result.
  void store(Value element, Value buffer, ValueRange indices);

private:
  Value load(const Indexed &operand);
  /// Returns a scalar of the host code. One that is computed from an element of
  /// a tensor is computed again here, so that the host need not wait for the
  /// GPU.
  Value import(Value scalar);
  Value lookUp(tensor::ExtractOp op, ValueRange indices);
  /// If `operand` is a `gemm.by_group` over the kernel's own groups, such as a
  /// bias per expert, reads the current expert's element. Otherwise returns
  /// null.
  Value readOwnExpert(const Indexed &operand);
  /// Builds an op that may fault, such as a load or a division, under a test
  /// that the element lies inside the result. Elements outside the result yield
  /// 0.
  ValueRange buildGuarded(TypeRange types, function_ref<Operation *()> build);
  void addOperand(bool isInput, Value window, AffineMap map);

  linalg::GenericOp op;
  Frame &frame;
  int m, n;
  /// The operands that enclosing calls of `compute` have yet to read. They
  /// count towards the limit on operands.
  unsigned pending = 0;
  KernelBuilder body;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_EPILOGUEBUILDER_H
