//===- FuseReductions.cpp - Reductions start in the epilogue --------------===//

#include "Transforms/Utils.h"
using namespace mlir;
using namespace mlir::gemm;
LogicalResult gemm::fuseReductions(RewriterBase &, KernelOp) {
  return success();
}
