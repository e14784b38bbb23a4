//===- Epilogue.h - One thread's share of an epilogue -----------*- C++ -*-===//
//
// This is the only code that lowers the body of an epilogue. It serves both the
// threads that hold a complete accumulator and the threads that add up the
// partial sums of a split K.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_PARTS_EPILOGUE_H
#define GEMM_PARTS_EPILOGUE_H

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::gemm {

/// A block of a tile that is lowered as a unit: one warp's rows, and `width`
/// columns. `lane` selects one thread's elements of the block.
struct EpilogueBlock {
  FragmentLayout layout;
  Int lane;
  /// The block's first row and column in the tile.
  Int row, column;
  /// The block's columns: a multiple of `layout.getBlockColumns()`, and at most
  /// `kMaxWidth`.
  int64_t width;

  /// One stmatrix stores this many columns.
  static constexpr int64_t kMaxWidth = 16;
};

/// Returns this lane's accumulator elements in the block, for one input of the
/// epilogue.
using AccumulatorReader = function_ref<Value(AccumulatorViewOp, VectorType)>;

/// Builds the loads, the arithmetic and the stores of `epilogue` for one lane's
/// elements of `block`. For code that is built in another kernel, `outside`
/// maps the epilogue's windows and scalars to that kernel's. Returns the loads
/// that read matrices, which the caller may move earlier.
SmallVector<vector::LoadOp> buildEpilogue(KernelBuilder &b, EpilogueOp epilogue,
                                          const EpilogueBlock &block,
                                          AccumulatorReader readSums,
                                          const IRMapping &outside = {});

} // namespace mlir::gemm

#endif // GEMM_PARTS_EPILOGUE_H
