//===- Float16.h - Quick conversions of 16-bit floats -----------*- C++ -*-===//
//
// APFloat offers the same conversions, but takes minutes over the elements of a
// large GEMM.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_SUPPORT_FLOAT16_H
#define GEMM_SUPPORT_FLOAT16_H

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"
#include <algorithm>
#include <cmath>
#include <cstdint>

namespace mlir::gemm {

inline float decodeBF16(uint16_t bits) {
  return llvm::bit_cast<float>(uint32_t(bits) << 16);
}

/// Rounds to the nearest, and ties to even.
inline uint16_t encodeBF16(float value) {
  auto bits = llvm::bit_cast<uint32_t>(value);
  return std::isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

inline float decodeF16(uint16_t bits) {
  uint32_t sign = uint32_t(bits & 0x8000) << 16, rest = uint32_t(bits & 0x7fff)
                                                        << 13;
  if ((bits & 0x7c00) == 0x7c00)
    return llvm::bit_cast<float>(sign | 0x7f800000 | rest);
  // Multiplying by 2^112 changes the exponent's bias from 15 to 127, and is
  // also right for subnormals.
  return llvm::bit_cast<float>(sign | rest) * 0x1p112F;
}

inline uint16_t encodeF16(float value) {
  return llvm::bit_cast<uint16_t>(static_cast<_Float16>(value));
}

inline float decodeE5M2(uint8_t bits) { return decodeF16(bits << 8); }

inline float decodeE4M3(uint8_t bits) {
  int exponent = bits >> 3 & 15, fraction = bits & 7;
  float size = exponent == 0 ? std::ldexp(static_cast<float>(fraction), -9)
                             : std::ldexp(static_cast<float>(8 + fraction),
                                          exponent - 10);
  return (bits & 0x7f) == 0x7f
             ? NAN
             : std::copysign(size, bits & 0x80 ? -1.0F : 1.0F);
}

/// Rounds `value` to the fp8 `type`, saturating at the largest finite value.
inline uint8_t encodeFloat8(double value, const llvm::fltSemantics &type) {
  double largest = llvm::APFloat::getLargest(type).convertToDouble();
  llvm::APFloat number(std::clamp(value, -largest, largest));
  bool losesInfo = false;
  number.convert(type, llvm::APFloat::rmNearestTiesToEven, &losesInfo);
  return number.bitcastToAPInt().getZExtValue();
}

} // namespace mlir::gemm

#endif // GEMM_SUPPORT_FLOAT16_H
