//===- Tcgen05Atom.cpp - Blackwell's MMA into tensor memory ---------------===//
//
// A slab is the accumulator of one instruction, and slabs lie side by side in
// tensor memory. With 128 rows, row r is in lane r. With 64 rows, each 16 rows
// start a quarter of the lanes. Either way a warp reads 16 rows in the layout
// of wgmma, so epilogues need not know where the accumulator lives.
//
//===----------------------------------------------------------------------===//

#include "Atoms.h"
#include "gemm/IR/ScaleLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMostColumns = 256;
/// The bit by which a descriptor for tcgen05 differs from one for wgmma.
constexpr int64_t kDescriptorVersion = int64_t(1) << 46;
/// The position of the lane in an address.
constexpr int64_t kLaneShift = 16;

namespace {
/// The values that hold a slab.
enum Field : uint8_t {
  Address,
  /// Whether an MMA has written the slab. Until then the slab counts as zero.
  HasSums,
  /// Where MMAs keep their block scales.
  ScaleAddress,
  NumFields
};
} // namespace

static LogicalResult checkTcgen05Tile(Tcgen05Attr atom, int64_t m, int64_t n,
                                      int64_t k, Type operandType,
                                      bool bothKMajor, EmitError emitError) {
  if (failed(checkOperands("tcgen05", operandType, k, bothKMajor,
                           atom.getTf32(), emitError)))
    return failure();
  int64_t step = operandType.isInteger() ? 16 : atom.getRows() / 8;
  if (m % atom.getRows() != 0 || n % step != 0 || n > kMostColumns)
    return emitError() << atom << " needs a tile in multiples of "
                       << atom.getRows() << "x" << step << " with N up to "
                       << kMostColumns << ", not " << m << "x" << n;
  if (int64_t columns = m / atom.getRows() * n; columns > kTensorMemoryColumns)
    return emitError() << "a " << m << "x" << n << " tile needs " << columns
                       << " columns of tensor memory, but there are "
                       << kTensorMemoryColumns;
  return success();
}

namespace {
/// The descriptors of matrices in one tile. Only the low half of a descriptor
/// varies, so that half is computed in 32 bits, which shortens the K loop.
class Descriptors {
public:
  /// `first` is the descriptor for the start of the tile's allocation.
  Descriptors(KernelBuilder &b, TileViewOp tile, Int first)
      : high((first & ~int64_t{UINT32_MAX}) | kDescriptorVersion),
        low(b(arith::TruncIOp::create(b, b.getI32Type(), first)) +
            b(tile.getOffset()).to(b.getI32Type()) / TileLayout::kChunkBytes) {}

  /// The descriptor `step` times 16 bytes into the tile.
  Value at(KernelBuilder &b, int64_t step) const {
    return high | Value(arith::ExtUIOp::create(b, b.getI64Type(), low + step));
  }

private:
  Int high, low;
};

/// The block scales of one operand, on their way to tensor memory.
struct Scales {
  Scales(Value tile, Int address)
      : tile(tile.getDefiningOp<TileViewOp>()), layout(this->tile.getType()),
        address(address) {}

  /// The address of the chunk with scale `scale` of row `row`.
  Int locate(int64_t row, int64_t scale) const {
    return address + layout.getChunk(row, scale) * ScaleLayout::kChunkColumns;
  }
  Int getEnd() const {
    return address + layout.countChunks() * ScaleLayout::kChunkColumns;
  }
  /// Copies the chunks with scale `scale` of every row.
  void copy(KernelBuilder &b, int64_t scale);

  TileViewOp tile;
  ScaleLayout layout;
  Int address;
};
} // namespace

