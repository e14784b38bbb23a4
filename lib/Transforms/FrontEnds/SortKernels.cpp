//===- SortKernels.cpp - The kernels of a merge sort ----------------------===//
//
// Each thread sorts 8 items in registers. In every later level, it finds by a
// binary search where its 8 places start in the two runs that they merge, and
// fills them in order. One kernel runs the levels within a tile in shared
// memory, and another is launched once for each further level.
//
// For a top-k, runs stop growing once they hold k items, so each level halves
// what is left of a row. The runs of a row always lie side by side.
//
//===----------------------------------------------------------------------===//

#include "Sort.h"
#include "Transforms/Generate.h"
#include "Transforms/Tile/Frame.h"
#include "Transforms/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kThreadItems = 8, kMostThreads = 256;
/// Six blocks with this much shared memory fit an SM of Hopper.
constexpr int64_t kMostSharedBytes = 36 << 10;
/// Places are 32-bit numbers, and a pair of runs may reach past the row's end.
constexpr int64_t kLongestRow = int64_t{1} << 30;

/// An element's keys, and then its index.
using Item = SmallVector<Value>;
using ItemReader = function_ref<Item(Int place)>;

static Item select(Int condition, const Item &x, const Item &y) {
  Item chosen;
  for (auto [own, other] : llvm::zip(x, y))
    chosen.push_back(condition.select(own, other));
  return chosen;
}

/// The smallest `power` for which `unit << power` is at least `size`.
static Int findPower(KernelBuilder &host, Value size, int64_t unit) {
  if (std::optional<int64_t> known = getConstantIntValue(size))
    return host.index(llvm::Log2_64_Ceil(
        std::max<int64_t>(llvm::divideCeil(*known, unit), 1)));
  return findFirst(host, host.index(0), host.index(31),
                   [&](Int power) -> Value {
                     return host(size) < (host.index(unit) << power) + 1;
                   });
}

/// A place in shared memory, which skips a word after every 32. Otherwise the
/// threads of a warp, which are 8 items apart, would use only 4 banks.
static int64_t countSlots(int64_t items) { return items + items / 32; }
static Value findSlot(KernelBuilder &b, Int place) {
  return (place + (place >> 5)).to(b.getIndexType());
}

namespace {
class SortWriter {
public:
  SortWriter(KernelBuilder &host, const Sort &sort, ArrayRef<Type> fields,
             int64_t threads);
  Sorted build();

private:
  Int precedes(KernelBuilder &b, const Item &x, const Item &y) const {
    return b(
        sort.precedes(b, ArrayRef(x).drop_back(), ArrayRef(y).drop_back()));
  }
  /// What is left of `count` items, once runs of `width` are sorted.
  Int countKept(Int count, Int width) const;
  SmallVector<Item> sortOwn(KernelBuilder &b, ItemReader read, Int first,
                            Int count) const;
  SmallVector<Item> merge(KernelBuilder &b, ItemReader read, Int first,
                          Int count, Int width, bool readsGlobal) const;
  void storeItems(KernelBuilder &b, ArrayRef<Item> items, Int side,
                  ArrayRef<Value> row, Int first) const;
  void sortTiles(Int levels);
  void mergeRuns(Int width, Int side);
  Value readField(Value buffer, Int side);

  KernelBuilder &host;
  const Sort &sort;
  SmallVector<Type> fields;
  int64_t threads;
  /// The most items that a run keeps, which is a power of two.
  int64_t longestRun = kLongestRow;
  Int length;
  SmallVector<Value> rowSizes;
  /// For each field, two sides that the levels read and write in turn. Each
  /// side has the rows, and then their places.
  SmallVector<Value> buffers;
};
} // namespace

