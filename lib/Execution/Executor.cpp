//===- Executor.cpp - Calling compiled code on a device -------------------===//

#include "gemm/Execution/Executor.h"
#include "gemm/Compiler/Compiler.h"
#include "gemm/Execution/HostCode.h"
#include "gemm/PtxReader/PtxReader.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Target/Chip.h"
#include "mlir/IR/Diagnostics.h"
#include <deque>
#include <thread>

using namespace mlir;
using namespace mlir::gemm;

// Timing takes the median of `kBursts` bursts of calls, with a rest before
// each. The calls rotate through copies of the arguments that together fill the
// L2 cache `kCachesCovered` times, so that no call finds its operands cached.
constexpr double kBurstSeconds = 5e-3;
constexpr auto kRest = std::chrono::milliseconds(30);
constexpr int kBursts = 9;
constexpr int64_t kCachesCovered = 3;
constexpr int64_t kMaxCopies = 1024;

FailureOr<EntryPoint> gemm::chooseEntry(ModuleOp module, StringRef name) {
  SmallVector<EntryPoint> entries = getEntryPoints(module);
  for (const EntryPoint &entry : entries)
    if (name.empty() ? entries.size() == 1 || entry.name == "main"
                     : entry.name == name)
      return entry;
  InFlightDiagnostic error = emitError(module.getLoc());
  if (entries.empty())
    return error << "the input has no public function to run";
  error << "--entry must name one of: ";
  llvm::interleaveComma(entries, error,
                        [&](const EntryPoint &entry) { error << entry.name; });
  return error;
}

LogicalResult Executor::loadKernels(ModuleOp module, const Device &device) {
  OwningOpRef<ModuleOp> kernels = cloneKernels(module);
  auto simulate = [&](OwningOpRef<ModuleOp> code) {
    if (code)
      simulator = sim::Simulator::create(
          std::move(code), getChip(module).architecture, *device.simulated);
    if (simulator)
      use.emplace(*simulator);
    return success(simulator != nullptr);
  };
  if (device.simulated && !device.simulatesPtx)
    return simulate(std::move(kernels));
  FailureOr<std::string> ptx = emitPtx(*kernels, device.toolkit);
  if (failed(ptx))
    return failure();
  if (device.simulated)
    return simulate(readPtx(*ptx, "<ptx>", module.getContext()));
  FailureOr<Cubin> cubin = assemble(*kernels, *ptx, device.toolkit);
  if (succeeded(cubin))
    image = std::move(cubin->image);
  return cubin;
}

std::unique_ptr<Executor> Executor::create(ModuleOp module,
                                           const EntryPoint &entry,
                                           const Device &device) {
  std::unique_ptr<Executor> self(new Executor(entry));
  if (failed(self->loadKernels(module, device)))
    return nullptr;
  self->jit = compileHostCode(module, self->image);
  if (!self->jit)
    return nullptr;
  self->function = self->jit->lookup(entry.getSymbol());
  self->driver = gemmrtGetDriver();
  if (!self->function ||
      failed(self->check(
          self->driver->cuStreamCreate(&self->stream, CU_STREAM_DEFAULT),
          "creating a stream")))
    return nullptr;
  return self;
}

Executor::~Executor() {
  for (const Buffers &buffers : copies)
    for (CUdeviceptr buffer : buffers)
      driver->cuMemFree(buffer);
  if (stream)
    driver->cuStreamDestroy(stream);
  gemmrtUnload(image.data());
}

LogicalResult Executor::check(CUresult result, const char *action) {
  if (gemmrtCheck(result, action))
    return success();
  return emitError(entry.loc) << gemmrtLastError();
}

LogicalResult Executor::upload(ArrayRef<Array> arrays, Buffers &buffers) {
  for (auto [i, array] : llvm::enumerate(arrays)) {
    size_t size = array.bytes.size();
    if (i == buffers.size() &&
        failed(check(driver->cuMemAlloc(&buffers.emplace_back(), size),
                     "allocating an argument")))
      return failure();
    if (failed(check(driver->cuMemcpyHtoD(buffers[i], array.bytes.data(), size),
                     "copying an argument")))
      return failure();
  }
  return success();
}

