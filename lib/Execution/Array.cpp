//===- Array.cpp - Arguments and results on the host ----------------------===//

#include "gemm/Execution/Array.h"
#include "gemm/Support/Float16.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/ADT/APSInt.h"
#include <cmath>

using namespace mlir;
using namespace mlir::gemm;

constexpr char kGuard = '\xff';
constexpr int kE8M0Bias = 127;

std::optional<Codec> Codec::get(Type type) {
  if (type.isBF16())
    return Codec(Kind::BFloat, 2);
  if (isa<Float8E4M3FNType, Float8E5M2Type>(type))
    return Codec(isa<Float8E5M2Type>(type) ? Kind::E5M2 : Kind::E4M3, 1);
  if (isa<Float8E8M0FNUType>(type))
    return Codec(Kind::E8M0, 1);
  if (type.isF16() || type.isF32() || type.isF64())
    return Codec(Kind::Float, type.getIntOrFloatBitWidth() / 8);
  if (type.isInteger(1))
    return Codec(Kind::Boolean, 1);
  if (type.isIndex())
    return Codec(Kind::Signed, 8);
  if (type.isInteger() &&
      llvm::is_contained({8U, 16U, 32U, 64U}, type.getIntOrFloatBitWidth()))
    return Codec(type.isUnsignedInteger() ? Kind::Unsigned : Kind::Signed,
                 type.getIntOrFloatBitWidth() / 8);
  return std::nullopt;
}

template <typename T>
static T read(const char *from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <typename T>
static void write(char *to, T value) {
  std::memcpy(to, &value, sizeof(T));
}

double Codec::load(const char *from) const {
  if (kind == Kind::E4M3 || kind == Kind::E5M2)
    return (kind == Kind::E4M3 ? decodeE4M3 : decodeE5M2)(*from);
  if (kind == Kind::E8M0)
    return *from == kGuard ? NAN
                           : std::ldexp(1.0, read<uint8_t>(from) - kE8M0Bias);
  if (kind == Kind::BFloat)
    return decodeBF16(read<uint16_t>(from));
  if (kind == Kind::Float && bytes == 2)
    return decodeF16(read<uint16_t>(from));
  if (kind == Kind::Float)
    return bytes == 4 ? read<float>(from) : read<double>(from);
  if (kind == Kind::Boolean)
    return *from & 1;
  uint64_t bits = 0;
  std::memcpy(&bits, from, bytes);
  return kind == Kind::Signed
             ? static_cast<double>(llvm::SignExtend64(bits, 8 * bytes))
             : static_cast<double>(bits);
}

void Codec::store(char *to, double value) const {
  auto single = static_cast<float>(value);
  if (kind == Kind::E4M3 || kind == Kind::E5M2)
    return write(to, encodeFloat8(value, kind == Kind::E4M3
                                             ? APFloat::Float8E4M3FN()
                                             : APFloat::Float8E5M2()));
  // The type has no sign and no zero.
  if (kind == Kind::E8M0)
    return write<uint8_t>(
        to, std::isnan(value)
                ? kGuard
                : static_cast<uint8_t>(std::clamp(
                      std::round(std::log2(std::abs(value))) + kE8M0Bias, 0.0,
                      254.0)));
  if (kind == Kind::Boolean)
    return write(to, value != 0);
  if (kind == Kind::BFloat)
    return write(to, encodeBF16(single));
  if (kind == Kind::Float && bytes == 2)
    return write(to, encodeF16(single));
  if (kind == Kind::Float)
    return bytes == 4 ? write(to, single) : write(to, value);
  llvm::APSInt integer(8 * bytes, kind == Kind::Unsigned);
  bool isExact = false;
  std::ignore = APFloat(value).convertToInteger(
      integer, APFloat::rmNearestTiesToEven, &isExact);
  std::memcpy(to, integer.getRawData(), bytes);
}

double Codec::getEpsilon() const {
  if (kind == Kind::E4M3 || kind == Kind::E5M2)
    return kind == Kind::E4M3 ? 0x1p-3 : 0x1p-2;
  if (kind == Kind::BFloat)
    return 0x1p-7;
  if (kind != Kind::Float)
    return 0;
  return bytes == 2 ? 0x1p-10 : 0x1p-23;
}

namespace {
struct Layout {
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  /// One more than the offset of the last element.
  std::optional<int64_t> extent;
};
} // namespace

static Layout layOut(MemRefType type, ArrayRef<int64_t> sizes) {
  auto [strides, offset] = type.getStridesAndOffset();
  Layout layout{strides, ShapedType::isDynamic(offset) ? 0 : offset, {}};
  int64_t padding = type.getLayout().isIdentity()
                        ? 1
                        : 16 / Codec::get(type.getElementType())->getBytes();
  int64_t extent = 1;
  for (size_t i = sizes.size(); i-- > 0;) {
    int64_t &stride = layout.strides[i], reach = 0;
    if (ShapedType::isDynamic(stride))
      stride = i + 1 == sizes.size() ? 1 : llvm::alignTo(extent, padding);
    if (stride < 0 ||
        llvm::MulOverflow(std::max<int64_t>(sizes[i] - 1, 0), stride, reach) ||
        llvm::AddOverflow(extent, reach, extent))
      return layout;
  }
  if (layout.offset >= 0 && !llvm::AddOverflow(extent, layout.offset, extent))
    layout.extent = llvm::is_contained(sizes, 0) ? layout.offset : extent;
  return layout;
}

std::optional<int64_t> Array::measure(MemRefType type,
                                      ArrayRef<int64_t> sizes) {
  std::optional<int64_t> extent = layOut(type, sizes).extent;
  if (!extent || *extent > INT64_MAX / 16)
    return std::nullopt;
  return *extent * Codec::get(type.getElementType())->getBytes() +
         2 * kGuardBytes;
}

Array::Array(MemRefType type, ArrayRef<int64_t> sizes)
    : elementType(type.getElementType()), codec(*Codec::get(elementType)),
      sizes(sizes), strides(layOut(type, sizes).strides),
      offset(layOut(type, sizes).offset), bytes(*measure(type, sizes), kGuard) {
}

void Array::generate(function_ref<double()> next) {
  char *data = getData();
  forEachOffset(sizes, strides, [&](int64_t at) {
    codec.store(data + at * codec.getBytes(), next());
  });
}

void Array::forEach(function_ref<void(double)> visit) const {
  const char *data = &bytes[getStart()];
  forEachOffset(sizes, strides, [&](int64_t at) {
    visit(codec.load(data + at * codec.getBytes()));
  });
}

bool Array::areGuardsIntact() const {
  std::vector<char> blanked = bytes;
  forEachOffset(sizes, strides, [&](int64_t at) {
    std::memset(&blanked[getStart() + at * codec.getBytes()], kGuard,
                codec.getBytes());
  });
  return llvm::all_of(blanked, [](char byte) { return byte == kGuard; });
}

std::string gemm::describe(ArrayRef<int64_t> sizes, Type elementType) {
  std::string text;
  for (int64_t size : sizes)
    text += (ShapedType::isDynamic(size) ? "?" : std::to_string(size)) + "x";
  return text + debugString(elementType);
}
