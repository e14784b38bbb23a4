//===- Verifiers.cpp - Rules that ODS cannot state ------------------------===//

#include "gemm/IR/Gemm.h"
#include "gemm/IR/KernelBuilder.h"
#include "gemm/IR/RoleBudget.h"
#include "gemm/IR/ScaleLayout.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Interfaces/FunctionInterfaces.h"

using namespace mlir;
using namespace mlir::gemm;

//===----------------------------------------------------------------------===//
// Kernels and tiles
//===----------------------------------------------------------------------===//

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

//===----------------------------------------------------------------------===//
// Rings
//===----------------------------------------------------------------------===//

RingKind RingCreateOp::getKind() {
  if (getLoader())
    return RingKind::Loaded;
  if (getTiles().empty())
    return RingKind::Turns;
  Type first = *getTiles().getAsValueRange<TypeAttr>().begin();
  return isa<AccumulatorType>(first) ? RingKind::Accumulators
         : first.isIndex()           ? RingKind::Items
                                     : RingKind::Written;
}

std::optional<RingKind> gemm::getRingKind(Operation *op) {
  auto ring = op->getNumOperands() == 0
                  ? nullptr
                  : op->getOperand(0).getDefiningOp<RingCreateOp>();
  return ring ? std::optional(ring.getKind()) : std::nullopt;
}

SmallVector<MemRefType> RingCreateOp::getTileTypes() {
  return llvm::map_to_vector(
      llvm::make_filter_range(getTiles().getAsValueRange<TypeAttr>(),
                              isSharedTile),
      llvm::CastTo<MemRefType>);
}

AccumulatorType RingCreateOp::getAccumulatorType() {
  if (getKind() != RingKind::Accumulators)
    return nullptr;
  return cast<AccumulatorType>(*getTiles().getAsValueRange<TypeAttr>().begin());
}

int64_t RingCreateOp::getSlotBytes() {
  int64_t bytes = 0;
  for (MemRefType tile : getTileTypes())
    bytes += TileLayout(tile).getPaddedBytes();
  return bytes;
}

LogicalResult RingCreateOp::verify() {
  AccumulatorType acc = getAccumulatorType();
  if (acc || getKind() == RingKind::Items
          ? getTiles().size() != 1 || (acc && !acc.isInTensorMemory())
          : getTileTypes().size() != getTiles().size() ||
                (getLoader() && getTiles().empty()))
    return emitOpError("needs shared tiles, or, with no loader, an accumulator "
                       "in tensor memory, an index or nothing");
  for (Operation *user : getRing().getUsers())
    if (!isa<RingAcquireOp, AsyncLoadOp, RingCommitOp, RingWaitOp,
             RingReleaseOp, RingSkipOp, RingDrainOp>(user))
      return user->emitOpError("cannot take a ring");
  return success();
}

static LogicalResult verifySlotTiles(Operation *op, Value ring) {
  auto create = ring.getDefiningOp<RingCreateOp>();
  auto fits = [&] {
    TypeRange types = op->getResultTypes();
    if (AccumulatorType acc = create.getAccumulatorType())
      return types.size() == 1 && types[0] == acc;
    if (create.getKind() == RingKind::Items)
      return isa<RingWaitOp>(op) ? types.size() == 1 && types[0].isIndex()
                                 : types.empty();
    if (!llvm::all_of(types, isSharedTile))
      return false;
    int64_t bytes = 0;
    for (Type tile : types)
      bytes += TileLayout(cast<MemRefType>(tile)).getPaddedBytes();
    return bytes <= create.getSlotBytes();
  };
  if (create && fits())
    return success();
  return op->emitOpError("must return tiles that fit a slot of its ring");
}

LogicalResult RingAcquireOp::verify() {
  return verifySlotTiles(*this, getRing());
}

LogicalResult RingWaitOp::verify() { return verifySlotTiles(*this, getRing()); }

Loader AsyncLoadOp::findLoader() {
  auto ring = getRing().getDefiningOp<RingCreateOp>();
  return getLoader().value_or(ring ? ring.getLoaderAttr() : nullptr);
}

