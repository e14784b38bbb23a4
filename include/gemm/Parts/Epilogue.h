//===- Epilogue.h - One thread's share of an epilogue -----------*- C++ -*-===//
//
// This is the only code that interprets an epilogue. It serves the threads that
// hold a whole accumulator, and those that finish the partial sums of a split
// K.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_PARTS_EPILOGUE_H
#define GEMM_PARTS_EPILOGUE_H

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::gemm {

/// Some columns of one warp's rows of a tile, as one lane holds them.
struct EpilogueBlock {
  FragmentLayout layout;
  Int lane;
  /// The block's first row and column in the tile.
  Int row, column;
  /// At most `kMaxWidth` columns, in whole blocks of the layout.
  int64_t width;

  /// One stmatrix stores this many columns.
  static constexpr int64_t kMaxWidth = 16;
};

/// Gives this lane's sums in the block, for one input of the epilogue.
using SumReader = function_ref<Value(AccumulatorViewOp, VectorType)>;

/// Builds the loads, the arithmetic and the stores of `epilogue` for one lane's
/// elements of `block`. `outside` replaces the windows and scalars that the
/// epilogue uses, for code that is built in another kernel. Returns the loads
/// that read matrices, which the caller may move to an earlier place.
SmallVector<vector::LoadOp> buildEpilogue(KernelBuilder &b, EpilogueOp epilogue,
                                          const EpilogueBlock &block,
                                          SumReader readSums,
                                          const IRMapping &outside = {});

} // namespace mlir::gemm

#endif // GEMM_PARTS_EPILOGUE_H
