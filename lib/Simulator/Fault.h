//===- Fault.h - What a kernel did wrong ------------------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_FAULT_H
#define GEMM_LIB_SIMULATOR_FAULT_H

#include "mlir/IR/Location.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::gemm::sim {

/// An instruction in the kernel's source.
struct Site {
  Location loc;
  std::string name;
};

/// One thread at one instruction.
struct Origin {
  std::string describe() const {
    return llvm::formatv("{0} in block {1}, warp {2}, lane {3}", site->name,
                         block, thread / 32, thread % 32);
  }

  const Site *site = nullptr;
  int32_t block = 0;
  int32_t thread = 0;
};

/// An error in the simulated kernel. Instruction handlers throw it, and Machine
/// catches it before it can unwind into JIT-compiled code.
struct Fault : std::exception {
  Fault(Origin origin, StringRef kind, const Twine &detail)
      : loc(origin.site->loc),
        message((kind + ": " + origin.describe() + " " + detail).str()) {}

  Fault note(Origin other, const Twine &detail) && {
    notes.emplace_back(other.site->loc,
                       (other.describe() + " " + detail).str());
    return std::move(*this);
  }

  Location loc;
  std::string message;
  std::vector<std::pair<Location, std::string>> notes;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_FAULT_H
