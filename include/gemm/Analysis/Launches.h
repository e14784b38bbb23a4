//===- Launches.h - The launches of a program, for the report ---*- C++ -*-===//

#ifndef GEMM_ANALYSIS_LAUNCHES_H
#define GEMM_ANALYSIS_LAUNCHES_H

#include "llvm/ADT/StringRef.h"

namespace mlir::gemm {

/// On a memory-bound kernel whose sizes are static: the bytes that it moves.
constexpr llvm::StringLiteral kTrafficAttrName = "gemm.traffic";

/// On the module of the kernels: an array with an entry for each launch, in
/// program order. An entry is an array of the host function's name, the
/// kernel's name, the launch's line and its `LaunchCount`.
constexpr llvm::StringLiteral kLaunchesAttrName = "gemm.launches";

/// How often a launch happens in one call.
enum class LaunchCount { Once, IfChosen, InLoop };

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_LAUNCHES_H
