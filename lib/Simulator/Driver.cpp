//===- Driver.cpp - A stand-in for the CUDA driver ------------------------===//
//
// The stand-in rejects the arguments that the real driver is documented to
// reject.
//
//===----------------------------------------------------------------------===//

#include "gemm/Runtime/Driver.h"
#include "Program.h"
#include "TensorMap.h"
#include "mlir/IR/Diagnostics.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

// The simulated GPU has the limits of an H100.
constexpr int kMaxSharedBytes = 232448;
constexpr int64_t kMaxThreads = 1024, kMaxClusterSize = 8;
constexpr int64_t kRegistersPerBlock = 65536;

namespace {
struct Device : Simulator {
  Device(int architecture, const Options &options);

  int architecture;
  Options options;
  std::mt19937_64 random;
  Program program;
  GlobalMemory memory;
  GemmrtDriver table{};
  /// Why the latest call failed.
  const char *problem = "";
};
} // namespace

static Device *device = nullptr;

static CUresult refuse(const char *problem) {
  device->problem = problem;
  return CUDA_ERROR_INVALID_VALUE;
}

static CUresult refuseIf(const char *problem) {
  return problem ? refuse(problem) : CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Memory
//===----------------------------------------------------------------------===//

static CUresult allocate(CUdeviceptr *address, size_t bytes) {
  *address = reinterpret_cast<CUdeviceptr>(device->memory.allocate(bytes));
  return *address ? CUDA_SUCCESS : refuse("out of memory");
}

static CUresult release(CUdeviceptr address) {
  return device->memory.free(address) ? CUDA_SUCCESS
                                      : refuse("no such allocation");
}

static CUresult copy(void *to, const void *from, size_t bytes,
                     CUdeviceptr onDevice) {
  if (!device->memory.contains(onDevice, bytes))
    return refuse("the bytes lie in no allocation");
  std::memcpy(to, from, bytes);
  return CUDA_SUCCESS;
}

template <typename T>
static CUresult fill(CUdeviceptr address, T value, size_t count, CUstream) {
  if (!device->memory.contains(address, count * sizeof(T)))
    return refuse("the bytes lie in no allocation");
  std::fill_n(reinterpret_cast<T *>(address), count, value);
  return CUDA_SUCCESS;
}

//===----------------------------------------------------------------------===//
// Kernels
//===----------------------------------------------------------------------===//

static Kernel &getKernel(CUfunction function) {
  return *reinterpret_cast<Kernel *>(function);
}

static Shape getCluster(const CUlaunchConfig *config) {
  for (const CUlaunchAttribute &attribute :
       ArrayRef(config->attrs, config->numAttrs))
    if (auto [x, y, z] = attribute.value.clusterDim;
        attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
      return {static_cast<int32_t>(x), static_cast<int32_t>(y),
              static_cast<int32_t>(z)};
  return {1, 1, 1};
}

/// The product of the three sizes, or some number of at least 2^31 if the
/// product is that large.
static int64_t count(Shape shape) {
  return std::min(int64_t(shape[0]) * shape[1], int64_t(1) << 31) * shape[2];
}

static CUresult getFunction(CUfunction *function, CUmodule, const char *name) {
  auto found = device->program.kernels.find(name);
  if (found == device->program.kernels.end())
    return refuse("no such kernel");
  *function = reinterpret_cast<CUfunction>(&found->second);
  return CUDA_SUCCESS;
}

static CUresult setAttribute(CUfunction function, CUfunction_attribute which,
                             int value) {
  if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    getKernel(function).allowsLargeClusters = value;
    return CUDA_SUCCESS;
  }
  if (which != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
      value > kMaxSharedBytes)
    return refuse("a block has at most 232448 bytes of shared memory");
  getKernel(function).sharedLimit = value;
  return CUDA_SUCCESS;
}

static CUresult countResident(int *clusters, CUfunction,
                              const CUlaunchConfig *config) {
  *clusters = std::max(1, device->options.residentBlocks /
                              static_cast<int>(count(getCluster(config))));
  return CUDA_SUCCESS;
}

static CUresult launchKernel(const CUlaunchConfig *config, CUfunction function,
                             void **arguments, void **) {
  const Kernel &kernel = getKernel(function);
  auto toShape = [](unsigned x, unsigned y, unsigned z) {
    return Shape{static_cast<int32_t>(x), static_cast<int32_t>(y),
                 static_cast<int32_t>(z)};
  };
  Shape grid = toShape(config->gridDimX, config->gridDimY, config->gridDimZ);
  Shape block =
            toShape(config->blockDimX, config->blockDimY, config->blockDimZ),
        cluster = getCluster(config);
  for (int i = 0; i < 3; ++i)
    if (grid[i] < 1 || (i > 0 && grid[i] > UINT16_MAX) || cluster[i] < 1 ||
        grid[i] % cluster[i] != 0)
      return refuse("the grid must be whole clusters, with y and z under 2^16");
  int64_t threads = count(block);
  if (count(cluster) > (kernel.allowsLargeClusters ? 2 : 1) * kMaxClusterSize ||
      count(grid) > INT32_MAX)
    return refuse("a cluster has at most 8 blocks, and a grid under 2^31");
  if (threads < 1 || threads > kMaxThreads || block[2] > 64 ||
      (kernel.threads && static_cast<int>(threads) != kernel.threads))
    return refuse("the block's size is not the one that the kernel requires");
  if (threads * kernel.registers > kRegistersPerBlock ||
      config->sharedMemBytes > kernel.sharedLimit)
    return refuse("too many registers or too much shared memory");

  bool isDependent = llvm::any_of(
      ArrayRef(config->attrs, config->numAttrs),
      [](const CUlaunchAttribute &attribute) {
        return attribute.id ==
               CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      });
  auto body = [&] { kernel.function(arguments, nullptr); };
  Launch launch{body,
                grid,
                block,
                cluster,
                static_cast<int32_t>(count(grid)),
                static_cast<int32_t>(threads),
                static_cast<int32_t>(count(cluster)),
                config->sharedMemBytes,
                kernel.registers,
                isDependent};
  std::optional<Fault> fault =
      Machine(launch, device->options, device->memory, device->random).run();
  if (!fault)
    return CUDA_SUCCESS;
  InFlightDiagnostic error = emitError(fault->loc) << fault->message;
  for (const auto &[loc, text] : fault->notes)
    error.attachNote(loc) << text;
  return refuse("the simulator found a fault");
}

//===----------------------------------------------------------------------===//
// The table
//===----------------------------------------------------------------------===//

Device::Device(int architecture, const Options &options)
    : architecture(architecture), options(options), random(options.seed) {
  // The simulator has one context, module, stream and pool, so any non-null
  // handle will do. All work completes before its driver call returns.
  auto giveHandle = [](auto *handle, auto...) {
    *handle = reinterpret_cast<std::remove_pointer_t<decltype(handle)>>(device);
    return CUDA_SUCCESS;
  };
  auto succeed = [](auto...) { return CUDA_SUCCESS; };
  auto giveZero = [](auto *number) {
    *number = 0;
    return CUDA_SUCCESS;
  };
  table.cuCtxGetCurrent = giveHandle;
  table.cuModuleLoadData = giveHandle;
  table.cuStreamCreate = giveHandle;
  table.cuCtxGetDevice = giveZero;
  table.cuCtxGetId = [](CUcontext, unsigned long long *id) {
    // No real context has this number.
    *id = UINT64_MAX;
    return CUDA_SUCCESS;
  };
  table.cuCtxPushCurrent = succeed;
  table.cuCtxPopCurrent = succeed;
  table.cuModuleUnload = succeed;
  table.cuStreamGetCaptureInfo_v2 = [](CUstream, CUstreamCaptureStatus *status,
                                       auto...) {
    *status = CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
  };
  table.cuStreamSynchronize = succeed;
  table.cuStreamDestroy = succeed;
  table.cuThreadExchangeStreamCaptureMode = succeed;
  table.cuGetErrorString = [](CUresult, const char **text) {
    *text = device->problem;
    return CUDA_SUCCESS;
  };
  table.cuDeviceGetName = [](char *name, int size, CUdevice) {
    std::snprintf(name, size, "simulator");
    return CUDA_SUCCESS;
  };
  table.cuDeviceGetAttribute = [](int *value, CUdevice_attribute which,
                                  CUdevice) {
    if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) {
      *value = device->options.residentBlocks;
      return CUDA_SUCCESS;
    }
    bool major = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    *value = major ? device->architecture / 10 : device->architecture % 10;
    return major || which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
               ? CUDA_SUCCESS
               : refuse("the simulator lacks this attribute");
  };

  table.cuMemAlloc = allocate;
  table.cuMemFree = release;
  table.cuMemPoolCreate = giveHandle;
  table.cuMemPoolSetAttribute = succeed;
  table.cuMemPoolTrimTo = succeed;
  table.cuMemAllocFromPoolAsync = [](CUdeviceptr *address, size_t bytes,
                                     CUmemoryPool, CUstream) {
    return allocate(address, bytes);
  };
  table.cuMemFreeAsync = [](CUdeviceptr address, CUstream) {
    return release(address);
  };
  table.cuMemcpyHtoD = [](CUdeviceptr to, const void *from, size_t bytes) {
    return copy(reinterpret_cast<void *>(to), from, bytes, to);
  };
  table.cuMemcpyHtoDAsync = [](CUdeviceptr to, const void *from, size_t bytes,
                               CUstream) {
    return device->table.cuMemcpyHtoD(to, from, bytes);
  };
  table.cuMemcpyDtoH = [](void *to, CUdeviceptr from, size_t bytes) {
    return copy(to, reinterpret_cast<void *>(from), bytes, from);
  };
  table.cuMemcpyAsync = [](CUdeviceptr to, CUdeviceptr from, size_t bytes,
                           CUstream) {
    for (CUdeviceptr side : {to, from})
      if (device->memory.contains(side, 1) &&
          !device->memory.contains(side, bytes))
        return refuse("the bytes run past the end of an allocation");
    std::memmove(reinterpret_cast<void *>(to), reinterpret_cast<void *>(from),
                 bytes);
    return CUDA_SUCCESS;
  };
  table.cuMemsetD8Async = fill;
  table.cuMemsetD16Async = fill;
  table.cuMemsetD32Async = fill;
  table.cuMemAllocManaged = [](CUdeviceptr *address, size_t bytes, unsigned) {
    return allocate(address, bytes);
  };
  table.cuMemHostRegister = [](void *start, size_t bytes, unsigned) {
    device->memory.lend(reinterpret_cast<uint64_t>(start), bytes);
    return CUDA_SUCCESS;
  };
  table.cuMemHostUnregister = [](void *start) {
    return device->memory.takeBack(reinterpret_cast<uint64_t>(start))
               ? CUDA_SUCCESS
               : refuse("the memory is not registered");
  };
  table.cuTensorMapEncodeTiled = [](auto... arguments) {
    return refuseIf(encodeTiled(arguments...));
  };
  table.cuTensorMapEncodeIm2col = [](auto... arguments) {
    return refuseIf(encodeIm2col(arguments...));
  };
  table.cuModuleGetFunction = getFunction;
  table.cuFuncSetAttribute = setAttribute;
  table.cuOccupancyMaxActiveClusters = countResident;
  table.cuOccupancyMaxActiveBlocksPerMultiprocessor = [](int *blocks, auto...) {
    *blocks = 1;
    return CUDA_SUCCESS;
  };
  table.cuLaunchKernelEx = launchKernel;
}

static std::recursive_mutex inUse;

static void switchTo(Simulator *simulator) {
  device = static_cast<Device *>(simulator);
  gemmrtSetDriver(device ? &device->table : nullptr);
}

Simulator::Use::Use(Simulator &simulator) : lock(inUse), previous(device) {
  switchTo(&simulator);
}

Simulator::Use::~Use() { switchTo(previous); }

std::unique_ptr<Simulator> Simulator::create(OwningOpRef<ModuleOp> kernels,
                                             int architecture,
                                             const Options &options) {
  auto simulator = std::make_unique<Device>(architecture, options);
  if (failed(simulator->program.compile(*kernels)))
    return nullptr;
  return simulator;
}
