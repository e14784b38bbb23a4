//===- WgmmaAtom.cpp - Hopper's warpgroup MMA -----------------------------===//

#include "Atoms.h"
#include "gemm/IR/Decoder.h"
#include "gemm/IR/TileLayout.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kM = 64, kStepN = 8, kMaxN = 256;
constexpr int64_t kMaxWarpgroups = 4;

LogicalResult WgmmaAttr::verify(EmitError emitError, int64_t warpgroups, bool) {
  if (warpgroups >= 1 && warpgroups <= kMaxWarpgroups)
    return success();
  return emitError() << "wgmma takes 1 to " << kMaxWarpgroups
                     << " warpgroups, not " << warpgroups;
}

LogicalResult WgmmaAttr::checkTile(int64_t m, int64_t n, int64_t k,
                                   Type operandType, bool bothKMajor,
                                   EmitError emitError) const {
  if (failed(checkOperands("wgmma", operandType, k, bothKMajor, getTf32(),
                           emitError)))
    return failure();
  if (operandType.isInteger() && n > 24 && n % 16 != 0)
    return emitError() << "wgmma on i8 needs a tile whose N is 8, 24 or a "
                          "multiple of 16, not "
                       << n;
  if (m % (kM * getWarpgroups()) != 0)
    return emitError() << "wgmma with " << getWarpgroups()
                       << " warpgroup(s) needs a tile whose M is a multiple of "
                       << kM * getWarpgroups() << ", not " << m;
  if (n % kStepN != 0 || n > kMaxN)
    return emitError() << "wgmma needs a tile whose N is a multiple of "
                       << kStepN << " up to " << kMaxN << ", not " << n;
  return success();
}

bool WgmmaAttr::isAsynchronous() const { return true; }

int64_t WgmmaAttr::getThreads() const {
  return getWarpgroups() * kWarpgroupThreads;
}

namespace {
/// A shared tile as wgmma sees it: indexed by (mn, k), however it is stored.
class Operand {
public:
  /// Describes `value` from row or column `firstMn` on.
  Operand(KernelBuilder &b, Value value, bool kMajor, Int firstMn)
      : layout(cast<MemRefType>(value.getType())), kMajor(kMajor),
        descriptor(b, Value()) {
    // wgmma walks a matrix by two strides: to the next 8 rows, and to the next
    // panel. Only an unswizzled MN-major matrix has them in the other fields.
    int64_t leading = layout.getPanelBytes();
    int64_t stride = TileLayout::kRowPeriod * layout.span;
    if (!kMajor && layout.span == TileLayout::kChunkBytes)
      std::swap(leading, stride);
    auto tile = value.getDefiningOp<TileViewOp>();
    Int start = getOffset(firstMn, b.index(0)) + tile.getOffset();
    descriptor = b(WgmmaDescriptorOp::create(b, tile.getBytes(), start,
                                             layout.span, leading, stride));
  }

  /// The descriptor of the matrix that starts `mn` and `k` further on.
  Value at(int64_t mn, int64_t k) const {
    return descriptor + getOffset(mn, k) / TileLayout::kChunkBytes;
  }

private:
  template <typename T>
  T getOffset(T mn, T k) const {
    return kMajor ? layout.getPlainOffset(mn, k) : layout.getPlainOffset(k, mn);
  }

  TileLayout layout;
  bool kMajor;
  Int descriptor;
};
} // namespace

static Value decodeBlock(KernelBuilder &b, Decoder &decoder, int64_t row,
                         int64_t k) {
  SmallVector<Value> pairs = decoder.buildBlock(row, k), elements;
  for (Value pair : pairs)
    for (int64_t i : {0, 1})
      elements.push_back(vector::ExtractOp::create(b, pair, i));
  return WgmmaRegistersOp::create(
      b, vector::FromElementsOp::create(
             b, VectorType::get(8, elements[0].getType()), elements));
}

SmallVector<Value> WgmmaAttr::buildMma(KernelBuilder &b, MmaOp &mma,
                                       ValueRange fragments) const {
  bool aKMajor = !mma.getTransposeA(), bKMajor = mma.getTransposeB();
  auto [firstRow, from, to] = mma.getRange();
  int64_t depth = kKBytes / getElementBytes(mma.getA().getType());
  auto weights = mma.getA().getDefiningOp<DecodeOp>();
  Decoder decoder(b, weights);
  std::optional<Operand> lhs;
  if (!weights) {
    Int warpgroup = getWarpgroups() == 1
                        ? b.index(0)
                        : b.warp() / (kWarpgroupThreads / kWarpThreads);
    lhs.emplace(b, mma.getA(), aKMajor, warpgroup * kM);
  }
  Operand rhs(b, mma.getB(), bKMajor, b.index(0));

  // Each batch of weights is decoded while the one before is multiplied.
  int64_t batch = weights ? 2 * depth : to - from,
          slabRows = mma.getType().getSlabRows();
  SmallVector<Value> sums = fragments;
  for (int64_t start = from; start < to; start += batch) {
    int64_t end = std::min(start + batch, to);
    SmallVector<Value> lefts;
    for (int64_t k = start; k < end; k += depth)
      for (int64_t row = firstRow; row < firstRow + mma.getType().getRows();
           row += slabRows)
        lefts.push_back(lhs ? lhs->at(row, k)
                            : decodeBlock(b, decoder, row, k));
    const Value *left = lefts.begin();
    WgmmaFenceOp::create(b);
    for (int64_t k = start; k < end; k += depth) {
      Value right = rhs.at(0, k);
      for (Value &sum : sums)
        sum = WgmmaOp::create(
            b, *left++, right, sum, mma.getA().getType().getElementType(),
            mma.getB().getType().getElementType(), aKMajor, bKMajor);
    }
  }
  WgmmaCommitOp::create(b);
  return sums;
}

SmallVector<Value> WgmmaAttr::buildWait(KernelBuilder &b, int64_t pending,
                                        ValueRange fragments) const {
  return WgmmaWaitOp::create(b, fragments.getTypes(), fragments, pending)
      .getDone();
}
