//===- simulate-ptx.cpp - Launches a PTX kernel from raw parameters -------===//
//
// launch.py writes the description of the launch. Each buffer is a file, which
// is read before the launch and written after it.
//
//===----------------------------------------------------------------------===//

#include "gemm/Compiler/Compiler.h"
#include "gemm/PtxReader/PtxReader.h"
#include "gemm/Runtime/Driver.h"
#include "gemm/Simulator/Simulator.h"
#include "gemm/Support/Source.h"
#include "mlir/IR/Diagnostics.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::gemm;
namespace cl = llvm::cl;
namespace json = llvm::json;

namespace {
/// An address in one of the buffers, which goes to byte `at` of a parameter.
struct Pointer {
  uint64_t at = 0, buffer = 0, offset = 0;
};

/// The arguments of cuTensorMapEncodeTiled, or of cuTensorMapEncodeIm2col if
/// there are corners.
struct Map {
  Pointer base;
  int type = 0, swizzle = 0;
  std::vector<uint64_t> sizes, strides;
  std::vector<int> box, steps, lower, upper;
};

struct Parameter {
  std::string bytes;
  std::vector<Pointer> pointers;
  std::vector<Map> maps;
};

struct Launch {
  std::string kernel;
  std::vector<int> grid, block, cluster;
  int shared = 0;
  std::vector<std::string> buffers;
  std::vector<Parameter> parameters;
};

bool fromJSON(const json::Value &value, Pointer &to, json::Path path) {
  json::ObjectMapper from(value, path);
  return from && from.map("at", to.at) && from.map("buffer", to.buffer) &&
         from.mapOptional("offset", to.offset);
}

bool fromJSON(const json::Value &value, Map &to, json::Path path) {
  json::ObjectMapper from(value, path);
  return fromJSON(value, to.base, path) && from.map("type", to.type) &&
         from.map("swizzle", to.swizzle) && from.map("sizes", to.sizes) &&
         from.map("strides", to.strides) && from.map("box", to.box) &&
         from.map("steps", to.steps) && from.mapOptional("lower", to.lower) &&
         from.mapOptional("upper", to.upper);
}

bool fromJSON(const json::Value &value, Parameter &to, json::Path path) {
  json::ObjectMapper from(value, path);
  std::string digits;
  return from && from.map("bytes", digits) &&
         llvm::tryGetFromHex(digits, to.bytes) &&
         from.map("pointers", to.pointers) && from.map("maps", to.maps);
}

bool fromJSON(const json::Value &value, Launch &to, json::Path path) {
  json::ObjectMapper from(value, path);
  return from && from.map("kernel", to.kernel) && from.map("grid", to.grid) &&
         from.map("block", to.block) && from.map("cluster", to.cluster) &&
         from.map("shared", to.shared) && from.map("buffers", to.buffers) &&
         from.map("parameters", to.parameters);
}
} // namespace

static std::unique_ptr<llvm::MemoryBuffer> load(StringRef path) {
  return llvm::ExitOnError("error: ", 2)(
      llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(path)));
}

static void check(CUresult result) {
  if (result == CUDA_SUCCESS)
    return;
  const char *problem = nullptr;
  gemmrtGetDriver()->cuGetErrorString(result, &problem);
  llvm::errs() << "error: " << problem << "\n";
  std::exit(1);
}

