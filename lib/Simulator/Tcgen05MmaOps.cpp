//===- Tcgen05MmaOps.cpp - MMAs into tensor memory ------------------------===//
//
// The simulator computes a tcgen05.mma or cp at once, but treats it as in
// flight until the arrival of a later commit has been waited for.
//
//===----------------------------------------------------------------------===//

#include "InstructionDescriptor.h"
#include "Instructions.h"
#include "Matrix.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

namespace {
/// One thread's issue of an MMA or a cp, for its own block or for its pair.
class Issue {
public:
  Issue(Machine &machine, Thread &thread, bool inPairs);

  /// Allows unwritten bytes, which read as NaN, as wgmma does.
  Access getSharedAccess() const {
    return {thread.getOrigin(), moment, /*writes=*/false, /*async=*/true,
            /*takesAnything=*/true};
  }
  void access(sim::Block &block, TensorAddress start, uint32_t lanes,
              uint32_t columns, bool writes, uint64_t accumulator = 0) const {
    block.tensor.access(start, lanes, columns,
                        {thread.getOrigin(), moment,
                         TensorAccess::Kind::Pipelined, writes, accumulator},
                        clocks);
  }

  Thread &thread;
  SmallVector<sim::Block *, 2> blocks;

private:
  Moment moment;
  TensorClocks clocks;
};

/// Where one block's share of the sums lies. See "Data Path Layout
/// Organization" in the PTX manual.
struct SumLayout {
  TensorAddress locate(uint32_t row, uint32_t column) const;
  void access(const Issue &issue, sim::Block &block, bool writes,
              uint64_t accumulator) const;

  TensorAddress start;
  uint32_t rows, columns;
  bool inPairs;
};

/// Operands: the address of the sums, the descriptors of A, B and the
/// instruction, and whether to add to the sums. The addresses of the scales of
/// A and B follow, or else any words that mask lanes off.
struct Tcgen05Mma {
  void operator()(Machine &machine, Thread &thread) const;
  void applyScales(const Issue &issue, sim::Block &block,
                   const InstructionDescriptor &mma, bool ofB, float *values,
                   uint32_t size) const;

  MmaKind kind;
  bool inPairs;
  /// The scales of a row along the depth of one MMA.
  uint32_t scales = 0;
  size_t maskWords = 0;
};
} // namespace

static Moment &getMmaGroup(Thread &thread) {
  if (!thread.mmaGroup)
    thread.mmaGroup = {thread.block->cluster->addActor(), 1};
  return *thread.mmaGroup;
}

Issue::Issue(Machine &machine, Thread &thread, bool inPairs)
    : thread(thread), blocks{thread.block}, moment(getMmaGroup(thread)),
      clocks{thread.clock,
             machine.options.isStrict ? &thread.tensorFence : nullptr} {
  if (!inPairs)
    return;
  blocks.push_back(&getPeer(thread));
  if (thread.block->rank % 2 != 0)
    throw Fault(thread.getOrigin(), "invalid pair",
                "is not in the even block, which issues for the pair");
}

TensorAddress SumLayout::locate(uint32_t row, uint32_t column) const {
  uint32_t half = columns / 2;
  if (rows == kTensorLanes)
    return {start.lane + row, start.column + column};
  if (inPairs)
    return {start.lane + row + column / half * 64,
            start.column + column % half};
  return {start.lane + row / 16 * 32 + row % 16, start.column + column};
}

void SumLayout::access(const Issue &issue, sim::Block &block, bool writes,
                       uint64_t accumulator) const {
  if (rows == kTensorLanes || inPairs)
    return issue.access(block, start, kTensorLanes,
                        columns * rows / kTensorLanes, writes, accumulator);
  for (uint32_t row = 0; row < rows; row += 16)
    issue.access(block, locate(row, 0), 16, columns, writes, accumulator);
}

