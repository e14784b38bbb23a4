//===- Pairs.cpp - Two blocks share their MMAs ----------------------------===//

#include "Pairs.h"
#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

/// The dimension of B's tile that runs along n.
static unsigned getColumnDimension(const KernelStructure &structure) {
  return !MmaOp(structure.mmas.front()).getTransposeB();
}

static MemRefType halve(MemRefType tile, unsigned dimension) {
  return MemRefType::Builder(tile).setShape(
      {tile.getDimSize(0) / (dimension == 0 ? 2 : 1),
       tile.getDimSize(1) / (dimension == 1 ? 2 : 1)});
}

LogicalResult gemm::checkPairs(const KernelStructure &structure,
                               ClusterShape cluster) {
  KernelOp kernel = structure.kernel;
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (failed(requireFeature(kernel, Feature::Tcgen05, "pairs of blocks")))
    return failure();
  if (structure.mmas.size() != 1 || !structure.usesTensorMemory() ||
      MmaOp(structure.mmas.front()).getType().getSlabRows() !=
          kTensorMemoryLanes)
    return error() << "pairs must follow matmul_to_mma with "
                      "#gemm.tcgen05<rows = 128>";
  if (cluster.m % 2 != 0)
    return error() << "pairs need an even number of blocks along M, not "
                   << cluster.m;
  if (kernel.getSwapped() || !structure.hasOneIssuer() ||
      !structure.computedSources.empty())
    return error() << "pairs need operands that TMA loads, and that are "
                      "neither swapped nor computed";
  MmaOp mma = structure.mmas.front();
  MemRefType half = halve(mma.getB().getType(), getColumnDimension(structure));
  int64_t step = mma.getType().getElementType().isInteger() ? 32 : 16;
  if (!mma.getTransposeB())
    step = std::max(step, 2 * TileLayout(half).getPanelColumns());
  if (mma.getN() % step != 0)
    return error() << "pairs need a tile whose N is a multiple of " << step
                   << " here, not " << mma.getN();
  return success();
}

MemRefType gemm::getPairedWindow(const KernelStructure &structure,
                                 AsyncLoadOp load) {
  MemRefType window = load.getWindow().getType();
  unsigned dimension = getColumnDimension(structure);
  // Each of a gate's two loads is already one half.
  return load.getCarries() == ProductOperand::B &&
                 window.getShape() == load.getTile().getType().getShape()
             ? halve(window, dimension)
             : window;
}

void gemm::formPairs(const KernelStructure &structure) {
  KernelOp(structure.kernel).setPaired(true);
  unsigned dimension = getColumnDimension(structure);
  for (AsyncLoadOp load : structure.loads) {
    // The even block must know how many bytes its peer loads.
    load.setTrimmed(false);
    if (load.getCarries() != ProductOperand::B)
      continue;
    KernelBuilder b(load);
    Int half = b.rank() % 2;
    ArrayRef<int64_t> shape = getPairedWindow(structure, load).getShape();
    if (shape != load.getWindow().getType().getShape()) {
      SmallVector<Value> shift(2, b.index(0));
      shift[dimension] = half * shape[dimension];
      load.getWindowMutable().assign(b.subwindow(
          load.getWindow().getDefiningOp<WindowOp>(), shift, shape));
      continue;
    }
    OpOperand &start =
        dimension == 0 ? load.getRowMutable() : load.getColumnMutable();
    Int isOwn = half * shape[dimension] == start.get();
    start.set(b.index(0));
    b.when(isOwn, [&] { load->moveBefore(&*b.getInsertionPoint()); });
  }

  MmaOp mma = structure.mmas.front();
  auto tile = cast<OpResult>(mma.getB());
  MemRefType half = halve(mma.getB().getType(), dimension);
  RingAcquireOp acquire = structure.acquires.front();
  acquire.getResult(tile.getResultNumber()).setType(half);
  tile.setType(half);
  RingCreateOp(structure.operandRings.front())
      .setTilesAttr(Builder(mma).getTypeArrayAttr(acquire.getResultTypes()));
}
