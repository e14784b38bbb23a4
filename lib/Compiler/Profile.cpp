//===- Profile.cpp - What each warp role did, and when --------------------===//
//
// The first word counts the roles that have started. Each takes a track, and
// marks in it the cycle at which it turns to something else.
//
//===----------------------------------------------------------------------===//

#include "gemm/Compiler/Profile.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::gemm;

constexpr int64_t kTracks = 1024, kTrackWords = 4096, kStateBits = 3;

namespace {
/// The words that start a track. Its marks follow.
enum Field : uint8_t {
  Role,
  BlockId,
  Length,
  StartTime,
  EndTime,
  EndCycle,
  FirstMark
};

enum State : uint8_t { SetUp, Wait, Load, Multiply, Store, Unknown };
constexpr const char *kStateNames[] = {"set up",   "wait",  "load",
                                       "multiply", "store", "not recorded"};

/// Writes the track of one role, from its first thread.
class Recorder {
public:
  Recorder(Value records, Block &body, int64_t role);

private:
  void write(KernelBuilder &b, Field field, Value value) {
    Value at = b(read(b, track)) + field;
    memref::StoreOp::create(b, value, records, at);
  }
  static Value read(KernelBuilder &b, Value variable) {
    return memref::LoadOp::create(b, variable);
  }
  void start(KernelBuilder &b, int64_t role);
  void mark(KernelBuilder b, State state);
  void markAround(Operation *op);
  void finish(KernelBuilder &b);

  Value records;
  /// Variables: where the track starts, and the number of its marks.
  Value track, length;
};
} // namespace

static Value readCycles(KernelBuilder &b) {
  return NVVM::Clock64Op::create(b, b.getI64Type());
}

static Value readNanoseconds(KernelBuilder &b) {
  return NVVM::GlobalTimerOp::create(b, b.getI64Type());
}

void Recorder::start(KernelBuilder &b, int64_t role) {
  Type i64 = b.getI64Type();
  Value zero = b.index(0);
  Int number = b(memref::AtomicRMWOp::create(
      b, arith::AtomicRMWKind::addi, b.constant(i64, 1), records, zero));
  // Roles that come too late all write to the last track, which is not read.
  Int own = number.to(b.getIndexType()).min(kTracks - 1);
  memref::StoreOp::create(b, own * kTrackWords + 1, track);
  memref::StoreOp::create(b, zero, length);
  write(b, Role, b.constant(i64, role));
  write(b, BlockId, b(gpu::BlockIdOp::create(b, gpu::Dimension::x)).to(i64));
  write(b, StartTime, readNanoseconds(b));
}

void Recorder::mark(KernelBuilder b, State state) {
  b.asLeader([&] {
    Int count = b(read(b, length));
    Value at =
        count.min(kTrackWords - FirstMark - 1) + read(b, track) + FirstMark;
    memref::StoreOp::create(b, (b(readCycles(b)) << kStateBits) + state,
                            records, at);
    memref::StoreOp::create(b, count + 1, length);
  });
}

void Recorder::markAround(Operation *op) {
  if (isa<RingAcquireOp, RingWaitOp, RingDrainOp>(op))
    mark(KernelBuilder(op), Wait);
  else if (isa<AsyncLoadOp, linalg::CopyOp>(op))
    mark(KernelBuilder(op), Load);
  else if (isa<MmaOp>(op))
    mark(KernelBuilder(op), Multiply);
  else if (auto read = dyn_cast<AccumulatorReadOp>(op);
           isa<linalg::GenericOp>(op) ||
           (read && read.getSlab() == 0 && read.getColumn() == 0))
    mark(KernelBuilder(op), Store);
}

void Recorder::finish(KernelBuilder &b) {
  write(b, Length, b(read(b, length)).to(b.getI64Type()));
  write(b, EndCycle, readCycles(b));
  write(b, EndTime, readNanoseconds(b));
}

Recorder::Recorder(Value records, Block &body, int64_t role)
    : records(records) {
  SmallVector<Operation *> ops = collect<Operation *>(body.getParentOp());
  // A dependent kernel may not write before its wait.
  auto waits = body.getOps<DependencyWaitOp>();
  KernelBuilder b(waits.empty() ? &body.front()
                                : (*waits.begin())->getNextNode());
  auto variable = MemRefType::get({}, b.getIndexType());
  track = memref::AllocaOp::create(b, variable);
  length = memref::AllocaOp::create(b, variable);
  b.asLeader([&] { start(b, role); });
  mark(b, SetUp);
  for (Operation *op : ops)
    markAround(op);
  b.setInsertionPointToEnd(&body);
  b.asLeader([&] { finish(b); });
}

