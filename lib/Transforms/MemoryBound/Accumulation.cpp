//===- Accumulation.cpp - Reductions within and across threads ------------===//

#include "Accumulation.h"
#include "Transforms/Tile/Frame.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

Type gemm::getAccumulatorType(const Combiner &combiner) {
  Type type = combiner.term.getType();
  // A maximum is exact in any type, but there are no instructions for fp8.
  unsigned narrow =
      isa<arith::AddFOp, arith::MulFOp>(combiner.combine) ? 16 : 8;
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= narrow
             ? Float32Type::get(type.getContext())
             : type;
}

Value gemm::buildNeutralElement(KernelBuilder &b, const Combiner &combiner) {
  Type type = getAccumulatorType(combiner);
  // Upstream's neutral element of a sum is +0, which would turn -0 into +0.
  if (isa<arith::AddFOp>(combiner.combine))
    return arith::ConstantOp::create(b, b.getFloatAttr(type, -0.0));
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  Operation *sample = combine(b, combiner, zero, zero).getDefiningOp();
  return arith::ConstantOp::create(b, *arith::getNeutralElement(sample));
}

Value gemm::combine(KernelBuilder &b, const Combiner &combiner, Value x,
                    Value y) {
  // The new op has no flags: `nsw`, for one, need not hold in another order.
  OperationState state(b.getLoc(), combiner.combine->getName());
  state.addOperands({x, y});
  state.addTypes(x.getType());
  return b.OpBuilder::create(state)->getResult(0);
}

Value gemm::shuffle(KernelBuilder &b, Value value, int32_t offset,
                    gpu::ShuffleMode mode) {
  Type type = value.getType(), i32 = b.getI32Type();
  unsigned bits = type.getIntOrFloatBitWidth();
  Type own = b.getIntegerType(bits),
       whole = b.getIntegerType(llvm::alignTo(bits, 32));
  auto resize = [&](Value number, Type to) -> Value {
    if (number.getType().getIntOrFloatBitWidth() < to.getIntOrFloatBitWidth())
      return arith::ExtUIOp::create(b, to, number);
    return number.getType() == to ? number
                                  : arith::TruncIOp::create(b, to, number);
  };
  Int mine = b(resize(b.createOrFold<arith::BitcastOp>(own, value), whole)),
      theirs = b.constant(whole, 0);
  for (unsigned shift = 0; shift < bits; shift += 32) {
    Value word = gpu::ShuffleOp::create(b, resize(mine >> shift, i32), offset,
                                        kWarpThreads, mode)
                     .getShuffleResult();
    theirs = (b(resize(word, whole)) << shift) | theirs;
  }
  return b.createOrFold<arith::BitcastOp>(type, resize(theirs, own));
}

/// New shared memory for `count` values of `type`, a scalar or a vector.
static Value allocateSlots(KernelBuilder &b, int64_t count, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return allocateShared(b, {vector ? vector.getNumElements() : 1, count},
                        getElementTypeOrSelf(type));
}

static void storeSlot(KernelBuilder &b, Value value, Value slots, Value slot) {
  for (int64_t i = 0; i < cast<MemRefType>(slots.getType()).getDimSize(0);
       ++i) {
    Value element = isa<VectorType>(value.getType())
                        ? vector::ExtractOp::create(b, value, i)
                        : value;
    memref::StoreOp::create(b, element, slots, ValueRange{b.index(i), slot});
  }
}

static Value loadSlot(KernelBuilder &b, Type type, Value slots, Value slot) {
  SmallVector<Value> elements;
  for (int64_t i = 0; i < cast<MemRefType>(slots.getType()).getDimSize(0); ++i)
    elements.push_back(
        memref::LoadOp::create(b, slots, ValueRange{b.index(i), slot}));
  return isa<VectorType>(type)
             ? vector::FromElementsOp::create(b, type, elements)
             : elements.front();
}

SmallVector<Value> gemm::combineAcrossTeam(KernelBuilder &b, RowTeam team,
                                           ArrayRef<Combiner> combiners,
                                           ArrayRef<Value> values) {
  SmallVector<Value> totals(values);
  // The neighbouring threads that combine their values by shuffles.
  int64_t lanes = team.isContiguous ? std::min(team.threads, kWarpThreads) : 1;
  for (auto [combiner, total] : llvm::zip(combiners, totals))
    for (int32_t mask = 1; mask < lanes; mask *= 2)
      total = combine(b, combiner, total,
                      shuffle(b, total, mask, gpu::ShuffleMode::XOR));
  int64_t members = team.threads / lanes;
  if (members == 1)
    return totals;

  // Each call has shared memory of its own, so one barrier is enough.
  Int thread = b.thread(), slot = thread / lanes;
  SmallVector<Value> slots = llvm::map_to_vector(totals, [&](Value total) {
    return allocateSlots(b, team.blockThreads / lanes, total.getType());
  });
  b.when(thread % lanes == 0, [&] {
    for (auto [total, own] : llvm::zip(totals, slots))
      storeSlot(b, total, own, slot);
  });
  gpu::BarrierOp::create(b);
  int64_t stride = team.isContiguous ? 1 : team.blockThreads / team.threads;
  Int first = team.isContiguous ? slot / members * members : slot % stride;
  for (auto [combiner, total, own] : llvm::zip(combiners, totals, slots)) {
    Type type = total.getType();
    total = loadSlot(b, type, own, first);
    for (int64_t member = 1; member < members; ++member)
      total = combine(b, combiner, total,
                      loadSlot(b, type, own, first + member * stride));
  }
  return totals;
}
