//===- Gemm.cpp - Compiling and launching from C --------------------------===//

#include "gemm-c/Gemm.h"
#include "Module.h"
#include "gemm/Runtime/Runtime.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::capi;
namespace json = llvm::json;

/// The version of the saved-module format that `gemmModuleLoad` reads.
constexpr int64_t kSavedVersion = 1;

static thread_local std::string lastError;

std::nullptr_t capi::fail(const Twine &message) {
  lastError = StringRef(message.str()).rtrim();
  return nullptr;
}

const char *gemmVersion() { return GEMM_VERSION; }

const char *gemmLastError() { return lastError.c_str(); }

/// Loads the module's object code into a JIT and looks up its entry points.
/// Returns null on failure.
static GemmModule *link(std::unique_ptr<GemmModule> module) {
  if (!module->object.empty()) {
    Jit::Symbols symbols = getRuntimeSymbols();
    symbols.emplace_back(kImageSymbol, module->image.data());
    module->jit = Jit::load(module->object, symbols, &module->linking.context);
    if (!module->jit)
      return fail(module->linking.log);
  }
  llvm::Expected<json::Value> functions =
      json::parse(module->texts["functions"]);
  if (!functions || !functions->getAsObject())
    return fail("the module does not list its functions: " +
                toString(functions.takeError()));
  for (const auto &[key, description] : *functions->getAsObject()) {
    std::string name = key.str();
    Jit::Function packed =
        module->jit ? module->jit->lookup((kEntryPrefix + name).str())
                    : nullptr;
    if ((module->jit && !packed) || !description.getAsObject())
      return fail("cannot load @" + name + ": " + module->linking.log);
    auto words = static_cast<size_t>(
        description.getAsObject()->getInteger("words").value_or(0));
    bool mayAllocate =
        description.getAsObject()->getBoolean("allocates").value_or(true);
    module->functions.try_emplace(
        name, GemmFunction{module.get(), name, words, mayAllocate, packed});
  }
  return module.release();
}

static LogicalResult generateCode(GemmModule &module, ModuleOp lowered) {
  std::future<FailureOr<std::string>> pending = startJitObject(lowered);
  OwningOpRef<ModuleOp> kernels = cloneKernels(lowered);
  FailureOr<std::string> ptx = emitPtx(*kernels, getToolkit(module.options));
  if (failed(ptx))
    return failure();
  FailureOr<Cubin> cubin = assemble(*kernels, *ptx, getToolkit(module.options));
  if (failed(cubin))
    return failure();
  FailureOr<std::string> object = pending.get();
  if (failed(object))
    return failure();
  module.object = std::move(*object);
  module.image = std::move(cubin->image);
  llvm::raw_string_ostream report(module.texts["report"]);
  printReport(*kernels, *cubin, report);
  return success();
}

GemmModule *gemmCompile(const char *source, size_t size,
                        const char *const *options) {
  auto module = std::make_unique<GemmModule>();
  module->source.assign(source, size);
  for (; options && *options; ++options) {
    auto [key, value] = StringRef(*options).split('=');
    if (!isValidOption(key, value))
      return fail("invalid option '" + Twine(*options) + "'");
    module->options[key.str()] = value;
  }

  Lowered lowered(module->source, module->options);
  if (!lowered.module || (module->options["device"] != "sim" &&
                          failed(generateCode(*module, *lowered.module))))
    return fail(lowered.log);
  module->texts["functions"] =
      describeFunctions(getEntryPoints(*lowered.module));
  module->texts["schedule"] = lowered.schedule;
  module->texts["diagnostics"] = lowered.log;
  return link(std::move(module));
}

void gemmModuleDestroy(GemmModule *module) {
  if (module)
    gemmrtUnload(module->image.data());
  delete module;
}

static std::string save(const GemmModule &module) {
  auto encode = [](const Texts &texts) {
    json::Object fields;
    for (const auto &[key, text] : texts)
      fields[key] = llvm::encodeBase64(text);
    return fields;
  };
  return llvm::formatv(
      "{0}",
      json::Value(json::Object{{"version", kSavedVersion},
                               {"options", encode(module.options)},
                               {"texts", encode(module.texts)},
                               {"code", encode({{"source", module.source},
                                                {"object", module.object},
                                                {"image", module.image}})}}));
}

