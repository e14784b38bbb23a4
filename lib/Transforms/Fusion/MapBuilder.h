//===- MapBuilder.h - The body of a gemm.map, from tensor ops ---*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_MAPBUILDER_H
#define GEMM_LIB_TRANSFORMS_FUSION_MAPBUILDER_H

#include "Transforms/MemoryBound/FusibleOps.h"
#include "Transforms/Tile/Frame.h"

namespace mlir::gemm {

/// Builds the scalar code for one element of an operand, by recursion through
/// the ops that produce it. In an index, affine dimension `i` is loop `i` of
/// the frame. The last loop is k, and the one before it runs over the rows.
class MapBuilder {
public:
  /// `window` is the operand's tile. With `reduces`, the ops may reduce along
  /// k.
  MapBuilder(WindowOp window, Frame frame, bool reduces);

  /// Builds the op before the window, or returns null if some producer cannot
  /// be fused. Unused views may then be left before the kernel.
  MapOp build(Value tensor, ArrayRef<AffineExpr> at,
              function_ref<bool(ArrayRef<Operation *>)> accept);

private:
  /// The body of the map or of a reduction, and the buffers that give its
  /// arguments.
  struct Scope {
    std::unique_ptr<Block> block = std::make_unique<Block>();
    SmallVector<Indexed> inputs;
    DenseMap<std::pair<Value, AffineMap>, Value> known;
  };

  KernelBuilder buildIn(Scope &scope) {
    KernelBuilder b(window);
    b.setInsertionPointToEnd(scope.block.get());
    return b;
  }
  Value get(Scope &scope, Value tensor, ArrayRef<AffineExpr> at);
  Value compute(Scope &scope, Value tensor, ArrayRef<AffineExpr> at);
  Value getScalar(Scope &scope, linalg::LinalgOp op, ArrayRef<AffineExpr> loops,
                  Value scalar, IRMapping &values);
  Value reduce(linalg::LinalgOp op, unsigned result, ArrayRef<AffineExpr> at);
  std::optional<Indexed> buildView(Value tensor, ArrayRef<AffineExpr> at);
  Value read(Scope &scope, Value tensor, ArrayRef<AffineExpr> at);
  Value getPosition(int loop);
  Value buildRow(const Indexed &view);

  WindowOp window;
  Frame frame;
  bool reduces;
  int k;
  int64_t depth;
  KernelBuilder host;
  Symbols symbols;
  Scope map;
  BlockArgument row;
  SetVector<Operation *> fused;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_MAPBUILDER_H
