//===- MmaSyncAtom.cpp - The warp-wide MMA of Ampere and later ------------===//

#include "Atoms.h"
#include "gemm/IR/ScaleLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <deque>

using namespace mlir;
using namespace mlir::gemm;

/// The shape of one instruction.
constexpr int64_t kMmaRows = 16, kMmaColumns = 8;
/// How many loads of B are issued ahead of the MMAs that use them.
constexpr size_t kLoadsAhead = 2;

static LogicalResult checkMmaSyncTile(MmaSyncAttr atom, int64_t m, int64_t n,
                                      int64_t k, Type operandType,
                                      bool bothKMajor, EmitError emitError) {
  if (failed(checkOperands("mma_sync", operandType, k,
                           bothKMajor || operandType.isF32(), atom.getTf32(),
                           emitError)))
    return failure();
  return checkWarpTile("mma_sync", atom.getWarps(), m, n, emitError);
}

/// Stacks the vectors `rows` into the 2-D vector that nvgpu.mma.sync expects,
/// in which each row is one register.
static Value stack(KernelBuilder &b, ArrayRef<Value> rows) {
  auto row = cast<VectorType>(rows[0].getType());
  auto type =
      VectorType::get({static_cast<int64_t>(rows.size()), row.getNumElements()},
                      row.getElementType());
  Value all = arith::ConstantOp::create(b, b.getZeroAttr(type));
  for (auto [i, each] : llvm::enumerate(rows))
    all = vector::InsertOp::create(b, each, all, static_cast<int64_t>(i));
  return all;
}

/// A tf32 MMA ignores the low 13 bits, so it could read a NaN as infinity.
/// Adding zero makes any NaN quiet, which sets a bit that the MMA keeps.
static Value makeQuiet(KernelBuilder &b, Value word) {
  return arith::AddFOp::create(
      b, word, arith::ConstantOp::create(b, b.getZeroAttr(word.getType())));
}

/// As `loadBlock`, for a tile of f32 in which k is not contiguous. ldmatrix
/// transposes only 16-bit elements, so each register takes a load of its own.
static SmallVector<Value> loadAcross(KernelBuilder &b, TileViewOp tile,
                                     bool isA, int64_t mn, int64_t k,
                                     int64_t width) {
  Int lane = b.lane(), first = lane / 4;
  if (isA)
    first = first + b.warp() * kMmaRows;
  return llvm::map_to_vector(llvm::seq(width / 4), [&](int64_t i) {
    auto [view, index] =
        locateInTile(b, tile, lane % 4, k + (isA ? i / 2 : i % 2) * 4, first,
                     mn + (isA ? i % 2 : i / 2) * 8);
    return makeQuiet(
        b, vector::LoadOp::create(b, VectorType::get(1, b.getF32Type()), view,
                                  index));
  });
}

/// Loads one MMA instruction's worth of `operand` with ldmatrix: `width` rows
/// of A or columns of B from `mn` on, and 32 bytes of k from `k` on. Each
/// returned register holds an 8 x 16-byte matrix. In the order that mma.sync
/// expects, mn varies fastest for A, and k varies fastest for B.
static SmallVector<Value> loadBlock(KernelBuilder &b, Value operand,
                                    bool kMajor, bool isA, int64_t mn,
                                    int64_t k, int64_t width) {
  auto tile = operand.getDefiningOp<TileViewOp>();
  TileLayout layout(tile.getType());
  bool isF32 = tile.getType().getElementType().isF32();
  if (isF32 && !kMajor)
    return loadAcross(b, tile, isA, mn, k, width);
  int64_t count = width / 4,
          chunk = TileLayout::kChunkBytes / layout.elementBytes;
  Int lane = b.lane(), matrix = lane / 8 % count;
  Int alongMn =
      isA ? matrix % 2 * 8 + Value(b.warp() * kMmaRows) : matrix / 2 * 8;
  Int alongK = (isA ? matrix / 2 : matrix % 2) * chunk;
  auto [view, index] =
      kMajor ? locateInTile(b, tile, alongMn + lane % 8, mn, alongK, k)
             : locateInTile(b, tile, alongK + lane % 8, k, alongMn, mn);
  auto type = VectorType::get({count, 4 / layout.elementBytes},
                              tile.getType().getElementType());
  Value all = nvgpu::LdMatrixOp::create(b, type, view, index, !kMajor, count);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    Value word = vector::ExtractOp::create(b, all, i);
    return isF32 ? makeQuiet(b, word) : word;
  });
}

namespace {
/// The registers of one operand of an instruction, and their block scales.
struct Registers {
  Value values, scales;
};
} // namespace

