//===- PartialSums.h - Sums that several blocks share -----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_PARTIALSUMS_H
#define GEMM_LIB_TRANSFORMS_PARTIALSUMS_H

#include "Utils.h"

namespace mlir::gemm {

/// The finished accumulator of a tile, as quads: the four sums that a thread
/// has in 8 columns of a slab. A team's quads lie side by side, so they move at
/// full width.
class PartialSums {
public:
  /// `epilogue` must read nothing but views of one accumulator, and windows.
  static std::optional<PartialSums> match(linalg::GenericOp epilogue);

  VectorType getQuadType() const {
    return VectorType::get(4, type.getElementType());
  }
  int64_t countQuads() const { return type.getRows() * type.getColumns() / 4; }
  /// Fewer than that for a gate, whose epilogue reads two quads at a time.
  int64_t countResultQuads() const { return type.getRows() * width / 4; }

  /// Calls `store` on each quad of this thread, with its number.
  void buildStores(KernelBuilder &b, function_ref<void(Value, Int)> store);

  /// Runs the epilogue on one result quad, in any thread. `load` gives the
  /// total of a quad, and `place` what a value of the tile's loop is here.
  void buildFinish(KernelBuilder &b, Int quad, function_ref<Value(Int)> load,
                   function_ref<Value(Value)> place);

  linalg::GenericOp epilogue;

private:
  PartialSums(linalg::GenericOp epilogue, AccumulatorViewOp view)
      : epilogue(epilogue), sums(view.getAcc()), type(view.getAcc().getType()),
        width(view.getType().getDimSize(1)) {}

  Value sums;
  AccumulatorType type;
  int64_t width;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_PARTIALSUMS_H
