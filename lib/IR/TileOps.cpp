//===- TileOps.cpp - Verifiers of kernels and tiles -----------------------===//

#include "gemm/IR/Gemm.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/RoleBudget.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::gemm;

static LogicalResult verifyRoles(KernelOp kernel) {
  int64_t threads = 0;
  for (Operation &op : *kernel.getBody()) {
    auto role = dyn_cast<RoleOp>(op);
    if (role && role.getLeader() && !(role.getSingle() && kernel.getPaired()))
      return role.emitOpError(
          "can be a leader only as a single thread of a paired kernel");
    if (role)
      threads += role.getThreads();
    else if (threads > 0)
      return op.emitOpError("follows a role, but roles must end the kernel");
  }
  if (threads == 0)
    return success();
  if (threads != kernel.getThreads())
    return kernel.emitOpError() << "has " << kernel.getThreads()
                                << " threads, but its roles have " << threads;
  return checkRoleBudgets(getChip(kernel), getRoleBudgets(kernel),
                          [&] { return kernel.emitOpError(); });
}

LogicalResult KernelOp::verifyRegions() {
  const Chip &chip = getChip(*this);
  if ((*this)->getParentOfType<KernelOp>())
    return emitOpError("cannot be nested in another kernel");
  if (getThreads() % kWarpThreads != 0 || getThreads() > chip.threadsPerBlock)
    return emitOpError() << "needs whole warps and at most "
                         << chip.threadsPerBlock << " threads, not "
                         << getThreads();
  if (getClusterSize() > chip.blocksPerCluster)
    return emitOpError() << "has clusters of " << getClusterSize()
                         << " blocks, but " << chip.name << " allows "
                         << chip.blocksPerCluster;
  if (getPaired() && getClusterSize() % 2 != 0)
    return emitOpError("needs clusters of an even size to form pairs");
  return verifyRoles(*this);
}

LogicalResult EpilogueOp::verifyRegions() {
  if (!(*this)->getParentOfType<KernelOp>() || getBody()->empty() ||
      !isa<linalg::GenericOp>(getBody()->back()))
    return emitOpError("must lie in a kernel, and end in a linalg.generic");
  return success();
}

LogicalResult ReducePartOp::verify() {
  MemRefType parts = getParts().getType();
  if (getIndices().empty() ||
      static_cast<int64_t>(getIndices().size()) + 1 != parts.getRank())
    return emitOpError(
        "needs at least one index, and one fewer than the rank of its parts");
  if (getExponentials() &&
      (getKind() != Reduction::Maximum || getExponentials().getType() != parts))
    return emitOpError("can sum exponentials only beside a maximum, in a "
                       "buffer of the same type");
  return success();
}

LogicalResult PartnerOp::verify() {
  auto op = cast<linalg::GenericOp>((*this)->getParentOp());
  if (!isa<EpilogueOp>(op->getParentOp()) || op.getNumDpsInputs() == 0 ||
      getSum() != op.getBody()->getArgument(0))
    return emitOpError("must take the first input of an epilogue");
  if (getPeriod() / 2 < getDistance())
    return emitOpError("needs a period of at least twice its distance");
  return success();
}

bool PartnerOp::pairsRows() {
  return (*this)->getParentOfType<KernelOp>().getSwapped();
}

LogicalResult WindowOp::verify() {
  MemRefType buffer = getBuffer().getType();
  if (static_cast<int64_t>(getOffsets().size()) != buffer.getRank())
    return emitOpError() << "needs " << buffer.getRank() << " offsets, not "
                         << getOffsets().size();
  if (getType().getRank() > buffer.getRank() ||
      getType().getElementType() != buffer.getElementType())
    return emitOpError("must keep the buffer's element type and add no "
                       "dimensions");
  if (getEnd() && getType().getRank() != 2)
    return emitOpError("needs rows and columns to have an end");
  return success();
}

