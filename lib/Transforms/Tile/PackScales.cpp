//===- PackScales.cpp - Block scales in the MMA's layout ------------------===//
//
// The scales of each tile and step are padded to whole chunks, so that any tile
// size works.
//
//===----------------------------------------------------------------------===//

#include "PackScales.h"
#include "Frame.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

/// A thread writes a *piece* of 16 bytes: four scales of each of four rows.
constexpr int64_t kPieceBytes = TileLayout::kChunkBytes,
                  kRowPieces = ScaleLayout::kSpan / kPieceBytes,
                  kChunkPieces = ScaleLayout::kChunkBytes / kPieceBytes;

SmallVector<OperandScales, 2> OperandScales::find(linalg::MatmulOp matmul) {
  SmallVector<OperandScales, 2> sides(2);
  SmallVector<int64_t> sizes = matmul.getStaticLoopRanges();
  for (StepScaleOp op : matmul->getBlock()->getOps<StepScaleOp>()) {
    if (!op.isForMma())
      continue;
    OperandScales &side = sides[op.getColumns()];
    side.parts.push_back(op);
    side.rows = sizes[op.getColumns()];
    side.scales = llvm::divideCeilSigned(sizes[2], op.getDepth());
  }
  if (sides[0].parts.empty() || sides[1].parts.empty())
    return {};
  return sides;
}

MemRefType OperandScales::getTileType() const {
  return ScaleLayout(rows, scales)
      .getType(getElementTypeOrSelf(StepScaleOp(parts[0]).getScales()));
}

/// The piece that starts at `row` of `tile`, and at scale `scale` of `step`.
/// Padding is zero, which is finite in every type of scale.
Value OperandScales::buildPiece(KernelBuilder &b, ArrayRef<Value> batch,
                                Int tile, Int row, Int step, Int scale) {
  SmallVector<Value> sizes = b.dims(parts[0].getScales());
  int64_t width = rows / static_cast<int64_t>(parts.size());
  Value zero = b.constant(b.getI8Type(), 0);
  SmallVector<Value> bytes;
  for (int64_t i = 0; i < kPieceBytes; ++i) {
    Int inTile = row + i / ScaleLayout::kChunkScales * kChunkPieces,
        inStep = scale + i % ScaleLayout::kChunkScales;
    Int down = tile * width, across = step * scales + inStep;
    down = down + inTile % width;
    SmallVector<Value> at(batch);
    at.append(
        {across.min(b(sizes.end()[-2]) - 1), down.min(b(sizes.back()) - 1)});
    Value byte = zero;
    for (StepScaleOp part : parts) {
      Value own = arith::BitcastOp::create(
          b, b.getI8Type(),
          Value(memref::LoadOp::create(b, part.getScales(), at)));
      byte = (inTile / width == part.getPart()).select(own, byte);
    }
    if (isa<Float8E4M3FNType>(getTileType().getElementType()))
      byte = b(byte) & 0x7f;
    bytes.push_back((across < sizes.end()[-2]).select(byte, zero));
  }
  auto type = VectorType::get(kPieceBytes, b.getI8Type());
  return arith::BitcastOp::create(
      b, type.clone(getTileType().getElementType()),
      Value(vector::FromElementsOp::create(b, type, bytes)));
}

Value OperandScales::pack(KernelBuilder &b) {
  KernelBuilder host(b.getKernel());
  ScaleLayout layout(rows, scales);
  MemRefType type = getTileType();
  int64_t width = rows / static_cast<int64_t>(parts.size());
  // The scales' last dimensions run along k and along the operand's rows.
  SmallVector<Value> sizes = host.dims(parts[0].getScales());
  Int tiles = host(sizes.pop_back_val()).ceilDiv(width),
      steps = host(sizes.pop_back_val()).ceilDiv(scales);
  SmallVector<Value> counts = sizes;
  counts.append({tiles, host.index(type.getDimSize(0)), steps,
                 host.index(layout.across * kRowPieces)});
  sizes.append({tiles * type.getDimSize(0), steps * type.getDimSize(1)});
  Value packed = memref::AllocOp::create(host, getAsOpFoldResult(sizes),
                                         type.getElementType());

  KernelOp kernel = host.flatKernel(counts, [&](KernelBuilder &in,
                                                SmallVector<Value> at) {
    Int column = in(at.pop_back_val()), step = in(at.pop_back_val()),
        line = in(at.pop_back_val()), tile = in(at.pop_back_val());
    // The row that a piece starts with is its place in the chunk, once the
    // load has swizzled it.
    Int row = TileLayout(type).getOffset(line % ScaleLayout::kTileRows,
                                         column % kRowPieces * kPieceBytes) /
              kPieceBytes;
    row = row + line / ScaleLayout::kTileRows * ScaleLayout::kChunkRows;
    Value piece = buildPiece(in, at, tile, row, step,
                             column / kRowPieces * ScaleLayout::kChunkScales);
    Int left = step * type.getDimSize(1);
    at.append({tile * type.getDimSize(0) + line, left + column * kPieceBytes});
    vector::StoreOp::create(in, piece, packed, at, /*nontemporal=*/false,
                            llvm::Align(kPieceBytes));
  });
  overlapWithNeighbours(kernel);
  addNote(kernel, "purpose", "packs the block scales of an operand");

  SmallVector<Value> offsets = parts[0].getOffsets();
  Int first = b(offsets.pop_back_val()), scale = b(offsets.pop_back_val());
  offsets.append({first / width * type.getDimSize(0),
                  scale / scales * type.getDimSize(1)});
  for (StepScaleOp part : parts)
    part.erase();
  if (!cast<MemRefType>(packed.getType()).hasStaticShape())
    packed = AlignedRowsOp::create(host, packed);
  return WindowOp::create(b,
                          MemRefType::get(type.getShape(),
                                          type.getElementType(),
                                          MemRefLayoutAttrInterface(),
                                          ClippedAttr::get(b.getContext())),
                          packed, offsets, /*end=*/Value());
}
