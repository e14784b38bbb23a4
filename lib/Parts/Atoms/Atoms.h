//===- Atoms.h - What the MMA atoms have in common --------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_ATOMS_ATOMS_H
#define GEMM_LIB_PARTS_ATOMS_ATOMS_H

#include "Parts/Registration.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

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

/// Checks that `warps` warps with the m16n8 layout cover a tile of `m` x `n`.
LogicalResult checkWarpTile(StringRef name, int64_t warps, int64_t m, int64_t n,
                            EmitError emitError);

/// The base of an atom whose warps read their operands themselves, and hold
/// their sums in ordinary registers. `AttrT` has the number of warps.
template <typename Model, typename AttrT>
struct WarpAtom : MmaAtom::ExternalModel<Model, AttrT> {
  int64_t getThreads(Attribute self) const {
    return cast<AttrT>(self).getWarps() * kWarpThreads;
  }
  FragmentLayout getLayout(Attribute) const { return kM16N8Layout; }
  SmallVector<Type> getSlabStorage(Attribute, VectorType vector) const {
    return {vector};
  }
  SmallVector<Value> buildZero(Attribute, KernelBuilder &b,
                               TypeRange storage) const {
    return {arith::ConstantOp::create(b, b.getZeroAttr(storage[0]))};
  }
  Value buildRead(Attribute, KernelBuilder &b, VectorType type, ValueRange slab,
                  int64_t first) const {
    return b.slice(slab[0], first, type.getNumElements());
  }

  LogicalResult checkIssuer(Attribute self, const Team &team,
                            EmitError emitError) const {
    return checkWholeTeam(team, getThreads(self), emitError);
  }
  SmallVector<Value> buildWait(Attribute, KernelBuilder &, int64_t,
                               ValueRange slabs) const {
    return slabs;
  }

  int64_t countReleaseArrivals(Attribute, const Team &team) const {
    return team.getWarps();
  }
  /// Every lane has read the slot, so the warp must sync before one lane
  /// arrives for it.
  void buildRelease(Attribute, KernelBuilder &b, const SlotBarrier &empty,
                    bool) const {
    buildWarpArrivals(b, empty, /*syncsWarp=*/true);
  }

private:
  WarpAtom() = default;
  friend Model;
};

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
