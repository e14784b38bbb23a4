//===- CpAsyncOps.cpp - A thread's asynchronous copies --------------------===//
//
// The simulator copies the data at once. The race detector still treats the
// write as in flight until a cp.async.wait_group or an mbarrier arrival covers
// it.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

static Moment &getCopyGroup(Thread &thread) {
  if (!thread.copyGroup)
    thread.copyGroup = {thread.block->cluster->addActor(), 1};
  return *thread.copyGroup;
}

/// Operands: the destination, the source, and how many bytes to read.
static Handler copy(uint32_t bytes, bool fillsZeros) {
  return [=](Machine &machine, Thread &thread) {
    checkDependency(machine, thread);
    Access access{thread.getOrigin(), getCopyGroup(thread), /*writes=*/true,
                  /*async=*/false};
    uint64_t read = fillsZeros ? thread.operands[2] : bytes;
    if (read > bytes)
      throw Fault(access.origin, "invalid count",
                  llvm::formatv("reads {0} bytes of {1}", read, bytes));
    checkAlignment(access.origin, thread.operands[0], bytes);
    checkAlignment(access.origin, thread.operands[1], bytes);
    visit(*thread.block, access);
    char *to = thread.block->shared.access(
        getOwnAddress(thread, thread.operands[0]), bytes, access, thread.clock);
    std::memset(to, 0, bytes);
    if (read > 0)
      std::memcpy(
          to, machine.global.access(thread.operands[1], read, access.origin),
          read);
  };
}

static void arriveAfterCopies(Machine &machine, Thread &thread) {
  Arrival arrival(thread,
                  {thread.block, getOwnAddress(thread, thread.operands[0])});
  machine.defer(*thread.block->cluster,
                [arrival, &machine, copies = getCopyGroup(thread)] {
                  Clock clock;
                  clock.learn(copies);
                  arrival.complete(machine, clock);
                });
  ++getCopyGroup(thread).time;
}

Handler sim::decodeCpAsyncOp(Operation *op) {
  if (isa<NVVM::CpAsyncCommitGroupOp>(op))
    return [](Machine &, Thread &thread) {
      thread.committedCopies.push_back(getCopyGroup(thread).time++);
    };
  if (auto wait = dyn_cast<NVVM::CpAsyncWaitGroupOp>(op))
    return [pending = size_t(wait.getN())](Machine &, Thread &thread) {
      std::vector<int32_t> &groups = thread.committedCopies;
      for (; groups.size() > pending; groups.erase(groups.begin()))
        thread.clock.learn({getCopyGroup(thread).actor, groups.front()});
    };
  if (auto load = dyn_cast<NVVM::CpAsyncOp>(op))
    return copy(load.getSize(), load.getCpSize() != nullptr);
  auto arrive = dyn_cast<NVVM::CpAsyncMBarrierArriveOp>(op);
  return arrive && arrive.getNoinc() ? arriveAfterCopies : nullptr;
}
