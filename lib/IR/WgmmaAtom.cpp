//===- WgmmaAtom.cpp - Hopper's warpgroup MMA -----------------------------===//

#include "gemm/IR/TileLayout.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kM = 64, kStepN = 8, kMaxN = 256, kKBytes = 32;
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
  if (operandType.isF32() && !getTf32()) {
    InFlightDiagnostic error = emitError()
                               << "wgmma cannot multiply f32 exactly";
    error.attachNote() << "apply split_operands first, or accept tf32 = true";
    return error;
  }
  if (!isa<Float16Type, BFloat16Type, Float32Type>(operandType) &&
      !isFloat8(operandType) && !operandType.isSignlessInteger(8))
    return emitError() << "wgmma needs f16, bf16, f32, fp8 or i8 operands, not "
                       << operandType;
  int64_t bytes = operandType.getIntOrFloatBitWidth() / 8;
  if (bytes != 2 && !bothKMajor) {
    InFlightDiagnostic error = emitError();
    error << "wgmma needs " << operandType << " operands with k contiguous";
    error.attachNote() << "repack_operands transposes them";
    return error;
  }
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
  if (k * bytes % kKBytes != 0)
    return emitError() << "wgmma needs a tile whose K is a multiple of "
                       << kKBytes / bytes << ", not " << k;
  return success();
}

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

SmallVector<Value> WgmmaAttr::buildMma(KernelBuilder &b, MmaOp &mma,
                                       ValueRange fragments) const {
  bool aKMajor = !mma.getTransposeA(), bKMajor = mma.getTransposeB();
  Int warpgroup = getWarpgroups() == 1
                      ? b.index(0)
                      : b.warp() / (kWarpgroupThreads / kWarpThreads);
  Operand lhs(b, mma.getA(), aKMajor, warpgroup * kM);
  Operand rhs(b, mma.getB(), bKMajor, b.index(0));
  auto [row, from, to] = mma.getRange();
  int64_t slabRows = mma.getType().getSlabRows();

  SmallVector<Value> sums = fragments;
  WgmmaFenceOp::create(b);
  for (int64_t k = from; k < to;
       k += kKBytes / getElementBytes(mma.getA().getType())) {
    Value right = rhs.at(0, k);
    for (auto [slab, sum] : llvm::enumerate(sums))
      sum = WgmmaOp::create(
          b, lhs.at(row + static_cast<int64_t>(slab) * slabRows, k), right, sum,
          mma.getA().getType().getElementType(),
          mma.getB().getType().getElementType(), aKMajor, bKMajor);
  }
  WgmmaCommitOp::create(b);
  return sums;
}

SmallVector<Value> WgmmaAttr::buildWait(KernelBuilder &b, int64_t pending,
                                        ValueRange fragments) const {
  return WgmmaWaitOp::create(b, fragments.getTypes(), fragments, pending)
      .getDone();
}
