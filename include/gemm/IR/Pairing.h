//===- Pairing.h - Columns that a rotation combines -------------*- C++ -*-===//
//
// Columns pair up within runs of `period`. With a distance of 2 and a period of
// 6, their partners are
//
//   column    0  1  2  3  4  5    6  7  8  9 10 11
//   partner   2  3  0  1  4  5    8  9  6  7 10 11
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_IR_PAIRING_H
#define GEMM_IR_PAIRING_H

#include "gemm/IR/FragmentLayout.h"

namespace mlir::gemm {

class Int;

struct Pairing {
  int64_t distance, period;

  int64_t getPartner(int64_t column) const;
  Int buildPartner(Int column) const;

  /// Whether a partner is its column with one bit flipped.
  bool flipsBit() const {
    return period == 2 * distance && (distance & (distance - 1)) == 0;
  }
  /// Whether partners lie in one block of `block` columns.
  bool staysWithin(int64_t block) const {
    return flipsBit() && distance < block;
  }
  /// Whether whole blocks of `block` columns pair up.
  bool pairsBlocks(int64_t block) const {
    return distance % block == 0 && period % block == 0;
  }

  /// Whether an epilogue can reach the partners in a tile of `columns` columns.
  /// In a swapped tile those are a warp's rows, so partners in another warp can
  /// be reached only if all sums are exchanged through memory.
  bool fitsTile(int64_t columns, bool isSwapped, bool isExchanged) const {
    int64_t block =
        isSwapped ? kM16N8Layout.warpRows : kM16N8Layout.getBlockColumns();
    return columns % period == 0 &&
           (staysWithin(block) ||
            (pairsBlocks(block) && (!isSwapped || isExchanged)));
  }

  bool operator==(const Pairing &other) const {
    return distance == other.distance && period == other.period;
  }
};

} // namespace mlir::gemm

#endif // GEMM_IR_PAIRING_H