void Tcgen05Mma::applyScales(const Issue &issue, sim::Block &block,
                             const InstructionDescriptor &mma, bool ofB,
                             float *values, uint32_t size) const {
  // CUTLASS keeps the number of the first scale in the address's top two bits.
  TensorAddress start(issue.thread.operands[5 + ofB] & 0x3fffffff);
  issue.access(block, start, kTensorLanes, llvm::divideCeil(size, 32),
               /*writes=*/false);
  const InstructionDescriptor::Operand &operand = ofB ? mma.b : mma.a;
  size_t depth = getDepth(operand.type);
  for (uint32_t i = 0; i < size; ++i) {
    uint32_t column = start.column + i / 32;
    uint32_t cell = block.tensor.at(i % 32, column);
    for (uint32_t lane = 32 + i % 32; lane < kTensorLanes; lane += 32)
      if (block.tensor.at(lane, column) != cell)
        throw Fault(issue.thread.getOrigin(), "not modelled",
                    "has scales that differ between quarters of the lanes");
    for (size_t k = 0; k < depth; ++k)
      values[ofB ? k * size + i : i * depth + k] *=
          decodeScale(cell >> 8 * (operand.firstScale + k * scales / depth),
                      mma.scalesArePowersOfTwo);
  }
}

void Tcgen05Mma::operator()(Machine &machine, Thread &thread) const {
  const uint64_t *operands = thread.operands;
  Origin origin = thread.getOrigin();
  Issue issue(machine, thread, inPairs);
  auto count = static_cast<uint32_t>(issue.blocks.size());
  auto mma =
      InstructionDescriptor::decode(origin, operands[3], kind, count, scales);
  if (llvm::any_of(ArrayRef(operands + 5, maskWords), llvm::identity()))
    throw Fault(origin, "not modelled", "masks lanes off");
  auto aMatrix = SharedMatrix::forTcgen05(origin, operands[1]),
       bMatrix = SharedMatrix::forTcgen05(origin, operands[2]);
  size_t rows = mma.m / count, n = mma.n, depth = getDepth(mma.a.type);

  // Each block of a pair holds half of B's columns, and both use all of them.
  std::vector<float> wholeB(depth * n);
  for (auto [i, block] : llvm::enumerate(issue.blocks))
    bMatrix.read(*block, issue.getSharedAccess(), thread.clock, mma.b.type,
                 n / count, mma.b.kMajor, &wholeB[i * n / count], 1, n);

  SumLayout layout{TensorAddress(operands[0]), mma.m / count, mma.n, inPairs};
  uint64_t accumulator = operands[0] << 32 | mma.m << 16 | mma.n;
  bool accumulates = operands[4];
  for (sim::Block *block : issue.blocks) {
    std::vector<float> a(rows * depth), b = wholeB, sums(rows * n);
    aMatrix.read(*block, issue.getSharedAccess(), thread.clock, mma.a.type,
                 rows, mma.a.kMajor, a.data(), depth, 1);
    if (scales) {
      applyScales(issue, *block, mma, /*ofB=*/false, a.data(), rows);
      applyScales(issue, *block, mma, /*ofB=*/true, b.data(), n);
    }
    auto getCell = [&](size_t i) -> uint32_t & {
      TensorAddress place = layout.locate(i / n, i % n);
      return block->tensor.at(place.lane, place.column);
    };
    if (accumulates) {
      layout.access(issue, *block, /*writes=*/false, accumulator);
      for (auto [i, sum] : llvm::enumerate(sums))
        sum = llvm::bit_cast<float>(getCell(i));
    }
    layout.access(issue, *block, /*writes=*/true, accumulator);
    addProduct(mma.a.type, a.data(), b.data(), sums.data(), rows, n);
    for (auto [i, sum] : llvm::enumerate(sums))
      getCell(i) = llvm::bit_cast<uint32_t>(sum);
  }
  machine.multiplyAdds += mma.m * n * depth;
}

/// Copies 32 rows of 16 bytes to each quarter of the lanes. Operands: the
/// address in tensor memory, and the descriptor of the source.
static Handler copyToQuarters(bool inPairs) {
  return [=](Machine &machine, Thread &thread) {
    Issue issue(machine, thread, inPairs);
    TensorAddress start(thread.operands[0]);
    Access access = issue.getSharedAccess();
    auto source = SharedMatrix::forTcgen05(access.origin, thread.operands[1]);
    for (sim::Block *block : issue.blocks) {
      visit(*block, access);
      issue.access(*block, start, kTensorLanes, 4, /*writes=*/true);
      for (uint32_t lane = 0; lane < kTensorLanes; ++lane)
        std::memcpy(&block->tensor.at(lane, start.column),
                    block->shared.access(source.locate(lane % 32, 0, true), 16,
                                         access, thread.clock),
                    16);
    }
  };
}

