//===- FmaAtom.cpp - Exact f32 products without tensor cores --------------===//
//
// Each thread loads the rows of A and the columns of B that its own sums need,
// so the tiles may have either layout. The sums of one step of K start at zero
// and join the totals at its end. That costs one addition for each K products,
// and keeps the rounding error of a long sum well under that of a single chain.
//
//===----------------------------------------------------------------------===//

#include "Atoms.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

/// The elements of k in one 16-byte load.
constexpr int64_t kLoadDepth = 4;
/// A step with more FMAs in each thread becomes a loop, to keep the code short.
constexpr int64_t kUnrolledFmas = 512;

namespace {
/// Loads the elements of one operand that a thread multiplies.
class OperandReader {
public:
  /// The thread needs the rows of A, or the columns of B, at `first` plus each
  /// of `offsets`. They come in aligned runs of `run` neighbours.
  OperandReader(KernelBuilder &b, Value operand, bool kMajor, Int first,
                SmallVector<int64_t> offsets, int64_t run)
      : b(b), tile(operand.getDefiningOp<TileViewOp>()), kMajor(kMajor),
        first(first), offsets(std::move(offsets)), run(run) {}

  /// For each of the `kLoadDepth` positions from `start + k` on, an element for
  /// each offset. `start` must be a multiple of the swizzle's period.
  SmallVector<SmallVector<Value>> read(Int start, int64_t k) {
    SmallVector<SmallVector<Value>> elements(kLoadDepth);
    for (auto [i, offset] : llvm::enumerate(offsets)) {
      if (kMajor) {
        Value along = load(locateInTile(b, tile, first, offset, start + k, 0),
                           kLoadDepth);
        for (auto [step, list] : llvm::enumerate(elements))
          list.push_back(extract(along, step));
      } else if (i % run == 0) {
        for (auto [step, list] : llvm::enumerate(elements)) {
          Value across = load(locateRow(start, k + step, offset), run);
          for (int64_t j = 0; j < run; ++j)
            list.push_back(extract(across, j));
        }
      }
    }
    return elements;
  }

private:
  /// The swizzle does not depend on `start`, so it is computed only once.
  std::pair<Value, Value> locateRow(Int start, int64_t k, int64_t offset) {
    auto [view, index] = locateInTile(b, tile, b.index(0), k, first, offset);
    return {view, start * TileLayout(tile.getType()).getPanelColumns() + index};
  }
  Value load(std::pair<Value, Value> place, int64_t count) {
    return vector::LoadOp::create(
        b, VectorType::get(count, b.getF32Type()), place.first, place.second,
        /*nontemporal=*/false, llvm::Align(count * sizeof(float)));
  }
  Value extract(Value vector, size_t i) {
    return vector::ExtractOp::create(b, vector, static_cast<int64_t>(i));
  }

  KernelBuilder &b;
  TileViewOp tile;
  bool kMajor;
  Int first;
  SmallVector<int64_t> offsets;
  int64_t run;
};
} // namespace

static SmallVector<Value> buildFmas(KernelBuilder &b, MmaOp mma,
                                    ValueRange totals) {
  AccumulatorType acc = mma.getType();
  FragmentLayout layout = acc.getLayout();
  VectorType type = acc.getFragmentType();
  auto [top, from, to] = mma.getRange();
  SmallVector<int64_t> rows, columns;
  for (int64_t slab = 0; slab < acc.getSlabs(); ++slab)
    for (int64_t i = 0; i < layout.countLaneRows(); ++i)
      rows.push_back(top + slab * acc.getSlabRows() + layout.getRowOffset(i));
  for (int64_t i = 0; i < layout.countLaneColumns(acc.getColumns()); ++i)
    columns.push_back(layout.getColumnOffset(i));
  Int lane = b.lane(), firstRow = b.warp() * layout.warpRows;
  OperandReader left(b, mma.getA(), !mma.getTransposeA(),
                     firstRow + layout.getFirstRow(lane), rows, /*run=*/1),
      right(b, mma.getB(), mma.getTransposeB(), layout.getFirstColumn(lane),
            columns, layout.run);

  int64_t depth = TileLayout::kRowPeriod,
          count = acc.getSlabs() * type.getNumElements();
  while (2 * depth * count <= kUnrolledFmas && (to - from) % (2 * depth) == 0)
    depth *= 2;
  Value zero = arith::ConstantOp::create(b, b.getF32FloatAttr(0));
  Value begin = b.index(from), end = b.index(to);
  if (mma.getDepth())
    end = b(end).min(mma.getDepth());
  auto loop = scf::ForOp::create(
      b, begin, end, b.index(depth), SmallVector<Value>(count, zero),
      [](OpBuilder &, Location, Value, ValueRange) {});
  b.setInsertionPointToEnd(loop.getBody());
  SmallVector<Value> sums(loop.getRegionIterArgs());
  for (int64_t k = 0; k < depth; k += kLoadDepth) {
    SmallVector<SmallVector<Value>> ofA =
        left.read(b(loop.getInductionVar()), k);
    for (auto [x, y] : llvm::zip(ofA, right.read(b(loop.getInductionVar()), k)))
      for (int64_t i = 0; i < count; ++i) {
        int64_t slab = i / type.getNumElements(),
                element = i % type.getNumElements();
        sums[i] = math::FmaOp::create(
            b, x[slab * layout.countLaneRows() + layout.getRowNumber(element)],
            y[layout.getColumnNumber(element)], sums[i]);
      }
  }
  scf::YieldOp::create(b, sums);

  b.setInsertionPointAfter(loop);
  return llvm::map_to_vector(llvm::seq(acc.getSlabs()), [&](int64_t slab) {
    Value partial = vector::FromElementsOp::create(
        b, type,
        loop.getResults().slice(slab * type.getNumElements(),
                                type.getNumElements()));
    return Value(arith::AddFOp::create(b, totals[slab], partial));
  });
}

namespace {
struct FmaAtom : WarpAtom<FmaAtom, FmaAttr> {
  /// Every chip has this feature.
  Feature getRequiredFeature(Attribute, Type) const { return Feature::MmaSync; }
  LogicalResult checkTile(Attribute self, int64_t m, int64_t n, int64_t k,
                          Type operandType, bool, EmitError emitError) const {
    if (!operandType.isF32())
      return emitError() << "fma needs f32 operands, not " << operandType;
    if (k % TileLayout::kRowPeriod != 0)
      return emitError() << "fma needs a tile whose K is a multiple of "
                         << TileLayout::kRowPeriod << ", not " << k;
    return checkWarpTile("fma", cast<FmaAttr>(self).getWarps(), m, n,
                         emitError);
  }
  bool keepsAllBits(Attribute) const { return true; }
  bool stopsAtDepth(Attribute) const { return true; }
  /// A thread holds the sums of the current step beside its totals.
  int64_t countSlabRegisters(Attribute, VectorType vector) const {
    return 2 * vector.getNumElements();
  }
  SmallVector<Value> buildMma(Attribute, KernelBuilder &b, MmaOp &mma,
                              ValueRange slabs) const {
    return buildFmas(b, mma, slabs);
  }
};
} // namespace

void gemm::attachFmaAtom(MLIRContext &context) {
  FmaAttr::attachInterface<FmaAtom>(context);
}
