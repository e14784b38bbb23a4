//===- Registration.cpp - The list of parts -------------------------------===//

#include "Registration.h"

using namespace mlir;
using namespace mlir::gemm;

void gemm::registerParts(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, GemmDialect *) {
    attachCpAsyncLoader(*context);
    attachIm2colLoader(*context);
    attachTmaLoader(*context);
    attachFmaAtom(*context);
    attachMmaSyncAtom(*context);
    attachTcgen05Atom(*context);
    attachWgmmaAtom(*context);
    attachDecodeSource(*context);
    attachFragmentsSource(*context);
    attachGatherSource(*context);
    attachMapSource(*context);
    attachPatchesSource(*context);
    attachGridScheduler(*context);
    attachGroupedScheduler(*context);
    attachLaunchControlScheduler(*context);
    attachPersistentScheduler(*context);
    attachSplitSchedulers(*context);
  });
}
