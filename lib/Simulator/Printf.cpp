//===- Printf.cpp - The device's printf -----------------------------------===//

#include "Instructions.h"

#include <cstdio>
#include <cstring>

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

/// Prints the next argument, which lies at its natural alignment.
template <typename T>
static void printNext(const std::string &conversion, uint64_t &next) {
  T value{};
  next = llvm::alignTo(next, sizeof(T));
  std::memcpy(&value, reinterpret_cast<const void *>(next), sizeof(T));
  next += sizeof(T);
  std::printf(conversion.c_str(), value);
}

/// Operands: the format, and the packed arguments.
void sim::print(Machine &, Thread &thread) {
  StringRef format(reinterpret_cast<const char *>(thread.operands[0]));
  uint64_t next = thread.operands[1];
  while (!format.empty()) {
    if (format.consume_front("%%")) {
      std::putchar('%');
      continue;
    }
    size_t length = format.front() == '%'
                        ? format.find_first_not_of("-+ #.0123456789hl", 1) + 1
                        : 1;
    std::string piece = format.take_front(length).str();
    format = format.drop_front(length);
    if (piece.size() == 1 && piece != "%")
      std::putchar(piece[0]);
    else if (length > 1 && StringRef("aAeEfFgG").contains(piece.back()))
      printNext<double>(piece, next);
    else if (length < 2 || !StringRef("cdiopuxX").contains(piece.back()))
      throw Fault(thread.getOrigin(), "not modelled",
                  "has a conversion that is not of a number");
    else if (piece.find_first_of("lp") != std::string::npos)
      printNext<int64_t>(piece, next);
    else
      printNext<int32_t>(piece, next);
  }
}
