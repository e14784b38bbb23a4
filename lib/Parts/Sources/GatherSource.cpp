//===- GatherSource.cpp - The rows of a matrix that an index names --------===//

#include "Parts/Registration.h"
#include "gemm/IR/WindowElement.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct GatherSource : VirtualSource::ExternalModel<GatherSource, GatherOp> {
  Value buildDim(Operation *self, KernelBuilder &b, int64_t dimension) const {
    auto op = cast<GatherOp>(self);
    return b.dim(dimension == 0 ? Value(op.getRows()) : op.getSource(),
                 dimension);
  }

  void locate(Operation *self, WindowElement &element) const {
    auto op = cast<GatherOp>(self);
    KernelBuilder &b = element.b;
    Value &row = element.indices[0];
    element.existsFlag = (b(row) < b.dim(op, 0)) & element.existsFlag;
    row = b(ReadOp::create(b, op.getRows(), row)).to(b.getIndexType());
  }

  bool canBeLoaded(Operation *self, MemRefType storage) const {
    return succeedsSilently(self->getContext(), [&](EmitError error) {
      return getThreadLoader(self->getContext()).checkLoad(storage, error);
    });
  }

  Loader getBulkLoader(Operation *) const { return nullptr; }

  StringRef explainLoader(Operation *) const { return "its rows are gathered"; }

  /// Loads for rows past the edge are redirected to row 0, so row 0 must exist.
  void buildPreconditions(Operation *self, KernelBuilder &host) const {
    auto op = cast<GatherOp>(self);
    host.require((host.index(0) < host.dim(op.getSource(), 0)) |
                     (host.dim(op, 0) == 0),
                 "there are no rows to gather");
  }
};
} // namespace

void gemm::attachGatherSource(MLIRContext &context) {
  GatherOp::attachInterface<GatherSource>(context);
}
