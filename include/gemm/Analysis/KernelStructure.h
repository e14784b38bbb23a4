//===- KernelStructure.h - What a kernel consists of ------------*- C++ -*-===//
//
// Every step of a schedule, and every lowering, gets the ops that it works on
// from this analysis, instead of guessing from the order of ops or from the
// notes for the kernel report.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_ANALYSIS_KERNELSTRUCTURE_H
#define GEMM_ANALYSIS_KERNELSTRUCTURE_H

#include "gemm/IR/KernelBuilder.h"

namespace mlir::gemm {

/// What an epilogue does for each element of a tile.
struct EpilogueSummary {
  /// The bytes that the epilogue reads from and writes to matrices.
  int64_t bytes = 0;
  int64_t arithmeticOps = 0;
  /// Whether the epilogue writes at most one matrix, and reads none.
  bool isSimple = true;
};

/// What a kernel consists of, at the Tile level or the Ring level. Each list is
/// in program order. The analysis is a snapshot: it does not follow rewrites.
struct KernelStructure {
  explicit KernelStructure(KernelOp kernel);

  /// Each of these returns the kernel's only op of one kind. If the kernel has
  /// none or several, the method reports that the transform `step` needs
  /// exactly one, and returns null. `hint` becomes a note that says where in a
  /// schedule the step belongs.
  RingCreateOp expectOperandRing(StringRef step) const;
  /// The ring of the last K loop. Unlike `expectOperandRing`, this accepts the
  /// kernel of a chain, which may have a second ring.
  RingCreateOp expectLoopRing(StringRef step) const;
  scf::ForallOp expectTileLoop(StringRef step, StringRef hint) const;
  linalg::MatmulOp expectMatmul(StringRef step, StringRef hint) const;
  EpilogueOp expectEpilogue(StringRef step, StringRef hint) const;

  SmallVector<RoleOp> getRoles(RoleKind kind) const;
  SmallVector<scf::ForOp> getKLoopsIn(Operation *root) const;

  /// The atom of the kernel's MMAs, or null before `matmul_to_mma`.
  MmaAtom getAtom() const;
  /// Whether the MMAs are synchronous, and so read their tiles with ordinary
  /// loads instead of through the async proxy.
  bool hasSynchronousMma() const;
  /// The source that computes an operand of the MMAs in registers, or null.
  ComputedSource findRegisterSource() const;
  /// The source that computes operand `position` of `mma`, or null. The operand
  /// may pass through a ring on its way.
  static ComputedSource findSource(MmaOp mma, unsigned position);
  bool usesTensorMemory() const;
  /// Whether one thread issues all loads.
  bool hasOneIssuer() const;

  /// Which operand of the contraction a shared `tile` holds, judged by the MMA
  /// or matmul that reads the tile. Empty for scales and for epilogue inputs.
  std::optional<ProductOperand> findOperand(Value tile) const;

  /// The number of products that the kernel computes side by side: 2 for a gate
  /// (two products of the same A, as in SwiGLU), and otherwise 1.
  int64_t countProducts() const;
  /// Describes the first epilogue, which `stage_output` must not have cut into
  /// pieces yet. For a gate, the figures are divided by the two products.
  EpilogueSummary summarizeEpilogue() const;
  /// Whether the last batch loop over tiles runs over *heads*: A does not
  /// depend on it, so its tiles lie side by side like columns.
  bool hasHeads() const;
  /// Builds the batch count, m, n and k in host code. A static number of heads
  /// counts towards n. The kernel must still have its loop over tiles. Empty if
  /// the host cannot compute the sizes.
  std::optional<std::array<Value, 4>> buildSizes(KernelBuilder &host) const;

  KernelOp kernel;
  SmallVector<RoleOp> roles;
  /// The loops over the tiles of the result, one for each role. A scheduler
  /// replaces these loops.
  SmallVector<scf::ForallOp> tileLoops;
  /// The innermost loops that load or multiply operands. Warp specialisation
  /// and pipelining turn the original K loop into several.
  SmallVector<scf::ForOp> kLoops;

  /// The ring in tensor memory, or null.
  RingCreateOp accumulatorRing;
  /// The rings that a loader fills, and the ops on those rings.
  SmallVector<RingCreateOp> operandRings;
  SmallVector<RingAcquireOp> acquires;
  SmallVector<AsyncLoadOp> loads;
  SmallVector<RingWaitOp> waits;

  SmallVector<ComputedSource> computedSources;
  /// `matmul_to_mma` turns `matmuls` into `mmas`.
  SmallVector<linalg::MatmulOp> matmuls;
  SmallVector<MmaOp> mmas;
  /// The block scales of the matmul, or null.
  BlockScalesOp blockScales;
  SmallVector<EpilogueOp> epilogues;

  /// Whether the contraction is grouped, so that its work items depend on
  /// offsets in device memory.
  bool hasGroups = false;
  /// Whether the sums of one MMA become the first operand of another.
  bool isChain = false;
};

/// Whether `loop` has the form of a loop over tiles: two or more dimensions,
/// lower bounds of 0, constant steps and no results.
bool isTileLoop(scf::ForallOp loop);

/// The operands through which `product`, a matmul or an MMA, reads windows or
/// shared tiles. If a `ComputedSource` defines A or B, that op's tiles are
/// listed instead.
SmallVector<OpOperand *> getLoadedOperands(Operation *product);

/// Whether all of `getLoadedOperands(matmul)` are still windows, as they are
/// before `promote_operands`.
bool readsWindows(linalg::MatmulOp matmul);

} // namespace mlir::gemm

#endif // GEMM_ANALYSIS_KERNELSTRUCTURE_H
