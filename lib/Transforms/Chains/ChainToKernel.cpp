//===- ChainToKernel.cpp - From a chain to a kernel -----------------------===//
//
// With a short depth (attention):        With a short middle (an adapter):
//
//   for each tile of the result:           for each tile of rows:
//     load a                                 for depth: product += a * b
//     for k:                                 weights = middle(product)
//       weights = middle(a * b)              for n:
//       sums = sums * factor                   epilogue(weights * c)
//              + weights * c
//     epilogue(sums / total weight)
//
//===----------------------------------------------------------------------===//

#include "CombineParts.h"
#include "Middle.h"
#include "Transforms/Fusion/EpilogueBuilder.h"
#include "Transforms/Fusion/LoopSplitter.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Placement.h"
#include "gemm/Analysis/Resources.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/IR/WindowElement.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxParts = 1024;

namespace {
/// A shared tile of an operand. `isKMajor` says whether the summed loop runs
/// along its rows.
struct OperandTile {
  Value tile;
  bool isKMajor;
};

class ChainWriter {
public:
  ChainWriter(const Chain &chain, ChainTiling tiling)
      : chain(chain), tiling(tiling), b(chain.second) {}
  KernelOp run(RewriterBase &rewriter);

private:
  bool isSplit() const { return tiling.parts > 1; }
  Indexed expand(const ChainTensor &tensor);
  void bind();
  AccumulatorType getAccumulator(int columns) const;
  OperandTile load(const Indexed &operand, int side, int summed);
  Value multiply(OperandTile left, OperandTile right, Value sums);
  Value multiplyWeights(Value weights, Value sums);
  void storeStatistics(Value maxima, Value sums);
  void buildEpilogue(Value sums);
  void walkMiddle();
  void walkMirroredRows(Value rowTiles);
  void holdMiddle();
  Value buildResult();

  const Chain &chain;
  ChainTiling tiling;
  RealBuilder b;
  Frame frame;
  /// The frame's loop over the parts of a split.
  int part = 0;
  Indexed left, right, values, initial, result, maximaOfParts, sumsOfParts;
  SmallVector<Indexed> extras;
  /// Whether a row whose weights add up to 0 gives zeros.
  Value allowsZero;
};
} // namespace

static bool holdsDepth(const Chain &chain, const ChainTiling &tiling) {
  return ShapedType::isStatic(chain.sizes[chain.depth]) &&
         chain.sizes[chain.depth] <= tiling.depth;
}

static MemRefType getOperandTileType(ArrayRef<int64_t> shape, Type element) {
  return TileLayout::getType(
      shape, element,
      TileLayout::getWidestSpan(shape.back() *
                                (element.getIntOrFloatBitWidth() / 8)));
}

/// Reshapes `tensor` so that each of its loops has a dimension.
Indexed ChainWriter::expand(const ChainTensor &tensor) {
  auto type = cast<RankedTensorType>(tensor.value.getType());
  Indexed indexed{tensor.value, {}};
  SmallVector<int64_t> shape;
  SmallVector<ReassociationIndices> groups;
  for (auto [digits, whole] : llvm::zip(tensor.place, type.getShape())) {
    Digits loops = digits.empty() ? Digits{kNoLoop} : digits;
    // One loop takes what the static sizes of the others leave.
    const int *rest = llvm::find_if(loops, [&](int loop) {
      return loop == kNoLoop || ShapedType::isDynamic(chain.sizes[loop]);
    });
    int flexible = rest == loops.end() ? loops.front() : *rest;
    int64_t size = whole;
    for (int loop : loops)
      if (loop != flexible && ShapedType::isStatic(size))
        size /= chain.sizes[loop];
    groups.emplace_back();
    for (int loop : loops) {
      groups.back().push_back(llvm::size(shape));
      shape.push_back(loop == flexible ? size : chain.sizes[loop]);
    }
    indexed.loops.append(loops);
  }
  if (shape.size() == groups.size())
    return indexed;
  if (auto fill = tensor.value.getDefiningOp<linalg::FillOp>())
    indexed.value = fill.getOutputs()[0];
  indexed.value = tensor::ExpandShapeOp::create(b, type.clone(shape),
                                                indexed.value, groups);
  if (auto fill = tensor.value.getDefiningOp<linalg::FillOp>())
    indexed.value =
        linalg::FillOp::create(b, fill.getInputs(), indexed.value).getResult(0);
  return indexed;
}

