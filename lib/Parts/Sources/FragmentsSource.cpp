//===- FragmentsSource.cpp - An operand that is already in registers ------===//

#include "Parts/Registration.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct FragmentsSource
    : ComputedSource::ExternalModel<FragmentsSource, FragmentsOp> {
  MutableOperandRange getLoadedTiles(Operation *self) const {
    return {self, /*start=*/0, /*length=*/0};
  }
  int64_t getStoredBits(Operation *) const { return 0; }

  BlockReader createReader(Operation *self, KernelBuilder &b,
                           FragmentLayout layout) const {
    constexpr int64_t kBlockDepth = 16;
    return [&b, layout,
            all = cast<FragmentsOp>(self).getElements()](int64_t, int64_t k) {
      SmallVector<Value> pairs;
      for (int64_t i = layout.countElements(k);
           i < layout.countElements(k + kBlockDepth); i += 2)
        pairs.push_back(b.slice(all, i, 2));
      return pairs;
    };
  }
};
} // namespace

void gemm::attachFragmentsSource(MLIRContext &context) {
  FragmentsOp::attachInterface<FragmentsSource>(context);
}
