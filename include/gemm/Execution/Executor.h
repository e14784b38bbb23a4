//===- Executor.h - Calling compiled code on a device -----------*- C++ -*-===//

#ifndef GEMM_EXECUTION_EXECUTOR_H
#define GEMM_EXECUTION_EXECUTOR_H

#include "gemm/Compiler/Compiler.h"
#include "gemm/Execution/Array.h"
#include "gemm/Runtime/Driver.h"
#include "gemm/Simulator/Simulator.h"
#include "gemm/Support/Jit.h"

namespace mlir::gemm {

struct Device {
  /// The simulator's options, or empty to run on the real GPU.
  std::optional<sim::Options> simulated;
  /// The CUDA files with which the kernels are compiled to PTX.
  Toolkit toolkit = {};
  /// Whether the simulator runs the final PTX in place of the NVVM level.
  bool simulatesPtx = false;
};

/// The entry point of `module` that is called `name`. If `name` is empty,
/// returns the only entry point, or else `@main`.
FailureOr<EntryPoint> chooseEntry(ModuleOp module, StringRef name);

/// Runs a function's compiled host code and kernels, on the GPU or the
/// simulator. Only one executor may exist at a time.
class Executor {
public:
  /// `module` is at the NVVM level. Null on an error.
  static std::unique_ptr<Executor>
  create(ModuleOp module, const EntryPoint &entry, const Device &device);
  ~Executor();

  /// Calls the function `count` times. The last call starts from the values in
  /// `arrays`, and its results are copied back to `arrays`.
  LogicalResult run(MutableArrayRef<Array> arrays, int64_t count);

  /// The median seconds of a call, on inputs that are not in the L2 cache.
  FailureOr<double> time(MutableArrayRef<Array> arrays);

private:
  /// The device's copy of each array.
  using Buffers = SmallVector<CUdeviceptr>;

  explicit Executor(const EntryPoint &entry) : entry(entry) {}
  LogicalResult loadKernels(ModuleOp module, const Device &device);
  LogicalResult check(CUresult result, const char *action);
  LogicalResult upload(ArrayRef<Array> arrays, Buffers &buffers);
  LogicalResult call(MutableArrayRef<Array> arrays, const Buffers &buffers);
  FailureOr<double> timeGraph(MutableArrayRef<Array> arrays, int64_t calls,
                              int repeats);

  const EntryPoint &entry;
  std::unique_ptr<sim::Simulator> simulator;
  std::optional<sim::Simulator::Use> use;
  std::string image = "simulated";
  const GemmrtDriver *driver = nullptr;
  CUstream stream = nullptr;
  std::unique_ptr<Jit> jit;
  Jit::Function function = nullptr;
  std::vector<Buffers> copies;
};

} // namespace mlir::gemm

#endif // GEMM_EXECUTION_EXECUTOR_H
