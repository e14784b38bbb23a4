//===- Accumulation.h - Reductions within and across threads ----*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_ACCUMULATION_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_ACCUMULATION_H

#include "FusibleOps.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace mlir::gemm {

/// The type in which `combiner` accumulates. That is f32 for sums and products
/// of narrower floats, and otherwise the result's own type.
Type getAccumulatorType(const Combiner &combiner);

/// The value that changes no accumulator of `combiner`.
Value buildNeutralElement(KernelBuilder &b, const Combiner &combiner);

/// Applies `combiner` to two scalars or two vectors of one type.
Value combine(KernelBuilder &b, const Combiner &combiner, Value x, Value y);

/// The scalar `value` of another lane of the warp, as `gpu.shuffle` finds it
/// from `offset` and `mode`. The value may have any width.
Value shuffle(KernelBuilder &b, Value value, int32_t offset,
              gpu::ShuffleMode mode);

/// The threads that share a row, within a block of `blockThreads`.
struct RowTeam {
  int64_t threads, blockThreads;
  /// Whether the team's threads are neighbours. Otherwise neighbouring threads
  /// belong to neighbouring teams.
  bool isContiguous;
};

/// Combines the values that the threads of `team` hold for each of `combiners`,
/// in a fixed order, and gives every thread the totals. The whole block must
/// run this code.
SmallVector<Value> combineAcrossTeam(KernelBuilder &b, RowTeam team,
                                     ArrayRef<Combiner> combiners,
                                     ArrayRef<Value> values);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_ACCUMULATION_H
