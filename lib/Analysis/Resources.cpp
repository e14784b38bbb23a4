//===- Resources.cpp - Shared memory and registers of a kernel ------------===//

#include "gemm/Analysis/Resources.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/IR/ScaleLayout.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

/// The registers that a thread needs besides its accumulator, for addresses,
/// counters and descriptors.
constexpr int64_t kWorkingRegisters = 32;

int64_t gemm::getAllocatedBytes(Operation *op) {
  if (auto ring = dyn_cast<RingCreateOp>(op)) {
    // The address of the tensor memory, or the answers of launch control, take
    // one small allocation.
    bool hasWords = ring.getKind() == RingKind::Accumulators ||
                    ring.getKind() == RingKind::Items;
    return ring.getStages() * (ring.getSlotBytes() + kStageBarrierBytes) +
           (hasWords ? TileLayout::kAlignment : 0);
  }
  if (auto barriers = dyn_cast<nvgpu::MBarrierCreateOp>(op))
    return barriers.getType().getNumBarriers() * kBarrierBytes;
  auto alloc = dyn_cast<memref::AllocOp>(op);
  if (!alloc)
    return 0;
  MemRefType type = alloc.getType();
  if (isSharedTile(type))
    return TileLayout(type).getPaddedBytes();
  if (nvgpu::NVGPUDialect::hasSharedMemoryAddressSpace(type) &&
      type.hasStaticShape())
    return llvm::alignTo(type.getNumElements() * getElementBytes(type),
                         TileLayout::kAlignment);
  return 0;
}

/// The shared memory that `ring_accumulator` would add to `kernel`.
static int64_t getReservedBytes(KernelOp kernel) {
  // Enough for the barriers of the new rings.
  constexpr int64_t kRingStages = 8;
  KernelStructure structure(kernel);
  if (!structure.usesTensorMemory() || structure.accumulatorRing)
    return 0;
  int64_t bytes = TileLayout::kAlignment + kRingStages * kStageBarrierBytes;
  for (ComputedSource source : structure.computedSources) {
    auto type = cast<MemRefType>(source->getResult(0).getType());
    bytes +=
        (kWrittenStages - (source.getDestination() ? 1 : 0)) *
        llvm::alignTo<int64_t>(type.getNumElements() * getElementBytes(type),
                               TileLayout::kAlignment);
  }
  return bytes;
}

int64_t gemm::getSharedBytes(KernelOp kernel) {
  // The members of a merged kernel run in different blocks.
  DenseMap<Attribute, int64_t> byMember;
  int64_t most = 0;
  kernel.walk([&](Operation *op) {
    if (int64_t size = getAllocatedBytes(op)) {
      int64_t &bytes = byMember[op->getDiscardableAttr(kMemberAttrName)];
      bytes += size;
      most = std::max(most, bytes);
    }
  });
  return most + getReservedBytes(kernel);
}

LogicalResult gemm::checkSharedBytes(KernelOp kernel, int64_t extraBytes,
                                     const Twine &purpose) {
  const Chip &chip = getChip(kernel);
  int64_t bytes = getSharedBytes(kernel) + extraBytes;
  if (bytes <= chip.sharedBytes)
    return success();
  return emitError(kernel.getLoc())
         << "with " << purpose << " the kernel needs " << bytes
         << " bytes of shared memory, but " << chip.name << " has "
         << chip.sharedBytes;
}

int64_t gemm::countTensorColumns(AccumulatorType acc) {
  return acc.getSlabs() * acc.getColumns();
}

int64_t gemm::countScaleColumns(MmaOp mma) {
  int64_t chunks = 0;
  for (Type tile : mma.getScales().getTypes())
    chunks += ScaleLayout(cast<MemRefType>(tile)).countChunks();
  return chunks * ScaleLayout::kChunkColumns;
}

LogicalResult gemm::checkAccumulatorFits(AccumulatorType acc, int64_t registers,
                                         EmitError emitError) {
  if (acc.getRegisters() + kWorkingRegisters <= registers)
    return success();
  InFlightDiagnostic error = emitError();
  error << "a " << acc.getRows() << "x" << acc.getColumns() << " tile on "
        << acc.getAtom().getThreads() << " threads needs " << acc.getRegisters()
        << " registers per thread for its sums and " << kWorkingRegisters
        << " to work with, but only " << registers << " are available";
  error.attachNote() << "use a smaller tile or more warpgroups";
  return error;
}

LogicalResult gemm::checkFragmentFits(AccumulatorType acc, int64_t registers,
                                      EmitError emitError) {
  int64_t needed = acc.getRegisters() / acc.getSlabs() + kWorkingRegisters;
  if (needed <= registers)
    return success();
  return emitError()
         << "an MMA of " << acc.getColumns() << " columns needs " << needed
         << " registers per thread at launch, but the block has only "
         << registers;
}
