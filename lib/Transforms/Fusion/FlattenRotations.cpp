//===- FlattenRotations.cpp - RoPE moves up to its contraction ------------===//
//
//   rotate(view(x * W))   =>   view(rotate'(x * W))
//
// The new op has the shape of the contraction's result, so a tile may span
// several heads, and the views cost nothing because later kernels read through
// them.
//
//===----------------------------------------------------------------------===//

#include "EpilogueBuilder.h"
#include "RotationWriter.h"
#include "Transforms/Utils.h"
#include "gemm/Analysis/Operands.h"

#include <numeric>

using namespace mlir;
using namespace mlir::gemm;

namespace {
/// A view of a contraction's result. The column of its element is `offset` plus
/// its indices times `strides`.
struct View {
  Value value;
  SmallVector<int64_t> strides;
  int64_t offset = 0;
  SmallVector<Operation *> path = {};
  /// Whether only expansions and plain ops lead here, and the expansion before
  /// the first such op. The op must be flattened, and is not in `path`.
  bool isOnlyExpanded = true;
  tensor::ExpandShapeOp obstacle = {};
};

/// Finds the rotations among the views of a contraction's result.
class RotationFinder {
public:
  explicit RotationFinder(const Contraction &c);
  /// Flattens them, or takes a first step towards that. Returns whether it has.
  bool rewrite(RewriterBase &rewriter);

private:
  void search(const View &view);
  std::optional<Pairing> choosePairing() const;
  bool suitsGate() const;
  bool isSlower(Pairing pairing) const;

  const Contraction &c;
  /// The result after the elementwise ops that keep its shape.
  Value flat;
  SmallVector<RotatedView, 0> found;
  tensor::ExpandShapeOp obstacle = {};
  /// The last dimension of each view starts at a multiple of this many columns.
  int64_t alignment;
};
} // namespace

/// The one user of `value`, if it keeps each element in its place, and its
/// other inputs are no more than vectors, such as a bias.
static Operation *findPlainUser(Value value) {
  auto op = value.hasOneUse() ? dyn_cast<linalg::LinalgOp>(*value.user_begin())
                              : nullptr;
  if (!EpilogueBuilder::isElementwise(op) || op->getNumResults() != 1 ||
      op->getBlock() != value.getParentBlock() || op.hasIndexSemantics() ||
      !op.getIndexingMapsArray().back().isIdentity())
    return nullptr;
  for (OpOperand *input : op.getDpsInputOperands()) {
    Value source = input->get();
    if (source != value &&
        onlyMovesElements(source.getDefiningOp(), /*throughCasts=*/true))
      source = source.getDefiningOp()->getOperand(0);
    auto type = dyn_cast<ShapedType>(source.getType());
    if (type && source != value &&
        llvm::count(type.getShape(), 1) + 1 < type.getRank())
      return nullptr;
  }
  OpOperand &use = *value.use_begin();
  return op.isDpsInput(&use) &&
                 op.getShape(&use) == op.getShape(op.getDpsInitOperand(0)) &&
                 llvm::all_of(
                     llvm::enumerate(
                         op.getMatchingIndexingMap(&use).getResults()),
                     [](auto index) {
                       auto loop = dyn_cast<AffineDimExpr>(index.value());
                       return !loop || loop.getPosition() == index.index();
                     })
             ? op
             : nullptr;
}