/// Loads the block scales that this lane gives for the instruction at `k`, and
/// at row `mn` of A or column `mn` of B. Null if `mma` has no scales.
static Value loadScales(KernelBuilder &b, MmaOp mma, bool isA, int64_t mn,
                        int64_t k) {
  if (mma.getScales().empty())
    return nullptr;
  auto tile = mma.getScales()[!isA].getDefiningOp<TileViewOp>();
  int64_t scale = k / kKBytes *
                  countInstructionScales(mma.getA().getType().getElementType(),
                                         tile.getType().getElementType());
  Int row = b.lane() / 4 + mn;
  if (isA) {
    row = row + b.lane() % 2 * 8;
    row = row + b.warp() * kMmaRows;
  }
  Value offset =
      ScaleLayout(tile.getType()).getWordOffset(row, scale) + tile.getOffset();
  Value word = memref::ViewOp::create(
      b, MemRefType::get({}, b.getI32Type(), AffineMap(), kSharedSpace),
      tile.getBytes(), offset, ValueRange());
  return b(memref::LoadOp::create(b, word)) >>
         8 * (scale % ScaleLayout::kChunkScales);
}

/// `ofA` with zeros in the first or the second half of its k. An instruction
/// spans two diagonal blocks of 8, and an infinity in the other block's half
/// would turn B's zeros into NaN.
static Registers keepHalf(KernelBuilder &b, Registers ofA, bool keepsSecond) {
  SmallVector<Value> rows;
  for (int64_t i = 0; i < 4; ++i) {
    Value row = vector::ExtractOp::create(b, ofA.values, i);
    rows.push_back(
        (i >= 2) == keepsSecond
            ? row
            : arith::ConstantOp::create(b, b.getZeroAttr(row.getType())));
  }
  return {stack(b, rows), ofA.scales};
}

/// One m16n8 instruction of `mma`.
static Value buildInstruction(KernelBuilder &b, MmaOp mma, Registers ofA,
                              Registers ofB, Value sums) {
  Type element = mma.getA().getType().getElementType();
  Value left = ofA.values, right = ofB.values;
  if (ofA.scales)
    return ScaledMmaOp::create(b, left, right, sums,
                               getElementTypeOrSelf(mma.getScales()[0]),
                               ofA.scales, ofB.scales);
  if (isFloat8(element))
    return Float8MmaOp::create(b, left, right, sums);
  int64_t depth = kKBytes / getElementBytes(mma.getA().getType());
  auto op = nvgpu::MmaSyncOp::create(b, left, right, sums,
                                     ArrayRef{kMmaRows, kMmaColumns, depth},
                                     /*tf32Enabled=*/element.isF32());
  if (Attribute flags = mma->getAttr(kUnsignedAttrName))
    op->setAttr(kUnsignedAttrName, flags);
  return op;
}