static bool decode(const json::Object *fields, Texts &texts) {
  return fields && llvm::all_of(*fields, [&](const auto &field) {
           std::vector<char> bytes;
           std::optional<StringRef> text = field.second.getAsString();
           if (!text || errorToBool(llvm::decodeBase64(*text, bytes)))
             return false;
           texts[field.first.str()].assign(bytes.begin(), bytes.end());
           return true;
         });
}

GemmModule *gemmModuleLoad(const char *saved) {
  llvm::Expected<json::Value> parsed = json::parse(saved);
  if (!parsed || !parsed->getAsObject())
    return fail("this is no saved module: " + toString(parsed.takeError()));
  const json::Object &fields = *parsed->getAsObject();
  if (int64_t version = fields.getInteger("version").value_or(0);
      version != kSavedVersion)
    return fail("the module has format version " + Twine(version) +
                ", but this release reads version " + Twine(kSavedVersion));
  auto module = std::make_unique<GemmModule>();
  Texts code;
  if (!decode(fields.getObject("options"), module->options) ||
      !decode(fields.getObject("texts"), module->texts) ||
      !decode(fields.getObject("code"), code) || !code.count("image"))
    return fail("the saved module is damaged");
  module->source = std::move(code["source"]);
  module->object = std::move(code["object"]);
  module->image = std::move(code["image"]);
  return link(std::move(module));
}

static FailureOr<std::string> makeText(const GemmModule &module,
                                       StringRef kind) {
  if (kind == "saved")
    return save(module);
  if (!llvm::is_contained({"input", "ring", "nvgpu", "nvvm", "ptx"}, kind)) {
    fail("the module has no text of the kind '" + kind + "'");
    return failure();
  }
  Lowered lowered(module.source, module.options, kind);
  FailureOr<std::string> text = failure();
  if (lowered.module)
    text = kind == "ptx" ? emitPtx(*cloneKernels(*lowered.module),
                                   getToolkit(module.options))
                         : lowered.ir;
  if (failed(text))
    fail(lowered.log);
  return text;
}

const char *gemmModuleGetText(GemmModule *module, const char *kind) {
  std::lock_guard<std::mutex> lock(module->mutex);
  if (!module->texts.count(kind)) {
    FailureOr<std::string> text = makeText(*module, kind);
    if (failed(text))
      return nullptr;
    module->texts[kind] = std::move(*text);
  }
  return module->texts[kind].c_str();
}

GemmFunction *gemmModuleGetFunction(GemmModule *module, const char *name) {
  auto found = module->functions.find(name);
  if (found == module->functions.end())
    return fail("the module has no public function @" + Twine(name));
  return &found->second;
}

int32_t capi::callPacked(Jit::Function function, void *stream,
                         ArrayRef<int64_t> words) {
  SmallVector<void *, 32> addresses{static_cast<void *>(&stream)};
  for (const int64_t &word : words)
    addresses.push_back(const_cast<int64_t *>(&word));
  int32_t status = 0;
  function(addresses.data(), &status);
  if (status != GEMMRT_SUCCESS)
    fail(gemmrtLastError());
  return status;
}

int32_t gemmLaunch(GemmFunction *function, void *stream,
                   const int64_t *arguments, const GemmAllocator *allocator) {
  if (!function->packed) {
    fail("the module was compiled for the simulator alone");
    return GEMMRT_NO_DEVICE;
  }
  gemmrtSetAllocator(allocator);
  int32_t status =
      callPacked(function->packed, stream, {arguments, function->words});
  gemmrtSetAllocator(nullptr);
  return status;
}

int32_t gemmOverlaps(const int64_t *x, const int64_t *y) {
  return gemmrtOverlaps(x, y, /*mayCoincide=*/0);
}

int32_t gemmSimulate(GemmFunction *function, const int64_t *arguments) {
  GemmModule &module = *function->module;
  if (std::lock_guard<std::mutex> lock(module.mutex); !module.simulation)
    module.simulation =
        std::make_unique<Simulation>(module.source, module.options);
  return module.simulation->run(function->name, arguments);
}