/// Operands: the mbarrier, and the mask if it `multicasts`.
static Handler commitMmas(bool inPairs, bool multicasts) {
  return [=](Machine &machine, Thread &thread) {
    if (inPairs)
      getPeer(thread);
    // A commit includes the fence::before_thread_sync.
    Moment &group = getMmaGroup(thread);
    Moment published{group.actor, group.time + 1};
    group.time += 2;
    auto clock = std::make_shared<Clock>();
    thread.publish(*clock);
    clock->learn(published);

    SharedAddress barrier = SharedAddress::decode(thread, thread.operands[0]);
    uint64_t mask = multicasts ? thread.operands[1] : 1U << barrier.block->rank;
    for (sim::Block *block : getRankedBlocks(thread, mask)) {
      Arrival arrival(thread, {block, barrier.address});
      Access access{thread.getOrigin(), published, /*writes=*/true};
      // One thread's commits arrive in order.
      thread.commits.emplace_back([=, &machine] {
        visit(*block, access);
        arrival.complete(machine, *clock);
      });
      machine.defer(*block->cluster, [&commits = thread.commits] {
        commits.front()();
        commits.pop_front();
      });
    }
  };
}

static Handler decodePlainMma(NVVM::Tcgen05MMAOp op) {
  using NVVM::Tcgen05MMAKind;
  if (op.getAShift() || op.getScaleInputD())
    return nullptr;
  Tcgen05Mma mma{op.getKind() == Tcgen05MMAKind::F16    ? MmaKind::F16
                 : op.getKind() == Tcgen05MMAKind::TF32 ? MmaKind::TF32
                 : op.getKind() == Tcgen05MMAKind::I8   ? MmaKind::I8
                                                        : MmaKind::F8,
                 op.getCtaGroup() == NVVM::CTAGroupKind::CTA_2};
  if (auto mask = op.getDisableOutputLane())
    mma.maskWords = mask.getType().getNumElements();
  return mma;
}

static Handler decodeScaledMma(NVVM::Tcgen05MMABlockScaleOp op) {
  using NVVM::MMABlockScaleKind;
  bool inPairs = op.getCtaGroup() == NVVM::CTAGroupKind::CTA_2;
  if (op.getKind() == MMABlockScaleKind::MXF8F6F4)
    return Tcgen05Mma{MmaKind::MxF8, inPairs, /*scales=*/1};
  if (op.getKind() == MMABlockScaleKind::MXF4)
    return Tcgen05Mma{MmaKind::MxF4, inPairs, /*scales=*/2};
  return Tcgen05Mma{
      MmaKind::NvF4, inPairs,
      op.getBlockScale() == NVVM::Tcgen05MMABlockScale::BLOCK16 ? 4U : 2U};
}

/// Whether an MMA reads A from shared memory, and keeps no copy of it.
template <typename OpT>
static bool readsSharedA(OpT op) {
  return op.getMatrixA().getType().isInteger(64) &&
         op.getCollectorOp() == NVVM::Tcgen05MMACollectorOp::DISCARD;
}

Handler sim::decodeTcgen05MmaOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case([](Tcgen05MMAOp op) {
        return readsSharedA(op) ? decodePlainMma(op) : nullptr;
      })
      .Case([](Tcgen05MMABlockScaleOp op) {
        return readsSharedA(op) ? decodeScaledMma(op) : nullptr;
      })
      .Case([](Tcgen05CpOp op) {
        return op.getShape() != Tcgen05CpShape::SHAPE_32x128b ||
                       op.getSrcFormat()
                   ? nullptr
                   : copyToQuarters(op.getGroup() == CTAGroupKind::CTA_2);
      })
      .Case([](Tcgen05CommitOp op) {
        return commitMmas(op.getGroup() == CTAGroupKind::CTA_2,
                          op.getMulticastMask() != nullptr);
      })
      .Default([](Operation *) { return nullptr; });
}
