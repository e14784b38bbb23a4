//===- Tuner.h - The search for the fastest schedule ------------*- C++ -*-===//

#ifndef GEMM_TOOLS_GEMM_RUN_TUNER_H
#define GEMM_TOOLS_GEMM_RUN_TUNER_H

#include "Executor.h"
#include "gemm/Compiler/Compiler.h"
#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::gemm {

/// The size of each loop of `op`, where its types tell, or the `arrays` that
/// its function is called with.
SmallVector<int64_t> getLoopSizes(linalg::LinalgOp op, ArrayRef<Array> arrays);

struct TuningProblem {
  /// The program as it was read. It stays so.
  ModuleOp source;
  CompileOptions options;
  const EntryPoint &entry;
  Device device;
  /// The arguments, before and after a call under the default schedule.
  ArrayRef<Array> inputs, expected;
  /// As `compare` takes it.
  double noise;
};

/// Tries the cost model's candidates, best first and for each contraction in
/// turn, until `seconds` have passed. Returns the fastest schedule's text. A
/// wrong result is an error. The simulator only checks, so there the default
/// wins.
FailureOr<std::string> tune(const TuningProblem &problem, double seconds);

} // namespace mlir::gemm

#endif // GEMM_TOOLS_GEMM_RUN_TUNER_H
