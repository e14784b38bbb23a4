//===- Atoms.h - What the MMA atoms have in common --------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_ATOMS_ATOMS_H
#define GEMM_LIB_PARTS_ATOMS_ATOMS_H

#include "Parts/Registration.h"
#include "gemm/IR/TileLayout.h"

namespace mlir::gemm {

/// The bytes of k that one MMA instruction covers: 16 elements of f16, say.
constexpr int64_t kKBytes = 32;

/// Checks the operands of the instruction called `name`.
LogicalResult checkOperands(StringRef name, Type type, int64_t k,
                            bool bothKMajor, bool allowsTf32,
                            EmitError emitError);

/// Checks that `team` has exactly `threads` threads, and that all of them
/// execute its code.
LogicalResult checkWholeTeam(const Team &team, int64_t threads,
                             EmitError emitError);

/// The reader of the first operand of `mma` if a source computes that operand,
/// and otherwise an empty function.
BlockReader getComputedA(KernelBuilder &b, MmaOp mma);

/// The element type of operand `position` of `mma`, with the sign of a byte.
Type getOperandType(MmaOp mma, unsigned position);

/// A shared tile as wgmma and tcgen05 see it: indexed by (mn, k), however it is
/// stored.
struct DescribedTile {
  DescribedTile(Value value, bool kMajor)
      : tile(value.getDefiningOp<TileViewOp>()), layout(tile.getType()),
        kMajor(kMajor) {}

  /// The descriptor of a matrix with the tile's layout that starts `start`
  /// bytes into the tile's allocation.
  Int describe(KernelBuilder &b, Value start);

  template <typename T>
  T getOffset(T mn, T k) const {
    return kMajor ? layout.getPlainOffset(mn, k) : layout.getPlainOffset(k, mn);
  }
  /// What to add to a descriptor to move it to (`mn`, `k`).
  int64_t getStep(int64_t mn, int64_t k) const {
    return getOffset(mn, k) / TileLayout::kChunkBytes;
  }

  TileViewOp tile;
  TileLayout layout;
  bool kMajor;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_ATOMS_ATOMS_H
