//===- Report.cpp - What a kernel does and uses ---------------------------===//

#include "Report.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/Analysis/Launches.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/IR/TensorMap.h"
#include "gemm/Schedules/CostModel.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "llvm/ADT/SmallSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;

static raw_ostream &startLine(raw_ostream &os, StringRef label) {
  return os << llvm::formatv("  {0,-15}", (label + ":").str());
}

static void explainVirtualLoads(const KernelStructure &structure) {
  llvm::SmallSet<StringRef, 2> explained;
  for (AsyncLoadOp load : structure.loads) {
    auto window = load.getWindow().getDefiningOp<WindowOp>();
    auto source =
        window ? window.getBuffer().getDefiningOp<VirtualSource>() : nullptr;
    StringRef label =
        load.getCarries() == ProductOperand::B ? "loader of B" : "loader of A";
    if (source && explained.insert(label).second)
      addNote(structure.kernel, label,
              llvm::formatv("{0}, as {1}", load.findLoader(),
                            source.explainLoader()));
  }
}

void gemm::summarize(KernelOp kernel) {
  KernelStructure structure(kernel);
  SmallVector<MmaOp> &mmas = structure.mmas;
  if (mmas.empty())
    return;
  AccumulatorType acc = mmas.front().getType();
  if (auto variants = dyn_cast<VariantsOp>(kernel->getParentOp()))
    addNote(kernel, "variant",
            llvm::formatv("{0} of {1}; the cost model picks one for each call",
                          kernel->getParentRegion()->getRegionNumber() + 1,
                          variants->getNumRegions()));
  Sizes<Count> sizes{0, 0, 0, 0};
  std::optional<KernelShape> shape = describeKernel(kernel, &sizes);
  auto [m, n, k] = shape ? shape->tile
                         : TileSizes{mmas.back().getM(), mmas.back().getN(),
                                     mmas.back().getK()};
  addNote(kernel, "tile",
          llvm::formatv("{0}x{1}x{2} on {3}", m, n, k, acc.getAtom()));
  if (!structure.operandRings.empty()) {
    RingCreateOp ring = structure.operandRings.back();
    addNote(kernel, "stages", Twine(ring.getStages()));
    bool tmaReaches = llvm::all_of(structure.loads, [](AsyncLoadOp load) {
      auto window = load.getWindow().getDefiningOp<WindowOp>();
      return window &&
             (isVirtual(window.getBuffer()) ||
              succeedsSilently(load.getContext(), [&](EmitError error) {
                return checkTensorMap(window.getBuffer().getType(), error);
              }));
    });
    addNote(kernel, "loader",
            llvm::formatv(
                "{0}; {1}", ring.getLoaderAttr(),
                !getChip(kernel).has(Feature::Tma) ? "the chip has no TMA"
                : tmaReaches
                    ? "the rows that it reads are 16-byte aligned"
                    : "TMA cannot reach rows that are not 16-byte aligned"));
  }
  explainVirtualLoads(structure);
  if (shape) {
    addNote(kernel, "scheduler",
            llvm::formatv(
                "{0}{1}{2}",
                kernel->getAttrOfType<WorkAttr>(kWorkAttrName).getScheduler(),
                shape->isSwapped ? ", operands swapped" : "",
                shape->isPingPong ? ", ping-pong" : ""));
    if (ShapedType::isStaticShape(
            {sizes.batch.value, sizes.m.value, sizes.n.value, sizes.k.value})) {
      CostModel model(*shape, getChip(kernel), getMaxSms(kernel));
      addNote(kernel, "expected", model.explain(sizes));
      kernel->setAttr(kExpectedAttrName,
                      Builder(kernel).getF64FloatAttr(
                          model.toMicroseconds(model.estimate(sizes).total)));
    }
  }
  addNote(kernel, "launch",
          llvm::formatv("{0} threads, clusters of {1}{2}{3}{4}",
                        kernel.getThreads(), kernel.getClusterSize(),
                        kernel.getPaired() ? " in pairs" : "",
                        kernel.getPersistent() ? ", persistent" : "",
                        kernel.getDependent() ? ", dependent" : ""));
  for (RoleOp role : structure.roles)
    addNote(kernel, stringifyRoleKind(role.getKind()),
            llvm::formatv("{0} threads with {1} registers", role.getThreads(),
                          role.getRegisters()));
}

static StringRef findNote(Operation *kernel, StringRef label) {
  for (auto [own, text] : getNotes(kernel))
    if (own == label)
      return text;
  return "";
}

static std::optional<double> getExpectedTime(Operation *kernel) {
  if (auto time = kernel->getAttrOfType<FloatAttr>(kExpectedAttrName))
    return time.getValueAsDouble();
  if (auto bytes = kernel->getAttrOfType<IntegerAttr>(kTrafficAttrName))
    return estimateStreaming(getChip(kernel), bytes.getInt());
  return std::nullopt;
}