/// The view that `op` makes of `view`, if it is one that `writeRotations` can
/// follow.
static std::optional<View> follow(View view, Operation *op) {
  if (op->getBlock() != view.value.getParentBlock() ||
      op->getOperand(0) != view.value)
    return std::nullopt;
  if (auto reshape = dyn_cast<tensor::ExpandShapeOp>(op)) {
    SmallVector<int64_t> strides(reshape.getType().getRank());
    for (auto [stride, group] :
         llvm::zip(view.strides, reshape.getReassociationIndices()))
      for (int64_t i : llvm::reverse(group)) {
        if (stride && reshape.getType().isDynamicDim(i))
          return std::nullopt;
        strides[i] = stride;
        stride *= reshape.getType().getDimSize(i);
      }
    view.strides = strides;
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    if (!slice.hasUnitStride() || slice.getDroppedDims().any())
      return std::nullopt;
    for (auto [i, stride, offset, size] : llvm::enumerate(
             view.strides, slice.getStaticOffsets(), slice.getStaticSizes())) {
      if (!keepsDimension(slice, static_cast<int64_t>(i)) &&
          (!stride || offset < 0 || size < 0))
        return std::nullopt;
      view.offset += offset * stride;
    }
  } else if (onlyMovesElements(op, /*throughCasts=*/false)) {
    SmallVector<AffineMap> maps =
        cast<linalg::LinalgOp>(op).getIndexingMapsArray();
    if (op->getNumResults() != 1 || !maps[0].isPermutation() ||
        !maps[1].isPermutation())
      return std::nullopt;
    view.strides = applyPermutationMap<int64_t>(
        maps[1].compose(inversePermutation(maps[0])), view.strides);
  } else {
    return std::nullopt;
  }
  view.value = op->getResult(0);
  view.path.push_back(op);
  view.isOnlyExpanded &= isa<tensor::ExpandShapeOp>(op);
  return view;
}

/// Whether the users of `value` are slices that share no element.
static bool hasDisjointUsers(Value value) {
  SmallVector<tensor::ExtractSliceOp> slices;
  for (Operation *user : value.getUsers()) {
    auto slice = dyn_cast<tensor::ExtractSliceOp>(user);
    auto overlaps = [&](tensor::ExtractSliceOp other) {
      return llvm::none_of(
          llvm::zip(slice.getStaticOffsets(), slice.getStaticSizes(),
                    other.getStaticOffsets(), other.getStaticSizes()),
          [](auto ranges) {
            auto [x, xSize, y, ySize] = ranges;
            return std::min({x, xSize, y, ySize}) >= 0 &&
                   (x + xSize <= y || y + ySize <= x);
          });
    };
    if (!slice || !slice.hasUnitStride() ||
        slice->getBlock() != value.getParentBlock() ||
        llvm::any_of(slices, overlaps))
      return false;
    slices.push_back(slice);
  }
  return true;
}

/// Whether a concatenation copies `tensor`. Its kernel can rotate for nothing.
static bool isConcatenated(Value tensor) {
  return llvm::any_of(tensor.getUsers(), [](Operation *user) {
    return isa<tensor::ConcatOp>(user) ||
           (onlyMovesElements(user, /*throughCasts=*/true) &&
            llvm::any_of(user->getResults(), isConcatenated));
  });
}

void RotationFinder::search(const View &view) {
  if (std::optional<Rotation> rotation = view.strides.back() == 1
                                             ? Rotation::match(view.value)
                                             : std::nullopt) {
    if (isConcatenated(rotation->result))
      return;
    alignment = std::gcd(alignment, view.offset);
    for (int64_t stride : ArrayRef(view.strides).drop_back())
      alignment = std::gcd(alignment, stride);
    found.push_back({view.path, *rotation});
    obstacle = obstacle ? obstacle : view.obstacle;
    return;
  }
  if (Operation *plain = findPlainUser(view.value);
      plain && view.isOnlyExpanded) {
    View next = view;
    next.value = plain->getResult(0);
    if (!next.obstacle)
      next.obstacle = cast<tensor::ExpandShapeOp>(view.path.back());
    return search(next);
  }
  if (view.value.hasOneUse() || hasDisjointUsers(view.value))
    for (Operation *user : view.value.getUsers())
      if (std::optional<View> next = follow(view, user))
        search(*next);
}

RotationFinder::RotationFinder(const Contraction &c)
    : c(c), flat(c.op->getResult(0)), alignment(c.sizes[c.n]) {
  while (Operation *op = findPlainUser(flat))
    flat = op->getResult(0);
  View whole{flat, SmallVector<int64_t>(c.out.loops.size())};
  whole.strides.back() = 1;
  search(whole);
}

