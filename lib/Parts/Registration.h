//===- Registration.h - The list of parts -----------------------*- C++ -*-===//

#ifndef GEMM_LIB_PARTS_REGISTRATION_H
#define GEMM_LIB_PARTS_REGISTRATION_H

#include "gemm/Parts/Parts.h"

namespace mlir::gemm {

/// Each function attaches the interface of one part, and is defined beside it.
void attachCpAsyncLoader(MLIRContext &context);
void attachIm2colLoader(MLIRContext &context);
void attachTmaLoader(MLIRContext &context);
void attachFmaAtom(MLIRContext &context);
void attachMmaSyncAtom(MLIRContext &context);
void attachTcgen05Atom(MLIRContext &context);
void attachWgmmaAtom(MLIRContext &context);
void attachDecodeSource(MLIRContext &context);
void attachFragmentsSource(MLIRContext &context);
void attachGatherSource(MLIRContext &context);
void attachMapSource(MLIRContext &context);
void attachPatchesSource(MLIRContext &context);
void attachGridScheduler(MLIRContext &context);
void attachGroupedScheduler(MLIRContext &context);
void attachLaunchControlScheduler(MLIRContext &context);
void attachPersistentScheduler(MLIRContext &context);
void attachSplitSchedulers(MLIRContext &context);

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_REGISTRATION_H
