//===- TileToKernel.cpp - From a contraction to a kernel ------------------===//

#include "Transforms/Fusion/EpilogueBuilder.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Placement.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kMaxTileSide = 4096, kShortestDecode = 32;

namespace {
/// Builds the kernel of one contraction, or of the two contractions of a gate.
/// The kernel goes just before the first contraction.
class KernelWriter {
public:
  KernelWriter(SmallVector<Contraction, 2> contractions, TileSizes tile)
      : all(std::move(contractions)), c(all.front()), b(c.op),
        fill(findFill(c.op, c.out.value)), tile(tile) {
    frame.loops.resize(c.sizes.size());
    frame.loops[c.m].extent = tile.m;
    frame.loops[c.n].extent = tile.n / static_cast<int64_t>(all.size());
    frame.loops[c.k].extent = tile.k;
  }

  /// Replaces the contractions. A tensor is never overwritten: its kernel
  /// writes a new buffer.
  KernelOp run(RewriterBase &rewriter);

private:
  void bind(Source &operand);
  Value bindGroups();
  void enterGroup(Value number);
  void buildScales(const Source &operand, int side, size_t part);
  Indexed bindOperands(Contraction &each);
  Value buildSums();
  Value buildDecode();
  void buildStep(Value sums);
  void buildEpilogue(Value sums);

  SmallVector<Contraction, 2> all;
  /// The first contraction. All contractions have the same loops and the same
  /// A.
  Contraction &c;
  KernelBuilder b;
  linalg::FillOp fill;
  TileSizes tile;
  Frame frame;
  SmallVector<Indexed, 2> results;
  GroupOp group;
};
} // namespace

void KernelWriter::bind(Source &operand) {
  if (operand.virtualSource) {
    operand.value = getVirtualBuffer(b, operand.value);
    operand.value.getDefiningOp<VirtualSource>().buildPreconditions(b);
  }
  operand.value = frame.bind(b, operand).value;
  if (operand.scales)
    frame.bind(b, *operand.scales);
}

/// Bufferizes the groups' offsets and expert ids, checks their sizes, and
/// returns the number of groups that the kernel loops over.
Value KernelWriter::bindGroups() {
  Groups &groups = *c.groups;
  groups.offsets = getBuffer(b, groups.offsets);
  Int count = b.dim(groups.offsets, 0);
  if (groups.alongK) {
    frame.setSize(b, groups.groupLoop, count);
    return count;
  }
  b.require((b.index(0) < count) &
                (b.index(0) < frame.loops[groups.groupLoop].size),
            "there must be at least one group and one expert");
  if (groups.experts) {
    groups.experts = getBuffer(b, groups.experts);
    b.require(b.dim(groups.experts, 0) == count,
              "there must be as many expert ids as offsets");
  }
  // The rows past the last offset form one extra group, which has no expert.
  return count + 1;
}

void KernelWriter::enterGroup(Value number) {
  Frame::Loop &rows = frame.loops[c.groups->rows],
              &own = frame.loops[c.groups->groupLoop];
  group =
      GroupOp::create(b, c.groups->offsets, number, rows.size,
                      c.groups->alongK ? nullptr : own.size, c.groups->experts);
  rows.end = group.getEnd();
  if (c.groups->alongK)
    return;
  rows.offset = b(group.getStart()) + rows.offset;
  own.offset = group.getExpert();
}

void KernelWriter::buildScales(const Source &operand, int side, size_t part) {
  if (!operand.scales)
    return;
  KernelBuilder host(b.getKernel());
  Indexed view = Frame::arrange(host, *operand.scales, side);
  SmallVector<Value> offsets;
  for (int loop : view.loops)
    offsets.push_back(b(frame.loops[loop].offset) /
                      (loop == side ? 1 : operand.scales->getBlock(loop)));
  StepScaleOp::create(b, view.value, offsets, operand.scales->getBlock(side),
                      operand.scales->getBlock(c.k), /*columns=*/side == c.n,
                      part, side == c.n ? all.size() : 1);
}

