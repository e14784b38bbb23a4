//===- EpilogueLatency.h - Hides what an epilogue waits for -----*- C++ -*-===//
//
// An SM runs few warps of an epilogue, so little else hides their stalls. ptxas
// cannot help, because it moves nothing across the fences and branches between
// the pieces of a staged epilogue.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_CONVERSION_RINGTONVGPU_EPILOGUELATENCY_H
#define GEMM_LIB_CONVERSION_RINGTONVGPU_EPILOGUELATENCY_H

#include "gemm/Parts/Epilogue.h"

namespace mlir::gemm {

/// An epilogue whose per-thread code has been built right after it.
struct LoweredPiece {
  EpilogueOp epilogue;
  EpilogueAccesses accesses;
  /// The accumulator registers that are free once the piece has run.
  int64_t registers = 0;
};

/// Moves the loads of `pieces`, which read `sums`, as early as spare registers
/// allow: before the K loop, under its last MMA, or into an earlier piece.
/// Vectors that no register can hold during the K loop are prefetched instead.
void hoistLoads(ArrayRef<LoweredPiece> pieces, AccumulatorType sums);

/// Moves the stores of `piece` to its staging tiles, and the wait for those
/// tiles, behind its arithmetic. The arithmetic then runs while TMA still reads
/// an earlier piece.
void sinkStores(const LoweredPiece &piece);

} // namespace mlir::gemm

#endif // GEMM_LIB_CONVERSION_RINGTONVGPU_EPILOGUELATENCY_H
