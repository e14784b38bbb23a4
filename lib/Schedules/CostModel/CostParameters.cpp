//===- CostParameters.cpp - The cost model's numbers for one card ---------===//

#include "gemm/Schedules/CostParameters.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::gemm;
namespace json = llvm::json;

/// A JSON object with each card's table, which CMake builds from Tables/.
constexpr StringLiteral kTables =
#include "Tables.inc"
    ;

static int64_t lookUp(const json::Object &tables, StringRef card,
                      StringRef name) {
  if (const json::Object *table = tables.getObject(card)) {
    if (std::optional<int64_t> value = table->getInteger(name))
      return *value;
    if (std::optional<StringRef> base = table->getString("base"))
      return lookUp(tables, *base, name);
  }
  llvm::report_fatal_error("the cost table of the " + card + " lacks " + name);
}

static llvm::StringMap<CostParameters> readTables() {
  json::Value parsed = llvm::cantFail(json::parse(kTables));
  const json::Object &tables = *parsed.getAsObject();
  llvm::StringMap<CostParameters> all;
  for (const auto &table : tables) {
    CostParameters &parameters = all[table.first];
#define GEMM_FITTED(name) parameters.name = lookUp(tables, table.first, #name);
#define GEMM_FIXED(name) GEMM_FITTED(name)
#include "gemm/Schedules/CostParameters.def"
  }
  return all;
}

const CostParameters &CostParameters::get(const Chip &chip) {
  static const llvm::StringMap<CostParameters> all = readTables();
  return all.at(chip.card);
}
