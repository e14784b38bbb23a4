//===- BFloat16.c - The helper that LLVM calls to round to bf16 -----------===//

#include <math.h>
#include <stdint.h>

/// libgcc has this function only from GCC 13 on. The ABI returns a bf16 in the
/// low bits of a floating-point register, hence the float result.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
__attribute__((weak)) float __truncsfbf2(float value) {
  union {
    float number;
    uint32_t bits;
  } x = {value};
  x.bits = isnan(value) ? 0x7fff : (x.bits + 0x7fff + (x.bits >> 16 & 1)) >> 16;
  return x.number;
}
