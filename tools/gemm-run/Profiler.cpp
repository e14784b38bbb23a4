//===- Profiler.cpp - The trace of one call -------------------------------===//

#include "Profiler.h"
#include "gemm/Compiler/Profile.h"
#include "gemm/Support/Source.h"

using namespace mlir;
using namespace mlir::gemm;

LogicalResult gemm::profile(ModuleOp source, CompileOptions options,
                            const EntryPoint &entry, const Device &device,
                            std::vector<Array> arrays, StringRef path) {
  OwningOpRef<ModuleOp> module = source.clone();
  SmallVector<std::string> roles;
  auto atLevel = [&](StringRef level) {
    if (level == "ring")
      roles = instrument(module->lookupSymbol(entry.name));
  };
  options.onLevel = atLevel;
  options.printSchedule = nullptr;
  if (failed(lowerToNVVM(*module, options)))
    return failure();
  SmallVector<EntryPoint> entries = getEntryPoints(*module);
  const EntryPoint &profiled = *llvm::find_if(
      entries, [&](const EntryPoint &each) { return each.name == entry.name; });

  // The profile buffer goes after the function's own arguments, and before the
  // arguments that stand for results.
  auto position =
      llvm::count_if(entry.arguments, [](const EntryArgument &argument) {
        return !argument.sizeSources;
      });
  MemRefType type = getProfileType(source.getContext());
  Array &records =
      *arrays.emplace(arrays.begin() + position, type, type.getShape());
  records.generate([] { return 0; });

  // On a GPU, call twice and keep the second trace, since the first call also
  // loads the kernels.
  std::unique_ptr<Executor> executor =
      Executor::create(*module, profiled, device);
  if (!executor || failed(executor->run(arrays, device.simulated ? 1 : 2)))
    return failure();
  return writeFile(path,
                   emitTrace({reinterpret_cast<int64_t *>(records.getData()),
                              static_cast<size_t>(type.getNumElements())},
                             roles),
                   source.getContext());
}