void Scales::copy(KernelBuilder &b, int64_t scale) {
  // A chunk is 32 unswizzled rows of 16 bytes.
  constexpr int64_t kBytes = TileLayout::kChunkBytes;
  Descriptors chunks(
      b, tile,
      b(WgmmaDescriptorOp::create(b, tile.getBytes(), b.index(0),
                                  /*span=*/kBytes, /*leading=*/kBytes,
                                  TileLayout::kRowPeriod * kBytes)));
  for (int64_t i = 0; i < layout.down; ++i) {
    int64_t row = i * ScaleLayout::kChunkRows;
    Value source = chunks.at(b, layout.getChunk(row, scale) *
                                    ScaleLayout::kChunkBytes / kBytes);
    TensorCopyOp::create(b, source, locate(row, scale),
                         b.getKernel().getPaired());
  }
}

static void issueMmas(Tcgen05Attr atom, KernelBuilder &b, MmaOp mma,
                      ValueRange slabs) {
  bool aKMajor = !mma.getTransposeA(), bKMajor = mma.getTransposeB();
  auto [firstRow, from, to] = mma.getRange();
  int64_t depth = kKBytes / getElementBytes(mma.getA().getType());
  DescribedTile lhs(mma.getA(), aKMajor), rhs(mma.getB(), bKMajor);
  Descriptors lefts(b, lhs.tile, lhs.describe(b, b.index(0))),
      rights(b, rhs.tile, rhs.describe(b, b.index(0)));
  SmallVector<Scales, 2> scales;
  for (Value tile : mma.getScales())
    scales.emplace_back(tile, scales.empty() ? b(slabs[ScaleAddress])
                                             : scales.back().getEnd());
  TypeAttr scaleType =
      scales.empty() ? nullptr
                     : TypeAttr::get(getElementTypeOrSelf(mma.getScales()[0]));
  int64_t scalesPerMma =
      scaleType ? countInstructionScales(getElementTypeOrSelf(mma.getA()),
                                         scaleType.getValue())
                : 0;

  Value yes = b.constant(b.getI1Type(), -1);
  for (int64_t k = from; k < to; k += depth) {
    int64_t scale = k / depth * scalesPerMma,
            byte = scale % ScaleLayout::kChunkScales;
    if (byte == 0)
      for (Scales &each : scales)
        each.copy(b, scale);
    Value right = rights.at(b, rhs.getStep(0, k));
    for (int64_t i = 0; i < mma.getType().getSlabs(); ++i) {
      ValueRange slab = slabs.slice(i * NumFields, NumFields);
      int64_t row = firstRow + i * atom.getRows();
      SmallVector<Value> addresses;
      for (Scales &each : scales)
        addresses.push_back(each.locate(addresses.empty() ? row : 0, scale));
      Tcgen05MmaOp::create(b, ArrayRef{atom.getRows(), mma.getN()},
                           lefts.at(b, lhs.getStep(row, k)), right,
                           slab[Address], k == from ? slab[HasSums] : yes,
                           getOperandType(mma, 0), getOperandType(mma, 1),
                           aKMajor, bKMajor, addresses, scaleType, byte,
                           b.getKernel().getPaired());
    }
  }
}

/// Loads a vector of `type` from `address` on. One load takes a power of two of
/// elements.
static Value loadElements(KernelBuilder &b, VectorType type, Int address) {
  constexpr int64_t kMostElements = 32;
  SmallVector<Value> elements;
  for (int64_t done = 0, all = type.getNumElements(); done < all;) {
    int64_t count = std::min<int64_t>(
        llvm::bit_floor(static_cast<uint64_t>(all - done)), kMostElements);
    Value part =
        TensorLoadOp::create(b, VectorType::get(count, type.getElementType()),
                             address + kM16N8Layout.getColumn(done));
    if (count == all)
      return part;
    for (int64_t i = 0; i < count; ++i)
      elements.push_back(vector::ExtractOp::create(b, part, i));
    done += count;
  }
  return vector::FromElementsOp::create(b, type, elements);
}

