//===- Lowered.cpp - Lowers source text, and simulates the result ---------===//

#include "Module.h"
#include "gemm/IR/Gemm.h"
#include "gemm/Runtime/Driver.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Support/Source.h"
#include "gemm/Target/Chip.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::capi;
namespace json = llvm::json;

Session::Session(const DialectRegistry &registry)
    : context(registry, MLIRContext::Threading::DISABLED) {
  context.printOpOnDiagnostic(false);
}

Lowered::Lowered(StringRef source, Texts options, StringRef level)
    : Session(getCompilerDialects()) {
  options.try_emplace("name", "<source>");
  module = parseText(source, options["name"], &context, &sources);
  llvm::raw_string_ostream irStream(ir), scheduleStream(schedule);
  auto print = [&](StringRef reached) {
    if (reached == level)
      module->print(irStream);
  };
  CompileOptions how = getCompileOptions(options);
  how.printSchedule = &scheduleStream;
  how.onLevel = print;
  if (module && failed(lowerToNVVM(*module, how)))
    module = nullptr;
}

size_t capi::countWords(const EntryArgument &argument) {
  auto buffer = dyn_cast<MemRefType>(argument.type);
  return buffer ? 1 + buffer.getNumDynamicDims() +
                      argument.getPassedStrides().size()
                : 1;
}

static json::Value describeSize(int64_t size) {
  return ShapedType::isStatic(size) ? json::Value(size) : nullptr;
}

static json::Value describeArgument(const EntryArgument &argument) {
  json::Object fields{
      {"dtype", debugString(getElementTypeOrSelf(argument.type))}};
  auto buffer = dyn_cast<MemRefType>(argument.type);
  if (!buffer)
    return fields;
  auto [strides, offset] = buffer.getStridesAndOffset();
  fields["shape"] =
      json::Array(llvm::map_range(buffer.getShape(), describeSize));
  if (!buffer.getLayout().isIdentity())
    fields["strides"] = json::Array(llvm::map_range(strides, describeSize));
  fields["offset"] = describeSize(offset);
  fields["written"] = argument.written;
  if (argument.sizeSources)
    fields["size_sources"] = json::Array(argument.sizeSources.asArrayRef());
  return fields;
}

std::string capi::describeFunctions(ArrayRef<EntryPoint> entries) {
  json::Object functions;
  for (const EntryPoint &entry : entries)
    functions[entry.name] = json::Object{
        {"arguments",
         json::Array(llvm::map_range(entry.arguments, describeArgument))},
        {"allocates", entry.allocates},
        {"words", llvm::sum_of(llvm::map_range(entry.arguments, countWords))}};
  return llvm::formatv("{0}", json::Value(std::move(functions)));
}

/// The lowest address and the byte length of each non-empty buffer in the
/// launch arguments `words`.
static SmallVector<std::pair<char *, int64_t>>
findBuffers(const EntryPoint &entry, const int64_t *words) {
  SmallVector<std::pair<char *, int64_t>> buffers;
  for (const EntryArgument &argument : entry.arguments) {
    const int64_t *next = std::exchange(words, words + countWords(argument));
    auto type = dyn_cast<MemRefType>(argument.type);
    if (!type)
      continue;
    auto *start = reinterpret_cast<char *>(*next++);
    SmallVector<int64_t> sizes(type.getShape()),
        strides = type.getStridesAndOffset().first;
    for (int64_t &size : sizes)
      size = ShapedType::isStatic(size) ? size : *next++;
    for (unsigned i : argument.getPassedStrides())
      strides[i] = *next++;

    int64_t first = 0, last = type.getLayout().isIdentity()
                                  ? llvm::product_of(sizes) - 1
                                  : 0;
    if (!type.getLayout().isIdentity())
      for (auto [size, stride] : llvm::zip(sizes, strides))
        (stride < 0 ? first : last) += (size - 1) * stride;
    if (!llvm::is_contained(sizes, 0))
      buffers.emplace_back(start + first * getElementBytes(type),
                           (last + 1 - first) * getElementBytes(type));
  }
  return buffers;
}

Simulation::~Simulation() {
  if (!simulator)
    return;
  sim::Simulator::Use use(*simulator);
  gemmrtUnload(image.data());
}

int32_t Simulation::run(StringRef name, const int64_t *words) {
  std::lock_guard<std::mutex> lock(mutex);
  if (lowered.module) {
    lowered.log.clear();
    if (!simulator)
      simulator =
          sim::Simulator::create(cloneKernels(*lowered.module),
                                 getChip(*lowered.module).architecture, {});
    if (simulator && !jit)
      jit = compileHostCode(*lowered.module, image);
  }
  Jit::Function function =
      jit ? jit->lookup((kEntryPrefix + name).str()) : nullptr;
  if (!function) {
    fail(lowered.log);
    return GEMMRT_NO_DEVICE;
  }

  SmallVector<EntryPoint> entries = getEntryPoints(*lowered.module);
  const EntryPoint &entry = *llvm::find_if(
      entries, [&](const EntryPoint &each) { return each.name == name; });
  SmallVector<std::pair<char *, int64_t>> buffers = findBuffers(entry, words);
  sim::Simulator::Use use(*simulator);
  for (auto [start, bytes] : buffers)
    gemmrtGetDriver()->cuMemHostRegister(start, bytes, 0);
  int32_t status = callPacked(
      function, nullptr,
      {words, llvm::sum_of(llvm::map_range(entry.arguments, countWords))});
  for (auto [start, bytes] : buffers)
    gemmrtGetDriver()->cuMemHostUnregister(start);
  if (!lowered.log.empty())
    fail(lowered.log);
  return status;
}
