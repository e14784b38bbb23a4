//===- Reductions.cpp - Combining f32 terms -------------------------------===//

#include "Reductions.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

#include <cmath>

using namespace mlir;
using namespace mlir::gemm;

float gemm::getNeutralTerm(Reduction kind) {
  switch (kind) {
  case Reduction::Add:
    return -0.0F;
  case Reduction::Maximum:
    return -INFINITY;
  case Reduction::Minimum:
    return INFINITY;
  default:
    return NAN;
  }
}

Value gemm::combineTerms(KernelBuilder &b, Reduction kind, Value x, Value y) {
  switch (kind) {
  case Reduction::Add:
    return arith::AddFOp::create(b, x, y);
  case Reduction::Maximum:
    return arith::MaximumFOp::create(b, x, y);
  case Reduction::Minimum:
    return arith::MinimumFOp::create(b, x, y);
  case Reduction::MaxNum:
    return arith::MaxNumFOp::create(b, x, y);
  default:
    return arith::MinNumFOp::create(b, x, y);
  }
}

Value gemm::combineAll(KernelBuilder &b, Reduction kind,
                       ArrayRef<Value> terms) {
  if (terms.size() == 1)
    return terms.front();
  Value first = combineAll(b, kind, terms.take_front(terms.size() / 2));
  return combineTerms(b, kind, first,
                      combineAll(b, kind, terms.drop_front(terms.size() / 2)));
}

Value gemm::shuffleXor(KernelBuilder &b, Value value, int64_t mask) {
  return gpu::ShuffleOp::create(b, value, static_cast<int32_t>(mask),
                                kWarpThreads, gpu::ShuffleMode::XOR)
      .getShuffleResult();
}
