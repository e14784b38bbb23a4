//===- CpAsyncTransfer.cpp - A load by cp.async from every thread ---------===//

#include "Loaders.h"
#include "gemm/Parts/Parts.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kNarrowest = 4, kWidest = 16;

namespace {
class CpAsyncTransfer : public Transfer {
public:
  explicit CpAsyncTransfer(linalg::CopyOp copy);

  Int buildCheck(KernelBuilder &b, CopyOperands ends) override;
  void buildStart(KernelBuilder &b, CopyOperands ends, SlotBarrier) override;

  void buildWaitForAll(KernelBuilder &b) override {
    Value group = nvgpu::DeviceAsyncCreateGroupOp::create(
        b, nvgpu::DeviceAsyncTokenType::get(b.getContext()), ValueRange());
    nvgpu::DeviceAsyncWaitOp::create(b, group, IntegerAttr());
  }
  // The two group methods use NVVM ops, because NVGPU's wait takes a token,
  // which the user's loop would have to carry.
  void buildCommitGroup(KernelBuilder &b) override {
    NVVM::CpAsyncCommitGroupOp::create(b);
  }
  void buildWaitForGroups(KernelBuilder &b, int64_t pending) override {
    NVVM::CpAsyncWaitGroupOp::create(b, pending);
  }

  /// The bytes that each cp.async copies.
  int64_t getWidth() const { return std::min(pieces.possible, kWidest); }

private:
  int64_t elementBytes;
  /// Whether rows are contiguous in both global and shared memory.
  bool hasRows = true;
  /// The common alignment of every start address, stride and row length. The
  /// width of a cp.async must divide it.
  Alignment pieces = Alignment::of(0);
};
} // namespace

CpAsyncTransfer::CpAsyncTransfer(linalg::CopyOp copy)
    : Transfer(copy, getThreadLoader(copy.getContext())),
      elementBytes(
          getElementBytes(cast<ShapedType>(copy.getInputs()[0].getType()))) {
  Alignment element = Alignment::of(elementBytes);
  for (Value view : copy->getOperands()) {
    auto type = cast<MemRefType>(view.getType());
    hasRows &= type.getRank() > 0 && type.isLastDimUnitStride();
    if (!hasRows)
      break;
    pieces = pieces & Alignment::ofStart(view) &
             Alignment::of(type.getShape().back()) * element;
    SmallVector<int64_t> strides = type.getStridesAndOffset().first;
    for (auto [size, stride] : llvm::zip(type.getShape().drop_back(), strides))
      if (size != 1)
        pieces = pieces & Alignment::of(stride) * element;
  }
  if (!hasRows)
    pieces = element;
}

Int CpAsyncTransfer::buildCheck(KernelBuilder &b, CopyOperands ends) {
  Int fits = Transfer::buildCheck(b, ends);
  if (pieces.known >= getWidth())
    return fits;
  int64_t elements = getWidth() / elementBytes;
  for (Value view : {ends.global, ends.shared}) {
    fits = (buildAddress(b, view) % getWidth() == 0) & fits;
    SmallVector<Value> steps =
        memref::ExtractStridedMetadataOp::create(b, view).getStrides();
    steps.back() = b.dims(view).back();
    for (Value step : steps)
      fits = (b(step) % elements == 0) & fits;
  }
  return fits;
}

void CpAsyncTransfer::buildStart(KernelBuilder &b, CopyOperands ends,
                                 SlotBarrier) {
  int64_t elements = getWidth() / elementBytes;
  SmallVector<Value> counts = b.dims(ends.shared);
  if (hasRows)
    counts.back() = b(counts.back()) / elements;
  forEachPoint(b, counts, [&](SmallVector<Value> at) {
    CopyOperands piece = ends;
    if (hasRows) {
      at.back() = b(at.back()) * elements;
    } else {
      piece = {buildDenseView(b, ends.global, at, 1),
               buildDenseView(b, ends.shared, at, 1)};
      at = {b.index(0)};
    }
    nvgpu::DeviceAsyncCopyOp::create(
        b, nvgpu::DeviceAsyncTokenType::get(b.getContext()), piece.shared, at,
        piece.global, at, b.getIndexAttr(elements), /*srcElements=*/Value(),
        /*bypassL1=*/getWidth() == kWidest ? b.getUnitAttr() : nullptr);
  });
}

LogicalResult gemm::planCpAsync(linalg::CopyOp copy,
                                std::unique_ptr<Transfer> &transfer,
                                EmitError emitError) {
  if (!isLoad(copy))
    return emitError() << "cp.async cannot store to global memory";
  auto plan = std::make_unique<CpAsyncTransfer>(copy);
  if (plan->getWidth() < kNarrowest)
    return emitError() << "cp.async needs aligned pieces of " << kNarrowest
                       << " bytes, but these have " << plan->getWidth();
  transfer = std::move(plan);
  return success();
}