static CUtensorMap encode(const Map &map, CUdeviceptr base) {
  const GemmrtDriver &driver = *gemmrtGetDriver();
  auto type = static_cast<CUtensorMapDataType>(map.type);
  auto swizzle = static_cast<CUtensorMapSwizzle>(map.swizzle);
  std::vector<cuuint32_t> box(map.box.begin(), map.box.end()),
      steps(map.steps.begin(), map.steps.end());
  auto *start = reinterpret_cast<void *>(base);
  CUtensorMap encoded{};
  check(map.lower.empty()
            ? driver.cuTensorMapEncodeTiled(
                  &encoded, type, map.sizes.size(), start, map.sizes.data(),
                  map.strides.data(), box.data(), steps.data(),
                  CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                  CU_TENSOR_MAP_L2_PROMOTION_NONE,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE)
            : driver.cuTensorMapEncodeIm2col(
                  &encoded, type, map.sizes.size(), start, map.sizes.data(),
                  map.strides.data(), map.lower.data(), map.upper.data(),
                  box[0], box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                  swizzle, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                  CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  // Triton and CUTLASS clear bit 85 of the maps of small tensors.
  encoded.opaque[1] &= ~(uint64_t{1} << 21);
  return encoded;
}

/// Writes the pointers and the tensor maps into the bytes of `parameter`.
static void *complete(Parameter &parameter, ArrayRef<CUdeviceptr> buffers) {
  auto locate = [&](Pointer pointer) {
    return buffers[pointer.buffer] + pointer.offset;
  };
  auto put = [&](uint64_t at, const auto &value) {
    parameter.bytes.replace(
        at, sizeof value, reinterpret_cast<const char *>(&value), sizeof value);
  };
  for (Pointer pointer : parameter.pointers)
    put(pointer.at, locate(pointer));
  for (const Map &map : parameter.maps)
    put(map.base.at, encode(map, locate(map.base)));
  return parameter.bytes.data();
}

static void launchKernel(Launch &launch, ArrayRef<CUdeviceptr> buffers) {
  const GemmrtDriver &driver = *gemmrtGetDriver();
  CUfunction function = nullptr;
  check(driver.cuModuleGetFunction(&function, nullptr, launch.kernel.c_str()));
  check(driver.cuFuncSetAttribute(
      function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
      launch.shared));
  CUlaunchAttribute cluster{};
  cluster.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
  auto assign = [](const std::vector<int> &from, unsigned &x, unsigned &y,
                   unsigned &z) {
    std::tie(x, y, z) = std::tuple(from.at(0), from.at(1), from.at(2));
  };
  auto &size = cluster.value.clusterDim;
  assign(launch.cluster, size.x, size.y, size.z);
  CUlaunchConfig config{};
  assign(launch.grid, config.gridDimX, config.gridDimY, config.gridDimZ);
  assign(launch.block, config.blockDimX, config.blockDimY, config.blockDimZ);
  config.sharedMemBytes = launch.shared;
  config.attrs = &cluster;
  config.numAttrs = 1;
  std::vector<void *> arguments;
  arguments.reserve(launch.parameters.size());
  for (Parameter &parameter : launch.parameters)
    arguments.push_back(complete(parameter, buffers));
  check(driver.cuLaunchKernelEx(&config, function, arguments.data(), nullptr));
}

static LogicalResult run(Launch &launch, MLIRContext *context) {
  const GemmrtDriver &driver = *gemmrtGetDriver();
  std::vector<std::string> contents;
  std::vector<CUdeviceptr> buffers;
  for (const std::string &path : launch.buffers) {
    std::string &bytes = contents.emplace_back(load(path)->getBuffer());
    check(driver.cuMemAlloc(&buffers.emplace_back(), bytes.size()));
    check(driver.cuMemcpyHtoD(buffers.back(), bytes.data(), bytes.size()));
  }
  launchKernel(launch, buffers);
  for (auto [path, bytes, buffer] :
       llvm::zip(launch.buffers, contents, buffers)) {
    check(driver.cuMemcpyDtoH(bytes.data(), buffer, bytes.size()));
    if (failed(writeFile(path, bytes, context)))
      return failure();
  }
  return success();
}

int main(int argc, char **argv) {
  cl::opt<std::string> ptxPath(cl::Positional, cl::Required,
                               cl::desc("KERNEL.ptx"));
  cl::opt<std::string> launchPath(cl::Positional, cl::Required,
                                  cl::desc("LAUNCH.json"));
  cl::opt<uint64_t> seed("seed", cl::desc("The simulator's order of events"));
  cl::opt<bool> strict("strict", cl::desc("Check every rule of the manual"));
  cl::ParseCommandLineOptions(argc, argv);
  auto launch = llvm::ExitOnError("error: ", 2)(
      json::parse<Launch>(load(launchPath)->getBuffer()));

  MLIRContext context(getCompilerDialects(), MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  SourceMgrDiagnosticHandler handler(sources, &context);
  OwningOpRef<ModuleOp> kernels =
      readPtx(load(ptxPath)->getBuffer(), ptxPath, &context);
  if (!kernels)
    return 1;
  sim::Options options;
  options.seed = seed;
  options.isStrict = strict;
  std::unique_ptr<sim::Simulator> simulator =
      sim::Simulator::create(std::move(kernels), /*architecture=*/100, options);
  if (!simulator)
    return 1;
  sim::Simulator::Use use(*simulator);
  return failed(run(launch, &context));
}
