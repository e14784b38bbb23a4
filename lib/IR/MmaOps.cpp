//===- MmaOps.cpp - Verifiers of accumulators and chains ------------------===//

#include "gemm/IR/Gemm.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/ScaleLayout.h"

using namespace mlir;
using namespace mlir::gemm;

int64_t MmaOp::getN() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  return getB().getType().getDimSize(!getTransposeB()) *
         (kernel && kernel.getPaired() ? 2 : 1);
}

static LogicalResult verifyBlockScales(MmaOp mma) {
  constexpr int64_t kInstructionBytes = 32;
  if (mma.getScales().size() == 2 && !mma.getPart() &&
      mma.getType().getAtom().takesBlockScales()) {
    Type scale = getElementTypeOrSelf(mma.getScales()[0]);
    int64_t scales =
        countInstructionScales(mma.getA().getType().getElementType(), scale) *
        mma.getK() / kInstructionBytes;
    if (mma.getScales()[0].getType() ==
            ScaleLayout(mma.getM(), scales).getType(scale) &&
        mma.getScales()[1].getType() ==
            ScaleLayout(mma.getN(), scales).getType(scale))
      return success();
  }
  return mma.emitOpError("needs a tile of scales that fits each operand, an "
                         "atom that takes them, and no part");
}

LogicalResult MmaOp::verify() {
  MemRefType a = getA().getType(), b = getB().getType();
  if (a.getRank() != 2)
    return emitOpError("needs a matrix");
  AccumulatorType acc = getType();
  auto [row, from, to] = getRange();
  int64_t m = getPart() ? acc.getRows() : getM(), n = getN();
  if (row < 0 || row % m != 0 || row > getM() - m || from < 0 || from >= to ||
      to > getK() || from % (to - from) != 0)
    return emitOpError("needs a part that lies in its tiles");
  if (isIn<RegistersAttr>(a) &&
      (!getA().getDefiningOp<ComputedSource>() || getTransposeA()))
    return emitOpError(
        "takes only a gemm.decode or gemm.fragments, as it is, from registers");
  if (!canShareMma(a.getElementType(), b.getElementType()) || acc.getPromoted())
    return emitOpError(
        "needs operands of one type, and sums that are not promoted");
  if (b.getDimSize(getTransposeB()) != getK() || m != acc.getRows() ||
      n != acc.getColumns())
    return emitOpError() << "cannot multiply " << m << "x" << getK() << " by "
                         << b.getDimSize(getTransposeB()) << "x" << n
                         << " into " << acc.getRows() << "x"
                         << acc.getColumns();
  if (!getScales().empty() && failed(verifyBlockScales(*this)))
    return failure();
  if ((isa<FloatType>(a.getElementType()) || !getScales().empty()) !=
      isa<FloatType>(acc.getElementType()))
    return emitOpError("cannot mix integers and floats");
  return acc.getAtom().checkTile(m, n, to - from, a.getElementType(),
                                 !getTransposeA() && getTransposeB(),
                                 [&] { return emitOpError(); });
}

LogicalResult AccumulatorAddOp::verify() {
  AccumulatorType partial = getPartial().getType(), total = getType();
  FragmentLayout layout = total.getLayout();
  auto rows = static_cast<int64_t>(getRowScales().size()),
       columns = static_cast<int64_t>(getColumnScales().size());
  if (total.getPromoted() && total.getElementType().isF32() &&
      getSlab() < total.getSlabs() && partial == total.getSlabType() &&
      (rows == 0 || rows == layout.countLaneRows()) &&
      (columns == 0 || columns == layout.countLaneColumns(total.getColumns())))
    return success();
  return emitOpError("must add one slab to promoted f32 sums, with all of a "
                     "thread's scales or none");
}

static LogicalResult verifyColumns(Operation *op, AccumulatorType acc,
                                   int64_t first, int64_t count) {
  int64_t step = acc.getLayout().getBlockColumns();
  if (first % step == 0 && count % step == 0 &&
      first + count <= acc.getColumns() &&
      getElementTypeOrSelf(op->getResult(0)) == acc.getElementType())
    return success();
  return op->emitOpError() << "must take sums from the accumulator's "
                           << acc.getColumns() << " columns, " << step
                           << " at a time";
}

LogicalResult AccumulatorViewOp::verify() {
  AccumulatorType acc = getAcc().getType();
  if (getType().getRank() != 2 ||
      getType().getDimSize(0) % acc.getSlabRows() != 0 ||
      getType().getDimSize(0) / acc.getSlabRows() > acc.getSlabs() - getSlab())
    return emitOpError() << "must take whole slabs of " << acc.getSlabRows()
                         << " rows from the accumulator's " << acc.getRows();
  return verifyColumns(*this, acc, getColumn(), getType().getDimSize(1));
}

LogicalResult AccumulatorReadOp::verify() {
  AccumulatorType acc = getAcc().getType();
  if (getSlab() >= acc.getSlabs())
    return emitOpError() << "reads slab " << getSlab() << " of "
                         << acc.getSlabs();
  return verifyColumns(*this, acc, getColumn(),
                       getType().getNumElements() * kWarpThreads /
                           acc.getLayout().warpRows);
}

/// The columns of the tile of which `fragment` is one thread's share, or 0.
static int64_t countFragmentColumns(VectorType fragment) {
  int64_t block = kM16N8Layout.getBlockColumns(),
          elements = kM16N8Layout.countElements(block);
  return fragment.getNumElements() % elements == 0
             ? fragment.getNumElements() / elements * block
             : 0;
}

LogicalResult WindowReadOp::verify() {
  AffineMap map = getMap();
  MemRefType window = getWindow().getType();
  int64_t columns = countFragmentColumns(getType());
  if (columns > 0 && map.getNumDims() == 2 && map.isProjectedPermutation() &&
      map.getNumResults() == window.getRank() &&
      window.getElementType() == getType().getElementType() &&
      llvm::all_of(llvm::seq(map.getNumResults()), [&](unsigned i) {
        return map.getDimPosition(i) == 0 || window.getDimSize(i) == columns;
      }))
    return success();
  return emitOpError("needs a map from row and column to the window, and a "
                     "result that is a fragment of the window's columns");
}

LogicalResult SoftmaxOp::verify() {
  if (countFragmentColumns(getScores().getType()) > 0)
    return success();
  return emitOpError("needs a fragment of whole blocks of 8 columns");
}

LogicalResult AccumulatorScaleOp::verify() {
  AccumulatorType acc = getType();
  if (acc.getSlabs() == 1 && acc.getElementType().isF32() &&
      !acc.getPromoted() && !acc.isInTensorMemory())
    return success();
  return emitOpError("needs one slab of f32 that MMAs keep in registers");
}

LogicalResult FragmentsOp::verify() {
  VectorType fragment = getElements().getType();
  if (getType().getRank() != 2 ||
      getType().getDimSize(1) != countFragmentColumns(fragment) ||
      getType().getElementType() != fragment.getElementType())
    return emitOpError() << "cannot form " << getType() << " from " << fragment;
  for (Operation *user : (*this)->getUsers())
    if (auto mma = dyn_cast<MmaOp>(user);
        !mma || mma.getType().isInTensorMemory() ||
        mma.getType().getSlabRows() != getType().getDimSize(0))
      return emitOpError("must go to an MMA of one slab, in registers");
  return success();
}
