//===- Multibuffer.cpp - The ring grows to several stages -----------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Resources.h"
#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace mlir::gemm;

/// An upper bound on a ring's stages, far above what hides memory latency.
constexpr int64_t kMaxStages = 32;

LogicalResult gemm::multibuffer(RewriterBase &rewriter, KernelOp kernel,
                                std::optional<int64_t> stages) {
  RingCreateOp ring = KernelStructure(kernel).expectLoopRing("multibuffer");
  if (!ring)
    return failure();
  // The stages can be set only once, because later steps such as pipeline build
  // their number into the loops.
  if (ring.getStages() != 1)
    return emitError(kernel.getLoc())
           << "the ring already has " << ring.getStages() << " stages";
  if (stages && (*stages < 1 || *stages > kMaxStages))
    return emitError(kernel.getLoc())
           << "a ring has 1 to " << kMaxStages << " stages, not " << *stages;

  const Chip &chip = getChip(kernel);
  int64_t stageBytes = getAllocatedBytes(ring);
  int64_t otherBytes = getSharedBytes(kernel) - stageBytes;
  int64_t fit = (chip.sharedBytes - otherBytes) / stageBytes;
  int64_t count = stages.value_or(std::clamp<int64_t>(fit, 1, kMaxStages));
  if (count > fit) {
    InFlightDiagnostic error = emitError(kernel.getLoc());
    SmallVector<MemRefType> tiles = ring.getTileTypes();
    error << count << " stages of ";
    llvm::interleave(
        tiles,
        [&](MemRefType tile) {
          error << "a " << tile.getDimSize(0) << "x" << tile.getDimSize(1);
        },
        [&] { error << " and "; });
    error << " " << debugString(tiles.back().getElementType()) << " tile need "
          << count * stageBytes << " bytes of shared memory, but " << chip.name
          << " has " << chip.sharedBytes;
    if (otherBytes > 0)
      error << ", of which other tiles take " << otherBytes;
    error.attachNote() << "at most " << fit << " stages fit";
    return error;
  }
  rewriter.modifyOpInPlace(ring, [&] { ring.setStages(count); });
  return success();
}
