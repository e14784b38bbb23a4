//===- PackScales.h - Block scales in the MMA's layout ----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_TILE_PACKSCALES_H
#define GEMM_LIB_TRANSFORMS_TILE_PACKSCALES_H

#include "gemm/IR/ScaleLayout.h"

namespace mlir::gemm {

/// The scales that the MMA applies to one operand of a tile's matmul.
class OperandScales {
public:
  /// Those of the first and the second operand of `matmul`, or none.
  static SmallVector<OperandScales, 2> find(linalg::MatmulOp matmul);

  MemRefType getTileType() const;

  /// Builds a kernel that packs the scales, ahead of the kernel that `b` builds
  /// in. Returns the window of one K step onto the packed scales, and erases
  /// the `gemm.step_scale` ops.
  Value pack(KernelBuilder &b);

private:
  Value buildPiece(KernelBuilder &b, ArrayRef<Value> batch, Int tile, Int row,
                   Int step, Int scale);

  /// One op, or one for each product of a gate.
  SmallVector<StepScaleOp, 2> parts;
  /// The operand's rows in a tile, and the scales of each row in a step.
  int64_t rows = 0, scales = 0;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_TILE_PACKSCALES_H
