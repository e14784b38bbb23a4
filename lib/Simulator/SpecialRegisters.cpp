//===- SpecialRegisters.cpp - Where a thread is in its launch -------------===//

#include "Instructions.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringSwitch.h"
#include <atomic>

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

/// The coordinate along `axis` of point `number`, with x running fastest.
static int32_t locate(int32_t number, Shape shape, int axis) {
  for (int i = 0; i < axis; ++i)
    number /= shape[i];
  return number % shape[axis];
}

static Shape countClusters(const Launch &launch) {
  return {launch.grid[0] / launch.cluster[0],
          launch.grid[1] / launch.cluster[1],
          launch.grid[2] / launch.cluster[2]};
}

static int32_t locateCluster(const Launch &launch, Thread &thread, int axis) {
  return locate(thread.block->index / launch.clusterSize, countClusters(launch),
                axis);
}

static int32_t locateInCluster(const Launch &launch, Thread &thread, int axis) {
  return locate(thread.block->rank, launch.cluster, axis);
}

Shape sim::locateBlock(const Launch &launch, int32_t index) {
  Shape block{};
  for (int axis = 0; axis < 3; ++axis)
    block[axis] =
        locate(index / launch.clusterSize, countClusters(launch), axis) *
            launch.cluster[axis] +
        locate(index % launch.clusterSize, launch.cluster, axis);
  return block;
}

Handler sim::decodeRegisterRead(Operation *op) {
  StringRef name = op->getName().getStringRef();
  if (!name.consume_front("nvvm.read.ptx.sreg."))
    return nullptr;
  // The simulator does not model time, so both clocks count their own readings,
  // which at least preserves the order of events.
  if (name == "clock64" || name == "globaltimer")
    return [](Machine &, Thread &thread) {
      static std::atomic<uint64_t> readings;
      thread.operands[0] = ++readings;
    };
  int axis = name.consume_back(".z") ? 2 : name.consume_back(".y");
  name.consume_back(".x");

  using Read = int32_t (*)(const Launch &, Thread &, int);
  Read read =
      llvm::StringSwitch<Read>(name)
          .Case("tid", [](auto &launch, Thread &t,
                          int i) { return locate(t.index, launch.block, i); })
          .Case("ctaid",
                [](auto &launch, Thread &t, int i) {
                  return locateBlock(launch, t.block->index)[i];
                })
          .Case("clusterid", locateCluster)
          .Case("cluster.ctaid", locateInCluster)
          .Case("ntid",
                [](auto &launch, Thread &, int i) { return launch.block[i]; })
          .Case("nctaid",
                [](auto &launch, Thread &, int i) { return launch.grid[i]; })
          .Case("nclusterid", [](auto &launch, Thread &,
                                 int i) { return countClusters(launch)[i]; })
          .Case("cluster.nctaid",
                [](auto &launch, Thread &, int i) { return launch.cluster[i]; })
          .Case("cluster.ctarank",
                [](auto &, Thread &t, int) { return t.block->rank; })
          .Case("cluster.nctarank",
                [](auto &launch, Thread &, int) { return launch.clusterSize; })
          .Case("laneid",
                [](auto &, Thread &t, int) { return t.index % kLanes; })
          .Case("warpid",
                [](auto &, Thread &t, int) { return t.index / kLanes; })
          .Case("warpsize", [](auto &, Thread &, int) { return kLanes; })
          .Default(nullptr);
  if (!read)
    return nullptr;
  return [=](Machine &machine, Thread &thread) {
    thread.operands[0] = read(machine.launch, thread, axis);
  };
}
