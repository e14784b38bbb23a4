//===- Array.h - Arguments and results on the host --------------*- C++ -*-===//

#ifndef GEMM_EXECUTION_ARRAY_H
#define GEMM_EXECUTION_ARRAY_H

#include "mlir/IR/BuiltinTypes.h"

namespace mlir::gemm {

/// Reads and writes numbers of one type.
class Codec {
public:
  /// Empty for a type that gemm-run cannot handle.
  static std::optional<Codec> get(Type type);

  double load(const char *from) const;
  /// Rounds a float to the nearest, and clamps an integer.
  void store(char *to, double value) const;
  int64_t getBytes() const { return bytes; }
  /// The relative gap between neighbouring values, or 0 for integers.
  double getEpsilon() const;

private:
  enum class Kind : uint8_t {
    BFloat,
    Boolean,
    E4M3,
    E5M2,
    E8M0,
    Float,
    Signed,
    Unsigned
  };
  Codec(Kind kind, int64_t bytes) : kind(kind), bytes(bytes) {}

  Kind kind;
  int64_t bytes;
};

/// Calls `visit` with the offset of each element, in row-major order.
template <typename Visit>
void forEachOffset(ArrayRef<int64_t> sizes, ArrayRef<int64_t> strides,
                   const Visit &visit, int64_t offset = 0) {
  if (sizes.empty())
    return visit(offset);
  for (int64_t i = 0; i < sizes[0]; ++i, offset += strides[0]) {
    if (sizes.size() == 1)
      visit(offset);
    else
      forEachOffset(sizes.drop_front(), strides.drop_front(), visit, offset);
  }
}

/// A strided array, or a scalar if it has no dimensions. Every byte around and
/// between its elements is a guard that reads as NaN.
class Array {
public:
  /// `type` gives the layout. If that layout is not the identity, dynamic
  /// strides are padded to a multiple of 16 bytes.
  Array(MemRefType type, ArrayRef<int64_t> sizes);

  /// The bytes that the constructor would allocate, or empty on overflow.
  static std::optional<int64_t> measure(MemRefType type,
                                        ArrayRef<int64_t> sizes);

  /// Where in `bytes` the first element is.
  int64_t getStart() const { return kGuardBytes + offset * codec.getBytes(); }
  char *getData() { return &bytes[getStart()]; }
  void generate(function_ref<double()> next);
  void forEach(function_ref<void(double)> visit) const;
  bool areGuardsIntact() const;

  static constexpr int64_t kGuardBytes = 256;

  Type elementType;
  Codec codec;
  SmallVector<int64_t> sizes, strides;
  int64_t offset;
  std::vector<char> bytes;
};

/// Formats a shape and an element type, such as "300x136xbf16".
std::string describe(ArrayRef<int64_t> sizes, Type elementType);

} // namespace mlir::gemm

#endif // GEMM_EXECUTION_ARRAY_H
