//===- Program.h - Kernels compiled for the CPU -----------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_PROGRAM_H
#define GEMM_LIB_SIMULATOR_PROGRAM_H

#include "Instructions.h"
#include "gemm/Support/Jit.h"

namespace mlir::gemm::sim {

struct Instruction {
  Site site;
  Handler handler;
};

struct Kernel {
  Jit::Function function = nullptr;
  /// What the kernel's attributes demand, or 0 where they are silent.
  int threads = 0, registers = 0;
  /// The dynamic shared memory that a launch may ask for.
  unsigned sharedLimit = 48 << 10;
  bool allowsLargeClusters = false;
};

struct Program {
  /// Turns each hardware op of `kernels` into a call to its model, and compiles
  /// the rest as it is.
  LogicalResult compile(ModuleOp kernels);

  std::deque<Instruction> instructions;
  std::unique_ptr<Jit> jit;
  llvm::StringMap<Kernel> kernels;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_PROGRAM_H
