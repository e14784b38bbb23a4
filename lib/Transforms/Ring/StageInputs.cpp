//===- StageInputs.cpp - An epilogue's inputs arrive through the ring -----===//
//
// The producer loads the epilogue's input matrices, such as a residual, into
// the ring while the last MMAs run. All blocks finish their tiles at about the
// same time, so loading only in the epilogue would leave the tensor cores idle
// while the whole chip waits for DRAM.
//
//===----------------------------------------------------------------------===//

#include "Transforms/Utils.h"
#include "gemm/Analysis/Addresses.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// The type of the shared tile in which to stage `input`, or null if `input`
/// cannot be staged.
static MemRefType getTileType(OpOperand &input) {
  auto window = input.get().getDefiningOp<WindowOp>();
  if (!window || !cast<linalg::GenericOp>(input.getOwner())
                      .getMatchingIndexingMap(&input)
                      .isIdentity())
    return nullptr;
  MemRefType type = window.getType();
  int64_t bytes = getElementBytes(type);
  if (bytes != 2 && bytes != 4)
    return nullptr;
  // TMA starts a box only at a multiple of 16 bytes, but a group of rows may
  // start anywhere.
  auto kernel = window->getParentOfType<KernelOp>();
  int rows = kernel.getSwapped() ? -1 : -2;
  if (window.getBuffer().getType().getStridesAndOffset().first.end()[rows] ==
          1 &&
      Alignment::of(Value(window.getOffsets().end()[rows])).known * bytes < 16)
    return nullptr;
  MemRefType tile = TileLayout::getType(
      type.getShape(), type.getElementType(),
      TileLayout::getWidestSpan(type.getDimSize(1) * bytes));
  KernelBuilder host(kernel);
  return isSharedTile(tile) && matchPattern(Value(buildTensorMapCheck(
                                                host, window.getBuffer())),
                                            m_One())
             ? tile
             : nullptr;
}

namespace {
/// The epilogue inputs that share one slot of the ring.
struct Slot {
  void fill(Value ring) const;

  SmallVector<OpOperand *> inputs;
  SmallVector<Type> tiles;
  int64_t bytes = 0;
};
} // namespace

void Slot::fill(Value ring) const {
  KernelBuilder b(inputs.front()->getOwner()->getParentOp());
  Value none;
  auto empty = RingAcquireOp::create(b, tiles, ring, none, none);
  for (auto [input, tile] : llvm::zip(inputs, empty.getTiles())) {
    moveAhead(input->get(), empty);
    buildLoad(b, {input->get().getDefiningOp<WindowOp>()}, tile, ring);
  }
  RingCommitOp::create(b, ring, none);
  auto full = RingWaitOp::create(b, tiles, ring, none, none);
  for (auto [input, tile] : llvm::zip(inputs, full.getTiles()))
    input->set(tile);

  // One lane releases the slot for its whole warp. So first fence every lane's
  // reads against the next asynchronous load, and sync the warp.
  b.setInsertionPointAfter(inputs.back()->getOwner()->getParentOp());
  FenceProxyOp::create(b);
  WarpBarrierOp::create(b);
  RingReleaseOp::create(b, ring, none);
}

LogicalResult gemm::stageInputs(RewriterBase &rewriter, KernelOp kernel) {
  if (failed(requireFeature(kernel, Feature::Tma)))
    return failure();
  KernelStructure structure(kernel);
  RingCreateOp ring = structure.expectOperandRing("stage_inputs");
  if (!ring)
    return failure();
  if (structure.usesTensorMemory())
    return emitError(kernel.getLoc())
           << "stage_inputs needs an accumulator in registers; with tensor "
              "memory, only MMAs release the ring's slots";
  if (!structure.roles.empty() || structure.mmas.size() != 1 ||
      structure.waits.size() != 1 || structure.acquires.size() != 1)
    return emitError(kernel.getLoc())
           << "stage_inputs must follow matmul_to_mma, come before "
              "specialize_warps, pipeline and overlap_mma, and can be applied "
              "only once";

  SmallVector<Slot> slots(1);
  for (EpilogueOp piece : structure.epilogues) {
    Slot own;
    for (OpOperand *input : piece.getCompute().getDpsInputOperands()) {
      MemRefType tile = getTileType(*input);
      if (!tile ||
          own.bytes + TileLayout(tile).getPaddedBytes() > ring.getSlotBytes())
        continue;
      own.inputs.push_back(input);
      own.tiles.push_back(tile);
      own.bytes += TileLayout(tile).getPaddedBytes();
    }
    if (slots.back().bytes + own.bytes > ring.getSlotBytes())
      slots.emplace_back();
    slots.back().inputs.append(own.inputs);
    slots.back().tiles.append(own.tiles);
    slots.back().bytes += own.bytes;
  }
  if (slots.front().inputs.empty())
    return success();
  for (const Slot &slot : slots)
    slot.fill(ring);
  addNote(kernel, "staged", "the epilogue's matrices come through the ring");
  eraseDeadOps(rewriter, kernel);
  return success();
}
