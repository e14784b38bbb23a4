//===- WgmmaOps.cpp - Warpgroup MMAs --------------------------------------===//
//
// The simulator computes a wgmma at once, but treats it as in flight until a
// wait covers its group. Writing its operand tiles or reading its accumulator
// before then is a fault.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "Matrix.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

constexpr size_t kM = 64, kMaxN = 256;

namespace {
struct Wgmma {
  /// Operands: the accumulator's handle, and the descriptors of A and B.
  void runOnHandle(Machine &machine, MutableArrayRef<Thread> threads) const;
  /// Operands: the accumulator's registers, and the two descriptors.
  void runOnRegisters(Machine &machine, MutableArrayRef<Thread> threads) const;
  /// Adds to `sums` the product of the matrices that the operands `first` and
  /// `first + 1` describe. Returns the access to shared memory.
  Access multiply(Machine &machine, MutableArrayRef<Thread> threads,
                  size_t first, float *sums) const;

  size_t n;
  Element aType, bType;
  bool aKMajor, bKMajor, accumulates;
};
} // namespace

static Warpgroup &getWarpgroup(Thread &thread) {
  return thread.block->warpgroups[thread.index / kWarpgroupLanes];
}

/// Returns the accumulator that `handle` names. The high 32 bits of a handle
/// are the accumulator's index plus one, and the low 32 bits are its version.
static Accumulator &resolve(Thread &thread, uint64_t handle) {
  Accumulator &sums =
      getWarpgroup(thread).accumulators[(handle >> 32) - 1].second;
  if (sums.version != static_cast<uint32_t>(handle))
    throw Fault(thread.getOrigin(), "not modelled",
                "uses sums that a later wgmma has overwritten")
        .note(sums.writer.origin, "is that wgmma");
  return sums;
}

/// Returns the handle of the accumulator that belongs to the current
/// instruction, creating it on first use.
static uint64_t findOwnAccumulator(Thread &thread, size_t columns) {
  auto &all = getWarpgroup(thread).accumulators;
  auto own = llvm::find_if(
      all, [&](auto &entry) { return entry.first == thread.site; });
  if (own == all.end())
    own = all.insert(own, {thread.site, {}});
  own->second.sums.resize(kM * columns);
  own->second.columns = static_cast<int>(columns);
  return uint64_t(own - all.begin() + 1) << 32 | own->second.version;
}

/// The row and the column of the accumulator that a register of `thread` holds.
/// This follows the PTX manual's "WGMMA .m64nNk16 register fragment layout for
/// accumulator matrix D".
static std::pair<size_t, size_t> locateSum(const Thread &thread, size_t index) {
  size_t warp = thread.index % kWarpgroupLanes / kLanes,
         lane = thread.index % kLanes;
  return {16 * warp + lane / 4 + (index & 2) * 4,
          index / 4 * 8 + lane % 4 * 2 + (index & 1)};
}

/// Marks a pseudo-descriptor for an A operand in registers; real descriptors
/// never set this bit. The higher bits index `Thread::heldRegisters`.
constexpr uint64_t kInRegisters = 1 << 15;

void sim::holdRegisters(Machine &, Thread &thread) {
  auto &all = thread.heldRegisters;
  auto own = llvm::find_if(
      all, [&](auto &entry) { return entry.first == thread.site; });
  if (own == all.end())
    own = all.insert(own, {thread.site, {}});
  std::copy_n(thread.operands, 4, own->second.begin());
  getWarpgroup(thread).fenced = false;
  thread.operands[0] = uint64_t(own - all.begin()) << 16 | kInRegisters;
}

/// Assembles A from the threads' registers, following the PTX manual's "WGMMA
/// .m64nNk16 register fragment layout for the input matrix A".
static void gatherRegisters(ArrayRef<Thread> threads, uint64_t descriptor,
                            Element type, float *a) {
  for (auto [t, thread] : llvm::enumerate(threads)) {
    const uint32_t *words =
        thread.heldRegisters[descriptor >> 16].second.data();
    for (size_t i = 0; i < 8; ++i)
      a[(t / kLanes * 16 + t % kLanes / 4 + i / 2 % 2 * 8) * 16 + t % 4 * 2 +
        i % 2 + i / 4 * 8] = decodeElement(type, words, i);
  }
}

