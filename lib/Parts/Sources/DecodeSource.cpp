//===- DecodeSource.cpp - Weights are dequantised in registers ------------===//

#include "Codes.h"
#include "Parts/Registration.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <map>

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// Builds one thread's share of a `gemm.decode`. The op's tiles must already
/// have their offsets in shared memory.
class Decoder {
public:
  Decoder(KernelBuilder &b, DecodeOp op, FragmentLayout layout)
      : b(b), op(op), fragment(layout) {}

  /// Decodes this thread's four pairs of weights in the 16x16 block at (`row`,
  /// `k`), as an MMA's register operand. `row` is given for the team's first
  /// warp, and each other warp adds its own offset.
  SmallVector<Value> buildBlock(int64_t row, int64_t k);

private:
  Int getRow(int64_t row);
  Codes loadCodes(int64_t row, int64_t k);
  Int loadInterleavedWord(int64_t row, int64_t k);
  Value loadSide(size_t number, int64_t row, int64_t k);
  Value buildPair(int64_t row, int64_t k);

  KernelBuilder &b;
  DecodeOp op;
  /// The layout of the MMA's register operand, whose columns run along k.
  FragmentLayout fragment;
  /// Caches loads by tile number, row and group of k, so that each is built
  /// once.
  std::map<std::array<int64_t, 3>, Value> loaded;
};
} // namespace

static bool isExtension(Operation *op) {
  return isa<arith::ExtUIOp, arith::ExtSIOp>(op);
}
static bool isConversion(Operation *op) {
  return isa<arith::UIToFPOp, arith::SIToFPOp>(op);
}

Int Decoder::getRow(int64_t row) {
  Int first = b.warp() * fragment.warpRows;
  return first + fragment.getFirstRow(b.lane()) + row;
}

Int Decoder::loadInterleavedWord(int64_t row, int64_t k) {
  Value &word = loaded[{0, row, k / 32}];
  if (!word) {
    auto [bytes, at] = locateInTile(
        b, op.getTiles()[0].getDefiningOp<TileViewOp>(), getRow(0), row,
        b.lane() % fragment.lanesPerRow * 4, k / 32 * TileLayout::kChunkBytes);
    Value four =
        vector::LoadOp::create(b, VectorType::get(4, b.getI8Type()), bytes, at,
                               /*nontemporal=*/false, llvm::Align(4));
    word = vector::ExtractOp::create(
        b,
        vector::BitCastOp::create(b, VectorType::get(1, b.getI32Type()), four),
        0);
  }
  return b(word);
}

Codes Decoder::loadCodes(int64_t row, int64_t k) {
  Type type = op.getBody()->getArgument(0).getType();
  if (op.getInterleaved()) {
    Int word = loadInterleavedWord(row, k);
    Codes codes{(word >> k % 32 / 2) & 0x000f000f, type};
    // The two codes of a byte then share one shift.
    if (k % 16 == 8)
      codes.raised = (word >> k % 32 / 16 * 8) & 0x00f000f0;
    return codes;
  }
  auto tile = op.getTiles()[0].getDefiningOp<TileViewOp>();
  Int first = getRow(0);
  int64_t byte = k * op.getBits() / 8, inChunk = byte % TileLayout::kChunkBytes;
  auto [bytes, start] = locateInTile(b, tile, first, row,
                                     b.lane() % fragment.lanesPerRow *
                                         (fragment.run * op.getBits() / 8),
                                     byte - inChunk);
  Value at = b(start) + inChunk;
  if (op.getBits() == 8)
    return {vector::LoadOp::create(b, pairOf(getElementTypeOrSelf(bytes)),
                                   bytes, at,
                                   /*nontemporal=*/false, llvm::Align(2)),
            type};
  Int both = b(arith::ExtUIOp::create(
      b, b.getI32Type(), Value(memref::LoadOp::create(b, bytes, at))));
  // Multiplying by 0x1001 adds a copy shifted by 12 bits, which puts the high
  // code at bit 16.
  return {(both * 0x1001) & 0x000f000f, type};
}

Value Decoder::loadSide(size_t number, int64_t row, int64_t k) {
  auto tile = op.getTiles()[number].getDefiningOp<TileViewOp>();
  TileLayout layout(tile.getType());
  int64_t run = k * layout.rows / op.getType().getDimSize(1);
  Value &known = loaded[{static_cast<int64_t>(number), row, run}];
  if (!known) {
    Int column = getRow(row);
    Value element = memref::LoadOp::create(
        b, viewTileBytes(b, tile, layout.getOffset(b.index(run), column), {}));
    known = vector::BroadcastOp::create(b, pairOf(element.getType()), element);
  }
  return known;
}

