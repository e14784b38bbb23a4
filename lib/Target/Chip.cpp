//===- Chip.cpp - The features and limits of each GPU ---------------------===//

#include "gemm/Target/Chip.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr Feature kAmpereFeatures[] = {Feature::CpAsync, Feature::MmaSync,
                                       Feature::ForwardCompatiblePtx};
constexpr Feature kAdaFeatures[] = {Feature::CpAsync, Feature::MmaSync,
                                    Feature::Fp8Mma,
                                    Feature::ForwardCompatiblePtx};
/// The chip has clusters too, but a TMA load that may reach another block calls
/// a routine of the driver, which is reported to take gigabytes of memory.
constexpr Feature kBlackwellRtxFeatures[] = {
    Feature::CpAsync,         Feature::Tma,           Feature::DependentLaunch,
    Feature::RegisterBudgets, Feature::MmaSync,       Feature::Fp8Mma,
    Feature::BlockScaledMma,  Feature::LaunchControl, Feature::SleepingWait,
    Feature::Elect,           Feature::StoreMatrix,   Feature::ElementPrefetch};
/// sm_103a lacks the last of these.
constexpr Feature kBlackwellFeatures[] = {
    Feature::CpAsync,         Feature::Tma,
    Feature::Clusters,        Feature::DependentLaunch,
    Feature::RegisterBudgets, Feature::MmaSync,
    Feature::Fp8Mma,          Feature::Tcgen05,
    Feature::BlockScaledMma,  Feature::LaunchControl,
    Feature::SleepingWait,    Feature::Elect,
    Feature::StoreMatrix,     Feature::ElementPrefetch,
    Feature::Int8Tcgen05};
constexpr Feature kHopperFeatures[] = {
    Feature::CpAsync,         Feature::Tma,
    Feature::Clusters,        Feature::DependentLaunch,
    Feature::RegisterBudgets, Feature::MmaSync,
    Feature::Wgmma,           Feature::Fp8Mma,
    Feature::SleepingWait,    Feature::Elect,
    Feature::StoreMatrix,     Feature::ElementPrefetch};

constexpr Chip kH100 = {
    /*name=*/"sm_90a",
    /*card=*/"H100",
    Generation::Hopper,
    kHopperFeatures,
    /*architecture=*/90,
    /*ptxVersion=*/80,
    /*cudaVersion=*/"12.0",
    /*sharedBytes=*/232448,
    /*registersPerBlock=*/65536,
    /*registersPerThread=*/255,
    /*threadsPerBlock=*/1024,
    /*blocksPerCluster=*/8,
    /*l2Bytes=*/50 << 20,
    /*multiprocessors=*/132,
    /*megahertz=*/1980,
    /*macsPerCycle=*/2048,
};

constexpr Chip kB200 = {
    /*name=*/"sm_100a",
    /*card=*/"B200",
    Generation::Blackwell,
    kBlackwellFeatures,
    /*architecture=*/100,
    /*ptxVersion=*/88,
    /*cudaVersion=*/"12.9",
    /*sharedBytes=*/232448,
    /*registersPerBlock=*/65536,
    /*registersPerThread=*/255,
    /*threadsPerBlock=*/1024,
    /*blocksPerCluster=*/8,
    /*l2Bytes=*/126 << 20,
    /*multiprocessors=*/148,
    /*megahertz=*/1856,
    /*macsPerCycle=*/4096,
};

static constexpr Chip getB300() {
  Chip chip = kB200;
  chip.name = "sm_103a";
  chip.card = "B300";
  chip.features = {kBlackwellFeatures, std::size(kBlackwellFeatures) - 1};
  chip.architecture = 103;
  return chip;
}

/// Another card with the chip of `base`.
static constexpr Chip withCard(Chip base, StringRef card) {
  base.card = card;
  return base;
}

