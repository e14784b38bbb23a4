//===- Schedule.cpp - Work items are dealt out ----------------------------===//

#include "Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxBand = 1024;

/// Turns the number of a work item into one coordinate for each of `counts`:
/// batches first, then the row and the column.
static SmallVector<Value> locateItem(KernelBuilder &b, Value index,
                                     ArrayRef<Value> counts, int64_t band) {
  // A launch has fewer than 2^31 items, and 64-bit division is slow.
  Type i32 = b.getI32Type();
  Int item = b(index).to(i32);
  Int rows = b(counts.end()[-2]).to(i32), columns = b(counts.back()).to(i32);

  SmallVector<Value> coordinates(counts.size());
  if (counts.size() > 2) {
    Int batch = item / (rows * columns);
    item = item % (rows * columns);
    for (size_t i = counts.size() - 2; i-- > 0;) {
      coordinates[i] = batch % b(counts[i]).to(i32);
      batch = batch / b(counts[i]).to(i32);
    }
  }
  Int height = rows.min(band);
  Int firstRow = item / (height * columns) * height;
  Int inBand = item % (height * columns);
  // Only the last band can be lower than the others.
  if (band > 1 && !matchPattern(Value(rows % height), m_Zero()))
    height = (rows - firstRow).min(height);
  coordinates.end()[-2] = firstRow + inBand % height;
  coordinates.back() = inBand / height;
  for (Value &coordinate : coordinates)
    coordinate = b(coordinate).to(b.getIndexType());
  return coordinates;
}

LogicalResult gemm::schedule(RewriterBase &rewriter, KernelOp kernel,
                             Scheduler scheduler, int64_t band) {
  auto error = [&] { return emitError(kernel.getLoc()); };
  if (band < 1 || band > kMaxBand)
    return error() << "a band has 1 to " << kMaxBand << " rows, not " << band;
  // Each role has its own copy of the loop.
  SmallVector<scf::ForallOp> loops = collect<scf::ForallOp>(kernel);
  if (kernel.getClusters() || loops.empty())
    return error() << "the kernel is already scheduled";
  scf::ForallOp first = loops.front();
  for (scf::ForallOp loop : loops)
    if (!isTileLoop(loop) || !isa<KernelOp, RoleOp>(loop->getParentOp()) ||
        loop.getMixedUpperBound() != first.getMixedUpperBound() ||
        loop.getStaticStep() != first.getStaticStep() ||
        llvm::any_of(loop->getOperands(), [&](Value size) {
          return kernel.getRegion().isAncestor(size.getParentRegion());
        }))
      return loop.emitError("expected a loop over the tiles of the result, "
                            "with sizes that the host knows");

  KernelBuilder host(kernel);
  SmallVector<Value> counts;
  Int items = host.index(1);
  for (auto [size, step] :
       llvm::zip(first.getUpperBound(host), first.getStaticStep())) {
    counts.push_back(host(size).ceilDiv(step));
    items = items * counts.back();
  }
  kernel.getClustersMutable().assign(items);
  kernel.setPersistent(scheduler.isPersistent());

  for (scf::ForallOp loop : loops) {
    KernelBuilder b(loop);
    scheduler.buildWorkLoop(b, items, [&](Value item) {
      SmallVector<Value> offsets = locateItem(b, item, counts, band);
      for (auto [offset, step] : llvm::zip(offsets, loop.getStaticStep()))
        offset = b(offset) * step;
      rewriter.eraseOp(loop.getTerminator());
      rewriter.inlineBlockBefore(loop.getBody(), b.getInsertionBlock(),
                                 b.getInsertionPoint(), offsets);
    });
    rewriter.eraseOp(loop);
  }
  eraseDeadOps(rewriter, kernel);
  return success();
}
