//===- WgmmaOps.cpp - Warpgroup MMAs --------------------------------------===//
//
// The simulator computes a wgmma at once, but treats it as in flight until a
// wait covers its group. Writing its operand tiles or reading its accumulator
// before then is a fault.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "gemm/Support/Float16.h"
#include "gemm/Support/MultiplyAdd.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/Endian.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using llvm::formatv;

constexpr size_t kM = 64, kKBytes = 32, kMaxN = 256;

namespace {
/// A shared-memory descriptor: "Matrix Descriptor Format" in the PTX manual.
struct Descriptor {
  explicit Descriptor(uint64_t bits)
      : start((bits & 0x3fff) << 4), leading((bits >> 16 & 0x3fff) << 4),
        stride((bits >> 32 & 0x3fff) << 4), baseOffset(bits >> 49 & 7),
        span(std::array{16, 128, 64, 32}[bits >> 62]) {}

  /// The address of the 16 bytes that start at (mn, k), following the PTX
  /// manual's table of canonical layouts. k is in units of 2 bytes for any
  /// type.
  uint32_t locate(uint32_t mn, uint32_t k, bool kMajor) const {
    uint32_t offset = 0;
    if (kMajor)
      offset =
          mn / 8 * stride + mn % 8 * span + k / 8 * (span == 16 ? leading : 16);
    else if (span == 16)
      offset = mn / 8 * stride + k / 8 * leading + k % 8 * 16;
    else
      offset = 2 * mn / span * leading + 2 * mn % span + k / 8 * stride +
               k % 8 * span;
    return swizzle(start + offset, span);
  }

  uint32_t start, leading, stride, baseOffset, span;
};

struct Wgmma {
  void operator()(Machine &machine, Thread &thread) const;

  size_t getBytes() const;