/// Bufferizes B and the result of `each`, and returns the result's buffer.
Indexed KernelWriter::bindOperands(Contraction &each) {
  if (!each.decoding) {
    bind(each.b);
  } else {
    frame.bind(b, each.decoding->codes);
    for (BlockScales &side : each.decoding->sides)
      frame.bind(b, side);
  }
  if (isa<MemRefType>(each.out.getType()))
    return frame.bind(b, each.out);
  // Take the sizes from the destination behind the initial value, so that a
  // fused fill or broadcast is left without users.
  Value shape = each.out.value;
  while (auto producer = shape.getDefiningOp<DestinationStyleOpInterface>())
    shape = producer.getTiedOpOperand(cast<OpResult>(shape))->get();
  for (auto [dimension, loop] : llvm::enumerate(each.out.loops))
    frame.setSize(b, loop, b.createOrFold<tensor::DimOp>(shape, dimension));
  return frame.allocate(b, each.out);
}

Value KernelWriter::buildDecode() {
  auto buildWindow = [&](const BlockScales &blocked, ArrayRef<int> sides) {
    Frame coarse = frame;
    Frame::Loop &k = coarse.loops[c.k];
    int64_t block = blocked.uses(c.k) ? blocked.getBlock(c.k) : kMaxDimension;
    k.offset = blocked.uses(c.k) ? b(k.offset) / block : b.index(0);
    k.extent = llvm::divideCeilSigned(k.extent, block);
    return coarse.buildWindow(b, blocked, sides);
  };
  auto buildWindows = [&](const Decoding &decoding) {
    SmallVector<Value> windows{buildWindow(decoding.codes, {c.n, c.k})};
    for (const BlockScales &side : decoding.sides)
      windows.push_back(buildWindow(side, {c.k, c.n}));
    return windows;
  };
  SmallVector<Value> windows = buildWindows(*c.decoding);
  if (all.size() == 2)
    for (auto [i, second] : llvm::enumerate(buildWindows(*all[1].decoding)))
      windows[i] = buildJoin(b, windows[i], second, /*dimension=*/i > 0);
  auto type = MemRefType::get({tile.n, tile.k}, c.b.getType().getElementType(),
                              MemRefLayoutAttrInterface(),
                              RegistersAttr::get(b.getContext()));
  auto decode = DecodeOp::create(b, type, windows, c.decoding->isInterleaved);

  Block &body = *c.decoding->op.getBody();
  SmallVector<Value> arguments(body.getArguments().drop_back());
  std::rotate(arguments.begin(), &arguments[c.decoding->position],
              &arguments[c.decoding->position] + 1);
  OpBuilder::InsertionGuard guard(b);
  Block *own = b.createBlock(&decode.getRegion());
  IRMapping scalars;
  for (Value argument : arguments)
    scalars.map(argument,
                own->addArgument(argument.getType(), argument.getLoc()));
  for (Operation &step : body.without_terminator())
    b.clone(step, scalars);
  YieldOp::create(b,
                  scalars.lookupOrDefault(body.getTerminator()->getOperand(0)));
  addNote(b.getKernel(), "fused",
          "the dequantisation of " + Twine(decode.getBits()) + "-bit weights");
  return decode;
}

