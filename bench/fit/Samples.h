//===- Samples.h - Measured kernels, as rows of CSV -------------*- C++ -*-===//

#ifndef GEMM_BENCH_FIT_SAMPLES_H
#define GEMM_BENCH_FIT_SAMPLES_H

#include "gemm/Schedules/KernelShape.h"

namespace mlir::gemm {

/// One kernel on one problem.
struct Sample {
  Sizes<Count> sizes{1, 1, 1, 1};
  KernelShape shape = {};
  double microseconds = 0;
};

/// The first line of a file of samples.
std::string getSampleHeader();

/// The row of `sample`, up to but without the comma before its time.
std::string printSample(Sample sample);

/// Reads a file of samples. Each element of the result holds the neighbouring
/// rows that have the same problem.
FailureOr<std::vector<std::vector<Sample>>> readSamples(StringRef path,
                                                        MLIRContext *context);

} // namespace mlir::gemm

#endif // GEMM_BENCH_FIT_SAMPLES_H
