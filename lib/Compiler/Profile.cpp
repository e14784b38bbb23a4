//===- Profile.cpp - Kernels that record what each role does --------------===//

#include "gemm/Compiler/Profile.h"
#include "Track.h"
#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::track;

namespace {
/// Instruments one role, so that its first thread records a track (Track.h).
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
  /// Stack variables: the index in `records` at which the track starts, and the
  /// number of marks so far.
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
  // Once the tracks run out, all later roles share the last one, which the
  // trace ignores.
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
           isa<EpilogueOp>(op) ||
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
  // With dependent launch, a kernel must not write global memory before its
  // griddepcontrol.wait, so start recording after the wait.
  auto waits = body.getOps<DependencyWaitOp>();
  KernelBuilder b(waits.empty() ? &body.front()
                                : (*waits.begin())->getNextNode());
  if (waits.empty() && !collect<DependencyWaitOp>(body.getParentOp()).empty())
    DependencyWaitOp::create(b);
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
        record(*role.getBody(),
               prefix + " " + stringifyRoleKind(role.getKind()));
  }
  return names;
}