static std::string describeContents(Operation *kernel) {
  if (StringRef purpose = findNote(kernel, "purpose"); !purpose.empty())
    return purpose.str();
  auto fused = llvm::count(llvm::make_first_range(getNotes(kernel)), "fused");
  return fused == 0
             ? "a contraction"
             : llvm::formatv("a contraction, and {0} fused op(s)", fused).str();
}

namespace {
struct ListedLaunch {
  Operation *kernel;
  int64_t line;
  LaunchCount count;
};
} // namespace

/// Keeps only the first of each contraction's variants, without the kernel that
/// may finish its split, because exactly one variant is launched.
static void mergeVariants(SmallVectorImpl<ListedLaunch> &launches) {
  bool isInVariants = false;
  llvm::erase_if(launches, [&](const ListedLaunch &launch) {
    StringRef variant = findNote(launch.kernel, "variant");
    isInVariants =
        !variant.empty() ||
        (isInVariants &&
         findNote(launch.kernel, "purpose").starts_with("adds partial sums"));
    return isInVariants && !variant.starts_with("1 of");
  });
  for (ListedLaunch &launch : launches)
    if (launch.count == LaunchCount::IfChosen &&
        !findNote(launch.kernel, "variant").empty())
      launch.count = LaunchCount::Once;
}

static void printLaunches(StringRef function, ArrayRef<ListedLaunch> launches,
                          raw_ostream &os) {
  os << "launches of @" << function << ", in order\n";
  double total = 0;
  size_t certain = 0, timed = 0;
  for (const ListedLaunch &launch : launches) {
    std::optional<double> time = getExpectedTime(launch.kernel);
    os << llvm::formatv("  {0,10}  {1}, line {2}{3}: {4}\n",
                        time ? llvm::formatv("{0:f1} us", *time).str() : "?",
                        SymbolTable::getSymbolName(launch.kernel).getValue(),
                        launch.line,
                        launch.count == LaunchCount::InLoop     ? ", in a loop"
                        : launch.count == LaunchCount::IfChosen ? ", if chosen"
                                                                : "",
                        describeContents(launch.kernel));
    if (launch.count != LaunchCount::Once)
      continue;
    ++certain;
    timed += time.has_value();
    total += time.value_or(0);
  }
  os << llvm::formatv("  {0,7:f1} us  in all: {1} launch(es)", total, certain);
  if (timed < certain)
    os << ", of which " << certain - timed << " have no estimate";
  if (certain < launches.size())
    os << ", not counting " << launches.size() - certain
       << " in loops and branches";
  os << "\n";
}

static void printAllLaunches(ModuleOp kernels, raw_ostream &os) {
  auto all = kernels->getAttrOfType<ArrayAttr>(kLaunchesAttrName);
  SymbolTable symbols(kernels);
  llvm::MapVector<StringRef, SmallVector<ListedLaunch>> byFunction;
  // Lowered IR may come from a file, so skip any entry of another form.
  for (Attribute entry : all ? all.getValue() : ArrayRef<Attribute>()) {
    auto fields = dyn_cast<ArrayAttr>(entry);
    if (!fields || fields.size() != 4)
      continue;
    auto function = dyn_cast<StringAttr>(fields[0]),
         name = dyn_cast<StringAttr>(fields[1]);
    auto line = dyn_cast<IntegerAttr>(fields[2]),
         count = dyn_cast<IntegerAttr>(fields[3]);
    if (Operation *kernel =
            function && name && line && count ? symbols.lookup(name) : nullptr)
      byFunction[function].push_back(
          {kernel, line.getInt(), static_cast<LaunchCount>(count.getInt())});
  }
  for (auto &[function, launches] : byFunction) {
    mergeVariants(launches);
    printLaunches(function, launches, os);
  }
}

void gemm::printReport(ModuleOp kernels, const Cubin &cubin, raw_ostream &os) {
  for (auto kernel : kernels.getOps<LLVM::LLVMFuncOp>()) {
    if (kernel.isExternal())
      continue;
    os << kernel.getName();
    if (auto place = kernel.getLoc()->findInstanceOf<FileLineColLoc>())
      os << " (" << place.getFilename().getValue() << ":" << place.getLine()
         << ")";
    os << " for " << getChip(kernel).name << "\n";
    for (auto [label, text] : getNotes(kernel))
      startLine(os, label) << text << "\n";
    KernelUsage usage = cubin.usage.lookup(kernel.getName());
    startLine(os, "registers") << usage.registers << " at launch, "
                               << usage.spillBytes << " bytes of spills\n";
    if (auto bytes = kernel->getAttrOfType<IntegerAttr>(kSharedBytesAttrName))
      startLine(os, "shared memory")
          << bytes.getInt() << " of " << getChip(kernel).sharedBytes
          << " bytes\n";
  }
  printAllLaunches(kernels, os);
}
