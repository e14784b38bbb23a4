//===- Schedules.cpp - Choosing, loading and applying schedules -----------===//

#include "gemm/Schedules/Schedules.h"
#include "DefaultSchedule.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/IR/Utils.h"
#include "gemm/Support/Source.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Dialect/Transform/Transforms/TransformInterpreterUtils.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace mlir::gemm;
using transform::NamedSequenceOp;
using transform::TransformDialect;

/// Moves the transform script out of `source` into a new module. The script's
/// sequences may lie directly in `source` or in a nested module.
static OwningOpRef<ModuleOp> extractScript(ModuleOp source) {
  OwningOpRef<ModuleOp> script = ModuleOp::create(source.getLoc());
  StringRef marker = TransformDialect::kWithNamedSequenceAttrName;
  (*script)->setAttr(marker, UnitAttr::get(source.getContext()));

  SmallVector<ModuleOp> holders{source};
  llvm::append_range(holders, source.getOps<ModuleOp>());
  for (ModuleOp holder : holders) {
    if (!holder->removeAttr(marker))
      continue;
    if (Attribute version = holder->removeAttr(kScheduleVersionAttrName))
      (*script)->setAttr(kScheduleVersionAttrName, version);
    for (auto op : llvm::make_early_inc_range(holder.getOps<NamedSequenceOp>()))
      op->moveBefore(script->getBody(), script->getBody()->end());
    if (holder != source && holder.getBody()->empty())
      holder.erase();
  }
  return script;
}

static NamedSequenceOp findMain(ModuleOp schedule) {
  return schedule.lookupSymbol<NamedSequenceOp>(
      TransformDialect::kTransformEntryPointSymbolName);
}

OwningOpRef<ModuleOp> gemm::takeSchedule(ModuleOp payload, StringRef path,
                                         StringRef text) {
  OwningOpRef<ModuleOp> schedule = extractScript(payload);
  if (!path.empty()) {
    MLIRContext *context = payload.getContext();
    OwningOpRef<ModuleOp> file = text.empty() ? parseFile(path, context)
                                              : parseText(text, path, context);
    if (!file)
      return nullptr;
    schedule = extractScript(*file);
  } else if (schedule->getBody()->empty() &&
             failed(buildDefaultSchedule(payload, *schedule))) {
    return nullptr;
  }

  Attribute current =
      Builder(payload.getContext()).getI64IntegerAttr(kScheduleVersion);
  Attribute version = (*schedule)->getAttr(kScheduleVersionAttrName);
  if (version && version != current) {
    emitError(schedule->getLoc())
        << "the schedule has format version " << version
        << ", but this release reads version " << kScheduleVersion;
    return nullptr;
  }
  (*schedule)->setAttr(kScheduleVersionAttrName, current);
  NamedSequenceOp main = findMain(*schedule);
  if (!main || main.isExternal() || main.getNumArguments() != 1) {
    emitError(schedule->getLoc())
        << "a schedule needs a transform.named_sequence @__transform_main "
           "that takes the root handle";
    return nullptr;
  }
  if (failed(verify(*schedule)))
    return nullptr;
  return schedule;
}

LogicalResult gemm::applySchedule(ModuleOp payload, ModuleOp schedule) {
  if (failed(transform::applyTransformNamedSequence(
          payload, findMain(schedule), schedule,
          transform::TransformOptions())) ||
      failed(verify(payload)))
    return failure();
  // Upstream's tiling and fusion leave the original ops behind, with no users.
  IRRewriter rewriter(payload.getContext());
  for (Operation *function : SetVector<Operation *>(
           llvm::from_range,
           llvm::map_range(findContractions(payload), [](Operation *op) {
             return op->getParentWithTrait<OpTrait::IsIsolatedFromAbove>();
           })))
    eraseDeadOps(rewriter, function);
  for (Operation *op : findContractions(payload))
    return emitError(op->getLoc())
           << "the schedule does not turn this op into a kernel";
  payload.walk([](linalg::LinalgOp op) {
    if (isContraction(op) && needsKernel(op) &&
        !hasInheritedAttr(op, kNoTensorCoresAttrName))
      emitRemark(op.getLoc())
          << "this contraction runs without tensor cores, which take only sums "
             "of "
             "products of f32, f16, bf16, fp8 or 8-bit integers";
  });
  return success();
}
