//===- Atoms.cpp - What the MMA atoms have in common ----------------------===//

#include "Atoms.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::checkOperands(StringRef name, Type type, int64_t k,
                                  bool bothKMajor, bool allowsTf32,
                                  EmitError emitError) {
  if (type.isF32() && !allowsTf32) {
    InFlightDiagnostic error = emitError()
                               << name << " cannot multiply f32 exactly";
    error.attachNote() << "apply split_operands first, or accept tf32 = true";
    return error;
  }
  if (!isa<Float16Type, BFloat16Type, Float32Type>(type) && !isFloat8(type) &&
      !type.isSignlessInteger(8))
    return emitError() << name
                       << " needs f16, bf16, f32, fp8 or i8 operands, not "
                       << type;
  int64_t bytes = type.getIntOrFloatBitWidth() / 8;
  if (bytes != 2 && !bothKMajor) {
    InFlightDiagnostic error = emitError();
    error << name << " needs " << type << " operands with k contiguous";
    error.attachNote() << "repack_operands transposes them";
    return error;
  }
  if (k * bytes % kKBytes != 0)
    return emitError() << name << " needs a tile whose K is a multiple of "
                       << kKBytes / bytes << ", not " << k;
  return success();
}

LogicalResult gemm::checkWholeTeam(const Team &team, int64_t threads,
                                   EmitError emitError) {
  if (team.single || team.threads != threads)
    return emitError() << "needs a team of " << threads << " threads";
  return success();
}

LogicalResult gemm::checkWarpTile(StringRef name, int64_t warps, int64_t m,
                                  int64_t n, EmitError emitError) {
  int64_t rows = kM16N8Layout.warpRows * warps,
          columns = kM16N8Layout.getBlockColumns();
  if (m % rows != 0 || n % columns != 0)
    return emitError() << name << " with " << warps
                       << " warp(s) needs a tile in multiples of " << rows
                       << "x" << columns << ", not " << m << "x" << n;
  return success();
}

BlockReader gemm::getComputedA(KernelBuilder &b, MmaOp mma) {
  auto source = mma.getA().getDefiningOp<ComputedSource>();
  return source ? source.createReader(b, kM16N8Layout) : nullptr;
}

Value gemm::joinPairs(KernelBuilder &b, ArrayRef<Value> pairs) {
  SmallVector<Value> elements;
  for (Value pair : pairs)
    for (int64_t i : {0, 1})
      elements.push_back(vector::ExtractOp::create(b, pair, i));
  return vector::FromElementsOp::create(
      b,
      VectorType::get(static_cast<int64_t>(elements.size()),
                      elements[0].getType()),
      elements);
}

Type gemm::getOperandType(MmaOp mma, unsigned position) {
  return hasUnsignedOperand(mma, position)
             ? IntegerType::get(mma.getContext(), 8, IntegerType::Unsigned)
             : getElementTypeOrSelf(mma->getOperand(position));
}

Int DescribedTile::describe(KernelBuilder &b, Value start) {
  // A descriptor has two strides: `stride` to the next 8 rows, and `leading` to
  // the next panel. For an unswizzled MN-major matrix, the hardware expects the
  // two fields exchanged.
  int64_t leading = layout.getPanelBytes();
  int64_t stride = TileLayout::kRowPeriod * layout.span;
  if (!kMajor && layout.span == TileLayout::kChunkBytes)
    std::swap(leading, stride);
  return b(WgmmaDescriptorOp::create(b, tile.getBytes(), start, layout.span,
                                     leading, stride));
}

void gemm::buildWarpArrivals(KernelBuilder &b, const SlotBarrier &barrier,
                             bool syncsWarp) {
  auto arrive = [&](Value rank) {
    if (barrier.blocks > 1)
      RemoteArriveOp::create(b, barrier.barriers, barrier.slot, rank);
    else
      nvgpu::MBarrierArriveOp::create(
          b, nvgpu::MBarrierTokenType::get(b.getContext()), barrier.barriers,
          barrier.slot);
  };
  if (b.getTeam().single) {
    for (int64_t rank = 0; rank < barrier.blocks; ++rank)
      arrive(b.index(rank));
    return;
  }
  if (syncsWarp)
    WarpBarrierOp::create(b);
  // Lane i signals the empty barrier of block i of the cluster.
  Int lane = b.lane();
  b.when(lane < barrier.blocks, [&] { arrive(lane); });
}

void gemm::buildMmaArrival(KernelBuilder &b, const SlotBarrier &barrier) {
  b.asIssuer([&] {
    Value mask;
    if (barrier.blocks > 1) {
      Int first = barrier.blocks == b.getKernel().getClusterSize()
                      ? b.index(0)
                      : b.rank() / barrier.blocks * barrier.blocks;
      mask = (b.index((1 << barrier.blocks) - 1) << first).to(b.getI16Type());
    }
    Tcgen05CommitOp::create(b, barrier.barriers, barrier.slot, mask,
                            b.getKernel().getPaired());
  });
}
