//===- FuseEpilogue.cpp - Elementwise consumers join the kernel -----------===//
//
// The kernel moves down to the first op that uses one of its results, and fuses
// that op into its epilogue if the op is elementwise. If the first user cannot
// be fused, a later one that can is moved ahead of it. This repeats until none
// can.
//
//===----------------------------------------------------------------------===//

#include "Destinations.h"
#include "EpilogueBuilder.h"
#include "FusionPolicy.h"
#include "KernelResults.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Placement.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
class Fuser : KernelResults {
public:
  Fuser(RewriterBase &rewriter, linalg::GenericOp op)
      : KernelResults(rewriter, op) {}
  void run();

private:
  Operation *findConsumer();
  bool isHazardous(linalg::LinalgOp consumer);
  std::optional<SmallVector<int>> matchConsumer(linalg::LinalgOp consumer);
  bool promoteLaterConsumer(Operation *first);
  void fuse(linalg::LinalgOp consumer, ArrayRef<int> loops);
};
} // namespace

static std::string describe(Operation *op) {
  std::string text = op->getName().getStringRef().str();
  if (!isa<linalg::GenericOp>(op))
    return text;
  constexpr size_t kMostCharacters = 72;
  for (Operation &step : op->getRegion(0).front().without_terminator()) {
    if (text.size() > kMostCharacters)
      return text + " ...";
    if (llvm::none_of(step.getResultTypes(), llvm::IsaPred<IndexType>))
      text += " " + step.getName().stripDialect().str();
  }
  return text;
}

/// The next op that uses a result of the kernel. Null if there is none, or if
/// an op with side effects lies in between, so that the kernel cannot move
/// there.
Operation *Fuser::findConsumer() {
  bool writesTensors = llvm::all_of(
      outputs, [](const Output &output) { return output.tensor != nullptr; });
  bool mayPassKernels =
      writesTensors && llvm::all_of(*op.getBody(), [](Operation &step) {
        return isMemoryEffectFree(&step);
      });
  for (Operation *next = kernel->getNextNode(); next;
       next = next->getNextNode()) {
    if (isa<bufferization::ToTensorOp>(next))
      continue;
    if (!writesTensors && isa<memref::DimOp>(next))
      continue;
    WalkResult uses = next->walk([&](Operation *user) {
      bool found = llvm::any_of(user->getOperands(), [&](Value operand) {
        return llvm::any_of(outputs, [&](const Output &output) {
          return operand == output.tensor || operand == output.buffer.value;
        });
      });
      return found ? WalkResult::interrupt() : WalkResult::advance();
    });
    if (uses.wasInterrupted())
      return next;
    if (!isMemoryEffectFree(next) &&
        !isa<memref::AllocOp, cf::AssertOp>(next) &&
        !(mayPassKernels && isa<KernelOp>(next)))
      break;
  }
  return nullptr;
}

/// Whether fusing `consumer` would cause a race between tiles: `consumer` and
/// the kernel share a buffer that one of them writes, other than element for
/// element.
bool Fuser::isHazardous(linalg::LinalgOp consumer) {
  SetVector<Value> inKernel, inBody;
  getUsedValuesDefinedAbove(kernel.getRegion(), inKernel);
  getUsedValuesDefinedAbove(consumer->getRegions(), inBody);
  auto overlaps = [](Value value, const auto &others) {
    return llvm::any_of(
        others, [&](Value other) { return mayShareOrigin(value, other); });
  };
  SmallVector<Value> written;
  for (const Output &output : outputs)
    written.push_back(output.getName());
  op.walk([&](memref::StoreOp store) { written.push_back(store.getMemRef()); });

  bool hazard = llvm::any_of(
      inBody, [&](Value value) { return overlaps(value, written); });
  consumer.walk([&](memref::StoreOp store) {
    hazard |= overlaps(store.getMemRef(), inKernel);
  });
  for (OpOperand &operand : consumer->getOpOperands())
    if (isa<MemRefType>(operand.get().getType()) && !findOutput(operand.get()))
      hazard |= consumer.isDpsInit(&operand) ? overlaps(operand.get(), inKernel)
                                             : overlaps(operand.get(), written);
  return hazard;
}

/// Maps each loop of `consumer` to a loop of the frame, if `consumer` can be
/// fused.
std::optional<SmallVector<int>>
Fuser::matchConsumer(linalg::LinalgOp consumer) {
  if (!EpilogueBuilder::isElementwise(consumer) ||
      !EpilogueBuilder::hasRoom(op, consumer) || isHazardous(consumer))
    return std::nullopt;
  std::optional<SmallVector<int>> loops;
  for (OpOperand &operand : consumer->getOpOperands()) {
    const Output *output = findOutput(operand.get());
    if (!output)
      continue;
    std::optional<SmallVector<int>> own =
        matchLoops(operand, output->buffer.loops);
    if (!own || (loops && *loops != *own))
      return std::nullopt;
    loops = own;
  }
  return loops && isWorthFusing(kernel, getNames(), consumer) ? loops
                                                              : std::nullopt;
}

