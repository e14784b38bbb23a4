//===- Contract.cpp - Any contraction, on the CPU -------------------------===//

#include "gemm/Reference/Reference.h"
#include "gemm/Support/MultiplyAdd.h"
#include "llvm/Support/Parallel.h"

using namespace mlir;
using namespace mlir::gemm;

/// The block size along M, N and K. Products accumulate in f32 within a block
/// of K, and in f64 across blocks.
constexpr size_t kBlock = 256;

Strided Strided::fromDescriptor(const int64_t *descriptor, size_t rank,
                                Codec codec) {
  return {codec,
          reinterpret_cast<char *>(descriptor[1]) +
              descriptor[2] * codec.getBytes(),
          {descriptor + 3, rank},
          {descriptor + 3 + rank, rank}};
}

namespace {
/// For each iteration of a group of loops, the byte offsets in A, B and C.
using Points = std::vector<std::array<int64_t, 3>>;

struct Loops {
  Points batch{{}}, m{{}}, n{{}}, k{{}};
};
} // namespace

static Loops sortLoops(ArrayRef<AffineMap> maps, ArrayRef<Strided> operands) {
  Loops loops;
  for (unsigned loop = 0; loop < maps[0].getNumDims(); ++loop) {
    std::array<int64_t, 3> steps{};
    std::array<bool, 3> indexes{};
    int64_t size = 0;
    for (auto [i, operand] : llvm::enumerate(operands)) {
      if (auto at = maps[i].getResultPosition(
              getAffineDimExpr(loop, maps[i].getContext()))) {
        indexes[i] = true;
        size = operand.sizes[*at];
        steps[i] = operand.strides[*at] * operand.codec.getBytes();
      }
    }
    Points *group = &loops.batch;
    if (!indexes[2])
      group = &loops.k;
    else if (!indexes[1])
      group = &loops.m;
    else if (!indexes[0])
      group = &loops.n;
    for (const auto &point : std::exchange(*group, {}))
      for (int64_t i = 0; i < size; ++i)
        group->push_back({point[0] + i * steps[0], point[1] + i * steps[1],
                          point[2] + i * steps[2]});
  }
  return loops;
}

static ArrayRef<Points::value_type> getBlock(const Points &points,
                                             size_t block) {
  return ArrayRef(points).drop_front(block * kBlock).take_front(kBlock);
}

void gemm::contract(ArrayRef<AffineMap> maps, ArrayRef<Strided> operands) {
  Loops loops = sortLoops(maps, operands);
  auto countBlocks = [](const Points &points) {
    return llvm::divideCeil(points.size(), kBlock);
  };
  size_t across = countBlocks(loops.n),
         perBatch = countBlocks(loops.m) * across;

  llvm::parallelFor(0, loops.batch.size() * perBatch, [&](size_t task) {
    auto rows = getBlock(loops.m, task % perBatch / across);
    auto columns = getBlock(loops.n, task % across);
    size_t m = llvm::alignTo(rows.size(), 8),
           n = llvm::alignTo(columns.size(), 8);
    auto forEachElement = [&](size_t which, auto outer, auto inner,
                              size_t pitch, auto visit) {
      char *data = operands[which].data + loops.batch[task / perBatch][which];
      for (auto [i, first] : llvm::enumerate(outer))
        for (auto [j, second] : llvm::enumerate(inner))
          visit(data + first[which] + second[which], i * pitch + j);
    };

    std::vector<double> sums(m * n);
    for (size_t block = 0; block < countBlocks(loops.k); ++block) {
      auto terms = getBlock(loops.k, block);
      size_t k = terms.size();
      std::vector<float> a(m * k), b(k * n), c(m * n);
      forEachElement(0, rows, terms, k, [&](char *element, size_t at) {
        a[at] = static_cast<float>(operands[0].codec.load(element));
      });
      forEachElement(1, terms, columns, n, [&](char *element, size_t at) {
        b[at] = static_cast<float>(operands[1].codec.load(element));
      });
      multiplyAdd(a.data(), b.data(), c.data(), m, n, k);
      for (auto [sum, part] : llvm::zip(sums, c))
        sum += part;
    }
    const Codec &out = operands[2].codec;
    forEachElement(2, rows, columns, n, [&](char *element, size_t at) {
      out.store(element, out.load(element) + sums[at]);
    });
  });
}
