//===- Element.h - The number formats of the tensor cores -------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_ELEMENT_H
#define GEMM_LIB_SIMULATOR_ELEMENT_H

#include "gemm/Support/Float16.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Endian.h"
#include <array>

namespace mlir::gemm::sim {

enum class Element : uint8_t { F16, BF16, TF32, S8, U8, E4M3, E5M2, E2M1 };

/// The element type that PTX calls `name`, if the simulator models it.
inline std::optional<Element> findElement(llvm::StringRef name) {
  return llvm::StringSwitch<std::optional<Element>>(name)
      .Case("f16", Element::F16)
      .Case("bf16", Element::BF16)
      .Case("tf32", Element::TF32)
      .Case("s8", Element::S8)
      .Case("u8", Element::U8)
      .Case("e4m3", Element::E4M3)
      .Case("e5m2", Element::E5M2)
      .Case("e2m1", Element::E2M1)
      .Default(std::nullopt);
}

inline bool isInteger(Element type) {
  return type == Element::S8 || type == Element::U8;
}

inline size_t getBits(Element type) {
  if (type == Element::F16 || type == Element::BF16)
    return 16;
  return type == Element::TF32 ? 32 : type == Element::E2M1 ? 4 : 8;
}

/// Whether one MMA can multiply elements of these two types.
inline bool canMultiply(std::optional<Element> a, std::optional<Element> b) {
  return a && b &&
         (a == b || (getBits(*a) == 8 && getBits(*b) == 8 &&
                     isInteger(*a) == isInteger(*b)));
}

/// Element `i` of a packed array.
inline float decodeElement(Element type, const void *array, size_t i) {
  using namespace llvm::support::endian;
  const auto *bytes = static_cast<const uint8_t *>(array);
  switch (type) {
  case Element::F16:
    return decodeF16(read16le(bytes + 2 * i));
  case Element::BF16:
    return decodeBF16(read16le(bytes + 2 * i));
  case Element::TF32:
    return llvm::bit_cast<float>(read32le(bytes + 4 * i) & ~0x1fffU);
  case Element::S8:
    return static_cast<int8_t>(bytes[i]);
  case Element::U8:
    return bytes[i];
  case Element::E4M3:
    return decodeE4M3(bytes[i]);
  case Element::E5M2:
    return decodeE5M2(bytes[i]);
  case Element::E2M1: {
    constexpr std::array<float, 8> kSizes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    int code = bytes[i / 2] >> i % 2 * 4;
    return code & 8 ? -kSizes[code & 7] : kSizes[code & 7];
  }
  }
  llvm_unreachable("unknown element type");
}

/// A block's scale, which is a ue8m0 if `isPowerOfTwo`, and otherwise a ue4m3.
inline float decodeScale(uint8_t bits, bool isPowerOfTwo) {
  if (!isPowerOfTwo)
    return decodeE4M3(bits & 0x7f);
  return bits == 0xff ? NAN : std::ldexp(1.0F, bits - 127);
}

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_ELEMENT_H
