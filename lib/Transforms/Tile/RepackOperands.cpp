//===- RepackOperands.cpp - Operands are copied to where TMA can reach ----===//

#include "RepackOperands.h"
#include "Frame.h"
#include "Transforms/Constants.h"
#include "Transforms/Utils.h"
#include "gemm/IR/TensorMap.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

/// With smaller blocks, the rate at which a GPU starts blocks would limit a
/// copy.
constexpr int64_t kCopyThreads = 256;

/// Copies the 16 bytes that form chunk `at.back()` of the row `at`.
static void copyChunk(KernelBuilder &b, Value source, Value copy, Value columns,
                      SmallVector<Value> at) {
  auto type = cast<MemRefType>(source.getType());
  int64_t width = kTmaAlignment / getElementBytes(type);
  Int first = b(at.back()) * width;
  SmallVector<Value> elements;
  for (int64_t i = 0; i < width; ++i) {
    // Fill the padding with the row's last element. The padding is never read.
    at.back() = (first + i).min(b(columns) - 1);
    elements.push_back(memref::LoadOp::create(b, source, at));
  }
  at.back() = first;
  Value chunk = vector::FromElementsOp::create(
      b, VectorType::get(width, type.getElementType()), elements);
  vector::StoreOp::create(b, chunk, copy, at, /*nontemporal=*/false,
                          llvm::Align(kTmaAlignment));
}

/// Builds a kernel that calls `copy` for each point of `counts`, which ends in
/// the rows and their chunks. The source is column-major, so the threads take
/// patches in which both the loads and the stores cover whole sectors.
static KernelOp
buildPatches(KernelBuilder &host, SmallVector<Value> counts,
             function_ref<void(KernelBuilder &, SmallVector<Value>)> copy) {
  // A warp has 8 rows of 4 chunks, and a patch has 4 x 2 warps.
  constexpr int64_t kRows = 32, kChunks = 8, kWarpChunks = 4;
  Value chunks = counts.pop_back_val(), rows = counts.pop_back_val();
  counts.push_back(host(chunks).ceilDiv(kChunks));
  counts.push_back(host(rows).ceilDiv(kRows));
  counts.push_back(host.index(kRows * kChunks));
  return host.flatKernel(
      counts,
      [&](KernelBuilder &b, SmallVector<Value> at) {
        Int thread = b(at.pop_back_val()), row = b(at.pop_back_val()) * kRows;
        Int chunk = b(at.pop_back_val()) * kChunks;
        row = row + thread / kWarpChunks % kRows;
        chunk = chunk + thread / (kWarpChunks * kRows) * kWarpChunks;
        chunk = chunk + thread % kWarpChunks;
        at.append({row, chunk});
        Int hasRow = row < rows;
        b.when(hasRow & (chunk < chunks), [&] { copy(b, at); });
      },
      kCopyThreads);
}

/// Builds the kernel that copies `source` to `copy`, whose rows are padded for
/// alignment. Each thread writes 16 bytes.
static void buildCopy(KernelBuilder &host, Value source, Value copy) {
  auto type = cast<MemRefType>(source.getType());
  SmallVector<Value> counts = host.dims(source);
  Value columns = counts.back();
  counts.back() = host(columns).ceilDiv(kTmaAlignment / getElementBytes(type));
  auto body = [&](KernelBuilder &b, SmallVector<Value> at) {
    copyChunk(b, source, copy, columns, std::move(at));
  };
  SmallVector<int64_t> strides = type.getStridesAndOffset().first;
  KernelOp kernel = strides.back() != 1 && strides.end()[-2] == 1
                        ? buildPatches(host, counts, body)
                        : host.flatKernel(counts, body, kCopyThreads);
  overlapWithNeighbours(kernel);
  addNote(kernel, "purpose", "repacks an operand");
}