SortWriter::SortWriter(KernelBuilder &host, const Sort &sort,
                       ArrayRef<Type> fields, int64_t threads)
    : host(host), sort(sort), fields(fields), threads(threads),
      length(host(sort.sizes[sort.dimension])), rowSizes(sort.sizes) {
  rowSizes.erase(rowSizes.begin() + sort.dimension);
  if (std::optional<int64_t> wanted = getConstantIntValue(sort.wanted))
    longestRun = static_cast<int64_t>(
        llvm::PowerOf2Ceil(std::clamp(*wanted, kThreadItems, kLongestRow)));
}

Int SortWriter::countKept(Int count, Int width) const {
  if (longestRun == kLongestRow)
    return count;
  Int pitch = width.min(longestRun);
  return count / width * pitch + (count & (width - 1)).min(pitch);
}

/// Sorts the items from `first` on by swapping neighbours, which is stable.
SmallVector<Item> SortWriter::sortOwn(KernelBuilder &b, ItemReader read,
                                      Int first, Int count) const {
  SmallVector<Item> items;
  for (int64_t i = 0; i < kThreadItems; ++i)
    items.push_back(read((first + i).min(count - 1)));
  for (int64_t round = 0; round < kThreadItems; ++round)
    for (int64_t i = 1 + round % 2; i < kThreadItems; i += 2) {
      Item x = items[i - 1], y = items[i];
      Int swaps = precedes(b, y, x);
      swaps = swaps & (first + i < count);
      items[i - 1] = select(swaps, y, x);
      items[i] = select(swaps, x, y);
    }
  return items;
}

/// The items from `first` on, after the runs of `width` have merged in pairs.
/// `count` items are left before that.
SmallVector<Item> SortWriter::merge(KernelBuilder &b, ItemReader read,
                                    Int first, Int count, Int width,
                                    bool readsGlobal) const {
  Int pitch = width.min(longestRun), merged = (width * 2).min(longestRun);
  Int rank = first & (merged - 1), left = first - rank;
  left = (merged == pitch).select(left * 2, left);
  Int right = (left + pitch).min(count), end = (right + pitch).min(count);
  // How many of the first `places` come from the left run, within the bounds.
  auto countLefts = [&](Int places, Int least, Int most) {
    return findFirst(b, least.max(places - places.min(end - right)),
                     most.min(right - left), [&](Int lefts) -> Value {
                       Item y = read(right + places - lefts - 1);
                       return precedes(b, y, read(left + lefts));
                     });
  };
  // Far apart, each lane's probes would fetch sectors of their own. So all
  // lanes first search for the start of their warp's places.
  Int least = b.constant(b.getI32Type(), 0), shared = least;
  if (readsGlobal) {
    shared = rank & -(kWarpThreads * kThreadItems);
    least = countLefts(shared, least, shared);
  }
  Int taken = countLefts(rank, least, least + (rank - shared));

  Int last = count - 1, i = left + taken, j = right + rank - taken;
  Item x = read(i.min(last)), y = read(j.min(last));
  SmallVector<Item> items;
  for (int64_t step = 0; step < kThreadItems; ++step) {
    Int isRight = precedes(b, y, x);
    isRight = isRight | (right < i + 1);
    isRight = isRight & (j < end);
    items.push_back(select(isRight, y, x));
    Int place = isRight.select(j, i) + 1;
    i = isRight.select(i, place);
    j = isRight.select(place, j);
    Item next = read(place.min(last));
    x = select(isRight, x, next);
    y = select(isRight, next, y);
  }
  return items;
}

void SortWriter::storeItems(KernelBuilder &b, ArrayRef<Item> items, Int side,
                            ArrayRef<Value> row, Int first) const {
  SmallVector<Value> at{side};
  llvm::append_range(at, row);
  at.push_back(first);
  for (auto [field, type] : llvm::enumerate(fields)) {
    SmallVector<Value> elements;
    for (const Item &item : items)
      elements.push_back(item[field]);
    auto all = VectorType::get(kThreadItems, type);
    vector::StoreOp::create(b, vector::FromElementsOp::create(b, all, elements),
                            buffers[field], at,
                            /*nontemporal=*/false,
                            llvm::Align(std::min<int64_t>(
                                kThreadItems * getElementBytes(all), 16)));
  }
}