void KernelWriter::buildStep(Value sums) {
  auto inOrder = [](auto row, auto column, bool transposed) {
    return transposed ? std::array{column, row} : std::array{row, column};
  };
  // A tile may overhang into the next group. Along m the extra results are
  // dropped, but along k the extra rows would be summed, so they must be
  // masked.
  bool masked = c.groups && c.groups->alongK;
  auto buildRight = [&](const Contraction &each) {
    return frame.buildWindow(b, each.b, inOrder(c.k, c.n, c.transposeB),
                             masked);
  };
  Value left =
      frame.buildWindow(b, c.a, inOrder(c.m, c.k, c.transposeA), masked);
  Value right = c.decoding ? buildDecode() : buildRight(c);
  if (all.size() == 2 && !c.decoding)
    right = buildJoin(b, right, buildRight(all.back()), !c.transposeB);
  if (c.factor) {
    IRMapping position;
    for (linalg::IndexOp index : c.op.getBlock()->getOps<linalg::IndexOp>())
      position.map(index.getResult(), frame.loops[index.getDim()].offset);
    StepFactorOp::create(b, b.recompute(c.factor, c.op, position));
  }
  buildScales(c.a, c.m, 0);
  for (auto [part, each] : llvm::enumerate(all))
    buildScales(each.b, c.n, part);
  auto matmul = linalg::MatmulOp::create(b, ValueRange{left, right}, sums);
  setTransposition(matmul, c.transposeA, c.transposeB);
  if (Attribute block = c.op->getAttr(kDiagonalAttrName))
    matmul->setAttr(kDiagonalAttrName, block);
  if (c.a.isUnsigned || c.b.isUnsigned)
    matmul->setAttr(kUnsignedAttrName,
                    b.getDenseBoolArrayAttr({c.a.isUnsigned, c.b.isUnsigned}));
}

Value KernelWriter::buildSums() {
  Type type = c.out.getType().getElementType();
  if (isa<FloatType>(type))
    type = b.getF32Type();
  Value sums = memref::AllocaOp::create(
      b, MemRefType::get({tile.m, tile.n}, type, MemRefLayoutAttrInterface(),
                         RegistersAttr::get(b.getContext())));
  Value zero = arith::ConstantOp::create(b, b.getZeroAttr(type));
  linalg::FillOp::create(b, zero, sums);

  // All reduction loops are flattened into one K loop. k is innermost, and is
  // padded to whole tiles so that no step spans two outer indices.
  Frame::Loop &k = frame.loops[c.k];
  Int row =
      c.outerK.empty() ? b(k.size) : b(k.size).ceilDiv(k.extent) * k.extent;
  SmallVector<Value> counts;
  Int end = row;
  for (int loop : c.outerK) {
    counts.push_back(frame.loops[loop].size);
    end = end * counts.back();
  }
  counts.push_back(row);
  Value first = b.index(0), start = first;
  if (group && c.groups->alongK) {
    start = group.getStart();
    end = b(group.getEnd()) - start;
  } else if (group) {
    end = b(group.getLive()).select(end, first);
  }
  b.loop(first, end, b.index(k.extent), [&](Int step) {
    SmallVector<Value> offsets = b.delinearize(step, counts);
    for (auto [loop, offset] : llvm::zip(c.outerK, offsets))
      frame.loops[loop].offset = offset;
    k.offset = b(offsets.back()) + start;
    buildStep(sums);
  });
  return sums;
}

void KernelWriter::buildEpilogue(Value sums) {
  SmallVector<Value> parts(all.size(), sums);
  int64_t width = frame.loops[c.n].extent;
  if (all.size() > 1)
    for (auto [i, part] : llvm::enumerate(parts))
      part = memref::SubViewOp::create(
          b, sums, ArrayRef<int64_t>{0, static_cast<int64_t>(i) * width},
          ArrayRef<int64_t>{tile.m, width}, ArrayRef<int64_t>{1, 1});
  linalg::GenericOp op = EpilogueBuilder::start(b, parts);
  EpilogueBuilder epilogue(op, frame, c.m, c.n);
  for (auto [i, each] : llvm::enumerate(all)) {
    Value initial = fill ? epilogue.compute(fill, each.out.loops)[0]
                         : epilogue.read(each.out);
    epilogue.addResult(
        results[i], epilogue.addInitial(op.getBody()->getArgument(i), initial));
  }
}