LogicalResult Executor::call(MutableArrayRef<Array> arrays,
                             const Buffers &buffers) {
  std::deque<CUdeviceptr> pointers;
  SmallVector<void *> addresses{static_cast<void *>(&stream)};
  for (auto [argument, array, buffer] :
       llvm::zip(entry.arguments, arrays, buffers)) {
    auto type = dyn_cast<MemRefType>(argument.type);
    if (!type) {
      // An i1 takes one byte here, but is passed as an int32_t.
      addresses.push_back(argument.type.isInteger(1)
                              ? static_cast<void *>(&pointers.emplace_back(
                                    *array.getData() & 1))
                              : array.getData());
      continue;
    }
    addresses.push_back(&pointers.emplace_back(buffer + array.getStart()));
    for (int64_t i = 0; i < type.getRank(); ++i)
      if (type.isDynamicDim(i))
        addresses.push_back(&array.sizes[i]);
    for (unsigned i : argument.getPassedStrides())
      addresses.push_back(&array.strides[i]);
  }
  int32_t status = 0;
  function(addresses.data(), &status);
  if (status != GEMMRT_SUCCESS)
    return emitError(entry.loc) << gemmrtLastError();
  return success();
}

LogicalResult Executor::run(MutableArrayRef<Array> arrays, int64_t count) {
  Buffers &buffers = copies.emplace_back();
  for (int64_t i = 0; i < count; ++i)
    if (((i == 0 || i == count - 1) && failed(upload(arrays, buffers))) ||
        failed(call(arrays, buffers)))
      return failure();
  if (failed(check(driver->cuStreamSynchronize(stream), "running the kernels")))
    return failure();
  for (auto [argument, array, buffer] :
       llvm::zip(entry.arguments, arrays, buffers))
    if (argument.written &&
        failed(check(driver->cuMemcpyDtoH(array.bytes.data(), buffer,
                                          array.bytes.size()),
                     "copying a result")))
      return failure();
  return success();
}

FailureOr<double> Executor::timeGraph(MutableArrayRef<Array> arrays,
                                      int64_t calls, int repeats) {
  auto ok = [&](CUresult result) { return succeeded(check(result, "timing")); };
  if (!ok(driver->cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)))
    return failure();
  for (int64_t i = 0; i < calls; ++i)
    if (failed(call(arrays, copies[i % copies.size()])))
      return failure();
  CUgraph graph = nullptr;
  CUgraphExec burst = nullptr;
  CUevent start = nullptr, stop = nullptr;
  if (!ok(driver->cuStreamEndCapture(stream, &graph)) ||
      !ok(driver->cuGraphInstantiateWithFlags(&burst, graph, 0)) ||
      !ok(driver->cuEventCreate(&start, 0)) ||
      !ok(driver->cuEventCreate(&stop, 0)) ||
      !ok(driver->cuGraphLaunch(burst, stream)) ||
      !ok(driver->cuStreamSynchronize(stream)))
    return failure();

  std::vector<float> milliseconds(repeats);
  for (float &elapsed : milliseconds) {
    std::this_thread::sleep_for(kRest);
    if (!ok(driver->cuEventRecord(start, stream)) ||
        !ok(driver->cuGraphLaunch(burst, stream)) ||
        !ok(driver->cuEventRecord(stop, stream)) ||
        !ok(driver->cuStreamSynchronize(stream)) ||
        !ok(driver->cuEventElapsedTime(&elapsed, start, stop)))
      return failure();
  }
  driver->cuGraphExecDestroy(burst);
  driver->cuGraphDestroy(graph);
  driver->cuEventDestroy(start);
  driver->cuEventDestroy(stop);
  llvm::sort(milliseconds);
  return 1e-3 * milliseconds[repeats / 2] / static_cast<double>(calls);
}

FailureOr<double> Executor::time(MutableArrayRef<Array> arrays) {
  CUdevice device = 0;
  int cacheBytes = 0;
  driver->cuCtxGetDevice(&device);
  driver->cuDeviceGetAttribute(&cacheBytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
                               device);
  size_t bytes = 1;
  for (const Array &array : arrays)
    bytes += array.bytes.size();
  while (copies.size() < kMaxCopies &&
         copies.size() * bytes < size_t(kCachesCovered * cacheBytes))
    if (failed(upload(arrays, copies.emplace_back())))
      return failure();

  auto round = static_cast<int64_t>(copies.size());
  FailureOr<double> estimate = timeGraph(arrays, round, /*repeats=*/1);
  if (failed(estimate))
    return failure();
  auto calls = static_cast<int64_t>(kBurstSeconds / std::max(*estimate, 1e-6));
  return timeGraph(arrays, std::max(calls, round), kBursts);
}