/// Cuts each row into tiles of `kThreadItems << levels`, and sorts those into
/// side 0. A block takes several short tiles.
void SortWriter::sortTiles(Int levels) {
  Int team = host.index(1) << levels, tile = team * kThreadItems;
  SmallVector<Value> counts(rowSizes);
  counts.push_back(length.ceilDiv(tile));
  Int tiles = host.index(1);
  for (Value count : counts)
    tiles = tiles * count;
  auto kernel =
      KernelOp::create(host, (tiles * team).ceilDiv(threads), threads);
  KernelBuilder b(kernel);
  b.createBlock(&kernel.getRegion());
  SmallVector<Value> shared;
  for (Type type : fields)
    shared.push_back(
        allocateShared(b, {2, countSlots(threads * kThreadItems)}, type));

  // A team past the last tile repeats it, so that all reach every barrier.
  Type i32 = b.getI32Type();
  Int thread = b.thread(), number = (b.cluster() * threads + thread) / team;
  SmallVector<Value> row = b.delinearize(number.min(b(tiles) - 1), counts);
  Int column = b(row.pop_back_val()), start = column * tile;
  Int count = (b(length) - start).min(tile).to(i32);
  Int first = (thread % team * kThreadItems).to(i32);
  Int base = (thread * kThreadItems).to(i32) - first;

  auto load = [&](Int side, Int place) {
    Value slot = findSlot(b, base + place);
    return llvm::map_to_vector(shared, [&](Value buffer) -> Value {
      return memref::LoadOp::create(b, buffer, ValueRange{side, slot});
    });
  };
  auto store = [&](Int side, ArrayRef<Item> items) {
    Int slot = b(findSlot(b, base + first));
    for (auto [i, item] : llvm::enumerate(items))
      for (auto [value, buffer] : llvm::zip(item, shared))
        memref::StoreOp::create(
            b, value, buffer, ValueRange{side, slot + static_cast<int64_t>(i)});
  };
  auto readInput = [&](Int place) {
    Int index = start + place.to(b.getIndexType());
    SmallVector<Value> at(row);
    at.insert(at.begin() + sort.dimension, index);
    Item item;
    for (Value key : sort.keys)
      item.push_back(tensor::ExtractOp::create(b, key, at));
    item.push_back(index.to(i32));
    return item;
  };

  b.when(first < count,
         [&] { store(b.index(0), sortOwn(b, readInput, first, count)); });
  b.loop(b.index(0), levels, b.index(1), [&](Int level) {
    gpu::BarrierOp::create(b);
    Int side = level & 1, width = (b.index(kThreadItems) << level).to(i32);
    auto read = [&](Int place) { return load(side, place); };
    b.when(first < countKept(count, width * 2), [&] {
      store(side ^ 1, merge(b, read, first, countKept(count, width), width,
                            /*readsGlobal=*/false));
    });
  });
  Int isKept = first < countKept(count, b(tile).to(i32));
  b.when(isKept & (number < tiles), [&] {
    SmallVector<Item> items;
    for (int64_t i = 0; i < kThreadItems; ++i)
      items.push_back(load(b(levels) & 1, first + i));
    Int place = column * b(tile).min(longestRun);
    storeItems(b, items, b.index(0), row, place + first.to(b.getIndexType()));
  });
  overlapWithNeighbours(kernel);
  addNote(kernel, "purpose", "sorts tiles in shared memory");
}

