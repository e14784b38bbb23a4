//===- ConvolutionLoops.h - Recognises a convolution ------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_CONVOLUTIONLOOPS_H
#define GEMM_ANALYSIS_CONVOLUTIONLOOPS_H

#include "gemm/Analysis/Contraction.h"

namespace mlir::gemm {

/// The loops of a convolution, by their roles. Upstream's
/// `inferConvolutionDims` sorts each role's loops by number. That loses which
/// tap goes with which output dimension, and the order of the image's
/// dimensions, and `gemm.patches` needs both.
struct ConvolutionLoops {
  static std::optional<ConvolutionLoops> match(linalg::LinalgOp op);

  /// Those of the result, as the contraction has them before its pixels are
  /// flattened.
  SmallVector<int> ofResult() const {
    SmallVector<int> all{batch};
    all.append(outputs);
    all.append(groups);
    all.push_back(feature);
    return all;
  }

  int batch = kNoLoop, channel = kNoLoop, feature = kNoLoop;
  SmallVector<int> groups, outputs, taps;
  SmallVector<int64_t> strides, dilations;
  /// The image's dimensions, in the order of `gemm.patches`.
  SmallVector<int64_t> order;
};

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_CONVOLUTIONLOOPS_H
