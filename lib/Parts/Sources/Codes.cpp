//===- Codes.cpp - Converts pairs of quantised weights --------------------===//

#include "Codes.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <cmath>

using namespace mlir;
using namespace mlir::gemm;

/// Bitcasts the i32 `word` to a vector of two 16-bit `element`s.
static Value split(KernelBuilder &b, Value word, Type element) {
  Value whole =
      vector::BroadcastOp::create(b, VectorType::get(1, word.getType()), word);
  return vector::BitCastOp::create(b, pairOf(element), whole);
}

static Value buildPairOf(KernelBuilder &b, Type type, double number) {
  return arith::ConstantOp::create(
      b, SplatElementsAttr::get(pairOf(type), b.getFloatAttr(type, number)));
}

/// Puts the two bytes of `codes` at the low ends of the halves of a word.
static Int spreadBytes(KernelBuilder &b, Value codes) {
  Value bytes = b.createOrFold<arith::BitcastOp>(pairOf(b.getI8Type()), codes);
  Value half = vector::ExtractOp::create(
      b,
      vector::BitCastOp::create(b, VectorType::get(1, b.getI16Type()), bytes),
      0);
  Int word = b(arith::ExtUIOp::create(b, b.getI32Type(), half));
  return (word | (word << 8)) & 0x00ff00ff;
}

/// `bits` in both halves of a word. `warp / 1024` is always 0, but makes ptxas
/// keep the constant in a register. A mask and an xor with it then fuse into
/// one instruction, which can have only one immediate.
static Int buildPattern(KernelBuilder &b, int64_t bits) {
  return (b.warp() / 1024).to(b.getI32Type()) + bits * 0x10001;
}

/// Converts two bytes to a 16-bit float with no cvt instruction, which is slow.
/// The last mantissa bit of 1024 in f16, or of 128 in bf16, is worth 1.
static Value convertBytes(KernelBuilder &b, Value codes, bool isSigned,
                          Type type) {
  Int word = spreadBytes(b, codes);
  if (type.isF16())
    return arith::SubFOp::create(
        b, split(b, word ^ (isSigned ? 0x64806480 : 0x64006400), type),
        buildPairOf(b, type, isSigned ? 1152 : 1024));
  // bf16 has room for seven bits. The eighth makes 256 of another 128.
  Value low = split(b, (word & 0x007f007f) ^ buildPattern(b, 0x4300), type),
        high = split(b,
                     (word & 0x00800080) ^
                         buildPattern(b, isSigned ? 0x4300 : 0x4380),
                     type);
  Value centred = arith::SubFOp::create(b, low, high);
  return isSigned
             ? centred
             : arith::AddFOp::create(b, centred, buildPairOf(b, type, 128));
}

/// The exponent of a bf16 has the same bits.
Value gemm::widenPower(KernelBuilder &b, Value scale) {
  Int bits = b(arith::ExtUIOp::create(
      b, b.getI32Type(),
      Value(arith::BitcastOp::create(b, b.getI8Type(), scale))));
  // The exponent 0 stands for 2^-127, which is subnormal.
  Value power = split(b, (bits * 0x00800080).max(0x00400040), b.getBF16Type());
  // The exponent 255 gives infinity so far, but stands for NaN.
  return math::FmaOp::create(b, power, buildPairOf(b, b.getBF16Type(), 0),
                             power);
}

Value gemm::convertIntegers(KernelBuilder &b, Codes codes, bool isSigned,
                            Type type) {
  Value pair = codes.pair;
  bool isByte = codes.type.getIntOrFloatBitWidth() == 8;
  if (!isByte && isa<Float16Type, BFloat16Type>(type)) {
    // Convert without a cvt instruction. The last mantissa bit of 128 in bf16,
    // or of 1024 in f16, is worth 1. So putting a code into the low bits gives
    // `base + code`, and `base` is then subtracted. Flipping bit 3 first turns
    // a signed code into `code + 8`.
    int64_t base = type.isBF16() ? 128 : 1024,
            bits = type.isBF16() ? 0x4300 : 0x6400, bias = isSigned ? 8 : 0;
    Value large = split(b, b(pair) ^ buildPattern(b, bits + bias), type);
    return arith::SubFOp::create(
        b, large, buildPairOf(b, type, static_cast<double>(base + bias)));
  }
  if (isByte && isa<Float16Type, BFloat16Type>(type))
    return convertBytes(b, pair, isSigned, type);
  if (!isByte) {
    pair = split(b, pair, b.getI16Type());
    if (isSigned) {
      Value eight =
          createScalarOrSplatConstant(b, b.getLoc(), pair.getType(), 8);
      pair = (b(pair) ^ eight) - eight;
    }
  }
  if (isa<FloatType>(type))
    return isSigned ? Value(arith::SIToFPOp::create(b, pairOf(type), pair))
                    : arith::UIToFPOp::create(b, pairOf(type), pair);
  unsigned from = getElementTypeOrSelf(pair).getIntOrFloatBitWidth(),
           to = type.getIntOrFloatBitWidth();
  if (to <= from)
    return to == from ? pair : arith::TruncIOp::create(b, pairOf(type), pair);
  return isSigned ? Value(arith::ExtSIOp::create(b, pairOf(type), pair))
                  : arith::ExtUIOp::create(b, pairOf(type), pair);
}

/// Moves the two e4m3 numbers of `codes` to the halves of a word, as `type`
/// over a power of two.
static Int spreadE4M3(KernelBuilder &b, Value codes, Type type) {
  Int word = spreadBytes(b, codes);
  Int size = word & 0x007f007f;
  // Only the size of a NaN carries into bit 7. That bit fills the exponent.
  Int isNaN = (size + 0x00010001) & 0x00800080;
  int64_t shift = type.isF16() ? 7 : 4, filler = type.isF16() ? 0x80 : 0xf0;
  Int sign = (word << 8) & static_cast<int32_t>(0x80008000);
  return (size * (int64_t{1} << shift) + Value(isNaN * filler)) | sign;
}

/// Puts each sign in its place, and the other bits where the exponent ends.
/// That reads as the number over a power of two, and keeps subnormal numbers
/// too.
Value gemm::widenFloats(KernelBuilder &b, Codes codes, Type type) {
  Value pair = codes.pair;
  Type code = codes.type, half = type.isF16() ? type : b.getBF16Type();
  bool isByte = code.getIntOrFloatBitWidth() == 8;
  if (isa<Float8E5M2Type>(code) ||
      (isByte && getChip(b.getKernel()).has(Feature::Fp8Mma)))
    return arith::ExtFOp::create(b, pairOf(type), pair);
  // One multiplication places both the sign and the size of an fp4 in a bf16.
  auto placeInBF16 = [&] {
    return codes.raised ? b(codes.raised) * 0x104 : b(pair) * 0x1040;
  };
  Int bits = isByte         ? spreadE4M3(b, pair, half)
             : half.isF16() ? ((b(pair) << 9) | (b(pair) << 12)) &
                                  static_cast<int32_t>(0x8e008e00)
                            : placeInBF16() & static_cast<int32_t>(0x81c081c0);
  int bias = (half.isF16() ? 15 : 127) - (isByte ? 7 : 1);
  Value numbers = arith::MulFOp::create(
      b, split(b, bits, half), buildPairOf(b, half, std::ldexp(1.0, bias)));
  return type == half ? numbers
                      : arith::ExtFOp::create(b, pairOf(type), numbers);
}