namespace {
struct Tcgen05Atom : MmaAtom::ExternalModel<Tcgen05Atom, Tcgen05Attr> {
  Feature getRequiredFeature(Attribute, Type operandType) const {
    return operandType.isInteger() ? Feature::Int8Tcgen05 : Feature::Tcgen05;
  }
  LogicalResult checkTile(Attribute self, int64_t m, int64_t n, int64_t k,
                          Type operandType, bool bothKMajor,
                          EmitError emitError) const {
    return checkTcgen05Tile(cast<Tcgen05Attr>(self), m, n, k, operandType,
                            bothKMajor, emitError);
  }
  bool takesBlockScales(Attribute self) const { return fillsAllLanes(self); }

  bool usesTensorMemory(Attribute) const { return true; }
  bool interleavesWarps(Attribute self) const { return fillsAllLanes(self); }
  int64_t getThreads(Attribute self) const {
    return cast<Tcgen05Attr>(self).getRows() / kM16N8Layout.warpRows *
           kWarpThreads;
  }
  FragmentLayout getLayout(Attribute) const { return kM16N8Layout; }
  SmallVector<Type> getSlabStorage(Attribute self, VectorType) const {
    Builder b(self.getContext());
    return {b.getI32Type(), b.getI1Type(), b.getI32Type()};
  }
  int64_t countSlabRegisters(Attribute, VectorType) const { return 0; }
  SmallVector<Value> buildZero(Attribute, KernelBuilder &b,
                               TypeRange storage) const {
    return llvm::map_to_vector(
        storage, [&](Type type) -> Value { return b.constant(type, 0); });
  }
  SmallVector<Value> buildPlace(Attribute, KernelBuilder &b,
                                AccumulatorPlaceOp &place) const {
    AccumulatorType acc = place.getType();
    Value hasSums = b.constant(b.getI1Type(), place.getEmpty() ? 0 : -1);
    SmallVector<Value> slabs;
    for (int64_t i = 0; i < acc.getSlabs(); ++i)
      slabs.append({b(place.getAddress()) + i * acc.getColumns(), hasSums,
                    place.getScales()});
    return slabs;
  }
  Value buildRead(Attribute self, KernelBuilder &b, VectorType type,
                  ValueRange slab, int64_t first) const {
    int64_t warpLanes = kTensorMemoryLanes * kWarpThreads / getThreads(self);
    Int address = ((b.warp() * warpLanes).to(b.getI32Type()) << kLaneShift) +
                  slab[Address] + kM16N8Layout.getColumn(first);
    auto branch =
        scf::IfOp::create(b, type, slab[HasSums], /*withElseRegion=*/true);
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(branch.thenBlock());
    scf::YieldOp::create(b, loadElements(b, type, address));
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(
        b, Value(arith::ConstantOp::create(b, b.getZeroAttr(type))));
    return branch.getResult(0);
  }

  LogicalResult checkIssuer(Attribute, const Team &, EmitError) const {
    return success();
  }
  bool isAsynchronous(Attribute) const { return true; }
  SmallVector<Value> buildMma(Attribute self, KernelBuilder &b, MmaOp &mma,
                              ValueRange slabs) const {
    b.asIssuer([&] { issueMmas(cast<Tcgen05Attr>(self), b, mma, slabs); });
    SmallVector<Value> written = slabs;
    for (size_t i = HasSums; i < written.size(); i += NumFields)
      written[i] = b.constant(b.getI1Type(), -1);
    return written;
  }
  /// The ring of accumulators has replaced every wait.
  SmallVector<Value> buildWait(Attribute, KernelBuilder &, int64_t,
                               ValueRange slabs) const {
    return slabs;
  }

  int64_t countReleaseArrivals(Attribute, const Team &) const { return 1; }
  /// Any thread that reads the slot has done so before the MMAs could start.
  void buildRelease(Attribute, KernelBuilder &b, const SlotBarrier &empty,
                    bool) const {
    buildMmaArrival(b, empty);
  }

  static bool fillsAllLanes(Attribute self) {
    return cast<Tcgen05Attr>(self).getRows() == kTensorMemoryLanes;
  }
};
} // namespace

void gemm::attachTcgen05Atom(MLIRContext &context) {
  Tcgen05Attr::attachInterface<Tcgen05Atom>(context);
}
