//===- DecodeSource.cpp - Weights are dequantised in registers ------------===//

#include "Parts/Registration.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include <cmath>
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
  /// Loads the codes of two weights that are adjacent along k. 8-bit codes come
  /// as a vector of two, and 4-bit codes as an i32 with one code in each half.
  Value loadCodes(int64_t row, int64_t k);
  Int loadInterleavedWord(int64_t row, int64_t k);
  Value loadSide(size_t number, int64_t row, int64_t k);
  Value convert(Value codes, bool isSigned, Type type);
  Value widenFloats(Value codes, Type type, int64_t row, int64_t k);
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

static VectorType pairOf(Type element) { return VectorType::get(2, element); }

Int Decoder::getRow(int64_t row) {
  Int first = b.warp() * fragment.warpRows;
  return first + fragment.getFirstRow(b.lane()) + row;
}

Int Decoder::loadInterleavedWord(int64_t row, int64_t k) {
  Value &word = loaded[{0, row, k / 32}];
  if (!word) {
    auto [bytes, at] =
        locateInTile(b, op.getTiles()[0].getDefiningOp<TileViewOp>(), getRow(0),
                     row, b.lane() % fragment.lanesPerRow * 4,
                     k / 32 * TileLayout::kChunkBytes);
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

Value Decoder::loadCodes(int64_t row, int64_t k) {
  if (op.getInterleaved())
    return (loadInterleavedWord(row, k) >> k % 32 / 2) & 0x000f000f;
  auto tile = op.getTiles()[0].getDefiningOp<TileViewOp>();
  Int first = getRow(0);
  int64_t byte = k * op.getBits() / 8, inChunk = byte % TileLayout::kChunkBytes;
  auto [bytes, start] = locateInTile(b, tile, first, row,
                                     b.lane() % fragment.lanesPerRow *
                                         (fragment.run * op.getBits() / 8),
                                     byte - inChunk);
  Value at = b(start) + inChunk;
  if (op.getBits() == 8)
    return vector::LoadOp::create(b, pairOf(getElementTypeOrSelf(bytes)), bytes,
                                  at,
                                  /*nontemporal=*/false, llvm::Align(2));
  Int both = b(arith::ExtUIOp::create(
      b, b.getI32Type(), Value(memref::LoadOp::create(b, bytes, at))));
  // Multiplying by 0x1001 adds a copy shifted by 12 bits, which puts the high
  // code at bit 16.
  return (both * 0x1001) & 0x000f000f;
}

/// Bitcasts the i32 `word` to a vector of two 16-bit `element`s.
static Value split(KernelBuilder &b, Value word, Type element) {
  Value whole =
      vector::BroadcastOp::create(b, VectorType::get(1, word.getType()), word);
  return vector::BitCastOp::create(b, pairOf(element), whole);
}

static Value buildPairOf(KernelBuilder &b, Type type, double number) {
  return arith::ConstantOp::create(
      b, SplatElementsAttr::get(pairOf(type), b.getFloatAttr(type, number)));
}

/// Puts the two bytes of `codes` at the low ends of the halves of a word.
static Int spreadBytes(KernelBuilder &b, Value codes) {
  Value bytes = b.createOrFold<arith::BitcastOp>(pairOf(b.getI8Type()), codes);
  Value half = vector::ExtractOp::create(
      b,
      vector::BitCastOp::create(b, VectorType::get(1, b.getI16Type()), bytes),
      0);
  Int word = b(arith::ExtUIOp::create(b, b.getI32Type(), half));
  return (word | (word << 8)) & 0x00ff00ff;
}

/// `bits` in both halves of a word. `warp / 1024` is always 0, but makes ptxas
/// keep the constant in a register. A mask and an xor with it then fuse into
/// one instruction, which can have only one immediate.
static Int buildPattern(KernelBuilder &b, int64_t bits) {
  return (b.warp() / 1024).to(b.getI32Type()) + bits * 0x10001;
}

/// Converts two bytes to a 16-bit float with no cvt instruction, which is slow.
/// The last mantissa bit of 1024 in f16, or of 128 in bf16, is worth 1.
static Value convertBytes(KernelBuilder &b, Value codes, bool isSigned,
                          Type type) {
  Int word = spreadBytes(b, codes);
  if (type.isF16())
    return arith::SubFOp::create(
        b, split(b, word ^ (isSigned ? 0x64806480 : 0x64006400), type),
        buildPairOf(b, type, isSigned ? 1152 : 1024));
  // bf16 has room for seven bits. The eighth makes 256 of another 128.
  Value low = split(b, (word & 0x007f007f) ^ buildPattern(b, 0x4300), type),
        high = split(b,
                     (word & 0x00800080) ^
                         buildPattern(b, isSigned ? 0x4300 : 0x4380),
                     type);
  Value centred = arith::SubFOp::create(b, low, high);
  return isSigned
             ? centred
             : arith::AddFOp::create(b, centred, buildPairOf(b, type, 128));
}

/// Widens an f8E8M0FNU to a pair of bf16, whose exponent has the same bits.
static Value widenPower(KernelBuilder &b, Value scale) {
  Int bits = b(arith::ExtUIOp::create(
      b, b.getI32Type(),
      Value(arith::BitcastOp::create(b, b.getI8Type(), scale))));
  // The exponent 0 stands for 2^-127, which is subnormal.
  Value power = split(b, (bits * 0x00800080).max(0x00400040), b.getBF16Type());
  // The exponent 255 gives infinity so far, but stands for NaN.
  return math::FmaOp::create(b, power, buildPairOf(b, b.getBF16Type(), 0),
                             power);
}

Value Decoder::convert(Value codes, bool isSigned, Type type) {
  if (op.getBits() == 4 && isa<Float16Type, BFloat16Type>(type)) {
    // Convert without a cvt instruction. The last mantissa bit of 128 in bf16,
    // or of 1024 in f16, is worth 1. So putting a code into the low bits gives
    // `base + code`, and `base` is then subtracted. Flipping bit 3 first turns
    // a signed code into `code + 8`.
    int64_t base = type.isBF16() ? 128 : 1024,
            bits = type.isBF16() ? 0x4300 : 0x6400, bias = isSigned ? 8 : 0;
    Value large = split(b, b(codes) ^ buildPattern(b, bits + bias), type);
    return arith::SubFOp::create(
        b, large, buildPairOf(b, type, static_cast<double>(base + bias)));
  }
  if (op.getBits() == 8 && isa<Float16Type, BFloat16Type>(type))
    return convertBytes(b, codes, isSigned, type);
  if (op.getBits() == 4) {
    codes = split(b, codes, b.getI16Type());
    if (isSigned) {
      Value eight =
          createScalarOrSplatConstant(b, b.getLoc(), codes.getType(), 8);
      codes = (b(codes) ^ eight) - eight;
    }
  }
  if (isa<FloatType>(type))
    return isSigned ? Value(arith::SIToFPOp::create(b, pairOf(type), codes))
                    : arith::UIToFPOp::create(b, pairOf(type), codes);
  unsigned from = getElementTypeOrSelf(codes).getIntOrFloatBitWidth(),
           to = type.getIntOrFloatBitWidth();
  if (to <= from)
    return to == from ? codes : arith::TruncIOp::create(b, pairOf(type), codes);
  return isSigned ? Value(arith::ExtSIOp::create(b, pairOf(type), codes))
                  : arith::ExtUIOp::create(b, pairOf(type), codes);
}

/// Moves the two e4m3 numbers of `codes` to the halves of a word, as `type`
/// over a power of two.
static Int spreadE4M3(KernelBuilder &b, Value codes, Type type) {
  Int word = spreadBytes(b, codes);
  Int size = word & 0x007f007f;
  // Only the size of a NaN carries into bit 7. That bit fills the exponent.
  Int isNaN = (size + 0x00010001) & 0x00800080;
  int64_t shift = type.isF16() ? 7 : 4, filler = type.isF16() ? 0x80 : 0xf0;
  Int sign = (word << 8) & static_cast<int32_t>(0x80008000);
  return (size * (int64_t{1} << shift) + Value(isNaN * filler)) | sign;
}

/// Puts each sign in its place, and the other bits where the exponent ends.
/// That reads as the number over a power of two, and keeps subnormal numbers
/// too.
Value Decoder::widenFloats(Value codes, Type type, int64_t row, int64_t k) {
  Type code = op.getBody()->getArgument(0).getType(),
       half = type.isF16() ? type : b.getBF16Type();
  if (isa<Float8E5M2Type>(code) ||
      (op.getBits() == 8 && getChip(op).has(Feature::Fp8Mma)))
    return arith::ExtFOp::create(b, pairOf(type), codes);
  // One multiplication places both the sign and the size of an fp4 in a bf16.
  // For the high code of a byte it also does the work of a shift.
  auto placeInBF16 = [&] {
    return op.getInterleaved() && k % 16 == 8
               ? ((loadInterleavedWord(row, k) >> k % 32 / 16 * 8) &
                  0x00f000f0) *
                     0x104
               : b(codes) * 0x1040;
  };
  Int bits = op.getBits() == 8 ? spreadE4M3(b, codes, half)
             : half.isF16()    ? ((b(codes) << 9) | (b(codes) << 12)) &
                                  static_cast<int32_t>(0x8e008e00)
                            : placeInBF16() & static_cast<int32_t>(0x81c081c0);
  int bias = (half.isF16() ? 15 : 127) - (op.getBits() == 8 ? 7 : 1);
  Value numbers = arith::MulFOp::create(
      b, split(b, bits, half), buildPairOf(b, half, std::ldexp(1.0, bias)));
  return type == half ? numbers
                      : arith::ExtFOp::create(b, pairOf(type), numbers);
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
  Value code = body.getArgument(0), codes = loadCodes(row, k);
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
      pairs.map(result, widenFloats(codes, result.getType(), row, k));
    } else if (step.getOperand(0) == code) {
      pairs.map(result,
                convert(codes, isa<arith::ExtSIOp, arith::SIToFPOp>(step),
                        result.getType()));
    } else if (isConversion(&step) && source && isExtension(source) &&
               source->getOperand(0) == code &&
               (isa<arith::ExtUIOp>(source) || isa<arith::SIToFPOp>(step))) {
      pairs.map(result,
                convert(codes, isa<arith::ExtSIOp>(source), result.getType()));
    } else if (isa<arith::ExtFOp>(step) && result.getType().isBF16() &&
               isa<BlockArgument>(step.getOperand(0)) &&
               isa<Float8E8M0FNUType>(step.getOperand(0).getType())) {
      Value scale = pairs.lookup(step.getOperand(0));
      pairs.map(result,
                widenPower(b, scale.getDefiningOp()->getOperand(0)));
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
