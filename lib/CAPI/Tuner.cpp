//===- Tuner.cpp - Tuning from C ------------------------------------------===//

#include "gemm/Tuning/Tuner.h"
#include "Module.h"
#include "gemm-c/Gemm.h"
#include "gemm/Runtime/Runtime.h"
#include "gemm/Support/Source.h"
#include "gemm/Target/Chip.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::capi;

struct GemmTuner {
  Session session{getCompilerDialects()};
  std::unique_ptr<Tuner> tuner;
  std::string text;
};

/// Parses one "key=value" option into `tuning`, or into `others` if it is an
/// option of `gemmCompile`. Returns false if the option is invalid.
static bool takeOption(StringRef option, TuningOptions &tuning, Texts &others) {
  auto [key, value] = option.split('=');
  if (key == "seconds")
    return !value.getAsDouble(tuning.seconds) && tuning.seconds > 0;
  if (key == "entry")
    tuning.entry = value;
  else if (key == "input")
    tuning.inputs.push_back(value.str());
  else if (key != "schedule" && isValidOption(key, value))
    others[key.str()] = value;
  else
    return false;
  return true;
}

GemmTuner *gemmTunerCreate(const char *source, size_t size,
                           const char *const *options) {
  TuningOptions tuning;
  Texts others{{"name", "<source>"}};
  for (; options && *options; ++options)
    if (!takeOption(*options, tuning, others))
      return fail("invalid option '" + Twine(*options) + "'");
  tuning.compile = getCompileOptions(others);
  tuning.device.toolkit = getToolkit(others);

  auto self = std::make_unique<GemmTuner>();
  Session &session = self->session;
  OwningOpRef<ModuleOp> module = parseText({source, size}, others["name"],
                                           &session.context, &session.sources);
  if (!module || failed(setChip(*module, tuning.compile.chip)))
    return fail(session.log);
  if (others["device"] == "sim") {
    tuning.device.simulated = sim::Options();
  } else {
    gemmrtCheckDevice(getChip(*module).architecture);
    if (gemmrtEnd() != GEMMRT_SUCCESS)
      return fail(gemmrtLastError());
  }
  self->tuner = Tuner::create(*module, std::move(tuning));
  return self->tuner ? self.release() : fail(session.log);
}

int32_t gemmTunerStep(GemmTuner *self) {
  self->session.log.clear();
  if (!self->tuner->isDone() && failed(self->tuner->step())) {
    fail(self->session.log);
    return -1;
  }
  return !self->tuner->isDone();
}

const char *gemmTunerGetText(GemmTuner *self, const char *kind) {
  if (StringRef(kind) == "schedule")
    self->text = self->tuner->getSchedule();
  else if (StringRef(kind) == "progress")
    self->text = self->tuner->getProgress();
  else if (StringRef(kind) == "summary")
    self->text = self->tuner->getSummary();
  else
    return fail("the tuner has no text of the kind '" + Twine(kind) + "'");
  return self->text.c_str();
}

void gemmTunerDestroy(GemmTuner *self) { delete self; }
