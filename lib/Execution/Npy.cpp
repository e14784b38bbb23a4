//===- Npy.cpp - NumPy's file format --------------------------------------===//

#include "gemm/Execution/Npy.h"
#include "gemm/Support/Source.h"
#include "mlir/IR/Builders.h"
#include "llvm/Support/Endian.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr StringLiteral kMagic = "\x93NUMPY";

static std::optional<StringRef> findField(StringRef header, StringRef pattern) {
  SmallVector<StringRef> groups;
  if (llvm::Regex(pattern).match(header, &groups))
    return groups[1];
  return std::nullopt;
}

/// The element type for a NumPy type code such as "f4", or null if unsupported.
static Type parseType(StringRef code, Builder b) {
  unsigned bytes = 0;
  if (code.size() != 2 || code.drop_front().getAsInteger(10, bytes) ||
      !llvm::isPowerOf2_32(bytes))
    return nullptr;
  if (code[0] == 'i' || code[0] == 'u' || code[0] == 'b')
    return b.getIntegerType(8 * bytes, /*isSigned=*/code[0] == 'i');
  if (code == "f2")
    return b.getF16Type();
  if (code == "f4")
    return b.getF32Type();
  return code == "f8" ? b.getF64Type() : Type();
}

FailureOr<Array> gemm::readNpy(StringRef path, MLIRContext *context) {
  auto refuse = [&] {
    return emitToolError(context) << "cannot read '" << path << "': ";
  };
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return refuse() << file.getError().message();
  StringRef data = (*file)->getBuffer();
  if (!data.consume_front(kMagic) || data.size() < 6)
    return refuse() << "it is not a .npy file";
  bool isShort = data[0] == 1;
  size_t length = isShort ? llvm::support::endian::read16le(data.data() + 2)
                          : llvm::support::endian::read32le(data.data() + 2);
  data = data.drop_front(isShort ? 4 : 6);
  StringRef header = data.take_front(length);
  data = data.substr(length);

  std::optional<StringRef> code = findField(header, "'descr': *'([^']+)'");
  std::optional<StringRef> shape =
      findField(header, R"('shape': *\(([0-9, ]*)\))");
  if (!code || !shape)
    return refuse() << "its header gives no plain type and shape";
  Type element = parseType(code->drop_front(), Builder(context));
  if (!element)
    return refuse() << "its type '" << *code
                    << "' is not supported; save it as float32";
  SmallVector<int64_t> sizes;
  for (StringRef size : llvm::split(*shape, ','))
    if (!size.trim().empty() &&
        size.trim().getAsInteger(10, sizes.emplace_back()))
      return refuse() << "its shape is invalid";

  bool isFortran = findField(header, "'fortran_order': *(True)").has_value();
  if (isFortran)
    std::reverse(sizes.begin(), sizes.end());
  auto type = MemRefType::get(
      SmallVector<int64_t>(sizes.size(), ShapedType::kDynamic), element);
  std::optional<int64_t> bytes = Array::measure(type, sizes);
  if (!bytes ||
      *bytes - 2 * Array::kGuardBytes != static_cast<int64_t>(data.size()))
    return refuse() << "its " << data.size()
                    << " bytes of data do not match its shape";

  Array array(type, sizes);
  char *elements = array.getData();
  llvm::copy(data, elements);
  if (code->front() == '>')
    for (size_t at = 0; at < data.size(); at += array.codec.getBytes())
      std::reverse(elements + at, elements + at + array.codec.getBytes());
  if (isFortran) {
    std::reverse(array.sizes.begin(), array.sizes.end());
    std::reverse(array.strides.begin(), array.strides.end());
  }
  return array;
}

LogicalResult gemm::writeNpy(StringRef path, const Array &array) {
  MLIRContext *context = array.elementType.getContext();
  Type type =
      isa<BFloat16Type, Float8E4M3FNType, Float8E5M2Type, Float8E8M0FNUType>(
          array.elementType)
          ? Float32Type::get(context)
          : array.elementType;
  Codec codec = *Codec::get(type);
  char integerKind = type.isUnsignedInteger() ? 'u' : 'i';
  std::string header =
      llvm::formatv("{{'descr': '<{0}{1}', 'fortran_order': False, 'shape': (",
                    isa<FloatType>(type) ? 'f' : integerKind, codec.getBytes());
  for (int64_t size : array.sizes)
    header += std::to_string(size) + ", ";
  header += "), }";
  // The data starts at a multiple of 64, after 10 bytes and the header.
  header.resize(llvm::alignTo(header.size() + 11, 64) - 11, ' ');
  header += '\n';

  std::string file = kMagic.str() + std::string{1, 0, 0, 0} + header;
  llvm::support::endian::write16le(&file[8], header.size());
  array.forEach([&](double value) {
    file.resize(file.size() + codec.getBytes());
    codec.store(&file[file.size() - codec.getBytes()], value);
  });
  return writeFile(path, file, context);
}
