//===- Atoms.cpp - What the MMA atoms have in common ----------------------===//

#include "Atoms.h"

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

BlockReader gemm::getComputedA(KernelBuilder &b, MmaOp mma) {
  auto source = mma.getA().getDefiningOp<ComputedSource>();
  return source ? source.createReader(b, kM16N8Layout) : nullptr;
}

void gemm::buildWarpArrivals(KernelBuilder &b, const SlotBarrier &barrier,
                             bool syncsWarp) {
  if (syncsWarp)
    WarpBarrierOp::create(b);
  // Lane i signals the empty barrier of block i of the cluster.
  Int lane = b.lane();
  b.when(lane < barrier.blocks, [&] {
    if (barrier.blocks > 1)
      RemoteArriveOp::create(b, barrier.barriers, barrier.slot, lane);
    else
      nvgpu::MBarrierArriveOp::create(
          b, nvgpu::MBarrierTokenType::get(b.getContext()), barrier.barriers,
          barrier.slot);
  });
}
