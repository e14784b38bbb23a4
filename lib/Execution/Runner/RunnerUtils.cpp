//===- RunnerUtils.cpp - MLIR's runner utilities --------------------------===//

#include "mlir/ExecutionEngine/RunnerUtils.h"
#include "gemm/Execution/HostCode.h"
#include "gemm/Support/Float16.h"

#include <chrono>
#include <cinttypes>
#include <cstdio>

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// A 16-bit float, as upstream's templates print it.
template <float (*Decode)(uint16_t)>
struct Half {
  friend std::ostream &operator<<(std::ostream &os, Half number) {
    return os << Decode(number.bits);
  }
  /// The ABI passes a 16-bit float in the low bits of a floating-point
  /// register.
  static void print(float carrier) {
    std::printf("%g", Decode(llvm::bit_cast<uint32_t>(carrier)));
  }

  uint16_t bits;
};
} // namespace

template <typename T>
static void addMemrefPrinters(Jit::Symbols &symbols,
                              const std::string &suffix) {
  auto print =
      +[](::UnrankedMemRefType<T> *buffer) { ::impl::printMemRef(*buffer); };
  symbols.emplace_back("_mlir_ciface_printMemref" + suffix, addressOf(print));
  symbols.emplace_back("printMemref" + suffix,
                       addressOf(+[](int64_t rank, void *descriptor) {
                         ::UnrankedMemRefType<T> buffer{rank, descriptor};
                         ::impl::printMemRef(buffer);
                       }));
}

template <typename T>
static void printFloat(T number) {
  std::printf("%g", std::isnan(number) ? std::fabs(number) : number);
}

static double readClock() {
  return std::chrono::duration<double>(
             std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

Jit::Symbols gemm::getRunnerSymbols() {
  Jit::Symbols symbols{
      {"printI64", addressOf(+[](int64_t n) { std::printf("%" PRId64, n); })},
      {"printU64", addressOf(+[](uint64_t n) { std::printf("%" PRIu64, n); })},
      {"printF16", addressOf(Half<decodeF16>::print)},
      {"printBF16", addressOf(Half<decodeBF16>::print)},
      {"printF32", addressOf(printFloat<float>)},
      {"printF64", addressOf(printFloat<double>)},
      {"printString",
       addressOf(+[](const char *text) { std::fputs(text, stdout); })},
      {"printOpen", addressOf(+[] { std::fputs("( ", stdout); })},
      {"printClose", addressOf(+[] { std::fputs(" )", stdout); })},
      {"printComma", addressOf(+[] { std::fputs(", ", stdout); })},
      {"printNewline", addressOf(+[] { std::fputs("\n", stdout); })},
      {"printFlops", addressOf(+[](double flops) {
         std::fprintf(stderr, "%lf GFLOPS\n", flops * 1e-9);
       })},
      {"rtclock", addressOf(readClock)},
      {"nanoTime",
       addressOf(+[] { return static_cast<int64_t>(readClock() * 1e9); })}};
  symbols.emplace_back("_mlir_ciface_nanoTime", symbols.back().second);
  addMemrefPrinters<int8_t>(symbols, "I8");
  addMemrefPrinters<int16_t>(symbols, "I16");
  addMemrefPrinters<int32_t>(symbols, "I32");
  addMemrefPrinters<int64_t>(symbols, "I64");
  addMemrefPrinters<uint64_t>(symbols, "Ind");
  addMemrefPrinters<Half<decodeF16>>(symbols, "F16");
  addMemrefPrinters<Half<decodeBF16>>(symbols, "BF16");
  addMemrefPrinters<float>(symbols, "F32");
  addMemrefPrinters<double>(symbols, "F64");
  return symbols;
}
