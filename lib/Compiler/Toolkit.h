//===- Toolkit.h - Finding ptxas and libdevice ------------------*- C++ -*-===//

#ifndef GEMM_LIB_COMPILER_TOOLKIT_H
#define GEMM_LIB_COMPILER_TOOLKIT_H

#include "gemm/Compiler/Compiler.h"
#include "gemm/Target/Chip.h"

namespace mlir::gemm {

struct Ptxas {
  std::string path;
  /// Its CUDA release as 1000 * major + 10 * minor, or 0 if it does not say.
  int version;
};

/// Finds ptxas, preferring a release whose cubins the installed driver can
/// load.
FailureOr<Ptxas> findPtxas(MLIRContext *context, const Chip &chip,
                           const Toolkit &toolkit);

/// Returns the path of libdevice. If it is missing, reports an error at `user`,
/// the op that needs it.
FailureOr<std::string> findLibdevice(Location user, const Toolkit &toolkit);

} // namespace mlir::gemm

#endif // GEMM_LIB_COMPILER_TOOLKIT_H
