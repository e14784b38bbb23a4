//===- Check.h - Judging what a call wrote ----------------------*- C++ -*-===//

#ifndef GEMM_REFERENCE_CHECK_H
#define GEMM_REFERENCE_CHECK_H

#include "gemm/Compiler/Compiler.h"
#include "gemm/Conversion/EntryPoint.h"
#include "gemm/Execution/Array.h"

namespace mlir::gemm {

/// The places of the arguments and results that `entry` writes.
SmallVector<size_t> getWritten(const EntryPoint &entry);

/// How far two right results of `entry` may differ, as `compare` takes it.
double estimateNoise(ModuleOp source, const EntryPoint &entry,
                     bool hasSmallIntegers, bool tf32);

/// Reports a write to the bytes around an array.
LogicalResult checkGuards(const EntryPoint &entry, ArrayRef<Array> arrays);

/// Compares `results` with what the reference makes of `inputs`, and prints the
/// outcome. Lowers `source`.
LogicalResult checkResults(ModuleOp source, const CompileOptions &options,
                           const EntryPoint &entry, std::vector<Array> inputs,
                           ArrayRef<Array> results, double noise);

} // namespace mlir::gemm

#endif // GEMM_REFERENCE_CHECK_H
