//===- Samples.cpp - Measured kernels, as rows of CSV ---------------------===//

#include "Samples.h"
#include "llvm/Support/LineIterator.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace mlir;
using namespace mlir::gemm;

/// Calls `visit` with the name and the field of each column but the time.
template <typename Visit>
static void forEachColumn(Sample &sample, Visit visit) {
  KernelShape &shape = sample.shape;
  visit("batch", sample.sizes.batch.value);
  visit("m", sample.sizes.m.value);
  visit("n", sample.sizes.n.value);
  visit("k", sample.sizes.k.value);
  visit("operand_bytes", shape.operandBytes);
  visit("result_bytes", shape.resultBytes);
  visit("epilogue_ops", shape.epilogueOps);
  visit("code_bits", shape.codeBits);
  visit("promoted", shape.isPromoted);
  visit("a_k_major", shape.isAKMajor);
  visit("b_k_major", shape.isBKMajor);
  visit("tile_m", shape.tile.m);
  visit("tile_n", shape.tile.n);
  visit("tile_k", shape.tile.k);
  visit("warpgroups", shape.warpgroups);
  visit("cluster_m", shape.cluster.m);
  visit("cluster_n", shape.cluster.n);
  visit("splitting", shape.splitting.kind);
  visit("parts", shape.splitting.parts);
  visit("swapped", shape.isSwapped);
  visit("ping_pong", shape.isPingPong);
  visit("streams_b", shape.streamsB);
  visit("prefetches", shape.prefetches);
}

std::string gemm::getSampleHeader() {
  Sample blank;
  std::string header;
  forEachColumn(blank,
                [&](StringRef name, auto &) { header += name.str() + ","; });
  return header + "microseconds";
}

std::string gemm::printSample(Sample sample) {
  SmallVector<std::string> cells;
  forEachColumn(sample, [&](StringRef, auto &field) {
    cells.push_back(std::to_string(static_cast<int64_t>(field)));
  });
  return llvm::join(cells, ",");
}

static std::optional<Sample> parseSample(StringRef line) {
  Sample sample;
  bool isValid = true;
  forEachColumn(sample, [&](StringRef, auto &field) {
    uint32_t number = 0;
    isValid &= !line.consumeInteger(10, number) && line.consume_front(",");
    field = static_cast<std::remove_reference_t<decltype(field)>>(number);
  });
  // The cost model divides by each of these.
  const KernelShape &shape = sample.shape;
  isValid &=
      !llvm::is_contained({shape.tile.m, shape.tile.n, shape.tile.k,
                           shape.cluster.m, shape.cluster.n, shape.warpgroups,
                           shape.operandBytes, shape.splitting.parts},
                          0);
  auto [batch, m, n, k] = sample.sizes;
  isValid &= !llvm::is_contained({batch.value, m.value, n.value, k.value}, 0) &&
             shape.splitting.kind <= Splitting::Stream;
  if (!isValid || line.trim().getAsDouble(sample.microseconds) ||
      !(sample.microseconds > 0))
    return std::nullopt;
  return sample;
}

static auto getProblem(const Sample &sample) {
  auto [batch, m, n, k] = sample.sizes;
  const KernelShape &shape = sample.shape;
  return std::tuple(batch.value, m.value, n.value, k.value, shape.operandBytes,
                    shape.resultBytes, shape.epilogueOps, shape.codeBits,
                    shape.isAKMajor, shape.isBKMajor);
}

FailureOr<std::vector<std::vector<Sample>>>
gemm::readSamples(StringRef path, MLIRContext *context) {
  auto file = llvm::MemoryBuffer::getFile(path);
  if (!file)
    return emitError(FileLineColLoc::get(context, path, 0, 0))
           << "cannot read the file: " << file.getError().message();
  llvm::line_iterator line(**file);
  auto error = [&] {
    return emitError(FileLineColLoc::get(context, path, line.line_number(), 1));
  };
  if (line.is_at_eof() || line->trim() != getSampleHeader())
    return error() << "expected the header " << getSampleHeader();
  std::vector<std::vector<Sample>> problems;
  for (++line; !line.is_at_eof(); ++line) {
    std::optional<Sample> sample = parseSample(*line);
    if (!sample)
      return error() << "expected a kernel and its time";
    if (problems.empty() ||
        getProblem(problems.back().front()) != getProblem(*sample))
      problems.emplace_back();
    problems.back().push_back(*sample);
  }
  return problems;
}