void ChainWriter::bind() {
  for (int64_t size : chain.sizes)
    frame.loops.push_back(
        {ShapedType::isStatic(size) ? Value(b.index(size)) : nullptr, nullptr});
  part = static_cast<int>(frame.loops.size());
  frame.loops.push_back({b.index(tiling.parts), nullptr});
  frame.loops[chain.m].extent = tiling.tile.m;
  frame.loops[chain.n].extent = tiling.tile.n;
  frame.loops[chain.k].extent = tiling.tile.k;
  frame.loops[chain.depth].extent = tiling.depth;
  left = frame.bind(b, expand(chain.a));
  right = frame.bind(b, expand(chain.b));
  values = frame.bind(b, expand(chain.c));
  for (const auto &[element, tensor] : chain.extras)
    extras.push_back(frame.bind(b, expand(tensor)));
  allowsZero = chain.zeroesHiddenRows ? b.constant(b.getI1Type(), -1)
                                      : b(frame.loops[chain.k].size) == 0;

  initial = expand(chain.result);
  if (!isSplit()) {
    result = frame.allocate(b, initial);
    return;
  }
  auto allocate = [&](int dropped) {
    Indexed buffer{nullptr, {part}};
    SmallVector<OpFoldResult> sizes{b.getIndexAttr(tiling.parts)};
    for (auto [loop, size] :
         llvm::zip(initial.loops, initial.getType().getShape())) {
      if (loop == dropped)
        continue;
      buffer.loops.push_back(loop);
      sizes.push_back(ShapedType::isStatic(size)
                          ? OpFoldResult(b.getIndexAttr(size))
                      : loop == kNoLoop ? Value(b.index(1))
                                        : frame.loops[loop].size);
    }
    buffer.value = memref::AllocOp::create(b, sizes, b.getF32Type());
    return buffer;
  };
  result = allocate(chain.depth);
  maximaOfParts = allocate(chain.n);
  sumsOfParts = allocate(chain.n);
}

AccumulatorType ChainWriter::getAccumulator(int columns) const {
  return AccumulatorType::get(b.getContext(), tiling.tile.m,
                              frame.loops[columns].extent,
                              Float32Type::get(b.getContext()), tiling.atom,
                              /*promoted=*/false);
}

OperandTile ChainWriter::load(const Indexed &operand, int side, int summed) {
  bool isKMajor = !operand.uses(side) || llvm::find(operand.loops, side) <
                                             llvm::find(operand.loops, summed);
  WindowOp window = frame.buildWindow(b, operand,
                                      isKMajor ? std::array{side, summed}
                                               : std::array{summed, side});
  KernelBuilder entry(&b.getKernel().getBody()->front());
  Value tile = memref::AllocOp::create(
      entry, getOperandTileType(window.getType().getShape(),
                                window.getType().getElementType()));
  linalg::CopyOp::create(b, Value(window), tile);
  return {tile, isKMajor};
}

Value ChainWriter::multiply(OperandTile first, OperandTile second, Value sums) {
  sums = MmaOp::create(b, first.tile, second.tile, sums, !first.isKMajor,
                       second.isKMajor, /*part=*/nullptr,
                       /*scales=*/ValueRange(), /*depth=*/Value());
  return MmaWaitOp::create(b, sums, /*pending=*/0);
}

Value ChainWriter::multiplyWeights(Value weights, Value sums) {
  OperandTile second = load(values, chain.n, chain.k);
  auto type = MemRefType::get(
      {tiling.tile.m, tiling.tile.k}, getElementTypeOrSelf(weights),
      MemRefLayoutAttrInterface(), RegistersAttr::get(b.getContext()));
  return multiply({FragmentsOp::create(b, type, weights), /*isKMajor=*/true},
                  second, sums);
}

