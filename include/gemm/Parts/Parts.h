//===- Parts.h - Loaders, atoms, sources and schedulers ---------*- C++ -*-===//
//
// Code outside lib/Parts never tests which loader, atom, source or scheduler it
// has, but calls the interfaces of gemm/IR/Interfaces.td instead.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_PARTS_PARTS_H
#define GEMM_PARTS_PARTS_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// Attaches every part's interface to its attribute or op, when the `gemm`
/// dialect is loaded.
void registerParts(DialectRegistry &registry);

/// All loaders of ordinary buffers, whatever the chip, the fastest first.
SmallVector<Loader, 2> getDenseLoaders(MLIRContext *context);

/// The fastest loader of ordinary buffers that the chip of `op` supports.
Loader getDefaultLoader(Operation *op);

/// The loader in which every thread computes its own addresses. It serves the
/// buffers that no faster loader can address.
Loader getThreadLoader(MLIRContext *context);

/// The simplest scheduler that can run `kernel`.
Scheduler getPlainScheduler(KernelOp kernel);

/// Builds, on the host, the number of clusters of `kernel` that can run at
/// once.
Int buildResident(KernelBuilder &host, KernelOp kernel);

/// Builds one arrival from each warp of the team on `barrier`, in each of the
/// `barrier.blocks` blocks. With `syncsWarp`, each warp synchronises before it
/// arrives. A team of one thread counts as a warp.
void buildWarpArrivals(KernelBuilder &b, const SlotBarrier &barrier,
                       bool syncsWarp);

/// Joins the pairs of elements that a `BlockReader` returns into one vector.
Value joinPairs(KernelBuilder &b, ArrayRef<Value> pairs);

/// Builds the arrival of the thread's earlier MMAs into tensor memory on
/// `barrier`, in each of the `barrier.blocks` blocks around this block.
void buildMmaArrival(KernelBuilder &b, const SlotBarrier &barrier);

} // namespace mlir::gemm

#endif // GEMM_PARTS_PARTS_H