static void checkSameOperands(ArrayRef<Thread> threads, size_t first,
                              size_t count) {
  for (const Thread &other : threads)
    if (ArrayRef(other.operands + first, count) !=
        ArrayRef(threads.front().operands + first, count))
      throw Fault(other.getOrigin(), "divergence",
                  "has other operands than the rest of its warpgroup");
}

Access Wgmma::multiply(Machine &machine, MutableArrayRef<Thread> threads,
                       size_t first, float *sums) const {
  Thread &thread = threads.front();
  // Every warp reads the operand tiles, so check the reads against only what
  // the clocks of all four warps cover.
  Clock clock = thread.clock;
  for (size_t other = kLanes; other < threads.size(); other += kLanes)
    clock.meet(threads[other].clock);
  Access access{thread.getOrigin(), getWarpgroup(thread).group,
                /*writes=*/false, /*async=*/true};
  // Allow uninitialised bytes, which read as NaN: a tile may have rows that
  // were never loaded, and whose products the kernel discards.
  access.takesAnything = true;

  // These buffers are static to keep 40 KB off the stack of every fiber.
  static std::array<float, kM * kDepthBytes> a;
  static std::array<float, kDepthBytes * kMaxN> b;
  const uint64_t *descriptors = thread.operands + first;
  size_t depth = getDepth(aType);
  if (descriptors[0] & kInRegisters)
    gatherRegisters(threads, descriptors[0], aType, a.data());
  else
    SharedMatrix::forWgmma(access.origin, descriptors[0])
        .read(*thread.block, access, clock, aType, kM, aKMajor, a.data(), depth,
              1);
  SharedMatrix::forWgmma(access.origin, descriptors[1])
      .read(*thread.block, access, clock, bType, n, bKMajor, b.data(), 1, n);
  addProduct(aType, a.data(), b.data(), sums, kM, n);
  machine.multiplyAdds += kM * n * depth;
  return access;
}

void Wgmma::runOnHandle(Machine &machine,
                        MutableArrayRef<Thread> threads) const {
  Thread &thread = threads.front();
  if (!getWarpgroup(thread).fenced)
    throw Fault(thread.getOrigin(), "missing wgmma fence",
                "has no wgmma.fence since its registers were last used");
  checkSameOperands(threads, 0, 3);
  uint64_t handle = thread.operands[0];
  if (handle == kUndefinedAccumulator && accumulates)
    throw Fault(thread.getOrigin(), "undefined accumulator",
                "adds to registers that hold nothing");
  bool startsAtZero = !accumulates || handle == kZeroAccumulator;
  if (startsAtZero)
    handle = findOwnAccumulator(thread, n);
  Accumulator &sums = resolve(thread, handle);
  if (startsAtZero)
    llvm::fill(sums.sums, 0);
  sums.writer = multiply(machine, threads, 1, sums.sums.data());
  handle = handle >> 32 << 32 | ++sums.version;
  for (Thread &each : threads)
    each.operands[0] = handle;
}

/// PTX copies registers that are in flight, and leaves it to ptxas to remove
/// the copies. So this form checks nothing about the use of registers.
void Wgmma::runOnRegisters(Machine &machine,
                           MutableArrayRef<Thread> threads) const {
  checkSameOperands(threads, n / 2, 2);
  std::vector<float> sums(kM * n);
  auto forEachRegister = [&](auto action) {
    for (Thread &thread : threads) {
      for (size_t i = 0; i < n / 2; ++i) {
        auto [row, column] = locateSum(thread, i);
        action(thread.operands[i], sums[row * n + column]);
      }
    }
  };
  if (accumulates)
    forEachRegister([](uint64_t bits, float &sum) {
      sum = llvm::bit_cast<float>(static_cast<uint32_t>(bits));
    });
  multiply(machine, threads, n / 2, sums.data());
  forEachRegister(
      [](uint64_t &bits, float sum) { bits = llvm::bit_cast<uint32_t>(sum); });
}

bool sim::takesRegisters(Operation *wgmma) {
  return wgmma->getOperand(0).getDefiningOp<LLVM::InsertValueOp>();
}

