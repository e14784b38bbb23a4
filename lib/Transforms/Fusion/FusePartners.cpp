//===- FusePartners.cpp - An epilogue reads another column's sum ----------===//
//
// The epilogue computes its result a second time, from the partner's sum. The
// op that looked the partner up then reads that as a plain operand, and is
// fused like any other.
//
//===----------------------------------------------------------------------===//

#include "KernelResults.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct PartnerLookup {
  tensor::ExtractOp op;
  Pairing pairing;
};
} // namespace

/// Whether `op` can be computed again for another column.
static bool canRepeat(linalg::GenericOp op) {
  return llvm::all_of(op.getBody()->without_terminator(),
                      [](Operation &step) {
                        return OpTrait::hasElementwiseMappableTraits(&step) ||
                               isa<arith::ConstantOp>(step);
                      }) &&
         llvm::all_of(llvm::drop_begin(op.getInputs()), [](Value input) {
           auto window = input.getDefiningOp<WindowOp>();
           return window && !isVirtual(window.getBuffer());
         });
}

static std::optional<PartnerLookup> findLookup(const KernelResults &results) {
  const KernelResults::Output &output = results.outputs.front();
  if (results.outputs.size() != 1 || !output.tensor ||
      output.buffer.loops.back() != results.n || !canRepeat(results.op))
    return std::nullopt;
  for (Operation *user : output.tensor.getUsers()) {
    auto lookup = dyn_cast<tensor::ExtractOp>(user);
    auto numbers = user->getAttrOfType<DenseI64ArrayAttr>(kPartnerAttrName);
    auto op = dyn_cast<linalg::GenericOp>(user->getParentOp());
    if (lookup && numbers && op && op->getOperand(0) == output.tensor &&
        op.getIndexingMapsArray().front().isIdentity())
      return PartnerLookup{lookup, {numbers[0], numbers[1]}};
  }
  return std::nullopt;
}

/// Builds the epilogue's result at the partner's column.
static Value repeatAtPartner(KernelResults &results, EpilogueBuilder &epilogue,
                             Pairing pairing) {
  linalg::GenericOp op = results.op;
  SmallVector<Operation *> steps = getBodyOps(op.getBody());
  KernelBuilder &b = epilogue.getBuilder();
  Value sum = op.getBody()->getArgument(0);
  IRMapping scalars;
  scalars.map(sum, PartnerOp::create(b, sum, pairing.distance, pairing.period));
  // A tile starts at a multiple of the period.
  Value place[] = {linalg::IndexOp::create(b, 0),
                   pairing.buildPartner(b(linalg::IndexOp::create(b, 1)))};
  for (OpOperand *input : llvm::drop_begin(op.getDpsInputOperands())) {
    AffineMap map = op.getMatchingIndexingMap(input);
    if (!map.isFunctionOfDim(1))
      continue;
    auto window = input->get().getDefiningOp<WindowOp>();
    SmallVector<Value> indices = window.getOffsets();
    for (auto [index, shift] :
         llvm::zip(MutableArrayRef(indices).take_back(map.getNumResults()),
                   applyPermutationMap<Value>(map, place)))
      index = b(index) + shift;
    scalars.map(op.getMatchingBlockArgument(input),
                epilogue.loadClamped(window.getBuffer(), indices));
  }
  for (Operation *step : steps)
    b.clone(*step, scalars);
  return scalars.lookupOrDefault(op.getBody()->getTerminator()->getOperand(0));
}

/// Lets the op around `lookup` read `tensor` element by element instead.
static void replaceByOperand(RewriterBase &rewriter, tensor::ExtractOp lookup,
                             Value tensor) {
  auto op = cast<linalg::GenericOp>(lookup->getParentOp());
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  unsigned position = op.getNumDpsInputs();
  maps.insert(maps.begin() + position, AffineMap(maps.front()));
  op.getInputsMutable().append(tensor);
  op.setIndexingMapsAttr(rewriter.getAffineMapArrayAttr(maps));
  rewriter.replaceOp(lookup, op.getBody()->insertArgument(
                                 position, lookup.getType(), lookup.getLoc()));
  eraseDeadOps(rewriter, op);
}

std::optional<Pairing> gemm::findPairing(RewriterBase &rewriter,
                                         KernelOp kernel) {
  linalg::GenericOp op = KernelStructure(kernel).epilogues.front().getCompute();
  std::optional<PartnerLookup> lookup =
      op.getNumDpsInits() == 1 ? findLookup(KernelResults(rewriter, op))
                               : std::nullopt;
  return lookup ? std::optional(lookup->pairing) : std::nullopt;
}

LogicalResult gemm::fusePartners(RewriterBase &rewriter, KernelOp kernel) {
  EpilogueOp whole = KernelStructure(kernel).expectEpilogue(
      "fuse_partners", "it must come before stage_output");
  if (!whole)
    return failure();
  linalg::GenericOp op = whole.getCompute();
  if (kernel.getSwapped() || isa<VariantsOp>(kernel->getParentOp()) ||
      !llvm::all_of(op.getOutputs(),
                    [](Value out) { return out.getDefiningOp<WindowOp>(); }))
    return emitError(kernel.getLoc())
           << "fuse_partners must come before make_variants, swap_operands "
              "and stage_output";
  if (op.getNumDpsInits() != 1)
    return success();
  KernelResults results(rewriter, op);
  std::optional<PartnerLookup> lookup = findLookup(results);
  if (!lookup)
    return success();

  EpilogueBuilder epilogue(op, results.frame, results.n - 1, results.n);
  KernelBuilder host(kernel), after(kernel->getNextNode());
  Indexed partners =
      results.frame.allocate(host, results.outputs.front().buffer);
  epilogue.addResult(partners,
                     repeatAtPartner(results, epilogue, lookup->pairing));
  replaceByOperand(rewriter, lookup->op, wrapInTensor(after, partners.value));
  addNote(kernel, "fused",
          "a rotation of columns that are " + Twine(lookup->pairing.distance) +
              " apart");
  return fuseEpilogue(rewriter, kernel);
}
