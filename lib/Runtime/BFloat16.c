//===- BFloat16.c - The helper that LLVM calls to round to bf16 -----------===//

#include <math.h>
#include <stdint.h>

/// libgcc has this only from GCC 13 on. The result travels in the low bits of a
/// floating-point register.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
__attribute__((weak)) float __truncsfbf2(float value) {
  union {
    float number;
    uint32_t bits;
  } x = {value};
  x.bits = isnan(value) ? 0x7fff : (x.bits + 0x7fff + (x.bits >> 16 & 1)) >> 16;
  return x.number;
}