/// The thread's register `index` of the accumulator `handle`, which the thread
/// is about to read or write.
static float &accessRegister(Thread &thread, uint64_t handle, int index,
                             bool writes) {
  Accumulator &sums = resolve(thread, handle);
  if (sums.version > 0 && !thread.clock.covers(sums.writer.moment))
    throw Fault(thread.getOrigin(),
                writes ? "accumulator written in flight"
                       : "accumulator read in flight",
                formatv("{0} register {1}", writes ? "writes" : "reads", index))
        .note(sums.writer.origin, "writes it, and no wait covers that");
  getWarpgroup(thread).fenced = false;
  auto [row, column] = locateSum(thread, index);
  return sums.sums[row * sums.columns + column];
}

Handler sim::decodeAccumulatorWrite(int index, int registers) {
  return [=](Machine &, Thread &thread) {
    uint64_t &handle = thread.operands[0];
    if (handle == kZeroAccumulator || handle == kUndefinedAccumulator) {
      handle = findOwnAccumulator(thread, 2 * static_cast<size_t>(registers));
      for (int i = 0; i < registers; ++i)
        accessRegister(thread, handle, i, /*writes=*/true) = 0;
    }
    accessRegister(thread, handle, index, /*writes=*/true) =
        llvm::bit_cast<float>(static_cast<uint32_t>(thread.operands[1]));
  };
}

Handler sim::decodeAccumulatorRead(int index) {
  return [=](Machine &, Thread &thread) {
    uint64_t handle = thread.operands[0];
    if (handle == kZeroAccumulator)
      return;
    if (handle == kUndefinedAccumulator)
      throw Fault(thread.getOrigin(), "undefined accumulator",
                  "reads a register that holds nothing");
    thread.operands[0] = llvm::bit_cast<uint32_t>(
        accessRegister(thread, handle, index, /*writes=*/false));
  };
}

static Handler decodeMma(NVVM::WgmmaMmaAsyncOp op) {
  using namespace NVVM;
  std::optional<Element> a = findElement(stringifyEnum(op.getTypeA())),
                         b = findElement(stringifyEnum(op.getTypeB()));
  if (!canMultiply(a, b) || op.getTypeD() == WGMMATypes::f16 ||
      op.getSatfinite() == MMAIntOverflow::satfinite ||
      op.getScaleA() != WGMMAScaleIn::one ||
      op.getScaleB() != WGMMAScaleIn::one)
    return nullptr;
  Wgmma mma{static_cast<size_t>(op.getShape().getN()),
            *a,
            *b,
            op.getLayoutA() == MMALayout::row,
            op.getLayoutB() == MMALayout::col,
            op.getScaleD() == WGMMAScaleOut::one};
  auto run = takesRegisters(op) ? &Wgmma::runOnRegisters : &Wgmma::runOnHandle;
  return [=](Machine &machine, Thread &thread) {
    machine.meetWarpgroup(thread, [&](MutableArrayRef<Thread> threads) {
      (mma.*run)(machine, threads);
    });
  };
}

template <typename Action>
static Handler together(Action action) {
  return [=](Machine &machine, Thread &thread) {
    machine.meetWarpgroup(thread, [&](MutableArrayRef<Thread> threads) {
      action(getWarpgroup(thread), threads);
    });
  };
}

Handler sim::decodeWgmmaOp(Operation *op) {
  using namespace NVVM;
  return llvm::TypeSwitch<Operation *, Handler>(op)
      .Case(decodeMma)
      .Case([](WgmmaFenceAlignedOp) {
        return together(
            [](Warpgroup &warpgroup, auto) { warpgroup.fenced = true; });
      })
      .Case([](WgmmaGroupSyncAlignedOp) {
        return together(
            [](Warpgroup &warpgroup, auto) { ++warpgroup.group.time; });
      })
      .Case([](WgmmaWaitGroupSyncOp op) {
        auto pending = static_cast<int32_t>(op.getGroup());
        return together([=](Warpgroup &warpgroup, auto threads) {
          for (Thread &thread : threads)
            thread.clock.learn(
                {warpgroup.group.actor, warpgroup.group.time - 1 - pending});
        });
      })
      .Default([](Operation *) { return nullptr; });
}
