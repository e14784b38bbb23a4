//===- PartialSums.h - Exchanging accumulators for split-K ------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_SCHEDULERS_PARTIALSUMS_H
#define GEMM_LIB_PARTS_SCHEDULERS_PARTIALSUMS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Views a tile's accumulator after the K loop as numbered quads, for exchange
/// through memory. A quad is four consecutive elements of a thread's fragment,
/// which is one 16-byte access. The quads of neighbouring threads are adjacent,
/// so that their accesses are coalesced.
class PartialSums {
public:
  /// Succeeds if all operands of `epilogue` are windows or views of one
  /// accumulator.
  static std::optional<PartialSums> match(EpilogueOp epilogue);

  VectorType getQuadType() const {
    return VectorType::get(4, type.getElementType());
  }
  int64_t countQuads() const { return type.getRows() * type.getColumns() / 4; }
  /// The quads of the result. A gate has half of `countQuads()`, because its
  /// epilogue combines two accumulator quads into one.
  int64_t countResultQuads() const { return height * width / 4; }

  /// Calls `store` on each quad of this thread, with its number.
  void buildStores(KernelBuilder &b, function_ref<void(Value, Int)> store);

  /// Runs the epilogue on one result quad, in any thread. `load` returns the
  /// sum over all parts of K for a quad number. `place` rebuilds, at the
  /// insertion point, a value that the epilogue uses from the tile loop.
  void buildFinish(KernelBuilder &b, Int quad, function_ref<Value(Int)> load,
                   function_ref<Value(Value)> place);

  EpilogueOp epilogue;

private:
  PartialSums(EpilogueOp epilogue, AccumulatorViewOp view)
      : epilogue(epilogue), sums(view.getAcc()), type(view.getAcc().getType()),
        height(view.getType().getDimSize(0)),
        width(view.getType().getDimSize(1)) {}

  /// The number of accumulator columns across which each thread holds one quad.
  int64_t getQuadColumns() const {
    return 4 * kWarpThreads / type.getLayout().warpRows;
  }

  Value sums;
  AccumulatorType type;
  /// The size of the views that the epilogue reads.
  int64_t height, width;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_SCHEDULERS_PARTIALSUMS_H
