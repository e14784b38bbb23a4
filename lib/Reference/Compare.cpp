//===- Compare.cpp - Whether a result is right ----------------------------===//

#include "gemm/Reference/Reference.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;
using llvm::formatv;

static std::string describeIndex(int64_t number, ArrayRef<int64_t> sizes) {
  SmallVector<int64_t> index(sizes.size());
  for (size_t i = sizes.size(); i-- > 0; number /= sizes[i])
    index[i] = number % sizes[i];
  return formatv("[{0}]", llvm::make_range(index.begin(), index.end()));
}

Comparison gemm::compare(const Array &actual, const Array &expected,
                         double noise) {
  std::vector<double> wanted;
  double squares = 0;
  expected.forEach([&](double value) {
    wanted.push_back(value);
    squares += std::isfinite(value) ? value * value : 0;
  });
  // Allow each element 1 ulp of error, plus `noise` times the root mean square
  // of all elements. The second part is absolute because an element whose terms
  // cancel is small, but keeps the rounding error of those terms.
  double typical = std::sqrt(
      squares / static_cast<double>(std::max<size_t>(wanted.size(), 1)));
  double step = noise > 0 ? expected.codec.getEpsilon() : 0;

  int64_t number = 0, wrong = 0;
  double largest = 0;
  std::string first;
  actual.forEach([&](double got) {
    double want = wanted[number++], error = std::abs(got - want);
    if (got == want || (std::isnan(got) && std::isnan(want)))
      return;
    largest = std::max(largest, error);
    bool close =
        std::isfinite(want) && error <= step * std::abs(want) + noise * typical;
    if (!close && wrong++ == 0)
      first = formatv("{0} is {1:e6}, not {2:e6}",
                      describeIndex(number - 1, actual.sizes), got, want);
  });
  return {wrong > 0
              ? formatv("{0} of {1} elements; {2}", wrong, number, first).str()
              : "",
          largest, typical};
}
