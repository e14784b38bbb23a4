//===- Atoms.h - What the MMA atoms have in common --------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_ATOMS_ATOMS_H
#define GEMM_LIB_PARTS_ATOMS_ATOMS_H

#include "Parts/Registration.h"

namespace mlir::gemm {

/// The bytes of k that one MMA instruction covers: 16 elements of f16, say.
constexpr int64_t kKBytes = 32;

/// Checks the operands of the instruction called `name`.
LogicalResult checkOperands(StringRef name, Type type, int64_t k,
                            bool bothKMajor, bool allowsTf32,
                            EmitError emitError);

/// Checks that `team` has exactly `threads` threads, and that all of them
/// execute its code.
LogicalResult checkWholeTeam(const Team &team, int64_t threads,
                             EmitError emitError);

/// The reader of the first operand of `mma` if a source computes that operand,
/// and otherwise an empty function.
BlockReader getComputedA(KernelBuilder &b, MmaOp mma);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_ATOMS_ATOMS_H
