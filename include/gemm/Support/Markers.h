//===- Markers.h - What NVVM has no op for ----------------------*- C++ -*-===//
//
// NVVM has no op for a few instructions, so the NVVM level represents them with
// the markers below. The simulator interprets the markers, and
// --gemm-lower-to-assembly turns them into inline assembly.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_SUPPORT_MARKERS_H
#define GEMM_SUPPORT_MARKERS_H

#include "llvm/ADT/StringRef.h"

namespace mlir::gemm {

/// A call to this function takes the four registers that hold A. Its result
/// replaces A's descriptor in an `nvvm.wgmma.mma_async`.
constexpr llvm::StringLiteral kRegistersMarker = "__gemm_wgmma_registers";

/// An fp8 `mma.sync` is a call of LLVM's intrinsic. Its name goes on from this
/// with the types of A and B, and then ".f32".
constexpr llvm::StringLiteral kFloat8MmaPrefix =
    "llvm.nvvm.mma.m16n8k32.row.col.f32.";

/// On an `nvvm.cp.async.shared.global`: its L2 policy, as an i64.
constexpr llvm::StringLiteral kPolicyMarker = "gemm.policy";

/// The names of libdevice's functions start with this.
constexpr llvm::StringLiteral kLibdevicePrefix = "__nv_";

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_MARKERS_H