/// The first card of each chip is its default.
constexpr Chip kChips[] = {
    kH100,
    withCard(kH100, "H200"),
    {
        /*name=*/"sm_80",
        /*card=*/"A100",
        Generation::Ampere,
        kAmpereFeatures,
        /*architecture=*/80,
        /*ptxVersion=*/80,
        /*cudaVersion=*/"12.0",
        /*sharedBytes=*/166912,
        /*registersPerBlock=*/65536,
        /*registersPerThread=*/255,
        /*threadsPerBlock=*/1024,
        /*blocksPerCluster=*/1,
        /*l2Bytes=*/40 << 20,
        /*multiprocessors=*/108,
        /*megahertz=*/1410,
        /*macsPerCycle=*/1024,
    },
    {
        /*name=*/"sm_86",
        /*card=*/"A10",
        Generation::Ampere,
        kAmpereFeatures,
        /*architecture=*/86,
        /*ptxVersion=*/80,
        /*cudaVersion=*/"12.0",
        /*sharedBytes=*/101376,
        /*registersPerBlock=*/65536,
        /*registersPerThread=*/255,
        /*threadsPerBlock=*/1024,
        /*blocksPerCluster=*/1,
        /*l2Bytes=*/6 << 20,
        /*multiprocessors=*/72,
        /*megahertz=*/1695,
        /*macsPerCycle=*/512,
    },
    {
        /*name=*/"sm_89",
        /*card=*/"L40",
        Generation::Ampere,
        kAdaFeatures,
        /*architecture=*/89,
        /*ptxVersion=*/80,
        /*cudaVersion=*/"12.0",
        /*sharedBytes=*/101376,
        /*registersPerBlock=*/65536,
        /*registersPerThread=*/255,
        /*threadsPerBlock=*/1024,
        /*blocksPerCluster=*/1,
        /*l2Bytes=*/96 << 20,
        /*multiprocessors=*/142,
        /*megahertz=*/2490,
        /*macsPerCycle=*/256,
    },
    kB200,
    getB300(),
    {
        /*name=*/"sm_120a",
        /*card=*/"5090",
        Generation::BlackwellRtx,
        kBlackwellRtxFeatures,
        /*architecture=*/120,
        /*ptxVersion=*/87,
        /*cudaVersion=*/"12.8",
        /*sharedBytes=*/101376,
        /*registersPerBlock=*/65536,
        /*registersPerThread=*/255,
        /*threadsPerBlock=*/1024,
        /*blocksPerCluster=*/1,
        /*l2Bytes=*/96 << 20,
        /*multiprocessors=*/170,
        /*megahertz=*/2407,
        /*macsPerCycle=*/256,
    },
};

static const Chip *findChip(StringRef name, StringRef product = {}) {
  const Chip *found = nullptr;
  for (const Chip &entry : kChips)
    if (entry.name == name && (!found || product.contains(entry.card)))
      found = &entry;
  return found;
}

/// The names of the chips that `matches` accepts.
static SetVector<StringRef>
listChips(function_ref<bool(const Chip &)> matches) {
  SetVector<StringRef> names;
  for (const Chip &chip : llvm::make_filter_range(kChips, matches))
    names.insert(chip.name);
  return names;
}

int64_t Chip::getMaxRegisters(int64_t threads) const {
  return std::min(registersPerThread,
                  registersPerBlock / threads / kRegisterStep * kRegisterStep);
}

const Chip *gemm::lookupChip(StringRef name, Location loc) {
  if (const Chip *chip = findChip(name))
    return chip;
  emitError(loc) << "unsupported chip '" << name << "'; the choices are: "
                 << llvm::join(listChips([](const Chip &) { return true; }),
                               ", ");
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

/// The string attribute `name` of `op` or of the nearest op around it.
static StringRef findInheritedName(Operation *op, StringRef name) {
  for (; op; op = op->getParentOp())
    if (auto value = op->getAttrOfType<StringAttr>(name))
      return value;
  return {};
}

const Chip &gemm::getChip(Operation *op) {
  // The dialect's verifier refuses a chip that is not in the table.
  StringRef product = findInheritedName(op, kCardAttrName);
  const Chip *chip = findChip(findInheritedName(op, kChipAttrName), product);
  return chip ? *chip : *findChip(kDefaultChip, product);
}

static StringRef getName(Feature feature) {
  switch (feature) {
  case Feature::CpAsync:
    return "cp.async";
  case Feature::Tma:
    return "TMA";
  case Feature::Clusters:
    return "clusters";
  case Feature::DependentLaunch:
    return "dependent launch";
  case Feature::RegisterBudgets:
    return "register budgets for warp roles";
  case Feature::MmaSync:
    return "mma.sync";
  case Feature::Wgmma:
    return "wgmma";
  case Feature::Fp8Mma:
    return "a path for fp8";
  case Feature::Tcgen05:
    return "tcgen05";
  case Feature::Int8Tcgen05:
    return "tcgen05 on i8";
  case Feature::BlockScaledMma:
    return "block-scaled MMAs";
  case Feature::LaunchControl:
    return "cluster launch control";
  case Feature::SleepingWait:
    return "mbarrier.try_wait";
  case Feature::Elect:
    return "elect.sync";
  case Feature::StoreMatrix:
    return "stmatrix";
  case Feature::ElementPrefetch:
    return "prefetches into L2";
  case Feature::ForwardCompatiblePtx:
    return "forward-compatible PTX";
  }
  llvm_unreachable("unknown feature");
}

LogicalResult gemm::requireFeature(Operation *op, Feature feature,
                                   const Twine &use) {
  const Chip &chip = getChip(op);
  if (chip.has(feature))
    return success();
  SetVector<StringRef> others =
      listChips([&](const Chip &other) { return other.has(feature); });
  return emitError(op->getLoc())
         << chip.name << " lacks "
         << (use.isTriviallyEmpty() ? getName(feature).str() : use.str())
         << ", which needs " << llvm::join(others, " or ");
}
