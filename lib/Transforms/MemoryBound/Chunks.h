//===- Chunks.h - A thread's neighbouring elements --------------*- C++ -*-===//
//
// A thread works on a *chunk* of up to 8 neighbouring elements at a time. A
// value that differs within the chunk is a vector, and one that does not is a
// scalar. In an index, the affine dimension d0 is the *lane*, an element's
// number within its chunk, and every other variable is a symbol.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_TRANSFORMS_MEMORYBOUND_CHUNKS_H
#define GEMM_LIB_TRANSFORMS_MEMORYBOUND_CHUNKS_H

#include "FusibleOps.h"
#include "gemm/IR/KernelBuilder.h"
#include "llvm/ADT/ScopedHashTable.h"

namespace mlir::gemm {

/// Builds index arithmetic, loads and stores for chunks of `width` elements.
class ChunkBuilder {
public:
  /// `getScalar` gives the kernel's value for a value of the host function.
  ChunkBuilder(KernelBuilder &b, int64_t width,
               std::function<Value(Value)> getScalar)
      : symbols(b.getContext()), b(b), width(width),
        getScalar(std::move(getScalar)) {}

  int64_t getWidth() const { return width; }
  /// The number of an element within its chunk.
  AffineExpr getLane() const { return b.getAffineDimExpr(0); }
  /// `index` for one element of the chunk.
  AffineExpr atLane(AffineExpr index, int64_t lane) const;
  Indices atLane(ArrayRef<AffineExpr> at, int64_t lane) const;

  /// Builds `index`, which is a scalar if it is the same for the whole chunk.
  Value build(AffineExpr index);
  /// Builds the test that no one of `conditions` is negative. Null if the
  /// answer may differ within the chunk.
  Value buildUniformTest(ArrayRef<AffineExpr> conditions);

  Value load(Value buffer, ArrayRef<AffineExpr> at);
  void store(Value value, Value buffer, ArrayRef<AffineExpr> at);

  /// `value` as a vector of the chunk's width, unless that width is 1.
  Value broadcast(Value value);
  /// One element of `value`, which may be a scalar.
  Value extract(Value value, int64_t lane);
  /// The vector whose elements `buildLane` gives.
  Value gather(function_ref<Value(int64_t lane)> buildLane);

  /// What has been built is remembered, and reused until its scope ends. Open a
  /// scope for each region.
  using Memo = llvm::ScopedHashTable<std::pair<Value, AffineMap>, Value>;
  Value remember(Value subject, ArrayRef<AffineExpr> at,
                 function_ref<Value()> build);

  Symbols symbols;
  Memo memo;
  /// Whether a dense buffer's dynamic rows are taken to hold whole chunks, and
  /// the buffers for which that has mattered.
  bool assumesDivisible = false;
  SetVector<Value> assumedDivisible;
  /// In a transposition: the symbol that counts a thread's squares along the
  /// input's rows.
  AffineExpr transposedCounter;

private:
  /// An index of the form `start + step * lane`.
  struct Progression {
    AffineExpr start;
    int64_t step;
  };
  std::optional<Progression> asProgression(AffineExpr index) const;
  Value buildScalar(AffineExpr index);
  bool hasAlignedRows(Value buffer);
  std::optional<SmallVector<Value>> locateVector(Value buffer,
                                                 ArrayRef<AffineExpr> at);
  Value loadTransposed(Value buffer, ArrayRef<AffineExpr> at);

  KernelBuilder &b;
  int64_t width;
  std::function<Value(Value)> getScalar;
};

} // namespace mlir::gemm

#endif // GEMM_LIB_TRANSFORMS_MEMORYBOUND_CHUNKS_H