/// Folds the subtraction of a zero point into the one that `convert` ends with:
/// `(x - base) - point` becomes `x - (base + point)`. Returns null unless
/// `step` is such a subtraction and allows reassociation.
static Value foldZeroPoint(KernelBuilder &b, Operation &step,
                           ArrayRef<Value> operands) {
  auto difference = dyn_cast<arith::SubFOp>(step);
  auto real = operands[0].getDefiningOp<arith::SubFOp>();
  if (!difference || !real ||
      !arith::bitEnumContainsAny(difference.getFastmath(),
                                 arith::FastMathFlags::reassoc))
    return nullptr;
  return arith::SubFOp::create(
      b, real.getLhs(), arith::AddFOp::create(b, real.getRhs(), operands[1]));
}

Value Decoder::buildPair(int64_t row, int64_t k) {
  Block &body = *op.getBody();
  Value code = body.getArgument(0);
  Codes codes = loadCodes(row, k);
  IRMapping pairs;
  for (BlockArgument side : body.getArguments().drop_front())
    pairs.map(side, loadSide(side.getArgNumber(), row, k));
  auto getPair = [&](Value scalar) -> Value {
    Value known = pairs.lookupOrDefault(scalar);
    return isa<VectorType>(known.getType())
               ? known
               : vector::BroadcastOp::create(b, pairOf(known.getType()), known);
  };

  for (Operation &step : body.without_terminator()) {
    Value result = step.getResult(0);
    Operation *source = step.getNumOperands() == 1
                            ? step.getOperand(0).getDefiningOp()
                            : nullptr;
    if (isa<arith::ConstantOp>(step)) {
      b.clone(step, pairs);
    } else if (step.getOperand(0) == code && isa<arith::ExtFOp>(step)) {
      pairs.map(result, widenFloats(b, codes, result.getType()));
    } else if (step.getOperand(0) == code) {
      pairs.map(result,
                convertIntegers(b, codes,
                                isa<arith::ExtSIOp, arith::SIToFPOp>(step),
                                result.getType()));
    } else if (isConversion(&step) && source && isExtension(source) &&
               source->getOperand(0) == code &&
               (isa<arith::ExtUIOp>(source) || isa<arith::SIToFPOp>(step))) {
      pairs.map(result, convertIntegers(b, codes, isa<arith::ExtSIOp>(source),
                                        result.getType()));
    } else if (isa<arith::ExtFOp>(step) && result.getType().isBF16() &&
               isa<BlockArgument>(step.getOperand(0)) &&
               isa<Float8E8M0FNUType>(step.getOperand(0).getType())) {
      Value scale = pairs.lookup(step.getOperand(0));
      pairs.map(result, widenPower(b, scale.getDefiningOp()->getOperand(0)));
    } else {
      SmallVector<Value> operands =
          llvm::map_to_vector(step.getOperands(), getPair);
      if (Value folded = foldZeroPoint(b, step, operands)) {
        pairs.map(result, folded);
        continue;
      }
      Operation *copy = b.clone(step, pairs);
      copy->setOperands(operands);
      copy->getResult(0).setType(pairOf(result.getType()));
    }
  }
  return getPair(body.getTerminator()->getOperand(0));
}

SmallVector<Value> Decoder::buildBlock(int64_t row, int64_t k) {
  constexpr int64_t kBlockDepth = 16;
  SmallVector<Value> pairs;
  for (int64_t i = 0; i < fragment.countElements(kBlockDepth); i += 2)
    pairs.push_back(
        buildPair(row + fragment.getRow(i), k + fragment.getColumn(i)));
  return pairs;
}

namespace {
struct DecodeSource : ComputedSource::ExternalModel<DecodeSource, DecodeOp> {
  MutableOperandRange getLoadedTiles(Operation *self) const {
    return cast<DecodeOp>(self).getTilesMutable();
  }
  int64_t getStoredBits(Operation *self) const {
    return cast<DecodeOp>(self).getBits();
  }

  BlockReader createReader(Operation *self, KernelBuilder &b,
                           FragmentLayout layout) const {
    return [decoder = Decoder(b, cast<DecodeOp>(self), layout)](
               int64_t row, int64_t k) mutable {
      return decoder.buildBlock(row, k);
    };
  }
};
} // namespace

void gemm::attachDecodeSource(MLIRContext &context) {
  DecodeOp::attachInterface<DecodeSource>(context);
}
