//===- MmaSyncAtom.cpp - The warp-wide MMA of Ampere and later ------------===//

#include "Atoms.h"
#include "gemm/IR/Decoder.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <deque>

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kN = 8, kMaxWarps = 16;
/// How many loads of B are issued ahead of the MMAs that use them.
constexpr size_t kLoadsAhead = 2;

LogicalResult MmaSyncAttr::verify(EmitError emitError, int64_t warps, bool) {
  if (warps >= 1 && warps <= kMaxWarps)
    return success();
  return emitError() << "mma_sync takes 1 to " << kMaxWarps << " warps, not "
                     << warps;
}

LogicalResult MmaSyncAttr::checkTile(int64_t m, int64_t n, int64_t k,
                                     Type operandType, bool bothKMajor,
                                     EmitError emitError) const {
  if (isFloat8(operandType))
    return emitError() << "mma_sync takes no fp8, which needs wgmma";
  if (failed(checkOperands("mma_sync", operandType, k, bothKMajor, getTf32(),
                           emitError)))
    return failure();
  if (m % (kWarpRows * getWarps()) != 0 || n % kN != 0)
    return emitError() << "mma_sync with " << getWarps()
                       << " warp(s) needs a tile in multiples of "
                       << kWarpRows * getWarps() << "x" << kN << ", not " << m
                       << "x" << n;
  return success();
}

bool MmaSyncAttr::isAsynchronous() const { return false; }

int64_t MmaSyncAttr::getThreads() const { return getWarps() * kWarpThreads; }

/// A matrix of registers, one to a row.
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

/// Loads `width` rows or columns of `tile` from `mn` on, for one instruction's
/// k. Each register is 8 of them by 16 bytes. They go down mn first for A, and
/// along k first for B.
static SmallVector<Value> loadBlock(KernelBuilder &b, Value operand,
                                    bool kMajor, bool isA, int64_t mn,
                                    int64_t k, int64_t width) {
  auto tile = operand.getDefiningOp<TileViewOp>();
  TileLayout layout(tile.getType());
  int64_t count = width / 4,
          chunk = TileLayout::kChunkBytes / layout.elementBytes;
  Int lane = b.lane(), matrix = lane / 8 % count;
  Int alongMn =
      isA ? matrix % 2 * 8 + Value(b.warp() * kWarpRows) : matrix / 2 * 8;
  Int alongK = (isA ? matrix / 2 : matrix % 2) * chunk;
  auto [view, index] =
      kMajor ? locateInTile(b, tile, alongMn + lane % 8, mn, alongK, k)
             : locateInTile(b, tile, alongK + lane % 8, k, alongMn, mn);
  auto type = VectorType::get({count, 4 / layout.elementBytes},
                              tile.getType().getElementType());
  Value all = nvgpu::LdMatrixOp::create(b, type, view, index, !kMajor, count);
  return llvm::map_to_vector(llvm::seq(count), [&](int64_t i) -> Value {
    Value word = vector::ExtractOp::create(b, all, i);
    if (!type.getElementType().isF32())
      return word;
    // The MMA drops the low 13 bits. Adding zero sets a higher one in any NaN.
    return arith::AddFOp::create(
        b, word, arith::ConstantOp::create(b, b.getZeroAttr(word.getType())));
  });
}

SmallVector<Value> MmaSyncAttr::buildMma(KernelBuilder &b, MmaOp &mma,
                                         ValueRange fragments) const {
  AccumulatorType acc = mma.getType();
  std::array<int64_t, 3> range = mma.getRange();
  int64_t depth = kKBytes / getElementBytes(mma.getA().getType()),
          columns = acc.getColumns();
  // For each slab, a 2x2 of sums for every 8 columns.
  SmallVector<SmallVector<Value>> sums(fragments.size());
  for (auto [quads, fragment] : llvm::zip(sums, fragments))
    for (int64_t i = 0; i < columns / 2; i += 4)
      quads.push_back(
          stack(b, {b.slice(fragment, i, 2), b.slice(fragment, i + 2, 2)}));

  auto weights = mma.getA().getDefiningOp<DecodeOp>();
  Decoder decoder(b, weights);
  auto loadA = [&](int64_t k) {
    SmallVector<Value> slabs;
    for (int64_t row = range[0]; row < range[0] + acc.getRows();
         row += acc.getSlabRows())
      slabs.push_back(
          stack(b, weights ? decoder.buildBlock(row, k)
                           : loadBlock(b, mma.getA(), !mma.getTransposeA(),
                                       /*isA=*/true, row, k, kWarpRows)));
    return slabs;
  };

  // Two sets of A and a few of B are in flight, so that no MMA waits for a
  // load.
  struct Block {
    int64_t column;
    SmallVector<Value> a, b;
  };
  std::deque<Block> loaded;
  auto multiplyOldest = [&] {
    const Block &block = loaded.front();
    for (size_t i = 0; i < block.b.size(); i += 2) {
      Value right = stack(b, ArrayRef(block.b).slice(i, 2));
      for (auto [quads, left] : llvm::zip(sums, block.a)) {
        Value &quad = quads[block.column / kN + i / 2];
        quad = nvgpu::MmaSyncOp::create(
            b, left, right, quad, ArrayRef{kWarpRows, kN, depth},
            /*tf32Enabled=*/mma.getA().getType().getElementType().isF32());
      }
    }
    loaded.pop_front();
  };
  for (int64_t k = range[1]; k < range[2]; k += depth) {
    SmallVector<Value> a = loadA(k);
    for (int64_t column = 0; column < columns; column += 2 * kN) {
      loaded.push_back(
          {column, a,
           loadBlock(b, mma.getB(), mma.getTransposeB(), /*isA=*/false, column,
                     k, std::min(2 * kN, columns - column))});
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

SmallVector<Value> MmaSyncAttr::buildWait(KernelBuilder &, int64_t,
                                          ValueRange fragments) const {
  return fragments;
}
