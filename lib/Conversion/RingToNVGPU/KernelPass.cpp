//===- KernelPass.cpp - Helpers shared by the kernel passes ---------------===//

#include "KernelPass.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

static bool hasKnownOrigin(KernelOp kernel, Value value) {
  Operation *origin = value.getDefiningOp();
  Type type = value.getType();
  if (isIn<ClippedAttr>(type)) {
    auto window = dyn_cast_if_present<WindowOp>(origin);
    return window &&
           !kernel.getRegion().isAncestor(window.getBuffer().getParentRegion());
  }
  if (isIn<SharedAttr>(type))
    return isSharedTile(type) &&
           isa_and_present<memref::AllocOp, TileViewOp, RingAcquireOp,
                           RingWaitOp, ComputedSource>(origin) &&
           kernel->isAncestor(origin);
  if (isIn<RegistersAttr>(type))
    return isa_and_present<AccumulatorViewOp, ComputedSource, memref::AllocaOp,
                           memref::SubViewOp>(origin);
  return !isa<RingType>(type) || isa_and_present<RingCreateOp>(origin);
}

static LogicalResult checkOrigins(KernelOp kernel) {
  for (Operation *op : collect<Operation *>(kernel))
    for (OpOperand &operand : op->getOpOperands())
      if (!hasKnownOrigin(kernel, operand.get()) &&
          !(isa<linalg::CopyOp, linalg::MatmulOp>(op) &&
            !getTileWindows(operand.get()).empty()))
        return op->emitOpError()
               << "needs operand " << operand.getOperandNumber()
               << " to come straight from the op that creates it";
  return success();
}

LogicalResult gemm::checkPlaced(Operation *user, Value tile) {
  if (tile.getDefiningOp<TileViewOp>())
    return success();
  return user->emitOpError("uses a tile that has no place yet; run "
                           "--gemm-prepare-kernels and --gemm-lower-rings");
}

bool gemm::hasSlot(Operation *user) {
  return llvm::TypeSwitch<Operation *, bool>(user)
      .Case<RingAcquireOp, AsyncLoadOp, RingCommitOp, RingWaitOp, RingReleaseOp,
            RingDrainOp>([](auto op) { return op.getSlot() != nullptr; })
      .Default(false);
}

Value gemm::allocateSharedBytes(KernelBuilder &b, int64_t bytes) {
  auto type =
      MemRefType::get({bytes}, b.getI8Type(), AffineMap(), kSharedSpace);
  return memref::AllocOp::create(b, type,
                                 b.getI64IntegerAttr(TileLayout::kAlignment));
}

LogicalResult gemm::lowerKernels(ModuleOp module,
                                 function_ref<LogicalResult(KernelOp)> lower) {
  for (KernelOp kernel : collect<KernelOp>(module))
    if (failed(checkOrigins(kernel)) || failed(lower(kernel)))
      return failure();
  return success();
}