void ChainWriter::storeStatistics(Value maxima, Value sums) {
  FragmentLayout layout = kM16N8Layout;
  Int thread = b(TeamThreadOp::create(b)), lane = thread % kWarpThreads;
  Int top = thread / kWarpThreads * layout.warpRows;
  top = top + layout.getFirstRow(lane);
  b.when(layout.getFirstColumn(lane) + frame.loops[chain.n].offset == 0, [&] {
    for (auto [rows, buffer] :
         {std::pair(maxima, &maximaOfParts), std::pair(sums, &sumsOfParts)}) {
      WindowOp window = frame.buildWindow(b, *buffer, {chain.m});
      for (int64_t row = 0; row < layout.countLaneRows(); ++row)
        WindowElement(b, window, {top + layout.getRowOffset(row)})
            .store(vector::ExtractOp::create(b, rows, row));
    }
  });
}

void ChainWriter::buildEpilogue(Value sums) {
  Value view = AccumulatorViewOp::create(
      b,
      MemRefType::get({tiling.tile.m, tiling.tile.n}, b.getF32Type(),
                      MemRefLayoutAttrInterface(),
                      RegistersAttr::get(b.getContext())),
      sums, /*column=*/0);
  linalg::GenericOp op = EpilogueBuilder::start(b, view);
  EpilogueBuilder epilogue(op, frame, chain.m, chain.n);
  Value sum = op.getBody()->getArgument(0);
  epilogue.addResult(
      result,
      isSplit() ? sum : epilogue.addInitial(sum, epilogue.read(initial)));
}

void ChainWriter::walkMiddle() {
  frame.loops[chain.depth].offset = b.index(0);
  Middle middle(b, chain, frame, extras);
  auto [first, end] = middle.findTiles();
  if (isSplit()) {
    Int share = (b(end) - first).ceilDiv(tiling.parts);
    first = (share * frame.loops[part].offset + first).min(end);
    end = (share + first).min(end);
  }
  OperandTile held = load(left, chain.m, chain.depth);

  // The loop carries the sums, and the maxima and the sums of a softmax.
  SmallVector<Value> state{
      AccumulatorZeroOp::create(b, getAccumulator(chain.n))};
  if (chain.hasSoftmax)
    for (float number : {-INFINITY, 0.0F})
      state.push_back(
          arith::ConstantOp::create(b, b.getF32VectorAttr({number, number})));
  Int step = b.index(tiling.tile.k), from = step * first, to = step * end;
  auto loop = scf::ForOp::create(b, from, to, step, state);
  b.setInsertionPointToEnd(loop.getBody());
  state.assign(loop.getRegionIterArgs().begin(),
               loop.getRegionIterArgs().end());
  frame.loops[chain.k].offset = loop.getInductionVar();
  middle.prefetchExtras();
  OperandTile streamed = load(right, chain.k, chain.depth);
  auto [weights, scale, rounding] = middle.buildScores(multiply(
      held, streamed, AccumulatorZeroOp::create(b, getAccumulator(chain.k))));
  if (chain.hasSoftmax) {
    auto softmax =
        SoftmaxOp::create(b, weights, scale, state[1], state[2], rounding);
    state = {AccumulatorScaleOp::create(b, state[0], softmax.getFactors()),
             softmax.getNextMaxima(), softmax.getNextSums()};
    weights = b.resize(softmax.getWeights(), values.getType().getElementType());
  }
  state[0] = multiplyWeights(weights, state[0]);
  scf::YieldOp::create(b, state);

  b.setInsertionPointAfter(loop);
  Value sums = loop.getResult(0);
  if (isSplit())
    storeStatistics(loop.getResult(1), loop.getResult(2));
  else if (chain.hasSoftmax)
    sums = AccumulatorScaleOp::create(
        b, sums, buildNormalizer(b, loop.getResult(2), allowsZero));
  buildEpilogue(sums);
}

/// Gives one work item a tile of rows and its mirror image. Under a causal mask
/// all items then have equal work, which a fixed assignment to blocks needs.
void ChainWriter::walkMirroredRows(Value rowTiles) {
  Value &offset = frame.loops[chain.m].offset;
  Int own = b(offset), mirrored = (b(rowTiles) - 1) * tiling.tile.m - own;
  Value zero = b.index(0), one = b.index(1);
  b.loop(zero, (own == mirrored).select(one, b.index(2)), one, [&](Int turn) {
    offset = (turn == 0).select(mirrored, own);
    walkMiddle();
  });
}

