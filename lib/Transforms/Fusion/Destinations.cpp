//===- Destinations.cpp - Results go straight to their final place --------===//

#include "Destinations.h"
#include "FusionPolicy.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

static void replaceByBuffer(KernelResults &results, Operation *op,
                            Value buffer) {
  KernelBuilder after(results.kernel->getNextNode());
  results.rewriter.replaceOp(
      op, after.createOrFold<tensor::CastOp>(op->getResult(0).getType(),
                                             wrapInTensor(after, buffer)));
}

/// Turns each input of `concat` into a view of one buffer.
static void storeInConcat(KernelResults &results, EpilogueBuilder &epilogue,
                          tensor::ConcatOp concat) {
  auto dimension = static_cast<int64_t>(concat.getDim());
  if (concat.getType().isDynamicDim(dimension) ||
      !llvm::all_of(concat.getInputs(), [&](Value input) {
        const KernelResults::Output *output = results.findOutput(input);
        return output && input.hasOneUse() &&
               !output->buffer.getType().isDynamicDim(dimension) &&
               output->buffer.loops ==
                   results.findOutput(concat.getInputs().front())->buffer.loops;
      }))
    return;
  KernelBuilder host(results.kernel);
  SmallVector<OpFoldResult> sizes = memref::getMixedSizes(
                                host, host.getLoc(),
                                results.findOutput(concat.getInputs().front())
                                    ->buffer.value),
                            all = sizes,
                            offsets(sizes.size(), host.getIndexAttr(0)),
                            strides(sizes.size(), host.getIndexAttr(1));
  all[dimension] = host.getIndexAttr(concat.getType().getDimSize(dimension));
  Value joint =
      memref::AllocOp::create(host, all, concat.getType().getElementType());
  DenseMap<Value, Value> elements = results.getElements();
  for (auto [i, input] : llvm::enumerate(concat.getInputs())) {
    // The inputs have the same loops, and so the same sizes.
    offsets[dimension] = host.getIndexAttr(
        static_cast<int64_t>(i) * *getConstantIntValue(sizes[dimension]));
    Indexed part{
        memref::SubViewOp::create(host, joint, offsets, sizes, strides),
        results.findOutput(input)->buffer.loops};
    epilogue.addResult(part, elements[input]);
    results.outputs.push_back({part, nullptr});
  }
  addNote(results.kernel, "fused", "tensor.concat");
  replaceByBuffer(results, concat, joint);
}

/// Stores each element of `output` on its own, at its place after `reshape` and
/// the transpose that follows. A tile is no box of that result, so TMA cannot
/// store it.
static void storeTransposed(KernelResults &results, EpilogueBuilder &epilogue,
                            const KernelResults::Output &output,
                            tensor::ExpandShapeOp reshape) {
  auto op = reshape->hasOneUse()
                ? dyn_cast<linalg::LinalgOp>(*reshape->user_begin())
                : nullptr;
  if (!onlyMovesElements(op, /*throughCasts=*/false) ||
      op->getOperand(0) != reshape || op->getNumResults() != 1 ||
      op->getBlock() != reshape->getBlock() ||
      !llvm::all_of(op.getIndexingMapsArray(),
                    [](AffineMap map) { return map.isPermutation(); }) ||
      isReadThrough(op) || feedsMemoryKernel(op->getResult(0)) ||
      llvm::any_of(op->getUsers(), llvm::IsaPred<VirtualSource>) ||
      !llvm::all_of(reshape.getOutputShape(), [&](Value size) {
        return canPrecede(size, results.kernel, results.getNames());
      }))
    return;
  for (Value size : reshape.getOutputShape())
    moveAhead(size, results.kernel);
  KernelBuilder host(results.kernel), &body = epilogue.getBuilder();
  SmallVector<OpFoldResult> shape = reshape.getMixedOutputShape();
  SmallVector<Value> sizes = getValueOrCreateConstantIndexOp(
                         host, host.getLoc(), shape),
                     indices;
  for (auto [loop, group] :
       llvm::zip(output.buffer.loops, reshape.getReassociationIndices()))
    indices.append(
        body.delinearize(body(epilogue.getPosition(loop)),
                         ArrayRef(sizes).slice(group.front(), group.size())));
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  AffineMap order = maps[1].compose(inversePermutation(maps[0]));
  Value buffer = memref::AllocOp::create(
      host, applyPermutationMap<OpFoldResult>(order, shape),
      reshape.getType().getElementType());
  epilogue.store(results.getElements()[output.tensor], buffer,
                 applyPermutationMap<Value>(order, indices));
  addNote(results.kernel, "fused", "a reshape and a transpose of the result");
  replaceByBuffer(results, op, buffer);
  results.rewriter.eraseOp(reshape);
}

void gemm::storeInDestinations(KernelResults &results) {
  EpilogueBuilder epilogue(results.op, results.frame, results.n - 1, results.n);
  size_t count = results.outputs.size();
  bool hasChanged = false;
  for (size_t i = 0; i < count; ++i) {
    KernelResults::Output output = results.outputs[i];
    if (!output.tensor || !output.tensor.hasOneUse() ||
        output.tensor.user_begin()->getBlock() != results.kernel->getBlock())
      continue;
    if (auto concat = dyn_cast<tensor::ConcatOp>(*output.tensor.user_begin()))
      storeInConcat(results, epilogue, concat);
    else if (auto reshape =
                 dyn_cast<tensor::ExpandShapeOp>(*output.tensor.user_begin()))
      storeTransposed(results, epilogue, output, reshape);
    hasChanged |= output.tensor.use_empty();
  }
  if (hasChanged)
    results.dropUnusedOutputs(epilogue);
}
