//===- Parts.h - Loaders, atoms, sources and schedulers ---------*- C++ -*-===//
//
// Outside lib/Parts, code never tests which part it has. It asks the part,
// through the interfaces of gemm/IR/Interfaces.td.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_PARTS_PARTS_H
#define GEMM_PARTS_PARTS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Attaches every part's interface to its attribute or op, when the `gemm`
/// dialect is loaded.
void registerParts(DialectRegistry &registry);

/// The loaders of ordinary buffers on any chip, the fastest first.
SmallVector<Loader, 2> getDenseLoaders(MLIRContext *context);

/// The fastest of those that the chip of `op` has.
Loader getDefaultLoader(Operation *op);

/// The loader in which every thread computes its own addresses. It serves the
/// buffers that no faster loader can address.
Loader getThreadLoader(MLIRContext *context);

/// The simplest scheduler that can run `kernel`.
Scheduler getPlainScheduler(KernelOp kernel);

/// Builds one arrival from each warp of the team on `barrier`, in each of its
/// blocks. With `syncsWarp`, the lanes first wait for each other.
void buildWarpArrivals(KernelBuilder &b, const SlotBarrier &barrier,
                       bool syncsWarp);

} // namespace mlir::gemm

#endif // GEMM_PARTS_PARTS_H