/// A pairing that all the rotations agree with, and that some tile can hold.
std::optional<Pairing> RotationFinder::choosePairing() const {
  int64_t distance = found.front().rotation.distance;
  Pairing pairing{distance,
                  alignment % (2 * distance) == 0 ? 2 * distance : alignment};
  for (const RotatedView &view : found) {
    auto type = cast<ShapedType>(view.rotation.input.getType());
    if (view.rotation.distance != distance ||
        (pairing.period != 2 * distance && type.getShape().back() > alignment))
      return std::nullopt;
  }
  // Every kind of kernel has tiles of 64 columns. Plain ones also have 128, and
  // with wgmma any multiple of 32. Quantised weights need swapped operands.
  bool isPlain = getElementBytes(c.a.getType()) == 2 && !c.decoding;
  int64_t columns = !isPlain ? 64
                    : getChip(c.op).has(Feature::Wgmma) && c.transposeB
                        ? std::lcm<int64_t>(pairing.period, 32)
                        : 128;
  if (columns > 256 || !pairing.fitsTile(columns, c.decoding.has_value(),
                                         /*isExchanged=*/false))
    return std::nullopt;
  return pairing;
}

/// Whether `splitResults` makes a gate of the halves of each head. A gate reads
/// its tables through the ring, which is faster.
bool RotationFinder::suitsGate() const {
  return !c.decoding && llvm::all_of(found, [&](const RotatedView &view) {
    ArrayRef<int64_t> shape =
        cast<ShapedType>(view.rotation.input.getType()).getShape();
    return shape.back() == 2 * view.rotation.distance && shape.back() % 32 == 0;
  });
}

/// Adds the tables that `term` reads to `tables`.
static void addTables(const Term &term, SetVector<Value> &tables) {
  if (term.kind == Term::Outside && !term.at.empty())
    tables.insert(term.value);
  for (const Term &operand : term.operands)
    addTables(operand, tables);
}

/// Whether a memory-bound kernel would cost less than the fusion. With few
/// rows, the wide tiles of an odd period leave SMs idle. With many, a warp's
/// lookups touch eight lines at a time, which tables as wide as a head of 128
/// make too slow.
bool RotationFinder::isSlower(Pairing pairing) const {
  constexpr int64_t kOneTileRows = 64, kWideTables = 256;
  ShapedType result = c.out.getType();
  if (result.hasStaticShape() &&
      result.getNumElements() <= kOneTileRows * c.sizes[c.n])
    return !pairing.flipsBit();
  return llvm::any_of(found, [](const RotatedView &view) {
    SetVector<Value> tables;
    addTables(view.rotation.term, tables);
    int64_t entries = 0;
    for (Value table : tables)
      entries += std::min<uint64_t>(
          cast<ShapedType>(table.getType()).getShape().back(),
          view.rotation.rotated);
    return entries >= kWideTables &&
           view.rotation.rotated ==
               cast<ShapedType>(view.rotation.input.getType())
                   .getShape()
                   .back();
  });
}

bool RotationFinder::rewrite(RewriterBase &rewriter) {
  std::optional<Pairing> pairing =
      found.empty() || suitsGate() ? std::nullopt : choosePairing();
  if (!pairing || isSlower(*pairing))
    return false;
  // The op that is written here would stop both of these rewrites.
  if (absorbReshapes(rewriter, c.op))
    return true;
  if (obstacle) {
    while (!obstacle->use_empty())
      if (failed(flattenOneUser(rewriter, obstacle)))
        return false;
    rewriter.eraseOp(obstacle);
    return true;
  }
  if (failed(writeRotations(rewriter, flat, c.out.value, found, *pairing)))
    return false;
  // An epilogue can store a transposed result only behind a single reshape.
  ArrayRef<Operation *> path = found.front().path;
  if (path.size() >= 2 &&
      llvm::all_of(path.take_front(2), llvm::IsaPred<tensor::ExpandShapeOp>)) {
    auto first = cast<tensor::ExpandShapeOp>(path.front());
    if (succeeded(flattenOneUser(rewriter, first)) && first->use_empty())
      rewriter.eraseOp(first);
  }
  return true;
}

bool gemm::flattenRotations(RewriterBase &rewriter, Operation *root) {
  constexpr int kMaxRounds = 12;
  return rewriteContractions(root, kMaxRounds, [&](Contraction &c) {
    return c.op.hasPureTensorSemantics() && !c.groups && c.out.uses(c.n) &&
           c.out.loops.back() == c.n && c.sizes[c.n] > 0 &&
           RotationFinder(c).rewrite(rewriter);
  });
}