/// Moves a user of the kernel's tensors that can be fused ahead of `first`,
/// which cannot, or else sinks a reshape that hides such a user. Returns
/// whether it has.
bool Fuser::promoteLaterConsumer(Operation *first) {
  SmallVector<Operation *> users;
  for (const Output &output : outputs)
    if (output.tensor)
      for (Operation *user : output.tensor.getUsers())
        if (user != first && user->getBlock() == first->getBlock() &&
            !llvm::is_contained(users, user))
          users.push_back(user);
  llvm::sort(users,
             [](Operation *x, Operation *y) { return x->isBeforeInBlock(y); });
  for (Operation *user : users) {
    auto consumer = dyn_cast<linalg::LinalgOp>(user);
    SetVector<Value> inputs = getInputs(user);
    if (!consumer || !isMemoryEffectFree(user) || !matchConsumer(consumer) ||
        !llvm::all_of(inputs, [&](Value input) {
          return canPrecede(input, first, getNames());
        }))
      continue;
    for (Value input : inputs)
      moveAhead(input, first);
    rewriter.moveOpBefore(user, first);
    return true;
  }
  llvm::erase_if(
      users, [](Operation *user) { return !isa<tensor::ExpandShapeOp>(user); });
  return llvm::any_of(users, [&](Operation *user) {
    return succeeded(
        sinkExpansion(rewriter, cast<tensor::ExpandShapeOp>(user)));
  });
}

void Fuser::fuse(linalg::LinalgOp consumer, ArrayRef<int> loops) {
  moveKernelBefore(consumer);
  Operation *yield = op.getBody()->getTerminator();
  DenseMap<Value, Value> known = getElements();
  EpilogueBuilder epilogue(op, frame, n - 1, n);
  SmallVector<Value> elements = epilogue.compute(consumer, loops, known);
  KernelBuilder host(kernel), after(consumer);
  for (auto [init, element] :
       llvm::zip(consumer.getDpsInitsMutable(), elements)) {
    Output output{*getIndexed(init, loops), nullptr};
    if (isa<TensorType>(output.buffer.getType())) {
      output.buffer = frame.allocate(host, output.buffer);
      output.tensor = wrapInTensor(after, output.buffer.value);
      rewriter.replaceAllUsesWith(consumer.getTiedOpResult(&init),
                                  output.tensor);
    } else if (const Output *same = findOutput(init.get())) {
      yield->setOperand(same - outputs.begin(), element);
      continue;
    } else {
      frame.bind(host, output.buffer);
    }
    epilogue.addResult(output.buffer, element);
    outputs.push_back(output);
  }

  addNote(kernel, "fused", describe(consumer));
  eraseWithProducers(rewriter, consumer);
  dropUnusedOutputs(epilogue);
}

void Fuser::run() {
  while (!outputs.empty()) {
    resolveSizes();
    Operation *next = findConsumer();
    if (auto reshape = dyn_cast_if_present<tensor::ExpandShapeOp>(next);
        reshape && succeeded(sinkExpansion(rewriter, reshape)))
      continue;
    auto consumer = dyn_cast_if_present<linalg::LinalgOp>(next);
    std::optional<SmallVector<int>> loops = matchConsumer(consumer);
    if (loops)
      fuse(consumer, *loops);
    else if (!next || !promoteLaterConsumer(next))
      break;
  }
  storeInDestinations(*this);
  eraseDeadOps(rewriter, kernel);
}

LogicalResult gemm::fuseEpilogue(RewriterBase &rewriter, KernelOp kernel) {
  EpilogueOp epilogue = KernelStructure(kernel).expectEpilogue(
      "fuse_epilogue", "it must come before stage_output");
  if (!epilogue)
    return failure();
  linalg::GenericOp op = epilogue.getCompute();
  auto isPlainResult = [&](OpOperand &out) {
    auto window = out.get().getDefiningOp<WindowOp>();
    return window && op.getMatchingIndexingMap(&out).isIdentity() &&
           !op.payloadUsesValueFromOperand(&out) &&
           llvm::equal(
               window.getOffsets(),
               op.getOutputs()[0].getDefiningOp<WindowOp>().getOffsets());
  };
  if (op.getNumLoops() != 2 ||
      !llvm::all_of(op.getDpsInitsMutable(), isPlainResult))
    return emitError(kernel.getLoc())
           << "fuse_epilogue needs an epilogue that writes the same window of "
              "each result";
  Fuser(rewriter, op).run();
  return success();
}
