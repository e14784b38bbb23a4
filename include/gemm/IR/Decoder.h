//===- Decoder.h - Weights are dequantised in registers ---------*- C++ -*-===//

#ifndef GEMM_IR_DECODER_H
#define GEMM_IR_DECODER_H

#include "gemm/IR/KernelBuilder.h"
#include <map>

namespace mlir::gemm {

/// Whether `body` uses the argument `position`, an i4 or an i8, only by
/// converting it, and keeps zeros finite.
bool canDecode(Block &body, unsigned position = 0);

/// Builds a thread's share of a `gemm.decode` whose tiles have their places.
class Decoder {
public:
  Decoder(KernelBuilder &b, DecodeOp op) : b(b), op(op) {}

  /// The four pairs that an MMA takes for the 16x16 block at `row` and `k`,
  /// where `row` is that of the team's first warp.
  SmallVector<Value> buildBlock(int64_t row, int64_t k);

private:
  Int getRow(int64_t row);
  /// Two bytes, or a word with a 4-bit code in each half.
  Value loadCodes(int64_t row, int64_t k);
  Value loadSide(size_t number, int64_t row, int64_t k);
  Value convert(Value codes, bool isSigned, Type type);
  Value buildPair(int64_t row, int64_t k);

  KernelBuilder &b;
  DecodeOp op;
  /// By tile, row and run of k.
  std::map<std::array<int64_t, 3>, Value> loaded;
};

} // namespace mlir::gemm

#endif // GEMM_IR_DECODER_H