/// Views `buffer` with contiguous rows and otherwise dynamic strides.
static Value viewAsRows(KernelBuilder &b, Value buffer, ArrayRef<int64_t> shape,
                        ArrayRef<Value> sizes) {
  auto layout = memref::ExtractStridedMetadataOp::create(b, buffer);
  SmallVector<OpFoldResult> strides(layout.getStrides()), mixedSizes;
  strides.back() = b.getIndexAttr(1);
  for (auto [known, size] : llvm::zip(shape, sizes))
    mixedSizes.push_back(ShapedType::isStatic(known)
                             ? OpFoldResult(b.getIndexAttr(known))
                             : size);
  return memref::ReinterpretCastOp::create(
      b, buffer, OpFoldResult(layout.getOffset()), mixedSizes, strides);
}

/// Returns `source` if `usable` is true at run time, and otherwise a copy of
/// `source` with contiguous, aligned rows.
static Value repack(KernelBuilder &host, Value source, Int usable) {
  auto type = cast<MemRefType>(source.getType());
  SmallVector<Value> sizes = host.dims(source), padded = sizes;
  // Pad rows to whole cache lines, or to 16 bytes if they are shorter than a
  // line.
  int64_t line = kLineBytes / getElementBytes(type);
  if (!type.isDynamicDim(type.getRank() - 1) && type.getShape().back() < line)
    line = kTmaAlignment / getElementBytes(type);
  Int columns = host(sizes.back()).ceilDiv(line) * line;
  if (std::optional<int64_t> known = getConstantIntValue(Value(columns));
      known && matchPattern(Value(usable), m_Zero()))
    if (Value copy = copyIfConstant(host, source, *known))
      return host.prefix(copy, sizes);
  padded.back() = usable.select(host.index(0), columns);
  Value copy = memref::AllocOp::create(host, getAsOpFoldResult(padded),
                                       type.getElementType());
  host.when(usable ^ -1, [&] { buildCopy(host, source, copy); });

  if (matchPattern(Value(usable), m_Zero()))
    return host.prefix(copy, sizes);
  Value own = viewAsRows(host, source, type.getShape(), sizes);
  return usable.select(own, viewAsRows(host, copy, type.getShape(), sizes));
}

/// Repacks `source` unless it is `usable`, and notes the `reason` on the kernel
/// for the report. The insertion point of `host` must be the kernel.
static Value repackUnless(KernelBuilder &host, Value source, Int usable,
                          StringRef name, StringRef reason) {
  if (!matchPattern(Value(usable), m_One())) {
    source = repack(host, source, usable);
    StringRef when =
        matchPattern(Value(usable), m_Zero()) ? ", as " : ", in calls where ";
    addNote(&*host.getInsertionPoint(), "repacked", name + when + reason);
  }
  auto [strides, offset] =
      cast<MemRefType>(source.getType()).getStridesAndOffset();
  if (ShapedType::isStaticShape(strides) && ShapedType::isStatic(offset))
    return source;
  return AlignedRowsOp::create(host, source);
}

Value gemm::repackRows(KernelBuilder &host, Value source, StringRef name) {
  return repackUnless(host, source, buildTensorMapCheck(host, source), name,
                      "its rows are not contiguous and 16-byte aligned");
}

static MemRefType transposeIf(bool transposes, MemRefType tile) {
  return transposes ? cast<MemRefType>(
                          tile.clone({tile.getDimSize(1), tile.getDimSize(0)}))
                    : tile;
}

static Value repackWindow(KernelBuilder &b, WindowOp window, bool transposes,
                          StringRef name) {
  KernelBuilder host(b.getKernel());
  Value source = window.getBuffer();
  SmallVector<Value> offsets = window.getOffsets();
  if (transposes) {
    auto order = llvm::to_vector(
        llvm::seq<int64_t>(static_cast<int64_t>(offsets.size())));
    std::swap(order.end()[-2], order.back());
    std::swap(offsets.end()[-2], offsets.back());
    source = host.arrange(source, order);
  }
  if (auto op = source.getDefiningOp<VirtualSource>();
      op && op.canReplaceStorage()) {
    StorageCheck check = op.buildStorageCheck(host);
    Value storage = repackUnless(host, getStorage(source), host(check.isUsable),
                                 check.name, check.reason);
    source = host.clone(*op)->getResult(0);
    source.getDefiningOp()->setOperand(0, storage);
  } else if (!isVirtual(source)) {
    source =
        transposes
            ? repackUnless(host, source, buildTensorMapCheck(host, source),
                           name, "k is not contiguous, which its type needs")
            : repackRows(host, source, name);
  }
  return WindowOp::create(b, transposeIf(transposes, window.getType()), source,
                          offsets, window.getEnd());
}

