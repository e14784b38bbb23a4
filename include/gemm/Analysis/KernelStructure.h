//===- KernelStructure.h - What a kernel consists of ------------*- C++ -*-===//
//
// Every step of a schedule, and every lowering, asks this analysis for the ops
// that it works on. None guesses from the order of ops or from a report's
// notes.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_ANALYSIS_KERNELSTRUCTURE_H
#define GEMM_ANALYSIS_KERNELSTRUCTURE_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// What an epilogue does for each element of a tile.
struct EpilogueSummary {
  /// The bytes that it reads from and writes to matrices.
  int64_t bytes = 0;
  int64_t arithmeticOps = 0;
  /// Whether it writes at most one matrix, and reads none.
  bool isSimple = true;
};

/// What a kernel consists of, at the Tile level or the Ring level. Each list is
/// in program order. The analysis is a snapshot: it does not follow rewrites.
struct KernelStructure {
  explicit KernelStructure(KernelOp kernel);

  /// Each of these returns the kernel's only op of its kind. If there is none,
  /// or several, it reports that `step` needs one, and returns null. `hint`
  /// says where in a schedule the step belongs.
  RingCreateOp expectOperandRing(StringRef step) const;
  scf::ForallOp expectTileLoop(StringRef step, StringRef hint) const;
  linalg::MatmulOp expectMatmul(StringRef step, StringRef hint) const;
  EpilogueOp expectEpilogue(StringRef step, StringRef hint) const;

  SmallVector<RoleOp> getRoles(RoleKind kind) const;
  SmallVector<scf::ForOp> getKLoopsIn(Operation *root) const;

  /// The atom of the kernel's MMAs, or null before `matmul_to_mma`.
  MmaAtom getAtom() const;
  /// Whether the MMAs read their tiles with ordinary loads, as any thread does.
  bool hasSynchronousMma() const;
  /// Whether one thread issues all loads.
  bool hasOneIssuer() const;

  /// Which operand of the contraction a shared `tile` holds, by the MMA or the
  /// matmul that reads it. Empty for scales and for inputs of the epilogue.
  std::optional<ProductOperand> findOperand(Value tile) const;

  /// The products that the kernel computes side by side: 2 for a gate, and
  /// otherwise 1.
  int64_t countProducts() const;
  /// Describes the first epilogue, which must not have been cut into pieces.
  /// The figures are for one product.
  EpilogueSummary summarizeEpilogue() const;
  /// Builds the batches, m, n and k of a kernel that still has its loop over
  /// tiles. Empty if the host cannot know them.
  std::optional<std::array<Value, 4>> buildSizes(KernelBuilder &host) const;

  KernelOp kernel;
  SmallVector<RoleOp> roles;
  /// The loop over the tiles of the result, one for each role. A scheduler
  /// replaces them.
  SmallVector<scf::ForallOp> tileLoops;
  /// The innermost loops that load or multiply operands. Warp specialisation
  /// and pipelining make several of one.
  SmallVector<scf::ForOp> kLoops;

  /// The rings that a loader fills. Other rings only order the roles.
  SmallVector<RingCreateOp> operandRings;
  SmallVector<RingAcquireOp> acquires;
  SmallVector<AsyncLoadOp> loads;
  SmallVector<RingWaitOp> waits;

  SmallVector<ComputedSource> computedSources;
  /// `matmul_to_mma` turns the former into the latter.
  SmallVector<linalg::MatmulOp> matmuls;
  SmallVector<MmaOp> mmas;
  SmallVector<EpilogueOp> epilogues;

  /// Whether the contraction is grouped, so that its work items depend on
  /// offsets in device memory.
  bool hasGroups = false;
};

/// Whether `loop` steps from 0 over two or more dimensions, in fixed tiles.
bool isTileLoop(scf::ForallOp loop);

/// The operands through which `product`, a matmul or an MMA, takes windows or
/// shared tiles: its own, or those of a source that computes one of them.
SmallVector<OpOperand *> getLoadedOperands(Operation *product);

/// Whether all those operands are still windows.
bool readsWindows(linalg::MatmulOp matmul);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_KERNELSTRUCTURE_H