void ChainWriter::holdMiddle() {
  Value zero = frame.loops[chain.k].offset = b.index(0);
  Value step = b.index(tiling.depth);
  auto loop = scf::ForOp::create(
      b, zero, frame.loops[chain.depth].size, step,
      Value(AccumulatorZeroOp::create(b, getAccumulator(chain.k))));
  b.setInsertionPointToEnd(loop.getBody());
  frame.loops[chain.depth].offset = loop.getInductionVar();
  OperandTile first = load(left, chain.m, chain.depth);
  OperandTile second = load(right, chain.k, chain.depth);
  scf::YieldOp::create(b, multiply(first, second, loop.getRegionIterArg(0)));

  b.setInsertionPointAfter(loop);
  Value weights =
      Middle(b, chain, frame, extras).buildScores(loop.getResult(0)).scores;
  b.loop(zero, frame.loops[chain.n].size, b.index(tiling.tile.n),
         [&](Int column) {
           frame.loops[chain.n].offset = column;
           buildEpilogue(multiplyWeights(
               weights, AccumulatorZeroOp::create(b, getAccumulator(chain.n))));
         });
}

Value ChainWriter::buildResult() {
  Value tensor = wrapInTensor(b, result.value);
  if (!isSplit())
    return tensor;
  SoftmaxParts parts{tensor, wrapInTensor(b, maximaOfParts.value),
                     wrapInTensor(b, sumsOfParts.value),
                     static_cast<unsigned>(llvm::find(initial.loops, chain.n) -
                                           initial.loops.begin())};
  return b.createOrFold<tensor::CastOp>(
      initial.getType(),
      combineParts(b, parts, allowsZero, initial.getType().getElementType()));
}

/// Replaces each query of a size of the result of `op` by one of its operands.
static void forwardSizes(RewriterBase &rewriter, Operation *op) {
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto size = dyn_cast<tensor::DimOp>(user);
    if (!size)
      continue;
    KernelBuilder b(size);
    int64_t dimension = *size.getConstantIndex();
    Int own = b.index(1);
    if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op))
      own = b(getValueOrCreateConstantIndexOp(
          b, b.getLoc(), expand.getMixedOutputShape()[dimension]));
    else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
      for (int64_t i :
           ReassociationIndices(collapse.getReassociationIndices()[dimension]))
        own = own * b.dim(collapse.getSrc(), i);
    else if (auto styled = dyn_cast<DestinationStyleOpInterface>(op))
      own = b.dim(
          styled.getTiedOpOperand(cast<OpResult>(size.getSource()))->get(),
          dimension);
    else
      own = b.dim(op->getOperand(0), dimension);
    rewriter.replaceOp(size, Value(own));
  }
}

KernelOp ChainWriter::run(RewriterBase &rewriter) {
  bind();
  bool walksMiddle = holdsDepth(chain, tiling);
  Int rowTiles = b(frame.loops[chain.m].size).ceilDiv(tiling.tile.m);
  bool mirrorsRows =
      chain.skipsTiles() && !isSplit() && !isOneInteger(Value(rowTiles));
  SmallVector<int> loops = chain.batch;
  if (isSplit())
    loops.push_back(part);
  loops.append({chain.m, chain.n});
  SmallVector<OpFoldResult> from(loops.size(), b.getIndexAttr(0)), to, by;
  for (int loop : loops) {
    to.push_back(getAsOpFoldResult(frame.loops[loop].size));
    by.push_back(b.getIndexAttr(frame.loops[loop].extent));
  }
  if (mirrorsRows)
    to.end()[-2] = getAsOpFoldResult(rowTiles.ceilDiv(2) * tiling.tile.m);
  if (!walksMiddle)
    to.back() = by.back();

  auto kernel =
      KernelOp::create(b, /*clusters=*/Value(), tiling.atom.getThreads());
  inheritNotes(kernel, chain.second);
  addNote(kernel, "fused",
          chain.hasSoftmax ? "a softmax, and the contraction before it"
                           : "the contraction that gives its operand");
  if (chain.skipsTiles())
    addNote(kernel, "mask", "the tiles that it hides are skipped");
  if (isSplit())
    addNote(kernel, "parts", Twine(tiling.parts) + " blocks share each row");
  b.createBlock(&kernel.getRegion());
  auto tiles =
      scf::ForallOp::create(b, from, to, by, ValueRange(), std::nullopt);
  for (auto [loop, offset] : llvm::zip(loops, tiles.getInductionVars()))
    frame.loops[loop].offset = offset;
  b.setInsertionPointToStart(tiles.getBody());
  if (mirrorsRows)
    walkMirroredRows(rowTiles);
  else if (walksMiddle)
    walkMiddle();
  else
    holdMiddle();
  eraseDeadOps(rewriter, kernel);

  b.setInsertionPointAfter(kernel);
  SmallVector<Cuts> cuts;
  for (ArrayRef<int> digits : chain.result.place) {
    Cuts &own = cuts.emplace_back();
    for (int64_t stride = 1; digits.size() > 1; digits = digits.drop_back())
      own.insert(stride *= chain.sizes[digits.back()]);
  }
  replaceBySplit(rewriter, chain.second->getResult(0), buildResult(), cuts);
  return kernel;
}