LogicalResult ApproximateOp::verify() {
  size_t count = getKind() == Approximation::Quotient ? 2 : 1;
  if (getArguments().size() != count)
    return emitOpError() << "takes " << count << " argument(s)";
  return success();
}

LogicalResult StepScaleOp::verify() {
  if (!getOffsets().empty() &&
      static_cast<int64_t>(getOffsets().size()) ==
          getScales().getType().getRank() &&
      getPart() < getParts() && (getColumns() || getParts() == 1))
    return success();
  return emitOpError(
      "needs an offset for each dimension, and a part of the columns");
}

LogicalResult LoadScaleOp::verify() {
  MemRefType tile = getTile().getType();
  if (tile.getDimSize(0) == 1 && tile.getElementType().isF32())
    return success();
  return emitOpError("needs a tile with one row of f32");
}

LogicalResult JoinOp::verify() {
  MemRefType half = getFirst().getType();
  if (half.getRank() == 2 &&
      (getType() == half.clone({2 * half.getDimSize(0), half.getDimSize(1)}) ||
       getType() == half.clone({half.getDimSize(0), 2 * half.getDimSize(1)})))
    return success();
  return emitOpError("must double one of two dimensions");
}

bool gemm::canDecode(Block &body, unsigned position) {
  Value code = body.getArgument(position);
  auto widens = llvm::IsaPred<arith::ExtUIOp, arith::ExtSIOp, arith::UIToFPOp,
                              arith::SIToFPOp, arith::ExtFOp>;
  Type type = code.getType();
  return (type.isSignlessInteger(4) || type.isSignlessInteger(8) ||
          isFloat8(type) || isa<Float4E2M1FNType>(type)) &&
         llvm::all_of(code.getUsers(), widens) &&
         llvm::all_of(body.without_terminator(), [&](Operation &step) {
           return widens(&step) ||
                  isa<arith::ConstantOp, arith::TruncFOp, arith::AddFOp,
                      arith::SubFOp, arith::MulFOp, arith::NegFOp,
                      arith::AddIOp, arith::SubIOp, arith::MulIOp, math::AbsFOp,
                      math::FmaOp>(step);
         });
}

LogicalResult DecodeOp::verifyRegions() {
  Block &body = *getBody();
  if (getTiles().empty() || body.getNumArguments() != getTiles().size() ||
      getType().getRank() != 2 ||
      !isa<Float16Type, BFloat16Type>(getType().getElementType()) ||
      body.empty() || !isa<YieldOp>(body.back()) ||
      body.back().getOperand(0).getType() != getType().getElementType() ||
      !canDecode(body))
    return emitOpError("needs a body that converts a code of 4 or 8 bits, "
                       "scales it and yields an f16 or a bf16");
  int64_t rows = getType().getDimSize(0), k = getType().getDimSize(1);
  for (auto [value, argument] : llvm::zip(getTiles(), body.getArguments())) {
    auto tile = cast<MemRefType>(value.getType());
    bool fits = argument.getArgNumber() == 0
                    ? tile.getShape() == ArrayRef{rows, k * getBits() / 8} &&
                          tile.getElementTypeBitWidth() == 8
                    : tile.getRank() == 2 && tile.getDimSize(1) == rows &&
                          tile.getDimSize(0) > 0 &&
                          k % (16 * tile.getDimSize(0)) == 0 &&
                          tile.getElementType() == argument.getType();
    if (!fits)
      return emitOpError() << "cannot decode a " << rows << "x" << k
                           << " tile from " << tile;
  }
  return success();
}

