//===- Factors.h - The stored tensor behind an operand ----------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_FACTORS_H
#define GEMM_LIB_TRANSFORMS_CHAINS_FACTORS_H

#include "LoopTable.h"

namespace mlir::gemm {

/// An operand of a contraction, as `scale` times the elements of `tensor`.
struct Factor {
  ChainTensor tensor;
  double scale = 1;
};

/// Follows `operand` back through reshapes, transposes, broadcasts and
/// widenings, and with `throughScales` through multiplications by constants, to
/// the earliest tensor of 16-bit floats that TMA can address.
Factor findFactor(LoopTable &loops, const ChainTensor &operand,
                  bool throughScales);

/// `number` rounded to the float type `type`.
FloatAttr roundTo(Type type, APFloat number);

/// Whether `rounded` differs from the factor `exact` in its last place only.
/// Front ends round the scale of the scores like that, which would cost a
/// softmax more accuracy than all its other roundings.
inline bool isRoundedFactor(double rounded, double exact) {
  return rounded != exact && std::abs(rounded / exact - 1) <= 0x1p-8;
}

inline bool isHalf(Type type) { return isa<Float16Type, BFloat16Type>(type); }

/// Whether `op` widens a float, or rounds one to at least 16 bits in the
/// default mode. A fusion may leave such a cast out.
bool isOptionalCast(Operation *op);

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_FACTORS_H