KernelOp KernelWriter::run(RewriterBase &rewriter) {
  for (auto [loop, size] : llvm::zip(frame.loops, c.sizes))
    if (ShapedType::isStatic(size))
      loop.size = b.index(size);
  bind(c.a);
  for (Contraction &each : all) {
    moveAhead(each.b.value, c.op);
    moveAhead(each.out.value, c.op);
    if (each.b.scales)
      moveAhead(each.b.scales->value, c.op);
    results.push_back(bindOperands(each));
  }
  SmallVector<int> loops = c.batch;
  loops.append({c.m, c.n});
  SmallVector<OpFoldResult> from(loops.size(), b.getIndexAttr(0)), to, by;
  for (int loop : loops) {
    to.push_back(getAsOpFoldResult(frame.loops[loop].size));
    by.push_back(b.getIndexAttr(frame.loops[loop].extent));
  }

  if (Value count = c.groups ? bindGroups() : nullptr;
      count && !c.groups->alongK) {
    loops.insert(loops.begin(), c.groups->groupLoop);
    from.push_back(from.back());
    to.insert(to.begin(), getAsOpFoldResult(count));
    by.insert(by.begin(), b.getIndexAttr(1));
  }
  auto kernel = KernelOp::create(b, /*clusters=*/Value(), kWarpgroupThreads);
  inheritNotes(kernel, c.op);
  b.createBlock(&kernel.getRegion());
  auto tiles =
      scf::ForallOp::create(b, from, to, by, ValueRange(), std::nullopt);
  for (auto [loop, offset] : llvm::zip(loops, tiles.getInductionVars()))
    frame.loops[loop].offset = offset;
  b.setInsertionPointToStart(tiles.getBody());
  if (c.groups)
    enterGroup(tiles.getInductionVar(0));
  buildEpilogue(buildSums());

  b.setInsertionPointAfter(kernel);
  for (auto [each, result] : llvm::zip(all, results))
    for (Value tensor : each.op->getResults())
      rewriter.replaceAllUsesWith(tensor, wrapInTensor(b, result.value));
  if (all.size() > 1)
    addNote(kernel, "fused", "a second contraction with the same A");
  for (Contraction &each : all)
    eraseWithProducers(rewriter, each.op);
  if (fill)
    rewriter.eraseOp(fill);
  return kernel;
}

LogicalResult gemm::checkTileSizes(Location loc, TileSizes tile,
                                   int64_t contractions) {
  for (int64_t side : {tile.m, tile.n, tile.k})
    if (side < 8 || side > kMaxTileSide || side % 8 != 0)
      return emitError(loc)
             << "each side of a tile must be a multiple of 8 from 8 to "
             << kMaxTileSide << ", not " << side;
  if (tile.n % (8 * contractions) != 0)
    return emitError(loc)
           << "a gate needs a tile whose N is a multiple of 16, not " << tile.n;
  return success();
}

FailureOr<KernelOp> gemm::tileToKernel(RewriterBase &rewriter,
                                       ArrayRef<Operation *> group,
                                       TileSizes tile) {
  Operation *op = group.front();
  if (op->getParentOfType<KernelOp>() || getUserKernel(op))
    return emitError(op->getLoc()) << "the op is already inside a kernel";
  FailureOr<Contraction> c = Contraction::match(op);
  if (failed(c))
    return failure();
  if (!canShareMma(c->a.getType().getElementType(),
                   c->b.getType().getElementType())) {
    InFlightDiagnostic error = emitError(op->getLoc());
    error << "the operands must have one type, not "
          << c->a.getType().getElementType() << " and "
          << c->b.getType().getElementType();
    error.attachNote() << "split_operands takes floats of any two types";
    return error;
  }
  if (failed(checkTileSizes(op->getLoc(), tile,
                            static_cast<int64_t>(group.size()))))
    return failure();
  if (isVirtual(c->b.value) && isa<MemRefType>(c->b.getType()) &&
      !c->b.virtualSource)
    return emitError(op->getLoc()) << "a view of patches or of gathered rows "
                                      "must have k as its last dimension";
  if (c->decoding && (tile.k < kShortestDecode || !llvm::isPowerOf2_64(tile.k)))
    return emitError(op->getLoc())
           << "dequantised weights need a tile whose K is a power of two from "
           << kShortestDecode << ", not " << tile.k;
  SmallVector<Contraction, 2> all{*c};
  if (group.size() > 1)
    all.push_back(*Contraction::match(group.back()));
  return KernelWriter(std::move(all), tile).run(rewriter);
}