/// Merges the runs of `width` on `side` into the other side.
void SortWriter::mergeRuns(Int width, Int side) {
  Int count = countKept(length, width);
  SmallVector<Value> counts(rowSizes);
  counts.push_back(countKept(length, width * 2).ceilDiv(kThreadItems));
  KernelOp kernel =
      host.flatKernel(counts, [&](KernelBuilder &b, SmallVector<Value> row) {
        Type i32 = b.getI32Type();
        Int first = b(row.pop_back_val()) * kThreadItems;
        auto read = [&](Int place) {
          SmallVector<Value> at{side};
          llvm::append_range(at, row);
          at.push_back(place.to(b.getIndexType()));
          return llvm::map_to_vector(buffers, [&](Value buffer) -> Value {
            return memref::LoadOp::create(b, buffer, at);
          });
        };
        SmallVector<Item> items =
            merge(b, read, first.to(i32), b(count).to(i32), b(width).to(i32),
                  /*readsGlobal=*/true);
        storeItems(b, items, b(side) ^ 1, row, first);
      });
  overlapWithNeighbours(kernel);
  addNote(kernel, "purpose", "merges sorted runs");
}

/// The wanted places on `side` of `buffer`, with the dimensions of the input.
Value SortWriter::readField(Value buffer, Int side) {
  SmallVector<OpFoldResult> sizes{host.getIndexAttr(1)};
  llvm::append_range(sizes, getAsOpFoldResult(rowSizes));
  sizes.push_back(getAsOpFoldResult(sort.wanted));
  SmallVector<OpFoldResult> offsets(sizes.size(), host.getIndexAttr(0)),
      strides(sizes.size(), host.getIndexAttr(1));
  offsets[0] = getAsOpFoldResult(side);
  auto type = RankedTensorType::get(
      decomposeMixedValues(ArrayRef(sizes).drop_front()).first,
      getElementTypeOrSelf(buffer));
  Value rows = tensor::ExtractSliceOp::create(
      host, type, wrapInTensor(host, buffer), offsets, sizes, strides);
  auto order = llvm::to_vector(llvm::seq(type.getRank()));
  std::rotate(order.begin() + sort.dimension, order.end() - 1, order.end());
  return llvm::is_sorted(order) ? rows : buildTranspose(host, rows, order);
}

Sorted SortWriter::build() {
  host.require(length < kLongestRow + 1,
               "a sort takes at most 2^30 elements in a row");
  Int levels = findPower(host, length, kThreadItems),
      inTile = levels.min(llvm::Log2_64(threads)), passes = levels - inTile;
  Int tile = host.index(kThreadItems) << inTile;
  SmallVector<Value> sizes{host.index(2)};
  llvm::append_range(sizes, rowSizes);
  sizes.push_back(countKept(length, tile).ceilDiv(kThreadItems) * kThreadItems);
  for (Type type : fields)
    buffers.push_back(
        memref::AllocOp::create(host, getAsOpFoldResult(sizes), type));

  sortTiles(inTile);
  if (!isZeroInteger(Value(passes)))
    host.loop(host.index(0), passes, host.index(1),
              [&](Int pass) { mergeRuns(tile << pass, pass & 1); });
  SmallVector<Value> tensors = llvm::map_to_vector(
      buffers, [&](Value buffer) { return readField(buffer, passes & 1); });
  Value order = tensors.pop_back_val();
  return {tensors, order};
}

std::optional<Sorted> gemm::buildSortKernels(KernelBuilder &host,
                                             const Sort &sort) {
  SmallVector<Type> fields;
  int64_t bytes = 4;
  for (Value key : sort.keys) {
    auto type = cast<ShapedType>(key.getType());
    Type element = type.getElementType();
    if (!element.isIntOrFloat() || llvm::is_contained(type.getShape(), 0) ||
        !llvm::is_contained({8U, 16U, 32U, 64U},
                            element.getIntOrFloatBitWidth()))
      return std::nullopt;
    fields.push_back(element);
    bytes += getElementBytes(type);
  }
  fields.push_back(host.getI32Type());
  for (int64_t threads = kMostThreads; threads >= kWarpThreads; threads /= 2)
    if (2 * countSlots(threads * kThreadItems) * bytes <= kMostSharedBytes)
      return SortWriter(host, sort, fields, threads).build();
  return std::nullopt;
}