static SmallVector<Value> buildMmaSyncs(KernelBuilder &b, MmaOp mma,
                                        ValueRange fragments) {
  AccumulatorType acc = mma.getType();
  std::array<int64_t, 3> range = mma.getRange();
  int64_t depth = kKBytes / getElementBytes(mma.getA().getType()),
          columns = acc.getColumns();
  // Regroup each slab's accumulator into one 2x2 vector for every 8 columns,
  // which is the form that mma.sync takes.
  SmallVector<SmallVector<Value>> sums(fragments.size());
  for (auto [quads, fragment] : llvm::zip(sums, fragments))
    for (int64_t i = 0; i < columns / 2; i += 4)
      quads.push_back(
          stack(b, {b.slice(fragment, i, 2), b.slice(fragment, i + 2, 2)}));

  // If B is block-diagonal, each `run` columns are multiplied only with the
  // `run` elements of k that have the same numbers.
  auto diagonal = mma->getAttrOfType<IntegerAttr>(kDiagonalAttrName);
  int64_t run = diagonal ? std::max(diagonal.getInt(), depth) : 0;
  bool halvesK = diagonal && diagonal.getInt() < depth;

  BlockReader computed = getComputedA(b, mma);
  auto loadA = [&](int64_t k) {
    SmallVector<Registers> slabs;
    for (int64_t row = range[0]; row < range[0] + acc.getRows();
         row += acc.getSlabRows())
      slabs.push_back(
          {stack(b, computed ? computed(row, k)
                             : loadBlock(b, mma.getA(), !mma.getTransposeA(),
                                         /*isA=*/true, row, k, kMmaRows)),
           loadScales(b, mma, /*isA=*/true, row, k)});
    return slabs;
  };

  // Software pipelining: each MMA is built `kLoadsAhead` blocks after its
  // ldmatrix, so that the MMA does not stall on the load.
  struct Block {
    int64_t column, k;
    SmallVector<Registers> a;
    SmallVector<Value> b;
  };
  std::deque<Block> loaded;
  auto multiplyOldest = [&] {
    const Block &block = loaded.front();
    for (size_t i = 0; i < block.b.size(); i += 2) {
      int64_t column = block.column + static_cast<int64_t>(i / 2) * kMmaColumns;
      Registers right{stack(b, ArrayRef(block.b).slice(i, 2)),
                      loadScales(b, mma, /*isA=*/false, column, block.k)};
      for (auto [quads, left] : llvm::zip(sums, block.a)) {
        Value &quad = quads[column / kMmaColumns];
        quad = buildInstruction(
            b, mma, halvesK ? keepHalf(b, left, i > 0) : left, right, quad);
      }
    }
    loaded.pop_front();
  };
  for (int64_t k = range[1]; k < range[2]; k += depth) {
    SmallVector<Registers> a = loadA(k);
    for (int64_t column = 0; column < columns; column += 2 * kMmaColumns) {
      if (diagonal && column / run != k / run)
        continue;
      loaded.push_back(
          {column, k, a,
           loadBlock(b, mma.getB(), mma.getTransposeB(), /*isA=*/false, column,
                     k, std::min(2 * kMmaColumns, columns - column))});
      if (loaded.size() > kLoadsAhead)
        multiplyOldest();
    }
  }
  while (!loaded.empty())
    multiplyOldest();

  return llvm::map_to_vector(sums, [&](ArrayRef<Value> quads) -> Value {
    SmallVector<Value> all;
    for (Value quad : quads)
      for (int64_t i = 0; i < 4; ++i)
        all.push_back(
            vector::ExtractOp::create(b, quad, ArrayRef{i / 2, i % 2}));
    return vector::FromElementsOp::create(b, fragments[0].getType(), all);
  });
}

/// Interleaves the cp.async copies before `commit` with the MMAs after it, so
/// that the copies issue while the tensor cores are busy. Delaying the copies
/// is safe, because nothing reads their data before the next barrier wait.
static void spreadCopies(ArriveAfterCopiesOp commit) {
  auto isWait =
      llvm::IsaPred<nvgpu::MBarrierTryWaitParityOp, ArriveAfterCopiesOp>;
  SmallVector<Operation *> copies{commit}, mmas;
  for (Operation *op = commit->getPrevNode(); op && !isWait(op);
       op = op->getPrevNode())
    if (isa<nvgpu::DeviceAsyncCopyOp>(op) && op->use_empty())
      copies.insert(copies.begin(), op);
  for (Operation *op = commit->getNextNode();
       op && !isWait(op) && op->getNumRegions() == 0; op = op->getNextNode())
    if (isa<nvgpu::MmaSyncOp, Float8MmaOp, ScaledMmaOp>(op))
      mmas.push_back(op);
  // Issue the copies in only three batches, because each batch costs a few idle
  // issue slots. The batches start at 0, 1/4 and 1/2 of the MMAs, which leaves
  // the data time to arrive.
  if (!mmas.empty())
    for (auto [i, copy] : llvm::enumerate(copies))
      copy->moveBefore(mmas[i * 3 / copies.size() * mmas.size() / 4]);
}

namespace {
struct MmaSyncAtom : WarpAtom<MmaSyncAtom, MmaSyncAttr> {
  Feature getRequiredFeature(Attribute, Type) const { return Feature::MmaSync; }
  LogicalResult checkTile(Attribute self, int64_t m, int64_t n, int64_t k,
                          Type operandType, bool bothKMajor,
                          EmitError emitError) const {
    return checkMmaSyncTile(cast<MmaSyncAttr>(self), m, n, k, operandType,
                            bothKMajor, emitError);
  }
  bool takesBlockScales(Attribute) const { return true; }
  bool skipsBlocks(Attribute) const { return true; }

  int64_t countSlabRegisters(Attribute, VectorType vector) const {
    return vector.getNumElements();
  }
  SmallVector<Value> buildMma(Attribute, KernelBuilder &b, MmaOp &mma,
                              ValueRange slabs) const {
    return buildMmaSyncs(b, mma, slabs);
  }
  void scheduleInstructions(Attribute, Operation *kernel) const {
    llvm::for_each(collect<ArriveAfterCopiesOp>(kernel), spreadCopies);
  }
};
} // namespace

void gemm::attachMmaSyncAtom(MLIRContext &context) {
  MmaSyncAttr::attachInterface<MmaSyncAtom>(context);
}