LogicalResult AsyncLoadOp::verify() {
  if (auto ring = getRing().getDefiningOp<RingCreateOp>();
      ring && !ring.getLoader())
    return emitOpError("needs a ring with a loader");
  if (auto source = getWindow().getDefiningOp<WindowOp>();
      source && findLoader() && !findLoader().canAddress(source.getBuffer()))
    return emitOpError() << "cannot read this window by " << findLoader();
  MemRefType window = getWindow().getType(), tile = getTile().getType();
  TileLayout layout(tile);
  if (window.getRank() == 2 &&
      window.getElementType() == tile.getElementType() &&
      window.getDimSize(0) <= layout.rows &&
      window.getDimSize(1) <= layout.columns &&
      (window.getDimSize(0) % TileLayout::kRowPeriod == 0 ||
       window.getDimSize(0) == layout.rows) &&
      window.getDimSize(1) % layout.getPanelColumns() == 0)
    return success();
  return emitOpError() << "must load part of the tile, in multiples of "
                       << TileLayout::kRowPeriod << "x"
                       << layout.getPanelColumns() << " elements of its type";
}

LogicalResult PrefetchOp::verify() {
  if (failed(SharedAttr::verify([&] { return emitOpError(); }, getSpan())))
    return failure();
  MemRefType window = getWindow().getType();
  if (isSharedTile(TileLayout::getType(window.getShape(),
                                       window.getElementType(), getSpan())))
    return success();
  return emitOpError("needs a window of whole panels");
}

//===----------------------------------------------------------------------===//
// Accumulators
//===----------------------------------------------------------------------===//

int64_t MmaOp::getN() {
  auto kernel = (*this)->getParentOfType<KernelOp>();
  return getB().getType().getDimSize(!getTransposeB()) *
         (kernel && kernel.getPaired() ? 2 : 1);
}

static LogicalResult verifyBlockScales(MmaOp mma) {
  constexpr int64_t kInstructionBytes = 32;
  if (mma.getScales().size() == 2 && !mma.getPart() &&
      mma.getType().getAtom().takesBlockScales()) {
    Type scale = getElementTypeOrSelf(mma.getScales()[0]);
    int64_t scales =
        countInstructionScales(mma.getA().getType().getElementType(), scale) *
        mma.getK() / kInstructionBytes;
    if (mma.getScales()[0].getType() ==
            ScaleLayout(mma.getM(), scales).getType(scale) &&
        mma.getScales()[1].getType() ==
            ScaleLayout(mma.getN(), scales).getType(scale))
      return success();
  }
  return mma.emitOpError("needs a tile of scales that fits each operand, an "
                         "atom that takes them, and no part");
}

LogicalResult MmaOp::verify() {
  MemRefType a = getA().getType(), b = getB().getType();
  if (a.getRank() != 2)
    return emitOpError("needs a matrix");
  AccumulatorType acc = getType();
  auto [row, from, to] = getRange();
  int64_t m = getPart() ? acc.getRows() : getM(), n = getN();
  if (row < 0 || row % m != 0 || row > getM() - m || from < 0 || from >= to ||
      to > getK() || from % (to - from) != 0)
    return emitOpError("needs a part that lies in its tiles");
  if (isIn<RegistersAttr>(a) &&
      (!getA().getDefiningOp<ComputedSource>() || getTransposeA()))
    return emitOpError(
        "takes only a gemm.decode or gemm.fragments, as it is, from registers");
  if (!canShareMma(a.getElementType(), b.getElementType()) || acc.getPromoted())
    return emitOpError(
        "needs operands of one type, and sums that are not promoted");
  if (b.getDimSize(getTransposeB()) != getK() || m != acc.getRows() ||
      n != acc.getColumns())
    return emitOpError() << "cannot multiply " << m << "x" << getK() << " by "
                         << b.getDimSize(getTransposeB()) << "x" << n
                         << " into " << acc.getRows() << "x"
                         << acc.getColumns();
  if (!getScales().empty() && failed(verifyBlockScales(*this)))
    return failure();
  if ((isa<FloatType>(a.getElementType()) || !getScales().empty()) !=
      isa<FloatType>(acc.getElementType()))
    return emitOpError("cannot mix integers and floats");
  return acc.getAtom().checkTile(m, n, to - from, a.getElementType(),
                                 !getTransposeA() && getTransposeB(),
                                 [&] { return emitOpError(); });
}