static LogicalResult checkTiling(const Chain &chain, ChainTiling tiling) {
  auto error = [&] { return emitError(chain.second->getLoc()); };
  auto [m, n, k] = tiling.tile;
  MmaAtom atom = tiling.atom;
  Type first = getElementTypeOrSelf(chain.a.value),
       second = getElementTypeOrSelf(chain.c.value);
  if (failed(checkTileSizes(chain.second->getLoc(), tiling.tile, 1)) ||
      failed(checkTileSizes(chain.second->getLoc(), {m, k, tiling.depth}, 1)) ||
      failed(requireFeature(chain.second, atom.getRequiredFeature(first))) ||
      failed(atom.checkTile(m, k, tiling.depth, first, false, error)) ||
      failed(atom.checkTile(m, n, k, second, false, error)))
    return failure();
  if (atom.usesTensorMemory() ||
      m != atom.getThreads() / kWarpThreads * atom.getLayout().warpRows)
    return error() << "a chain needs an atom that keeps its sums in registers, "
                      "with 16 of the tile's rows for each warp";
  if (!holdsDepth(chain, tiling) &&
      (chain.hasSoftmax || ShapedType::isDynamic(chain.sizes[chain.k]) ||
       chain.sizes[chain.k] > k))
    return error() << "the depth of " << tiling.depth
                   << " must cover the first contraction's sum"
                   << (chain.hasSoftmax ? "" : ", or the tile's K the middle");
  if (tiling.parts < 1 || tiling.parts > kMaxParts ||
      (tiling.parts > 1 && !chain.canSplit()))
    return error()
           << "a chain has 1 to " << kMaxParts
           << " parts, and more than 1 only with a softmax and a result "
              "that starts at zero";

  const Chip &chip = getChip(chain.second);
  int64_t bytes = 2 * ((m + k) * tiling.depth + k * n);
  if (bytes > chip.sharedBytes)
    return error() << "the operand tiles need " << bytes
                   << " bytes of shared memory, but " << chip.name << " has "
                   << chip.sharedBytes;
  return checkAccumulatorFits(
      AccumulatorType::get(first.getContext(), m, n + k,
                           Float32Type::get(first.getContext()), atom,
                           /*promoted=*/false),
      chip.getMaxRegisters(atom.getThreads()), error);
}

FailureOr<KernelOp> gemm::chainToKernel(RewriterBase &rewriter,
                                        Operation *second, ChainTiling tiling) {
  std::string obstacle = "its operand comes from no other contraction that it "
                         "could share a kernel with";
  std::string known;
  std::optional<Chain> chain =
      needsKernel(second) ? Chain::match(second, &known) : std::nullopt;
  if (!chain)
    return emitError(second->getLoc())
           << "the op ends no chain: " << (known.empty() ? obstacle : known);
  if (failed(checkTiling(*chain, tiling)))
    return failure();
  KernelOp kernel = ChainWriter(*chain, tiling).run(rewriter);

  // The body may use values of the host code, so it goes first.
  SmallVector<Operation *> replaced{chain->first};
  replaced.append(chain->middle);
  chain.reset();
  rewriter.eraseOp(second);
  for (Operation *op : llvm::reverse(replaced)) {
    forwardSizes(rewriter, op);
    rewriter.eraseOp(op);
  }
  eraseUnusedTensors(rewriter, kernel->getBlock());
  return kernel;
}
