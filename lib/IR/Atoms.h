//===- Atoms.h - What the MMA atoms have in common --------------*- C++ -*-===//

#ifndef GEMM_LIB_IR_ATOMS_H
#define GEMM_LIB_IR_ATOMS_H

#include "gemm/IR/Gemm.h"

namespace mlir::gemm {

/// The length of k that one instruction takes.
constexpr int64_t kKBytes = 32;

/// Checks the operands of the instruction called `name`.
inline LogicalResult checkOperands(StringRef name, Type type, int64_t k,
                                   bool bothKMajor, bool allowsTf32,
                                   EmitError emitError) {
  if (type.isF32() && !allowsTf32) {
    InFlightDiagnostic error = emitError()
                               << name << " cannot multiply f32 exactly";
    error.attachNote() << "apply split_operands first, or accept tf32 = true";
    return error;
  }
  if (!isa<Float16Type, BFloat16Type, Float32Type>(type) && !isFloat8(type) &&
      !type.isSignlessInteger(8))
    return emitError() << name
                       << " needs f16, bf16, f32, fp8 or i8 operands, not "
                       << type;
  int64_t bytes = type.getIntOrFloatBitWidth() / 8;
  if (bytes != 2 && !bothKMajor) {
    InFlightDiagnostic error = emitError();
    error << name << " needs " << type << " operands with k contiguous";
    error.attachNote() << "repack_operands transposes them";
    return error;
  }
  if (k * bytes % kKBytes != 0)
    return emitError() << name << " needs a tile whose K is a multiple of "
                       << kKBytes / bytes << ", not " << k;
  return success();
}

} // namespace mlir::gemm

#endif // GEMM_LIB_IR_ATOMS_H
