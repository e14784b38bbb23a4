//===- PartialSums.h - Sums that several blocks share -----------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SCHEDULERS_PARTIALSUMS_H
#define GEMM_LIB_PARTS_SCHEDULERS_PARTIALSUMS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// The finished accumulator of a tile, as quads. A quad is four consecutive
/// elements of a thread's fragment, which is one 16-byte access. The quads of a
/// team's threads lie side by side, so that their accesses are coalesced.
class PartialSums {
public:
  /// `epilogue` must read nothing but views of one accumulator, and windows.
  static std::optional<PartialSums> match(EpilogueOp epilogue);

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

  EpilogueOp epilogue;

private:
  PartialSums(EpilogueOp epilogue, AccumulatorViewOp view)
      : epilogue(epilogue), sums(view.getAcc()), type(view.getAcc().getType()),
        width(view.getType().getDimSize(1)) {}

  /// The columns of a slab in which each thread has one quad.
  int64_t getQuadColumns() const {
    return 4 * kWarpThreads / type.getLayout().warpRows;
  }

  Value sums;
  AccumulatorType type;
  int64_t width;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SCHEDULERS_PARTIALSUMS_H
