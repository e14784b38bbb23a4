//===- RotationWriter.h - Rotations as one flat op --------------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_FUSION_ROTATIONWRITER_H
#define GEMM_LIB_TRANSFORMS_FUSION_ROTATIONWRITER_H

#include "Rotation.h"

namespace mlir::gemm {

/// A rotation of a view of a flat tensor.
struct RotatedView {
  /// The reshapes, transposes and slices that lead to the rotation's input.
  SmallVector<Operation *> path;
  Rotation rotation;
};

/// Applies the rotations of `views`, which do not overlap, to `flat` itself
/// with one `linalg.generic`. Each view then stands for its rotation's result.
/// `like` has the shape of `flat`. Fails, and changes nothing, if the rotations
/// need a value that depends on `flat`.
LogicalResult writeRotations(RewriterBase &rewriter, Value flat, Value like,
                             ArrayRef<RotatedView> views, Pairing pairing);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_FUSION_ROTATIONWRITER_H
