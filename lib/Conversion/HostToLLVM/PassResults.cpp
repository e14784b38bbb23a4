//===- PassResults.cpp - Function results become trailing arguments -------===//

#include "gemm/Analysis/Placement.h"
#include "gemm/Conversion/EntryPoint.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/Passes.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::gemm {
#define GEN_PASS_DEF_GEMMPASSRESULTS
#include "gemm/Passes.h.inc"
} // namespace mlir::gemm

using namespace mlir;
using namespace mlir::gemm;

/// Returns the `memref.alloc` that `result` is a cast or reshape of, or null.
/// The allocation must have the identity layout.
static memref::AllocOp findStorage(Value result) {
  while (isa_and_present<memref::CastOp, memref::ExpandShapeOp,
                         memref::CollapseShapeOp>(result.getDefiningOp()))
    result = result.getDefiningOp()->getOperand(0);
  auto storage = result.getDefiningOp<memref::AllocOp>();
  return storage && storage.getType().getLayout().isIdentity() ? storage
                                                               : nullptr;
}

static Value getSize(KernelBuilder &b, Value buffer, int64_t dimension) {
  if (auto reshape = buffer.getDefiningOp<memref::ExpandShapeOp>())
    return getValueOrCreateConstantIndexOp(
        b, b.getLoc(),
        getMixedValues(reshape.getStaticOutputShape(), reshape.getOutputShape(),
                       b)[dimension]);
  return b.dim(buffer, dimension);
}

/// Returns {argument number, dimension} if `size` is a `memref.dim` of an
/// argument, and {-1, -1} otherwise.
static std::array<int64_t, 2> findSource(Value size) {
  auto dim = size.getDefiningOp<memref::DimOp>();
  auto argument = dim ? dyn_cast<BlockArgument>(dim.getSource()) : nullptr;
  if (argument && dim.getConstantIndex())
    return {argument.getArgNumber(), *dim.getConstantIndex()};
  return {-1, -1};
}

/// Replaces the allocation `storage` with the caller's `buffer`. If their
/// shapes may differ, checks the element count at run time and reinterprets
/// `buffer`.
static void replaceStorage(memref::AllocOp storage, Value buffer) {
  KernelBuilder b(storage);
  if (storage.getType() != buffer.getType() ||
      !storage.getType().hasStaticShape()) {
    SmallVector<OpFoldResult> sizes = storage.getMixedSizes(),
                              strides(sizes.size());
    Int count = b.index(1), room = count;
    for (size_t i = sizes.size(); i-- > 0;) {
      strides[i] = getAsOpFoldResult(count);
      count = count * getValueOrCreateConstantIndexOp(b, b.getLoc(), sizes[i]);
    }
    for (Value size : b.dims(buffer))
      room = room * size;
    b.require(count == room, "a result has the wrong size");
    for (auto [stride, known] :
         llvm::zip(strides, storage.getType().getStridesAndOffset().first))
      if (ShapedType::isDynamic(known))
        stride = getValueOrCreateConstantIndexOp(b, b.getLoc(), stride);
    buffer = memref::ReinterpretCastOp::create(
        b, storage.getType(), buffer, b.getIndexAttr(0), sizes, strides);
  }
  storage.replaceAllUsesWith(buffer);
  storage.erase();
}

static LogicalResult passResult(func::FuncOp function, OpOperand &returned) {
  KernelBuilder b(returned.getOwner());
  auto given = dyn_cast<MemRefType>(returned.get().getType());
  if (!given)
    return emitError(b.getLoc())
           << "a function can return only ranked tensors and buffers, not "
           << returned.get().getType();
  auto type = MemRefType::get(given.getShape(), given.getElementType());
  unsigned position = function.getNumArguments();
  if (failed(function.insertArgument(position, type, {}, b.getLoc())))
    return failure();
  Value buffer = function.getArgument(position);

  memref::AllocOp storage = findStorage(returned.get());
  SmallVector<int64_t> sources;
  for (int64_t i = 0; i < type.getRank(); ++i) {
    if (!type.isDynamicDim(i))
      continue;
    Value size = getSize(b, returned.get(), i);
    llvm::append_range(sources, findSource(size));
    b.require(b.dim(buffer, i) == size,
              "dimension " + Twine(i) + " of a result has the wrong size");
  }
  if (auto known = function.getResultAttrOfType<DenseI64ArrayAttr>(
          returned.getOperandNumber(), kResultAttrName);
      known && llvm::is_contained(sources, -1) &&
      known.asArrayRef().size() == sources.size())
    sources.assign(known.asArrayRef().begin(), known.asArrayRef().end());
  function.setArgAttr(position, kResultAttrName,
                      b.getDenseI64ArrayAttr(sources));
  if (storage)
    replaceStorage(storage, buffer);
  else
    linalg::CopyOp::create(b, returned.get(), buffer);
  return success();
}

static LogicalResult passResults(func::FuncOp function) {
  if (function.getNumResults() == 0 && isHostProgram(function))
    return success();
  if (!function.getBody().hasOneBlock())
    return emitError(function.getLoc())
           << "a function must have one block; use scf for control flow";
  Operation *exit = function.front().getTerminator();
  for (OpOperand &returned : exit->getOpOperands())
    if (failed(passResult(function, returned)))
      return failure();
  exit->setOperands({});
  return function.eraseResults(BitVector(function.getNumResults(), true));
}

namespace {
struct PassResults : gemm::impl::GemmPassResultsBase<PassResults> {
  void runOnOperation() override {
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (!function.isExternal() && failed(passResults(function)))
        return signalPassFailure();
  }
};
} // namespace
