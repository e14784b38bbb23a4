//===- Chip.cpp - The limits of each GPU ----------------------------------===//

#include "gemm/Target/Chip.h"
#include "mlir/IR/BuiltinAttributes.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr Chip kChips[] = {{
    /*name=*/"sm_90a",
    /*architecture=*/90,
    /*ptxVersion=*/80,
    /*cudaVersion=*/"12.0",
    /*sharedBytes=*/232448,
    /*registersPerBlock=*/65536,
    /*registersPerThread=*/255,
    /*threadsPerBlock=*/1024,
    /*blocksPerCluster=*/8,
    /*multiprocessors=*/132,
    /*megahertz=*/1755,
    /*macsPerCycle=*/2048,
    /*sharedBytesPerCycle=*/110,
    /*loadBytesPerCycle=*/44,
    /*l2BytesPerCycle=*/11700,
    /*dramBytesPerCycle=*/1760,
}};

static const Chip *findChip(StringRef name) {
  const Chip *chip = llvm::find_if(
      kChips, [&](const Chip &entry) { return entry.name == name; });
  return chip == std::end(kChips) ? nullptr : chip;
}

int64_t Chip::getMaxRegisters(int64_t threads) const {
  return std::min(registersPerThread,
                  registersPerBlock / threads / kRegisterStep * kRegisterStep);
}

const Chip *gemm::lookupChip(StringRef name, Location loc) {
  if (const Chip *chip = findChip(name))
    return chip;
  InFlightDiagnostic error = emitError(loc);
  error << "unsupported chip '" << name << "'; the choices are: ";
  llvm::interleaveComma(kChips, error,
                        [&](const Chip &chip) { error << chip.name; });
  return nullptr;
}

LogicalResult gemm::setChip(Operation *module, StringRef name) {
  if (name.empty())
    return success();
  if (!lookupChip(name, UnknownLoc::get(module->getContext())))
    return failure();
  module->setAttr(kChipAttrName, StringAttr::get(module->getContext(), name));
  return success();
}

const Chip &gemm::getChip(Operation *op) {
  // The dialect's verifier refuses a name that is not in the table.
  for (; op; op = op->getParentOp())
    if (auto name = op->getAttrOfType<StringAttr>(kChipAttrName))
      if (const Chip *chip = findChip(name))
        return *chip;
  return *findChip(kDefaultChip);
}
