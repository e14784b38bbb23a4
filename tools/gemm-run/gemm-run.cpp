//===- gemm-run.cpp - Compile a function, run it, check it, time it -------===//

#include "Profiler.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Compiler/Tool.h"
#include "gemm/Execution/Arguments.h"
#include "gemm/Execution/Executor.h"
#include "gemm/Execution/Npy.h"
#include "gemm/IR/Gemm.h"
#include "gemm/Reference/Check.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Support/Source.h"
#include "gemm/Target/Chip.h"
#include "gemm/Tuning/Tuner.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include <numeric>

#include <dlfcn.h>

using namespace mlir;
using namespace mlir::gemm;
using llvm::formatv;
namespace cl = llvm::cl;

namespace {
enum class DeviceKind : uint8_t { Auto, Gpu, Sim, PtxSim };

struct Flags {
  cl::cat own{getToolFlags()};
  cl::opt<std::string> entry{
      "entry", cl::value_desc("name"), own,
      cl::desc("The function to run, if there are several and no @main")};
  cl::opt<DeviceKind> device{
      "device", cl::desc("Where to run"), own,
      cl::values(clEnumValN(DeviceKind::Auto, "auto",
                            "the GPU if there is one, else the simulator"),
                 clEnumValN(DeviceKind::Gpu, "gpu", "the GPU"),
                 clEnumValN(DeviceKind::Sim, "sim", "the simulator"),
                 clEnumValN(DeviceKind::PtxSim, "ptx-sim",
                            "the simulator, on the final PTX"))};
  cl::list<std::string> inputs{
      "input", cl::value_desc("a.npy|300x136xbf16"), own,
      cl::desc("Once for each argument; random data if absent")};
  cl::list<std::string> outputs{
      "output", cl::value_desc("d.npy"), own,
      cl::desc("Once for each written buffer, then for each result")};
  cl::opt<RandomData> data{
      "data", cl::desc("What random data to use"), own,
      cl::values(clEnumValN(RandomData::Normal, "normal", "standard normal"),
                 clEnumValN(RandomData::Integers, "integers",
                            "-3 to 3; --check is then exact"))};
  cl::list<std::string> libraries{
      "shared-libs", cl::value_desc("file"), own, cl::CommaSeparated,
      cl::desc("Libraries that define what the host code calls")};
  cl::opt<bool> check{"check", own,
                      cl::desc("Compare with an independent CPU reference")};
  cl::opt<bool> bench{"bench", own, cl::desc("Time the function on the GPU")};
  cl::opt<std::string> profile{
      "profile", cl::value_desc("trace.json"), own,
      cl::desc("Save what each warp role did, for Perfetto")};
  cl::opt<std::string> tune{
      "tune", cl::value_desc("file"), own,
      cl::desc("Search for the fastest schedule, and save it")};
  cl::opt<double> tuneSeconds{
      "tune-seconds", cl::init(60), own,
      cl::desc("When that search starts no further candidate")};
  cl::opt<unsigned> launches{"launches", cl::init(1), own,
                             cl::desc("How many times to call the function")};
  cl::opt<uint64_t> seed{"seed", own,
                         cl::desc("The simulator's order of events")};
  cl::opt<unsigned> simBlocks{
      "sim-blocks", cl::init(sim::Options().residentBlocks), own,
      cl::desc("How many blocks the simulator runs at once")};

  bool asksForSimulator() const {
    return device == DeviceKind::Sim || device == DeviceKind::PtxSim;
  }
};

} // namespace

static std::string getGpuName() {
  const GemmrtDriver *driver = gemmrtGetDriver();
  CUdevice device = 0;
  std::array<char, 128> name{};
  driver->cuCtxGetDevice(&device);
  driver->cuDeviceGetName(name.data(), name.size(), device);
  return name.data();
}

