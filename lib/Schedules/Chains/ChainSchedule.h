//===- ChainSchedule.h - The default schedule of chains ---------*- C++ -*-===//

#ifndef GEMM_LIB_SCHEDULES_CHAINS_CHAINSCHEDULE_H
#define GEMM_LIB_SCHEDULES_CHAINS_CHAINSCHEDULE_H

#include "mlir/Dialect/Transform/IR/TransformOps.h"

namespace mlir::gemm {

/// Decides which chains of a payload are fused, and writes their steps.
class ChainSchedule {
public:
  /// Builds a sequence for each fused chain at `b`, and fuses the same chains
  /// in `rehearsal`, a clone of `payload`. Notes the reason for each decision
  /// on the second contraction in `payload`, for the kernel report.
  ChainSchedule(ImplicitLocOpBuilder &b, ModuleOp payload, ModuleOp rehearsal);

  /// Builds the ops that apply those sequences to the chains under `root`.
  void include(ImplicitLocOpBuilder &b, Value root) const;

private:
  /// One for each result of `match_chains`; null if that chain is not fused.
  SmallVector<transform::NamedSequenceOp> sequences;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_SCHEDULES_CHAINS_CHAINSCHEDULE_H