/// Repacks the window `tile`, or both windows that it joins.
static Value repackTile(KernelBuilder &b, Value tile, bool transposes,
                        StringRef name) {
  SmallVector<Value> windows;
  for (TilePart part : getTileWindows(tile))
    windows.push_back(repackWindow(b, part.window, transposes, name));
  if (windows.size() == 1)
    return windows[0];
  return JoinOp::create(
      b, transposeIf(transposes, cast<MemRefType>(tile.getType())), windows[0],
      windows[1]);
}

static bool canReach(Loader loader, Value tile) {
  return llvm::all_of(getTileWindows(tile), [&](TilePart part) {
    Value buffer = part.window.getBuffer();
    return !isVirtual(buffer) &&
           succeedsSilently(tile.getContext(), [&](EmitError error) {
             return loader.checkLoad(cast<MemRefType>(buffer.getType()), error);
           });
  });
}

/// A chain copies its 16-bit operands from the start, and transposes none.
static LogicalResult repackChain(RewriterBase &rewriter, KernelOp kernel) {
  SmallVector<linalg::CopyOp> copies = collect<linalg::CopyOp>(kernel);
  if (copies.empty())
    return emitError(kernel.getLoc())
           << "repack_operands must come before copy_to_async";
  for (linalg::CopyOp copy : copies)
    if (auto window = copy.getInputs()[0].getDefiningOp<WindowOp>()) {
      KernelBuilder b(copy);
      copy.getInputsMutable().assign(
          repackWindow(b, window, /*transposes=*/false, "an operand"));
    }
  eraseDeadOps(rewriter, kernel);
  return success();
}

LogicalResult gemm::repackOperands(RewriterBase &rewriter, KernelOp kernel,
                                   bool takesAnyLayout, Loader loader) {
  KernelStructure structure(kernel);
  if (structure.isChain)
    return repackChain(rewriter, kernel);
  linalg::MatmulOp matmul = structure.expectMatmul(
      "repack_operands", "it must come before promote_operands");
  if (!matmul)
    return failure();
  if (!readsWindows(matmul))
    return emitError(kernel.getLoc())
           << "repack_operands must come before promote_operands";

  SmallVector<AffineMap> maps = matmul.getIndexingMapsArray();
  std::array<bool, 2> kMajor{maps[0].getDimPosition(1) == 2,
                             maps[1].getDimPosition(1) == 2};
  KernelBuilder b(matmul);
  for (auto [operand, isKMajor] :
       llvm::zip(matmul.getInputsMutable(), kMajor)) {
    if (auto source = operand.get().getDefiningOp<ComputedSource>()) {
      KernelBuilder ahead(source);
      for (OpOperand &tile : source.getLoadedTiles())
        tile.set(repackTile(ahead, tile.get(), /*transposes=*/false,
                            tile.getOperandNumber() ? "a scale or a zero point"
                                                    : "B"));
      continue;
    }
    auto type = cast<MemRefType>(operand.get().getType());
    // The tensor cores can transpose only 16-bit operands, so the copy makes
    // all other operands k-major.
    bool transposes =
        !isKMajor && !takesAnyLayout && getElementBytes(type) != 2;
    if (loader && !transposes && canReach(loader, operand.get()))
      continue;
    isKMajor |= transposes;
    operand.set(repackTile(b, operand.get(), transposes,
                           operand.getOperandNumber() ? "B" : "A"));
  }
  setTransposition(matmul, !kMajor[0], kMajor[1]);
  eraseDeadOps(rewriter, kernel);
  return success();
}
