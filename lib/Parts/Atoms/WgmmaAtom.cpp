//===- WgmmaAtom.cpp - Hopper's warpgroup MMA -----------------------------===//

#include "Atoms.h"
#include "gemm/Analysis/KernelStructure.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kM = 64, kStepN = 8, kMaxN = 256;

static LogicalResult checkWgmmaTile(WgmmaAttr atom, int64_t m, int64_t n,
                                    int64_t k, Type operandType,
                                    bool bothKMajor, EmitError emitError) {
  if (failed(checkOperands("wgmma", operandType, k, bothKMajor, atom.getTf32(),
                           emitError)))
    return failure();
  if (operandType.isInteger() && n > 24 && n % 16 != 0)
    return emitError() << "wgmma on i8 needs a tile whose N is 8, 24 or a "
                          "multiple of 16, not "
                       << n;
  if (m % (kM * atom.getWarpgroups()) != 0)
    return emitError() << "wgmma with " << atom.getWarpgroups()
                       << " warpgroup(s) needs a tile whose M is a multiple of "
                       << kM * atom.getWarpgroups() << ", not " << m;
  if (n % kStepN != 0 || n > kMaxN)
    return emitError() << "wgmma needs a tile whose N is a multiple of "
                       << kStepN << " up to " << kMaxN << ", not " << n;
  return success();
}

namespace {
/// The descriptors of a tile, from row or column `firstMn` on.
class Operand {
public:
  Operand(KernelBuilder &b, Value value, bool kMajor, Int firstMn)
      : tile(value, kMajor),
        first(tile.describe(b, tile.getOffset(firstMn, b.index(0)) +
                                   tile.tile.getOffset())) {}

  Value at(int64_t mn, int64_t k) const { return first + tile.getStep(mn, k); }

private:
  DescribedTile tile;
  Int first;
};
} // namespace

static SmallVector<Value> buildWgmmas(WgmmaAttr atom, KernelBuilder &b,
                                      MmaOp mma, ValueRange fragments) {
  bool aKMajor = !mma.getTransposeA(), bKMajor = mma.getTransposeB();
  auto [firstRow, from, to] = mma.getRange();
  int64_t depth = kKBytes / getElementBytes(mma.getA().getType());
  BlockReader computed = getComputedA(b, mma);
  std::optional<Operand> lhs;
  if (!computed) {
    Int warpgroup = atom.getWarpgroups() == 1
                        ? b.index(0)
                        : b.warp() / (kWarpgroupThreads / kWarpThreads);
    lhs.emplace(b, mma.getA(), aKMajor, warpgroup * kM);
  }
  Operand rhs(b, mma.getB(), bKMajor, b.index(0));

  // An operand that is computed from loaded tiles is built in batches of two
  // instructions' k, so that decoding one overlaps the wgmmas of the one
  // before.
  bool decodes = computed && getLoadedOperands(mma).size() > 1;
  int64_t batch = decodes ? 2 * depth : to - from,
          slabRows = mma.getType().getSlabRows();
  SmallVector<Value> sums = fragments;
  for (int64_t start = from; start < to; start += batch) {
    int64_t end = std::min(start + batch, to);
    SmallVector<Value> lefts;
    for (int64_t k = start; k < end; k += depth)
      for (int64_t row = firstRow; row < firstRow + mma.getType().getRows();
           row += slabRows)
        lefts.push_back(
            lhs ? lhs->at(row, k)
                : WgmmaRegistersOp::create(b, joinPairs(b, computed(row, k))));
    const Value *left = lefts.begin();
    WgmmaFenceOp::create(b);
    for (int64_t k = start; k < end; k += depth) {
      Value right = rhs.at(0, k);
      for (Value &sum : sums)
        sum = WgmmaOp::create(b, *left++, right, sum, getOperandType(mma, 0),
                              getOperandType(mma, 1), aKMajor, bKMajor);
    }
  }
  WgmmaCommitOp::create(b);
  return sums;
}

namespace {
struct WgmmaAtom : MmaAtom::ExternalModel<WgmmaAtom, WgmmaAttr> {
  Feature getRequiredFeature(Attribute, Type) const { return Feature::Wgmma; }
  LogicalResult checkTile(Attribute self, int64_t m, int64_t n, int64_t k,
                          Type operandType, bool bothKMajor,
                          EmitError emitError) const {
    return checkWgmmaTile(cast<WgmmaAttr>(self), m, n, k, operandType,
                          bothKMajor, emitError);
  }

  int64_t getThreads(Attribute self) const {
    return cast<WgmmaAttr>(self).getWarpgroups() * kWarpgroupThreads;
  }
  FragmentLayout getLayout(Attribute) const { return kM16N8Layout; }
  /// The accumulator is an opaque fragment and not a vector, because it must
  /// stay in the same registers while wgmmas are in flight.
  SmallVector<Type> getSlabStorage(Attribute self, VectorType vector) const {
    return {FragmentType::get(self.getContext(), vector.getNumElements(),
                              vector.getElementType())};
  }
  int64_t countSlabRegisters(Attribute, VectorType vector) const {
    return vector.getNumElements();
  }
  SmallVector<Value> buildZero(Attribute, KernelBuilder &b,
                               TypeRange storage) const {
    return {FragmentZeroOp::create(b, storage[0])};
  }
  Value buildRead(Attribute, KernelBuilder &b, VectorType type, ValueRange slab,
                  int64_t first) const {
    return FragmentExtractOp::create(b, type, slab[0], first);
  }
  SmallVector<Value> buildWrite(Attribute, KernelBuilder &b, Value values,
                                ValueRange slab) const {
    return {FragmentWriteOp::create(b, values, slab[0])};
  }

  LogicalResult checkIssuer(Attribute self, const Team &team,
                            EmitError emitError) const {
    if (team.firstThread % kWarpgroupThreads != 0)
      return emitError() << "needs a team that starts on a whole warpgroup";
    return checkWholeTeam(team, getThreads(self), emitError);
  }
  bool isAsynchronous(Attribute) const { return true; }
  SmallVector<Value> buildMma(Attribute self, KernelBuilder &b, MmaOp &mma,
                              ValueRange slabs) const {
    return buildWgmmas(cast<WgmmaAttr>(self), b, mma, slabs);
  }
  SmallVector<Value> buildWait(Attribute, KernelBuilder &b, int64_t pending,
                               ValueRange slabs) const {
    return WgmmaWaitOp::create(b, slabs.getTypes(), slabs, pending).getDone();
  }

  int64_t countReleaseArrivals(Attribute, const Team &team) const {
    return team.getWarps();
  }
  /// wgmma.wait_group has already synchronised the warp. Another warp barrier
  /// is needed only if the lanes have also read the slot with ordinary loads.
  void buildRelease(Attribute, KernelBuilder &b, const SlotBarrier &empty,
                    bool threadsRead) const {
    buildWarpArrivals(b, empty, /*syncsWarp=*/threadsRead);
  }
};
} // namespace

void gemm::attachWgmmaAtom(MLIRContext &context) {
  WgmmaAttr::attachInterface<WgmmaAtom>(context);
}