  size_t n;
  NVVM::WGMMATypes type, bType;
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

/// Zeroes the accumulator that belongs to the current wgmma instruction,
/// creating it on first use, and returns its handle.
static uint64_t zeroAccumulator(Thread &thread, size_t columns) {
  auto &all = getWarpgroup(thread).accumulators;
  auto own = llvm::find_if(
      all, [&](auto &entry) { return entry.first == thread.site; });
  if (own == all.end())
    own = all.insert(own, {thread.site, {}});
  own->second.sums.assign(kM * columns, 0);
  own->second.columns = static_cast<int>(columns);
  return uint64_t(own - all.begin() + 1) << 32 | own->second.version;
}

static bool isFloat8(NVVM::WGMMATypes type) {
  return type == NVVM::WGMMATypes::e4m3 || type == NVVM::WGMMATypes::e5m2;
}

static bool isByte(NVVM::WGMMATypes type) {
  return type == NVVM::WGMMATypes::s8 || type == NVVM::WGMMATypes::u8;
}

size_t Wgmma::getBytes() const {
  if (isByte(type) || isFloat8(type))
    return 1;
  return type == NVVM::WGMMATypes::tf32 ? 4 : 2;
}

static float decode(NVVM::WGMMATypes type, const char *element) {
  using llvm::support::endian::read16le;
  if (type == NVVM::WGMMATypes::bf16)
    return decodeBF16(read16le(element));
  if (type == NVVM::WGMMATypes::f16)
    return decodeF16(read16le(element));
  if (type == NVVM::WGMMATypes::s8)
    return static_cast<int8_t>(*element);
  if (type == NVVM::WGMMATypes::u8)
    return static_cast<uint8_t>(*element);
  if (isFloat8(type))
    return (type == NVVM::WGMMATypes::e4m3 ? decodeE4M3 : decodeE5M2)(*element);
  return llvm::bit_cast<float>(llvm::support::endian::read32le(element) &
                               ~0x1fffU);
}

/// Accumulates an s8 product. `sums` holds the bits of i32 values in floats.
/// The product of one instruction is small enough to be exact in f32.
static void multiplyAddIntegers(const float *a, const float *b,
                                std::vector<float> &sums, size_t n) {
  std::vector<float> share(sums.size());
  multiplyAdd(a, b, share.data(), kM, n, kKBytes);
  for (auto [sum, part] : llvm::zip(sums, share))
    sum = llvm::bit_cast<float>(llvm::bit_cast<uint32_t>(sum) +
                                static_cast<int32_t>(part));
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
static void gatherRegisters(ArrayRef<Thread> threads, NVVM::WGMMATypes type,
                            float *a) {
  for (auto [t, thread] : llvm::enumerate(threads)) {
    const auto *bytes = reinterpret_cast<const char *>(
        thread.heldRegisters[thread.operands[1] >> 16].second.data());
    for (size_t i = 0; i < 8; ++i)
      a[(t / kLanes * 16 + t % kLanes / 4 + i / 2 % 2 * 8) * 16 + t % 4 * 2 +
        i % 2 + i / 4 * 8] = decode(type, bytes + 2 * i);
  }
}

void Wgmma::operator()(Machine &machine, Thread &thread) const {
  machine.meetWarpgroup(thread, [&](MutableArrayRef<Thread> threads) {
    Origin origin = threads.front().getOrigin();
    Warpgroup &warpgroup = getWarpgroup(thread);
    if (!warpgroup.fenced)
      throw Fault(origin, "missing wgmma fence",
                  "has no wgmma.fence since its registers were last used");
    for (Thread &other : threads)
      if (!std::equal(thread.operands, thread.operands + 3, other.operands))
        throw Fault(other.getOrigin(), "divergence",
                    "has other operands than the rest of its warpgroup");
    uint64_t handle = thread.operands[0];
    if (handle == kUndefinedAccumulator && accumulates)
      throw Fault(origin, "undefined accumulator",
                  "adds to registers that hold nothing");
    if (!accumulates || handle == kZeroAccumulator)
      handle = zeroAccumulator(thread, n);
    Accumulator &sums = resolve(thread, handle);

    // Every warp reads the operand tiles, so check the reads against only what
    // the clocks of all four warps cover.
    Clock clock = threads.front().clock;
    for (size_t first = kLanes; first < threads.size(); first += kLanes)
      clock.meet(threads[first].clock);
    Access access{origin, warpgroup.group, /*writes=*/false, /*async=*/true};
    // Allow uninitialised bytes, which read as NaN: a tile may have rows that
    // were never loaded, and whose products the kernel discards.
    access.takesAnything = true;
    visit(*thread.block, access);
    size_t bytes = getBytes(), depth = kKBytes / bytes, perChunk = 16 / bytes;
    auto read = [&](uint64_t bits, NVVM::WGMMATypes own, size_t size,
                    bool kMajor, float *to, size_t mnStep, size_t kStep) {
      Descriptor matrix(bits);
      if (matrix.baseOffset != 0)
        throw Fault(origin, "not modelled",
                    "has a descriptor with a base offset");
      for (size_t mn = 0; mn < size; mn += kMajor ? 1 : perChunk) {
        for (size_t k = 0; k < depth; k += kMajor ? perChunk : 1) {
          const char *chunk = thread.block->shared.access(
              matrix.locate(mn, k * bytes / 2, kMajor), 16, access, clock);
          for (size_t i = 0; i < perChunk; ++i)
            to[mn * mnStep + k * kStep + i * (kMajor ? kStep : mnStep)] =
                decode(own, chunk + i * bytes);
        }
      }
    };
    // These buffers are static to keep 40 KB off the stack of every fiber.
    static std::array<float, kM * kKBytes> a;
    static std::array<float, kKBytes * kMaxN> b;
    if (thread.operands[1] & kInRegisters)
      gatherRegisters(threads, type, a.data());
    else
      read(thread.operands[1], type, kM, aKMajor, a.data(), depth, 1);
    read(thread.operands[2], bType, n, bKMajor, b.data(), 1, n);
    if (isByte(type))
      multiplyAddIntegers(a.data(), b.data(), sums.sums, n);
    else
      multiplyAdd(a.data(), b.data(), sums.sums.data(), kM, n, depth);
    machine.multiplyAdds += kM * n * depth;

    sums.writer = access;
    handle = handle >> 32 << 32 | ++sums.version;
    for (Thread &each : threads)
      each.operands[0] = handle;
  });
}

Handler sim::decodeAccumulatorRead(int index) {
  return [=](Machine &, Thread &thread) {
    uint64_t handle = thread.operands[0];
    if (handle == kZeroAccumulator)
      return;
    if (handle == kUndefinedAccumulator)
      throw Fault(thread.getOrigin(), "undefined accumulator",
                  "reads a register that holds nothing");
    Accumulator &sums = resolve(thread, handle);
    if (!thread.clock.covers(sums.writer.moment))
      throw Fault(thread.getOrigin(), "accumulator read in flight",
                  formatv("reads register {0}", index))
          .note(sums.writer.origin, "writes it, and no wait covers that");
    getWarpgroup(thread).fenced = false;
    // This follows the PTX manual's "WGMMA .m64nNk16 register fragment layout
    // for accumulator matrix D".
    int warp = thread.index % kWarpgroupLanes / kLanes,
        lane = thread.index % kLanes;
    int row = 16 * warp + lane / 4 + (index & 2) * 4;
    int column = index / 4 * 8 + lane % 4 * 2 + (index & 1);
    thread.operands[0] =
        llvm::bit_cast<uint32_t>(sums.sums[row * sums.columns + column]);
  };
}

static Handler decodeMma(NVVM::WgmmaMmaAsyncOp op) {
  using namespace NVVM;
  WGMMATypes type = op.getTypeA();
  bool isKnown =
      isFloat8(type) ? isFloat8(op.getTypeB())
      : isByte(type)
          ? isByte(op.getTypeB())
          : op.getTypeB() == type &&
                llvm::is_contained(
                    {WGMMATypes::f16, WGMMATypes::bf16, WGMMATypes::tf32},
                    type);
  if (!isKnown || op.getTypeD() == WGMMATypes::f16 ||
      op.getSatfinite() == MMAIntOverflow::satfinite ||
      op.getScaleA() != WGMMAScaleIn::one ||
      op.getScaleB() != WGMMAScaleIn::one)
    return nullptr;
  return Wgmma{static_cast<size_t>(op.getShape().getN()),
               type,
               op.getTypeB(),
               op.getLayoutA() == MMALayout::row,
               op.getLayoutB() == MMALayout::col,
               op.getScaleD() == WGMMAScaleOut::one};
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
