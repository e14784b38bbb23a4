//===- Simulator.h - A GPU on the CPU ---------------------------*- C++ -*-===//

#ifndef GEMM_SIMULATOR_SIMULATOR_H
#define GEMM_SIMULATOR_SIMULATOR_H

#include "mlir/IR/BuiltinOps.h"

namespace mlir::gemm::sim {

struct Options {
  /// Decides the order of threads and of asynchronous completions.
  uint64_t seed = 0;
  /// How many blocks run at once. One cluster always fits.
  int residentBlocks = 8;
  /// Where a long run says how far it is, if anywhere.
  raw_ostream *progress = nullptr;
};

/// Stands in for the CUDA driver, behind the runtime's table, while it lives.
/// There can be one at a time. A kernel runs as it is launched; a fault is
/// reported as an error at the op that caused it, and fails the launch.
class Simulator {
public:
  /// `kernels` holds kernels at the NVVM level, and is consumed. Null if one of
  /// them has an op that is not modelled.
  static std::unique_ptr<Simulator> create(OwningOpRef<ModuleOp> kernels,
                                           const Options &options);
  virtual ~Simulator() = default;
};

} // namespace mlir::gemm::sim

#endif // GEMM_SIMULATOR_SIMULATOR_H
