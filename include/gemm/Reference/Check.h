//===- Check.h - Judging what a call wrote ----------------------*- C++ -*-===//

#ifndef GEMM_REFERENCE_CHECK_H
#define GEMM_REFERENCE_CHECK_H

#include "gemm/Compiler/Compiler.h"
#include "gemm/Conversion/EntryPoint.h"
#include "gemm/Execution/Array.h"

namespace mlir::gemm {

/// The positions of the arguments and results that `entry` writes.
SmallVector<size_t> getWritten(const EntryPoint &entry);

/// The relative error by which two correct results of `entry` may differ, for
/// the `noise` parameter of `compare`.
double estimateNoise(ModuleOp source, const EntryPoint &entry,
                     bool hasSmallIntegers, bool tf32);

/// Reports an error if the guard bytes around any array were overwritten.
LogicalResult checkGuards(const EntryPoint &entry, ArrayRef<Array> arrays);

/// Runs the CPU reference on `inputs`, compares its results with `results`, and
/// prints the outcome. `source` is lowered in place.
LogicalResult checkResults(ModuleOp source, const CompileOptions &options,
                           const EntryPoint &entry, std::vector<Array> inputs,
                           ArrayRef<Array> results, double noise);

} // namespace mlir::gemm

#endif // GEMM_REFERENCE_CHECK_H
