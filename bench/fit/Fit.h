//===- Fit.h - Fitting the cost model to measured kernels -------*- C++ -*-===//

#ifndef GEMM_BENCH_FIT_FIT_H
#define GEMM_BENCH_FIT_FIT_H

#include "Samples.h"
#include "gemm/Schedules/CostParameters.h"

namespace mlir::gemm {

/// The measured kernels of one problem.
using Problem = std::vector<Sample>;

/// How well a table of parameters serves some problems. All are fractions.
struct Quality {
  /// The error of a kernel's time, relative to the other kernels of its
  /// problem.
  double rankingError = 0;
  /// The time that the model's pick loses to the fastest measured kernel.
  double meanLoss = 0, worstLoss = 0;
};

Quality assess(ArrayRef<Problem> problems, const Chip &chip,
               const CostParameters &parameters);

/// The parameters near `start` that serve `problems` best. Those that no sample
/// depends on keep their values.
CostParameters fit(ArrayRef<Problem> problems, const Chip &chip,
                   const CostParameters &start);

} // namespace mlir::gemm

#endif // GEMM_BENCH_FIT_FIT_H
