//===- Markers.h - What NVVM has no op for ----------------------*- C++ -*-===//
//
// The NVVM level marks these instructions. The simulator reads the marks, and
// the last conversion turns them into inline assembly.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_SUPPORT_MARKERS_H
#define GEMM_SUPPORT_MARKERS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::gemm {

/// A call to this function takes the four registers of A, and stands for its
/// descriptor in an `nvvm.wgmma.mma_async`.
constexpr llvm::StringLiteral kRegistersMarker = "__gemm_wgmma_registers";

/// On an `nvvm.cp.async.shared.global`: its L2 policy, as an i64.
constexpr llvm::StringLiteral kPolicyMarker = "gemm.policy";

/// The names of libdevice's functions start with this.
constexpr llvm::StringLiteral kLibdevicePrefix = "__nv_";

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_MARKERS_H
