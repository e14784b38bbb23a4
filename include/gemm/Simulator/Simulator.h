//===- Simulator.h - A GPU on the CPU ---------------------------*- C++ -*-===//

#ifndef GEMM_SIMULATOR_SIMULATOR_H
#define GEMM_SIMULATOR_SIMULATOR_H

#include "mlir/IR/BuiltinOps.h"

#include <mutex>

namespace mlir::gemm::sim {

struct Options {
  /// Decides the order of threads and of asynchronous completions.
  uint64_t seed = 0;
  /// How many blocks run at once. At least one whole cluster always runs.
  int residentBlocks = 8;
  /// The stream to which a long run prints its progress, or null.
  raw_ostream *progress = nullptr;
  /// Whether to check the rules that kernels of CUTLASS and Triton break, and
  /// that hardware evidently does not need. docs/simulator.md lists them.
  bool isStrict = true;
};

/// Stands in for the CUDA driver. A kernel runs as it is launched; a fault is
/// reported as an error at the op that caused it, and fails the launch.
class Simulator {
public:
  /// `kernels` holds kernels at the NVVM level, and is consumed. Returns null
  /// if a kernel has an op that the simulator does not model. The device
  /// reports the compute capability `architecture`, which is 10 * major +
  /// minor.
  static std::unique_ptr<Simulator> create(OwningOpRef<ModuleOp> kernels,
                                           int architecture,
                                           const Options &options);
  virtual ~Simulator() = default;

  /// While a `Use` lives, this thread's driver calls go to `simulator`. Other
  /// threads that create a `Use` block until this one is destroyed.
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