/// Whether the first arguments of `body` are elements of `buffers`, which must
/// hold numbers of 1, 2 or 4 bytes, and whether `body` yields a `result`.
static bool mapsElements(Block &body, ValueRange buffers, Type result) {
  return !buffers.empty() && body.getNumArguments() >= buffers.size() &&
         !body.empty() && isa<YieldOp>(body.back()) &&
         body.back().getOperand(0).getType() == result &&
         llvm::all_of(llvm::zip(buffers, body.getArgumentTypes()),
                      [](auto pair) {
                        auto [buffer, type] = pair;
                        return getElementTypeOrSelf(buffer) == type &&
                               type.isIntOrFloat() &&
                               llvm::is_contained({8U, 16U, 32U},
                                                  type.getIntOrFloatBitWidth());
                      });
}

/// Whether the ops of `body` that depend on its first `elements` arguments are
/// elementwise, and use only scalars.
static bool usesElementsSingly(Block &body, size_t elements) {
  DenseSet<Value> varying(llvm::from_range,
                          body.getArguments().take_front(elements));
  auto isScalar = [](Type type) { return type.isIntOrIndexOrFloat(); };
  for (Operation &step : body.without_terminator()) {
    if (llvm::none_of(getInputs(&step),
                      [&](Value input) { return varying.contains(input); }))
      continue;
    if (!OpTrait::hasElementwiseMappableTraits(&step) ||
        !llvm::all_of(step.getOperandTypes(), isScalar))
      return false;
    varying.insert_range(step.getResults());
  }
  return true;
}

LogicalResult MapOp::verifyRegions() {
  Block &body = *getBody();
  MemRefType type = getType();
  if (getElementBytes(type) != 2 ||
      !mapsElements(body, getTiles(), type.getElementType()) ||
      body.getNumArguments() != getTiles().size() + 1 ||
      !body.getArguments().back().getType().isIndex() ||
      !usesElementsSingly(body, getTiles().size()))
    return emitOpError("needs a body that takes an element of each tile and a "
                       "row, and yields a 16-bit element by elementwise ops");
  if (!isRowLength(type.getDimSize(1)) || getDepth() % kChunk != 0)
    return emitOpError() << "needs a tile whose K is a power of two from "
                         << kChunk << " to " << kChunk * kWarpThreads
                         << ", and a depth that is a multiple of " << kChunk;
  for (Type tile : getTiles().getTypes())
    if (ArrayRef<int64_t> shape = cast<MemRefType>(tile).getShape();
        shape != type.getShape() &&
        shape != ArrayRef<int64_t>{1, type.getDimSize(1)})
      return emitOpError() << "cannot compute " << type << " from " << tile;
  if (getInto() && getInto().getType() != type)
    return emitOpError("needs a destination of its result's type");
  return success();
}

LogicalResult ReduceRowOp::verifyRegions() {
  Block &body = *getBody();
  auto isRow = [&](Value row) {
    auto type = cast<MemRefType>(row.getType());
    return type.getRank() == 1 && type.isLastDimUnitStride() &&
           type.getNumElements() > 0 &&
           type.getNumElements() % MapOp::kChunk == 0 &&
           type.getShape() ==
               cast<MemRefType>(getRows().front().getType()).getShape();
  };
  if (mapsElements(body, getRows(), getType()) &&
      body.getNumArguments() == getRows().size() &&
      usesElementsSingly(body, getRows().size()) &&
      llvm::all_of(getRows(), isRow))
    return success();
  return emitOpError("needs contiguous rows of one length, a multiple of 8, "
                     "and a body that yields an f32 by elementwise ops");
}

LogicalResult ArrangeOp::verify() {
  MemRefType buffer = getBuffer().getType();
  if (llvm::all_of(
          getOrder(),
          [&](int64_t i) { return i >= -1 && i < buffer.getRank(); }) &&
      getType() == inferType(buffer, getOrder()))
    return success();
  return emitOpError("needs an order that gives its result from its buffer");
}

LogicalResult LaunchOp::verifySymbolUses(SymbolTableCollection &symbols) {
  if (symbols.lookupNearestSymbolFrom<FunctionOpInterface>(*this, getKernel()))
    return success();
  return emitOpError() << getKernel() << " is not a function";
}
