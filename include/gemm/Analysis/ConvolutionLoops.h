//===- ConvolutionLoops.h - Recognises a convolution ------------*- C++ -*-===//

#ifndef GEMM_ANALYSIS_CONVOLUTIONLOOPS_H
#define GEMM_ANALYSIS_CONVOLUTIONLOOPS_H

#include "gemm/Analysis/Contraction.h"

namespace mlir::gemm {

/// The loops of a convolution, by their roles. Upstream's
/// `inferConvolutionDims` is not used because it sorts each role's loops by
/// number. That loses which filter loop (tap) pairs with which output loop, and
/// the order of the image's dimensions, and `gemm.patches` needs both.
struct ConvolutionLoops {
  static std::optional<ConvolutionLoops> match(linalg::LinalgOp op);

  /// The result's loops, in the order that the contraction uses before the
  /// output pixels are flattened into one dimension.
  SmallVector<int> getResultLoops() const {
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
