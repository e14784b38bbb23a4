//===- InitAll.h - gemm-opt inside another compiler -------------*- C++ -*-===//
//
// This header is the whole of the stable C++ interface.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_INITALL_H
#define GEMM_INITALL_H

#include <string>

namespace mlir {
class DialectRegistry;
class OpPassManager;

namespace gemm {

/// Adds the dialect, the transform ops and their dependencies to `registry`,
/// and registers the passes and the pipelines. It may be called many times.
void registerAll(DialectRegistry &registry);

struct PipelineOptions {
  /// Empty for the chip that the module names, or else for sm_90a.
  std::string chip;
  /// The path of a schedule. Empty for the module's own, or else the default.
  std::string schedule;
};

/// Add `--gemm-to-nvgpu` and `--gemm-to-nvvm` to a pass manager on modules.
void buildToNVGPUPipeline(OpPassManager &pm,
                          const PipelineOptions &options = {});
void buildToNVVMPipeline(OpPassManager &pm,
                         const PipelineOptions &options = {});

} // namespace gemm
} // namespace mlir

#endif // GEMM_INITALL_H
