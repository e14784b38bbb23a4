//===- Simulator.h - A GPU on the CPU ---------------------------*- C++ -*-===//

#ifndef GEMM_SIMULATOR_SIMULATOR_H
#define GEMM_SIMULATOR_SIMULATOR_H

#include "mlir/IR/BuiltinOps.h"

#include <mutex>

namespace mlir::gemm::sim {

struct Options {
  /// Decides the order of threads and of asynchronous completions.
  uint64_t seed = 0;
  /// How many blocks run at once. One cluster always fits.
  int residentBlocks = 8;
  /// Where a long run says how far it is, if anywhere.
  raw_ostream *progress = nullptr;
};

/// Stands in for the CUDA driver. A kernel runs as it is launched; a fault is
/// reported as an error at the op that caused it, and fails the launch.
class Simulator {
public:
  /// `kernels` holds kernels at the NVVM level, and is consumed. Null if one of
  /// them has an op that is not modelled.
  static std::unique_ptr<Simulator> create(OwningOpRef<ModuleOp> kernels,
                                           const Options &options);
  virtual ~Simulator() = default;

  /// Puts a simulator behind the runtime's table for this thread, while it
  /// lives. Other threads that simulate wait their turn.
  class Use {
  public:
    explicit Use(Simulator &simulator);
    ~Use();

  private:
    std::lock_guard<std::recursive_mutex> lock;
    Simulator *previous;
  };
};

} // namespace mlir::gemm::sim

#endif // GEMM_SIMULATOR_SIMULATOR_H