/// Chooses the GPU or the simulator, and prints the choice.
static FailureOr<Device> chooseDevice(ModuleOp module, const Flags &flags) {
  MLIRContext *context = module.getContext();
  if (!flags.asksForSimulator()) {
    gemmrtCheckDevice(getChip(module).architecture);
    if (gemmrtEnd() == GEMMRT_SUCCESS) {
      llvm::outs() << "device: gpu (" << getGpuName() << ")\n";
      return Device{};
    }
    if (flags.device == DeviceKind::Gpu)
      return emitToolError(context) << gemmrtLastError();
    llvm::errs() << "note: using the simulator, as " << gemmrtLastError()
                 << "\n";
  }
  if (flags.bench || (!flags.tune.empty() && !flags.asksForSimulator()))
    return emitToolError(context)
           << (flags.bench ? "--bench" : "--tune")
           << " needs a GPU: the simulator does not model speed";
  Device device{sim::Options{flags.seed, static_cast<int>(flags.simBlocks),
                             &llvm::errs()}};
  device.simulatesPtx = flags.device == DeviceKind::PtxSim;
  llvm::outs() << "device: " << (device.simulatesPtx ? "ptx-sim" : "sim")
               << " (simulator on the CPU, seed " << flags.seed << ")\n";
  return device;
}

/// The contraction ops in the function of `source` that `entry` names.
static SmallVector<Operation *> getContractions(ModuleOp source,
                                                const EntryPoint &entry) {
  Operation *function = source.lookupSymbol(entry.name);
  return function ? findContractions(function) : SmallVector<Operation *>();
}

/// The floating-point operations of one call. Empty if there is no contraction,
/// or if one is nested in control flow or has a size that no argument gives.
static std::optional<double> countFlops(ArrayRef<Operation *> contractions,
                                        ArrayRef<Array> arrays) {
  double flops = 0;
  for (Operation *contraction : contractions) {
    auto op = cast<linalg::LinalgOp>(contraction);
    SmallVector<int64_t> loops = getLoopSizes(op, arrays);
    if (ShapedType::isDynamicShape(loops) ||
        !isa<FunctionOpInterface>(op->getParentOp()))
      return std::nullopt;
    flops += std::accumulate(loops.begin(), loops.end(), 2.0,
                             std::multiplies<double>());
  }
  return contractions.empty() ? std::nullopt : std::optional(flops);
}

static LogicalResult bench(Executor &executor, MutableArrayRef<Array> arrays,
                           std::optional<double> flops) {
  FailureOr<double> seconds = executor.time(arrays);
  if (failed(seconds))
    return failure();
  double bytes = 0;
  for (const Array &array : arrays)
    bytes += static_cast<double>(llvm::product_of(array.sizes) *
                                 array.codec.getBytes());
  llvm::outs() << formatv("time: {0:f2} us", *seconds * 1e6);
  if (flops)
    llvm::outs() << formatv(", {0:f1} TFLOP/s", *flops / *seconds * 1e-12);
  llvm::outs() << formatv(", {0:f3} TB/s\n", bytes / *seconds * 1e-12);
  return success();
}

static LogicalResult tune(Tuner &tuner, StringRef path, MLIRContext *context) {
  while (!tuner.isDone()) {
    llvm::errs() << tuner.getProgress()
                 << (llvm::errs().is_displayed() ? "\r" : "\n");
    if (failed(tuner.step()))
      return failure();
  }
  llvm::errs() << tuner.getProgress() << "\n";
  llvm::outs() << tuner.getSummary() << "\n";
  return writeFile(path, tuner.getSchedule(), context);
}

static LogicalResult checkTuning(ModuleOp source, const EntryPoint &entry,
                                 const Flags &flags,
                                 const CompileOptions &options) {
  namespace fs = llvm::sys::fs;
  auto error = [&] { return emitToolError(source.getContext()); };
  if (flags.tune.empty())
    return flags.tuneSeconds.getNumOccurrences()
               ? error() << "--tune-seconds needs --tune"
               : success();
  if (!options.schedulePath.empty())
    return error() << "--tune takes no --schedule";
  if (!(flags.tuneSeconds > 0))
    return error() << "--tune-seconds must be positive";
  if (auto input = entry.loc->findInstanceOf<FileLineColLoc>();
      input && fs::equivalent(input.getFilename().getValue(), flags.tune))
    return error() << "--tune would overwrite the program";
  return checkWritable(flags.tune, source.getContext());
}

