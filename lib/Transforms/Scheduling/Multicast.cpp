//===- Multicast.cpp - A cluster shares its loads -------------------------===//
//
// A block's rank in its cluster varies fastest along m. In a 2x2 cluster,
// blocks 0 and 1 need the same tile of B, and blocks 0 and 2 the same tile of
// A. If blocks form pairs, only every other block along m needs the same half
// of B.
//
//===----------------------------------------------------------------------===//

#include "Pairs.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// One dimension of the cluster, m or n.
struct Axis {
  /// The tile loop's induction variable along this dimension.
  Value offset;
  int64_t blocks;
  /// The difference in rank between neighbours.
  int64_t rankStride;

  Int getCoordinate(KernelBuilder &b) const {
    return b.rank() / rankStride % blocks;
  }
};

/// A load that all blocks along `axis` have in common.
struct SharedLoad {
  AsyncLoadOp load;
  Axis axis;
  /// The dimension of the tile that is cut into one part per block. With none,
  /// the first block loads all of it.
  std::optional<unsigned> cut;
};
} // namespace

/// The dimension along which to cut the `window` of `load` into `parts`.
/// Prefers columns in whole swizzle panels, which gives fewer and larger TMA
/// boxes.
static std::optional<unsigned> chooseCut(AsyncLoadOp load, MemRefType window,
                                         int64_t parts) {
  TileLayout layout(load.getTile().getType());
  layout.rows = window.getDimSize(0);
  layout.columns = window.getDimSize(1);
  if (layout.columns % (parts * layout.getPanelColumns()) == 0)
    return 1;
  if (layout.rows % (parts * TileLayout::kRowPeriod) == 0)
    return 0;
  if (load.getCarries())
    emitError(load.getLoc())
        << parts << " blocks cannot share the load of a " << layout.rows << "x"
        << layout.columns << " tile: parts must be multiples of "
        << TileLayout::kRowPeriod << " rows or of " << layout.getPanelColumns()
        << " columns";
  return std::nullopt;
}

static void share(SharedLoad shared) {
  auto [load, axis, cut] = shared;
  KernelBuilder b(load);
  auto window = load.getWindow().getDefiningOp<WindowOp>();
  Int part = axis.getCoordinate(b);
  int64_t peers = 0;
  for (int64_t i = 0; i < axis.blocks; ++i)
    peers |= int64_t(1) << (i * axis.rankStride);
  Int firstPeer = b.rank() - part * axis.rankStride;
  load.getMaskMutable().assign(
      (b.index(peers) << firstPeer).to(b.getI16Type()));
  if (!cut)
    return b.when(part == 0,
                  [&, op = load] { op->moveBefore(&*b.getInsertionPoint()); });

  SmallVector<int64_t> shape(window.getType().getShape());
  shape[*cut] /= axis.blocks;
  SmallVector<Value> shift(2, b.index(0));
  shift[*cut] = part * shape[*cut];
  load.getWindowMutable().assign(b.subwindow(window, shift, shape));
  load.getRowMutable().assign(b(shift[0]) + load.getRow());
  load.getColumnMutable().assign(b(shift[1]) + load.getColumn());
}

LogicalResult gemm::multicast(RewriterBase &rewriter, KernelOp kernel,
                              ClusterShape cluster, bool whole, bool pairs) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  const Chip &chip = getChip(kernel);
  if ((cluster.m > 1 || cluster.n > 1) &&
      failed(requireFeature(kernel, Feature::Clusters)))
    return failure();
  if (cluster.m < 1 || cluster.n < 1 ||
      cluster.m > chip.blocksPerCluster / cluster.n)
    return error() << "a cluster on " << chip.name << " has 1 to "
                   << chip.blocksPerCluster << " blocks, not " << cluster.m
                   << "x" << cluster.n;
  KernelStructure structure(kernel);
  RingCreateOp ring = structure.expectOperandRing("multicast");
  if (!ring)
    return failure();
  scf::ForallOp tiles = structure.expectTileLoop(
      "multicast", "it must come before schedule and specialize_warps");
  if (!tiles)
    return failure();
  if (kernel.getClusterSize() != 1 || !isTileLoop(tiles) ||
      structure.waits.size() > 1 || !structure.roles.empty())
    return error() << "multicast needs a kernel with no clusters, no roles and "
                      "no staged inputs";
  if (std::optional<int64_t> limit = getMaxSms(kernel);
      limit && cluster.m * cluster.n > *limit)
    return error() << "the cluster needs more than the " << *limit
                   << " multiprocessor(s) that are allowed";
  if (pairs && failed(checkPairs(structure, cluster)))
    return failure();
  if (cluster.m * cluster.n == 1)
    return success();
  if (!ring.getLoaderAttr().canMulticast())
    return error() << ring.getLoaderAttr() << " cannot multicast";

  SmallVector<Value> offsets = tiles.getInductionVars();
  Axis axes[] = {{offsets.end()[-2], cluster.m, 1},
                 {offsets.back(), cluster.n, cluster.m}};
  SmallVector<SharedLoad> sharedLoads;
  for (AsyncLoadOp load : structure.loads) {
    auto window = load.getWindow().getDefiningOp<WindowOp>();
    const Axis *axis = llvm::find_if(axes, [&](const Axis &candidate) {
      return candidate.blocks > 1 && window &&
             !dependsOn(window, candidate.offset);
    });
    if (axis == std::end(axes) || !load.findLoader().canMulticast())
      continue;
    Axis sharers = *axis;
    if (pairs && load.getCarries() == ProductOperand::B && axis == axes)
      sharers = {axis->offset, cluster.m / 2, 2};
    if (sharers.blocks == 1)
      continue;
    std::optional<unsigned> cut;
    if (!whole)
      cut = chooseCut(load,
                      pairs ? getPairedWindow(structure, load)
                            : load.getWindow().getType(),
                      sharers.blocks);
    // Scales are few, so one block may as well load all that cannot be cut.
    if (!whole && !cut && load.getCarries())
      return failure();
    sharedLoads.push_back({load, sharers, cut});
  }

  kernel.setClusterSize(cluster.m * cluster.n);
  if (pairs)
    formPairs(structure);
  ring.setMulticast(true);
  KernelBuilder b(&tiles.getBody()->front());
  SmallVector<int64_t> steps(tiles.getStaticStep());
  for (auto [axis, step] :
       llvm::zip(axes, MutableArrayRef(steps).take_back(2))) {
    if (axis.blocks == 1)
      continue;
    auto own =
        arith::AddIOp::create(b, axis.offset, axis.getCoordinate(b) * step);
    rewriter.replaceAllUsesExcept(axis.offset, own, own);
    step *= axis.blocks;
  }
  tiles.setStaticStep(steps);
  llvm::for_each(sharedLoads, share);

  b.setInsertionPointToEnd(kernel.getBody());
  RingDrainOp::create(b, ring, Value(), Value());
  eraseDeadOps(rewriter, kernel);
  return success();
}
