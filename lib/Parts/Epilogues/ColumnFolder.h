//===- ColumnFolder.h - Folds arithmetic on a column's number ---*- C++ -*-===//
//
// An element's column is the tile's offset, plus a constant, plus one of a few
// numbers that depend on the lane. Its place within a head does not depend on
// the offset, so the compiler can work out, lane by lane, whatever follows from
// that place. Most conditions then become constants, and most addresses differ
// by constants. LLVM finds only a part of this, and only for powers of two.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_PARTS_EPILOGUES_COLUMNFOLDER_H
#define GEMM_LIB_PARTS_EPILOGUES_COLUMNFOLDER_H

#include "gemm/Parts/Epilogue.h"

namespace mlir::gemm {

class ColumnFolder {
public:
  explicit ColumnFolder(const EpilogueBlock &block) : block(block) {}

  /// Takes each op of an epilogue's body in order. Returns the vector of its
  /// result if that has a simple form, and otherwise null.
  Value fold(KernelBuilder &b, Operation &op);

  /// Whether `index` is even for `element`, and one more for the next element,
  /// which lies in the next column.
  bool startsPair(Value index, int64_t element) const;

private:
  /// A number for each lane of a row of each element, plus an unknown multiple
  /// of `unit`.
  struct Numbers {
    SmallVector<int64_t> known;
    int64_t unit = 0;
  };

  int64_t countNumbers() const;
  std::optional<Numbers> lookUp(Value scalar) const;
  std::optional<Numbers> derive(Operation &op) const;
  Value build(KernelBuilder &b, const Numbers &numbers, Type type) const;

  EpilogueBlock block;
  DenseMap<Value, Numbers> values;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_PARTS_EPILOGUES_COLUMNFOLDER_H