/// `source` is `input` in normal form.
static LogicalResult checkFlags(ModuleOp input, ModuleOp source,
                                const EntryPoint &entry, const Flags &flags,
                                const CompileOptions &options) {
  if (failed(checkTuning(source, entry, flags, options)))
    return failure();
  if (!flags.profile.empty() && getContractions(source, entry).empty())
    return emitError(entry.loc)
           << "--profile needs a linalg program with a contraction";
  if (flags.launches == 0 || flags.simBlocks == 0 || flags.simBlocks > 256)
    return emitToolError(source.getContext())
           << "--launches must be at least 1, and --sim-blocks from 1 to 256";
  if (flags.outputs.size() > getWritten(entry).size())
    return emitError(entry.loc)
           << "@" << entry.name << " writes " << getWritten(entry).size()
           << " buffer(s), but there are " << flags.outputs.size()
           << " outputs";
  if (flags.check &&
      (getWritten(entry).empty() || !collect<KernelOp>(input).empty() ||
       input.lookupSymbol(kKernelModuleName)))
    return emitError(entry.loc)
           << "--check needs a linalg program that writes a result, "
              "to compute the reference from";
  return success();
}

/// The name of the GPU that will run the kernels. Empty if there is none.
static std::string findCard(const Flags &flags) {
  if (flags.asksForSimulator())
    return "";
  std::string name = gemmrtGetDriver() ? getGpuName() : "";
  gemmrtEnd();
  return name;
}

static LogicalResult run(ModuleOp module, CompileOptions options,
                         const Flags &flags) {
  for (const std::string &path : flags.libraries)
    if (!dlopen(path.c_str(), RTLD_NOW | RTLD_GLOBAL))
      return emitToolError(module.getContext()) << dlerror();
  if (options.card.empty() && !module->hasAttr(kCardAttrName))
    options.card = findCard(flags);
  OwningOpRef<ModuleOp> input = module.clone();
  if (failed(lowerToNVVM(module, options)))
    return failure();
  OwningOpRef<ModuleOp> source = cloneNormalized(*input);
  if (!source)
    return failure();
  FailureOr<EntryPoint> entry = chooseEntry(module, flags.entry);
  if (failed(entry) ||
      failed(checkFlags(*input, *source, *entry, flags, options)))
    return failure();
  FailureOr<Device> device = chooseDevice(module, flags);
  if (failed(device))
    return failure();
  llvm::outs().flush();
  std::unique_ptr<Tuner> tuner;
  if (!flags.tune.empty()) {
    tuner = Tuner::create(*input, {options,
                                   *device,
                                   flags.entry,
                                   {flags.inputs.begin(), flags.inputs.end()},
                                   flags.data,
                                   flags.tuneSeconds});
    if (!tuner)
      return failure();
  }
  FailureOr<std::vector<Array>> arrays =
      makeArguments(*entry, flags.inputs, flags.data);
  if (failed(arrays))
    return failure();
  if (!flags.profile.empty() &&
      failed(
          profile(*source, options, *entry, *device, *arrays, flags.profile)))
    return failure();
  std::vector<Array> inputs = flags.check ? *arrays : std::vector<Array>();

  std::unique_ptr<Executor> executor =
      Executor::create(module, *entry, *device);
  if (!executor || failed(executor->run(*arrays, flags.launches)) ||
      failed(checkGuards(*entry, *arrays)))
    return failure();
  for (auto [path, i] : llvm::zip(flags.outputs, getWritten(*entry)))
    if (failed(writeNpy(path, (*arrays)[i])))
      return failure();

  if (flags.check) {
    OwningOpRef<ModuleOp> reference =
        cloneNormalized(*input, /*asWritten=*/true);
    double noise = estimateNoise(*source, *entry,
                                 hasOnlySmallIntegers(flags.inputs, flags.data),
                                 options.tf32);
    if (!reference || failed(checkResults(*reference, options, *entry, inputs,
                                          *arrays, noise)))
      return failure();
  }
  if (flags.bench &&
      failed(bench(*executor, *arrays,
                   countFlops(getContractions(*source, *entry), *arrays))))
    return failure();
  executor.reset();
  return tuner ? tune(*tuner, flags.tune, module.getContext()) : success();
}

extern "C" int gemmRunMain(int argc, char **argv) {
  Flags flags;
  return runTool(argc, argv,
                 "Compiles and runs a function of linalg contractions\n",
                 [&](ModuleOp module, const CompileOptions &options) {
                   return run(module, options, flags);
                 });
}