LogicalResult AccumulatorAddOp::verify() {
  AccumulatorType partial = getPartial().getType(), total = getType();
  FragmentLayout layout = total.getLayout();
  auto rows = static_cast<int64_t>(getRowScales().size()),
       columns = static_cast<int64_t>(getColumnScales().size());
  if (total.getPromoted() && total.getElementType().isF32() &&
      getSlab() < total.getSlabs() && partial == total.getSlabType() &&
      (rows == 0 || rows == layout.countLaneRows()) &&
      (columns == 0 || columns == layout.countLaneColumns(total.getColumns())))
    return success();
  return emitOpError("must add one slab to promoted f32 sums, with all of a "
                     "thread's scales or none");
}

static LogicalResult verifyColumns(Operation *op, AccumulatorType acc,
                                   int64_t first, int64_t count) {
  int64_t step = acc.getLayout().getBlockColumns();
  if (first % step == 0 && count % step == 0 &&
      first + count <= acc.getColumns() &&
      getElementTypeOrSelf(op->getResult(0)) == acc.getElementType())
    return success();
  return op->emitOpError() << "must take sums from the accumulator's "
                           << acc.getColumns() << " columns, " << step
                           << " at a time";
}

LogicalResult AccumulatorViewOp::verify() {
  AccumulatorType acc = getAcc().getType();
  if (getType().getRank() != 2 ||
      getType().getDimSize(0) % acc.getSlabRows() != 0 ||
      getType().getDimSize(0) / acc.getSlabRows() > acc.getSlabs() - getSlab())
    return emitOpError() << "must take whole slabs of " << acc.getSlabRows()
                         << " rows from the accumulator's " << acc.getRows();
  return verifyColumns(*this, acc, getColumn(), getType().getDimSize(1));
}

LogicalResult AccumulatorReadOp::verify() {
  AccumulatorType acc = getAcc().getType();
  if (getSlab() >= acc.getSlabs())
    return emitOpError() << "reads slab " << getSlab() << " of "
                         << acc.getSlabs();
  return verifyColumns(*this, acc, getColumn(),
                       getType().getNumElements() * kWarpThreads /
                           acc.getLayout().warpRows);
}

//===----------------------------------------------------------------------===//
// Chains
//===----------------------------------------------------------------------===//

/// The columns of the tile of which `fragment` is one thread's share, or 0.
static int64_t countFragmentColumns(VectorType fragment) {
  int64_t block = kM16N8Layout.getBlockColumns(),
          elements = kM16N8Layout.countElements(block);
  return fragment.getNumElements() % elements == 0
             ? fragment.getNumElements() / elements * block
             : 0;
}

LogicalResult WindowReadOp::verify() {
  AffineMap map = getMap();
  MemRefType window = getWindow().getType();
  int64_t columns = countFragmentColumns(getType());
  if (columns > 0 && map.getNumDims() == 2 && map.isProjectedPermutation() &&
      map.getNumResults() == window.getRank() &&
      window.getElementType() == getType().getElementType() &&
      llvm::all_of(llvm::seq(map.getNumResults()), [&](unsigned i) {
        return map.getDimPosition(i) == 0 || window.getDimSize(i) == columns;
      }))
    return success();
  return emitOpError("needs a map from row and column to the window, and a "
                     "result that is a fragment of the window's columns");
}

LogicalResult SoftmaxOp::verify() {
  if (countFragmentColumns(getScores().getType()) > 0)
    return success();
  return emitOpError("needs a fragment of whole blocks of 8 columns");
}

LogicalResult AccumulatorScaleOp::verify() {
  AccumulatorType acc = getType();
  if (acc.getSlabs() == 1 && acc.getElementType().isF32() &&
      !acc.getPromoted() && !acc.isInTensorMemory())
    return success();
  return emitOpError("needs one slab of f32 that MMAs keep in registers");
}

