//===- KernelResults.cpp - What an epilogue stores ------------------------===//

#include "KernelResults.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

KernelResults::KernelResults(RewriterBase &rewriter, linalg::GenericOp op)
    : rewriter(rewriter), op(op), kernel(op->getParentOfType<KernelOp>()) {
  auto arounds = llvm::map_to_vector<2>(op.getOutputs(), [](Value window) {
    return Frame::around(window.getDefiningOp<WindowOp>());
  });
  for (const auto &[candidate, buffer] : arounds)
    if (candidate.loops.size() > frame.loops.size())
      frame = candidate;
  for (auto &[own, buffer] : arounds) {
    // A result may order its batch loops differently, or lack those of size 1.
    for (int &loop : buffer.loops) {
      if (loop == kNoLoop)
        continue;
      Value offset = own.loops[loop].offset;
      int fromEnd = static_cast<int>(own.loops.size()) - loop;
      auto *same = frame.loops.end() - fromEnd;
      if (same->offset != offset)
        same = llvm::find_if(frame.loops, [&](const Frame::Loop &each) {
          return each.offset == offset;
        });
      loop = same == frame.loops.end()
                 ? kNoLoop
                 : static_cast<int>(same - frame.loops.begin());
    }
    Output &output = outputs.emplace_back(Output{buffer, nullptr});
    for (Operation *user : buffer.value.getUsers())
      if (isa<bufferization::ToTensorOp>(user) &&
          user->getBlock() == kernel->getBlock() &&
          kernel->isBeforeInBlock(user))
        output.tensor = user->getResult(0);
  }
  n = static_cast<int>(frame.loops.size()) - 1;
}

DenseMap<Value, Value> KernelResults::getElements() {
  DenseMap<Value, Value> elements;
  for (auto [output, element] :
       llvm::zip(outputs, op.getBody()->getTerminator()->getOperands()))
    elements[output.getName()] = element;
  return elements;
}

void KernelResults::moveKernelBefore(Operation *place) {
  rewriter.moveOpBefore(kernel, place);
  for (const Output &output : outputs)
    if (output.tensor)
      rewriter.moveOpAfter(output.tensor.getDefiningOp(), kernel);
}

const KernelResults::Output *KernelResults::findOutput(Value value) const {
  const Output *found = llvm::find_if(
      outputs, [&](const Output &output) { return output.getName() == value; });
  return found == outputs.end() ? nullptr : found;
}

void KernelResults::resolveSizes() {
  for (const Output &output : outputs) {
    for (Operation *user : llvm::to_vector(output.getName().getUsers())) {
      auto size = dyn_cast<tensor::DimOp>(user);
      if (size && size.getConstantIndex())
        rewriter.replaceOp(
            size, Value(KernelBuilder(size).dim(output.buffer.value,
                                                *size.getConstantIndex())));
    }
  }
}

void KernelResults::dropUnusedOutputs(EpilogueBuilder &epilogue) {
  auto isLaterReader = [&](Operation *user) {
    Operation *outer = kernel->getBlock()->findAncestorOpInBlock(*user);
    return !isa<bufferization::ToTensorOp, memref::DimOp>(user) &&
           (!outer || kernel->isBeforeInBlock(outer));
  };
  auto isUnused = [&](const Output &output) {
    // Later kernels read the buffer directly, so check its users as well as the
    // tensor's.
    if (output.tensor)
      return output.tensor.use_empty() &&
             llvm::none_of(output.buffer.value.getUsers(), isLaterReader);
    // A buffer is unused if it is a temporary whose only users are this
    // epilogue's output windows and a dealloc.
    return output.buffer.value.getDefiningOp<memref::AllocOp>() &&
           llvm::all_of(output.buffer.value.getUsers(), [&](Operation *user) {
             return isa<memref::DeallocOp>(user) ||
                    (kernel->isAncestor(user) && user->hasOneUse() &&
                     op.isDpsInit(&*user->use_begin()));
           });
  };
  // Keep one output unless the body has a store. An epilogue that wrote nothing
  // would be erased as dead, and later steps of the schedule expect one.
  size_t fewest =
      collect<memref::StoreOp>(op).empty() && collect<ReducePartOp>(op).empty()
          ? 1
          : 0;
  for (unsigned i = outputs.size(); i-- > 0 && outputs.size() > fewest;) {
    if (!isUnused(outputs[i]))
      continue;
    epilogue.removeResult(i);
    if (outputs[i].tensor)
      rewriter.eraseOp(outputs[i].tensor.getDefiningOp());
    outputs.erase(outputs.begin() + i);
  }
}
