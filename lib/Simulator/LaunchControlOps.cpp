//===- LaunchControlOps.cpp - Cluster launch control ----------------------===//

#include "Instructions.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;
using NVVM::ClusterLaunchControlQueryType;

namespace {
/// The simulator's form of the 16 opaque bytes that try_cancel writes.
struct Response {
  static constexpr int32_t kCancelled = 0x636c6331, kRefused = 0x636c6330;

  int32_t state;
  /// The first block of the cancelled cluster.
  Shape block;
};
} // namespace

/// Faults if `thread` may overwrite a response that a thread of `block` has
/// read with no proxy fence after it.
static void checkFences(Thread &thread, sim::Block &block) {
  for (const Thread &reader : block.threads)
    if (const std::optional<Access> &query = reader.unfencedQuery;
        query && thread.clock.covers(query->moment))
      throw Fault(thread.getOrigin(), "missing proxy fence",
                  "may overwrite a response that has been read")
          .note(query->origin, "has no fence.proxy.async after this");
}

/// Operands: where to write the response, and the mbarrier.
static Handler tryCancel(bool multicasts) {
  return [=](Machine &machine, Thread &thread) {
    Origin origin = thread.getOrigin();
    Cluster &cluster = *thread.block->cluster;
    if (const std::optional<Access> &refusal = thread.block->refusal;
        refusal && thread.clock.covers(refusal->moment))
      throw Fault(origin, "invalid cancellation",
                  "asks again after its block has seen a refusal")
          .note(refusal->origin, "was refused");
    uint32_t address = getOwnAddress(thread, thread.operands[0]),
             barrier = getOwnAddress(thread, thread.operands[1]);
    checkAlignment(origin, address, sizeof(Response));

    Response response{Response::kRefused, {-1, -1, -1}};
    if (std::optional<int32_t> first = machine.cancelCluster())
      response = {Response::kCancelled, locateBlock(machine.launch, *first)};
    auto clock = std::make_shared<const Clock>(thread.clock);
    for (sim::Block &block : cluster.blocks) {
      if (!multicasts && &block != thread.block)
        continue;
      if (machine.options.isStrict)
        checkFences(thread, block);
      Transaction transaction(machine, thread, {&block, barrier},
                              sizeof response);
      machine.defer(cluster, [=, &machine, &block] {
        Access access{origin, transaction.getMoment(), /*writes=*/true,
                      /*async=*/true};
        visit(block, access);
        std::memcpy(
            block.shared.access(address, sizeof response, access, *clock),
            &response, sizeof response);
        if (response.state == Response::kRefused)
          block.refusal = access;
        transaction.complete(machine);
      });
    }
  };
}

static Handler queryCancel(ClusterLaunchControlQueryType type) {
  using Query = ClusterLaunchControlQueryType;
  return [=](Machine &, Thread &thread) {
    Response response{};
    std::memcpy(&response, thread.operands, sizeof response);
    if (response.state != Response::kCancelled &&
        response.state != Response::kRefused)
      throw Fault(thread.getOrigin(), "invalid cancellation",
                  "reads bytes that are no response of try_cancel");
    if (response.state == Response::kRefused && type != Query::IS_CANCELED)
      throw Fault(thread.getOrigin(), "invalid cancellation",
                  "asks for the first block of a refused request");
    if (!thread.unfencedQuery)
      thread.unfencedQuery = thread.getAccess(/*writes=*/false);
    int axis = type == Query::GET_FIRST_CTA_ID_Z
                   ? 2
                   : type == Query::GET_FIRST_CTA_ID_Y;
    thread.operands[0] = type == Query::IS_CANCELED
                             ? response.state == Response::kCancelled
                             : response.block[axis];
  };
}

Handler sim::decodeLaunchControlOp(Operation *op) {
  if (auto request = dyn_cast<NVVM::ClusterLaunchControlTryCancelOp>(op))
    return tryCancel(request.getMulticast());
  auto query = dyn_cast<NVVM::ClusterLaunchControlQueryCancelOp>(op);
  return query ? queryCancel(query.getQueryType()) : nullptr;
}
