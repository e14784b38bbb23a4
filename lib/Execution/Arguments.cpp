//===- Arguments.cpp - The values to run a function on --------------------===//

#include "gemm/Execution/Arguments.h"
#include "gemm/Execution/Npy.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Support/DebugStringHelper.h"
#include <random>
#include <unistd.h>

using namespace mlir;
using namespace mlir::gemm;

namespace {
class ArgumentMaker {
public:
  ArgumentMaker(const EntryPoint &entry, RandomData data)
      : entry(entry), data(data) {}
  FailureOr<std::vector<Array>> run(ArrayRef<std::string> inputs);

private:
  InFlightDiagnostic refuse() {
    return emitError(entry.loc)
           << "argument " << arrays.size() << " of @" << entry.name << " ";
  }
  LogicalResult add(MemRefType type, ArrayRef<int64_t> sizes);
  LogicalResult addRandom(MemRefType type, ArrayRef<int64_t> sizes);
  LogicalResult addInput(MemRefType type, StringRef input);
  LogicalResult addResult(MemRefType type, ArrayRef<int64_t> sources);

  const EntryPoint &entry;
  RandomData data;
  std::vector<Array> arrays;
  /// The arguments may take a quarter of the machine's memory, since each array
  /// is copied a few times.
  int64_t bytesLeft = sysconf(_SC_PHYS_PAGES) / 4 * sysconf(_SC_PAGE_SIZE);
};
} // namespace

LogicalResult ArgumentMaker::add(MemRefType type, ArrayRef<int64_t> sizes) {
  Type element = type.getElementType();
  if (failed(verifyCompatibleShape(type.getShape(), sizes)))
    return refuse() << "is " << describe(type.getShape(), element)
                    << ", but its input is " << describe(sizes, element);
  if (ShapedType::isDynamicShape(sizes))
    return refuse() << "is " << describe(sizes, element)
                    << ", so it needs an --input with a shape or a .npy file";
  std::optional<int64_t> bytes = Array::measure(type, sizes);
  if (!bytes || *bytes > bytesLeft)
    return refuse() << "is " << describe(sizes, element)
                    << ", but the arguments may take only a quarter of this "
                       "machine's memory, with no negative strides";
  bytesLeft -= *bytes;
  arrays.emplace_back(type, sizes);
  return success();
}

LogicalResult ArgumentMaker::addRandom(MemRefType type,
                                       ArrayRef<int64_t> sizes) {
  if (failed(add(type, sizes)))
    return failure();
  std::mt19937_64 random(arrays.size());
  std::normal_distribution<float> normal;
  // This type has only powers of two, and no zero.
  bool isScale = isa<Float8E8M0FNUType>(type.getElementType());
  arrays.back().generate([&]() -> double {
    if (data == RandomData::Normal)
      return normal(random);
    return isScale ? 1 << random() % 3 : static_cast<int>(random() % 7) - 3;
  });
  return success();
}

LogicalResult ArgumentMaker::addInput(MemRefType type, StringRef input) {
  if (double number = 0; type.getRank() == 0 && !input.getAsDouble(number)) {
    if (failed(add(type, {})))
      return failure();
    arrays.back().generate([&] { return number; });
    return success();
  }

  SmallVector<int64_t> sizes;
  StringRef rest = input;
  for (uint32_t size = 0;
       !rest.consumeInteger(10, size) && rest.consume_front("x");)
    sizes.push_back(size);
  if (!sizes.empty() && llvm::all_of(rest, llvm::isAlnum)) {
    if (rest != debugString(type.getElementType()))
      return refuse() << "is "
                      << describe(type.getShape(), type.getElementType())
                      << ", but its input is " << input;
    return addRandom(type, sizes);
  }

  FailureOr<Array> file = readNpy(input, type.getContext());
  if (failed(file) || failed(add(type, file->sizes)))
    return failure();
  std::vector<double> values;
  file->forEach([&](double value) { values.push_back(value); });
  auto next = values.begin();
  arrays.back().generate([&] { return *next++; });
  return success();
}

LogicalResult ArgumentMaker::addResult(MemRefType type,
                                       ArrayRef<int64_t> sources) {
  SmallVector<int64_t> sizes(type.getShape());
  for (int64_t &size : sizes) {
    if (ShapedType::isStatic(size))
      continue;
    if (sources.size() < 2 ||
        static_cast<size_t>(sources[0]) >= arrays.size() ||
        static_cast<size_t>(sources[1]) >= arrays[sources[0]].sizes.size())
      return emitError(entry.loc) << "a result of @" << entry.name
                                  << " has a size that no argument has; give "
                                     "its shape as one more --input";
    size = arrays[sources[0]].sizes[sources[1]];
    sources = sources.drop_front(2);
  }
  return add(type, sizes);
}

FailureOr<std::vector<Array>> ArgumentMaker::run(ArrayRef<std::string> inputs) {
  size_t count = entry.arguments.size();
  if (inputs.size() > count)
    return emitError(entry.loc) << "@" << entry.name << " has " << count
                                << " arguments and results, but there are "
                                << inputs.size() << " inputs";
  for (auto [i, argument] : llvm::enumerate(entry.arguments)) {
    auto type = dyn_cast<MemRefType>(argument.type);
    if (!type)
      type = MemRefType::get({}, argument.type);
    if (!Codec::get(type.getElementType()))
      return refuse() << "has elements of " << type.getElementType()
                      << ", which gemm-run cannot handle";
    if (argument.sizeSources && i >= inputs.size()) {
      if (failed(addResult(type, argument.sizeSources)))
        return failure();
    } else if (failed(i < inputs.size() ? addInput(type, inputs[i])
                                        : addRandom(type, type.getShape()))) {
      return failure();
    }
  }
  return std::move(arrays);
}

FailureOr<std::vector<Array>> gemm::makeArguments(const EntryPoint &entry,
                                                  ArrayRef<std::string> inputs,
                                                  RandomData data) {
  return ArgumentMaker(entry, data).run(inputs);
}

bool gemm::hasOnlySmallIntegers(ArrayRef<std::string> inputs, RandomData data) {
  // An input with a dot is a .npy file or a fraction, so may not be an integer.
  return data == RandomData::Integers &&
         llvm::none_of(inputs,
                       [](StringRef input) { return input.contains('.'); });
}
