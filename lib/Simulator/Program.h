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
  /// The required block size and the registers per thread, from the kernel's
  /// `reqntid` and `maxnreg` attributes. Each is 0 if its attribute is absent.
  int threads = 0, registers = 0;
  /// The dynamic shared memory that a launch may ask for.
  unsigned sharedLimit = 48 << 10;
  bool allowsLargeClusters = false;
};

struct Program {
  /// Replaces each GPU instruction in `kernels` with a call to its handler, and
  /// JIT-compiles the result for the host.
  LogicalResult compile(ModuleOp kernels);

  std::deque<Instruction> instructions;
  std::unique_ptr<Jit> jit;
  llvm::StringMap<Kernel> kernels;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_PROGRAM_H