LogicalResult FragmentsOp::verify() {
  VectorType fragment = getElements().getType();
  if (getType().getRank() != 2 ||
      getType().getDimSize(1) != countFragmentColumns(fragment) ||
      getType().getElementType() != fragment.getElementType())
    return emitOpError() << "cannot form " << getType() << " from " << fragment;
  for (Operation *user : (*this)->getUsers())
    if (auto mma = dyn_cast<MmaOp>(user);
        !mma || mma.getType().isInTensorMemory() ||
        mma.getType().getSlabRows() != getType().getDimSize(0))
      return emitOpError("must go to an MMA of one slab, in registers");
  return success();
}

//===----------------------------------------------------------------------===//
// Instructions
//===----------------------------------------------------------------------===//

LogicalResult TensorMapOp::verify() {
  MemRefType buffer = getBuffer().getType(), box = getType().getTensor();
  if (!box.hasStaticShape() ||
      box.getRank() != buffer.getRank() + getRagged() ||
      box.getElementType() != buffer.getElementType() ||
      ((getLast() || getRagged()) && buffer.getRank() < 2) ||
      box.getRank() > kMaxTMATensorDimension)
    return emitOpError("needs a static box of the buffer's rank and type");
  return checkTensorMap(buffer, [&] { return emitOpError(); });
}

LogicalResult Im2colMapOp::verify() {
  MemRefType box = getType().getTensor();
  size_t rank = getOutputs().size(),
         others = getBuffer().getType().getRank() - rank;
  if (box.hasStaticShape() && box.getRank() == 2 && rank >= 1 && rank <= 3 &&
      getStrides().size() == rank && getLow().size() == rank &&
      (others == 2 || others == 3))
    return success();
  return emitOpError("needs a static box of pixels and channels, and one to "
                     "three spatial dimensions");
}

LogicalResult FragmentExtractOp::verify() {
  FragmentType fragment = getFragment().getType();
  if (getOffset() + getType().getNumElements() <= fragment.getSize() &&
      getType().getElementType() == fragment.getElementType())
    return success();
  return emitOpError() << "reads outside " << fragment;
}

LogicalResult FragmentWriteOp::verify() {
  if (getValues().getType() ==
      VectorType::get(getType().getSize(), getType().getElementType()))
    return success();
  return emitOpError() << "needs a value for each register of " << getType();
}

static LogicalResult verifyScaledTypes(Operation *op, Type a, Type b,
                                       Type scale) {
  if (canShareMma(a, b) && countInstructionScales(a, scale) > 0)
    return success();
  return op->emitOpError() << "cannot scale " << a << " and " << b << " by "
                           << scale;
}

LogicalResult ScaledMmaOp::verify() {
  return verifyScaledTypes(*this, getElementTypeOrSelf(getA()),
                           getElementTypeOrSelf(getB()), getScaleType());
}

LogicalResult Tcgen05MmaOp::verify() {
  constexpr int64_t kMaxColumns = 256;
  int64_t rows = getShape()[0], columns = getShape()[1];
  if ((rows != kTensorMemoryLanes && rows != kTensorMemoryLanes / 2) ||
      columns < 8 || columns > kMaxColumns || columns % 8 != 0)
    return emitOpError("needs 64 or 128 rows, and 8 to 256 columns in eights");
  if (getScales().size() != (getScaleType() ? 2 : 0) ||
      getFirstScale() >= ScaleLayout::kChunkScales)
    return emitOpError("needs scales for both operands or for neither, from "
                       "byte 0 to 3 on");
  if (std::optional<Type> scale = getScaleType())
    return verifyScaledTypes(*this, getAType(), getBType(), *scale);
  return success();
}

LogicalResult WgmmaDescriptorOp::verify() {
  constexpr int64_t kLimit = 1 << 18;
  for (int64_t bytes : {getLeading(), getStride()})
    if (bytes % TileLayout::kChunkBytes != 0 || bytes >= kLimit)
      return emitOpError() << "needs offsets that are multiples of 16 below "
                           << kLimit << ", not " << bytes;
  return SharedAttr::verify([&] { return emitOpError(); }, getSpan());
}
