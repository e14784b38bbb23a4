//===- Bounds.h - Interval arithmetic on a chain's indices ------*- C++ -*-===//

#ifndef GEMM_LIB_TRANSFORMS_CHAINS_BOUNDS_H
#define GEMM_LIB_TRANSFORMS_CHAINS_BOUNDS_H

#include "Mask.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::gemm {

/// Whether `Bounds` can decide `condition`, a value in the body of `chain`, for
/// every single element.
bool dependsOnIndicesAlone(const Chain &chain, Value condition);

/// Builds code that bounds the values of a chain's body over a box. Upstream's
/// range inference is not used because the box is known only at run time.
class Bounds {
public:
  Bounds(KernelBuilder &b, const Chain &chain, const Box &box)
      : b(b), chain(chain), box(box), isExact(b.constant(b.getI1Type(), -1)) {}

  /// Builds whether `condition` is known to equal `value` throughout the box.
  Int isAlways(Value condition, bool value);
  /// Whether the answers so far hold. They do unless a size or an offset is so
  /// large that the program's own arithmetic might wrap around.
  Int isValid() const { return isExact; }

private:
  Interval bound(Value integer);
  Interval boundOp(Operation *op);
  Int compare(arith::CmpIOp op, bool value);
  Int isLess(Value x, Value y);

  KernelBuilder &b;
  const Chain &chain;
  const Box &box;
  Int isExact;
  DenseMap<Value, Interval> intervals;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_CHAINS_BOUNDS_H
