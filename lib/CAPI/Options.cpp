//===- Options.cpp - The options of the C API -----------------------------===//

#include "Module.h"

using namespace mlir;
using namespace mlir::gemm;

/// Parses a list such as "300x136,,7".
static bool parseShapes(StringRef text, SmallVector<ArgumentShape, 0> &shapes) {
  for (StringRef shape : llvm::split(text, ',')) {
    shapes.emplace_back();
    if (!shape.empty())
      for (StringRef size : llvm::split(shape, 'x'))
        if (size.getAsInteger(10, shapes.back().emplace_back()))
          return false;
  }
  return true;
}

bool capi::isValidOption(StringRef key, StringRef value) {
  if (SmallVector<ArgumentShape, 0> shapes; key == "shapes")
    return parseShapes(value, shapes);
  if (key == "tf32" || key == "batch_invariant")
    return value == "0" || value == "1";
  if (key == "device")
    return value == "sim" || value == "gpu";
  if (unsigned count = 0; key == "max_sms")
    return !value.getAsInteger(10, count) && count > 0;
  return llvm::is_contained(
      {"chip", "card", "schedule", "ptxas", "libdevice", "name"}, key);
}

CompileOptions capi::getCompileOptions(Texts options) {
  CompileOptions how;
  how.chip = options["chip"];
  how.card = options["card"];
  how.scheduleText = options["schedule"];
  how.schedulePath = how.scheduleText.empty() ? "" : "<schedule>";
  how.tf32 = options["tf32"] == "1";
  how.batchInvariant = options["batch_invariant"] == "1";
  StringRef(options["max_sms"]).getAsInteger(10, how.maxSms);
  if (options.count("shapes"))
    parseShapes(options["shapes"], how.shapes);
  return how;
}

Toolkit capi::getToolkit(Texts options) {
  return {options["ptxas"], options["libdevice"]};
}