MemRefType gemm::getProfileType(MLIRContext *context) {
  return MemRefType::get({1 + kTracks * kTrackWords},
                         IntegerType::get(context, 64));
}

SmallVector<std::string> gemm::instrument(Operation *op) {
  auto function = cast<func::FuncOp>(op);
  op->getContext()->loadDialect<NVVM::NVVMDialect>();
  std::ignore = function.insertArgument(function.getNumArguments(),
                                        getProfileType(op->getContext()),
                                        nullptr, op->getLoc());
  SmallVector<std::string> names;
  auto record = [&](Block &body, const Twine &name) {
    Recorder(function.getArguments().back(), body,
             static_cast<int64_t>(names.size()));
    names.push_back(name.str());
  };
  for (auto [number, kernel] : llvm::enumerate(collect<KernelOp>(op))) {
    std::string prefix = "kernel " + std::to_string(number);
    if (kernel.getOps<RoleOp>().empty() && !collect<MmaOp>(kernel).empty())
      record(*kernel.getBody(), prefix);
    for (RoleOp role : kernel.getOps<RoleOp>())
      if (!role.getBody()->empty())
        record(*role.getBody(), prefix + " " + role.getLabel());
  }
  return names;
}

static void emitTrack(llvm::json::OStream &json, ArrayRef<int64_t> track,
                      int64_t number, StringRef role, int64_t origin) {
  auto emit = [&](llvm::json::Object event) {
    event["pid"] = track[BlockId];
    event["tid"] = number;
    json.value(std::move(event));
  };
  auto emitName = [&](StringRef kind, std::string name) {
    emit(llvm::json::Object{{"ph", "M"},
                            {"name", kind},
                            {"args", llvm::json::Object{{"name", name}}}});
  };
  emitName("process_name", "block " + std::to_string(track[BlockId]));
  emitName("thread_name", role.str());

  // The cycle counter is fine, but only the timer is common to all blocks.
  ArrayRef<int64_t> marks =
      track.drop_front(FirstMark).take_front(track[Length]);
  int64_t firstCycle = marks.front() >> kStateBits;
  double period =
      static_cast<double>(track[EndTime] - track[StartTime]) /
      static_cast<double>(std::max<int64_t>(track[EndCycle] - firstCycle, 1));
  auto toMicroseconds = [&](int64_t cycle) {
    return (static_cast<double>(track[StartTime] - origin) +
            static_cast<double>(cycle - firstCycle) * period) /
           1000;
  };
  auto getState = [&](size_t i) { return marks[i] % (1 << kStateBits); };
  // The last word of a full track has been overwritten, so its end is lost.
  bool isFull = static_cast<int64_t>(marks.size()) < track[Length];
  marks = marks.drop_back(isFull);
  for (size_t i = 0, next = 0; i < marks.size(); i = next) {
    while (next < marks.size() && getState(next) == getState(i))
      ++next;
    bool isLast = next == marks.size();
    double from = toMicroseconds(marks[i] >> kStateBits);
    double to =
        toMicroseconds(isLast ? track[EndCycle] : marks[next] >> kStateBits);
    emit(llvm::json::Object{
        {"ph", "X"},
        {"name",
         kStateNames[isLast && isFull ? Unknown
                                      : static_cast<State>(getState(i))]},
        {"ts", from},
        {"dur", to - from}});
  }
}

std::string gemm::emitTrace(ArrayRef<int64_t> records,
                            ArrayRef<std::string> roles) {
  int64_t count = std::min(records.front(), kTracks - 1), origin = INT64_MAX;
  auto getTrack = [&](int64_t i) {
    return records.slice(1 + i * kTrackWords, kTrackWords);
  };
  for (int64_t i = 0; i < count; ++i)
    origin = std::min(origin, getTrack(i)[StartTime]);

  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::json::OStream json(os);
  json.object([&] {
    json.attribute("displayTimeUnit", "ns");
    json.attribute("tracksLeftOut", records.front() - count);
    json.attributeArray("traceEvents", [&] {
      for (int64_t i = 0; i < count; ++i)
        emitTrack(json, getTrack(i), i + 1, roles[getTrack(i)[Role]], origin);
    });
  });
  return text;
}
