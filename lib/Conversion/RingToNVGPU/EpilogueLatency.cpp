//===- EpilogueLatency.cpp - Hides what an epilogue waits for -------------===//

#include "EpilogueLatency.h"
#include "gemm/Analysis/KernelStructure.h"
#include "gemm/IR/Utils.h"

using namespace mlir;
using namespace mlir::gemm;

/// Registers per thread to leave for an epilogue's addresses and arithmetic.
constexpr int64_t kWorkingRegisters = 40;

static int64_t countRegisters(Operation *load) {
  Type type = load->getResult(0).getType();
  auto pair = dyn_cast<VectorType>(type);
  Type element = getElementTypeOrSelf(type);
  int64_t bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  return llvm::divideCeilSigned(bits * (pair ? 2 : 1), 32);
}

/// Whether the K loop of `kernel` needs few registers beside those of `sums`.
static bool holdsOnlySums(KernelOp kernel, AccumulatorType sums) {
  KernelStructure structure(kernel);
  return !sums.getPromoted() && !structure.isChain &&
         structure.computedSources.empty() && !structure.hasSynchronousMma();
}

/// The K loop before `epilogue`, or the test that guards that loop, or null.
static Operation *findLoop(EpilogueOp epilogue, AccumulatorType sums) {
  Operation *loop = epilogue;
  while (loop && !(isa<scf::ForOp, scf::IfOp>(loop) &&
                   llvm::is_contained(loop->getResultTypes(), sums)))
    loop = loop->getPrevNode();
  return loop;
}

void gemm::hoistLoads(ArrayRef<LoweredPiece> pieces, AccumulatorType sums) {
  Operation *loop = findLoop(pieces.front().epilogue, sums);
  if (!loop)
    return;
  auto role = loop->getParentOfType<RoleOp>();
  auto prefetch = [&] {
    for (const LoweredPiece &piece : pieces)
      prefetchVectors(piece.epilogue, loop);
  };
  if (!role)
    return prefetch();

  int64_t spare = static_cast<int64_t>(role.getRegisters()) -
                  sums.getRegisters() - kWorkingRegisters;
  DenseSet<Operation *> hoisted;
  auto hoist = [&](ArrayRef<Operation *> loads, Operation *place) {
    return llvm::all_of(loads, [&](Operation *load) {
      if (hoisted.contains(load))
        return true;
      if (spare < countRegisters(load) ||
          load->getBlock() != place->getBlock() ||
          !tryHoisting(load->getOperands(), place))
        return false;
      load->moveBefore(place);
      spare -= countRegisters(load);
      return hoisted.insert(load).second;
    });
  };

  // A matrix is not loaded this early, as it would hold up the first operands.
  if (holdsOnlySums(role->getParentOfType<KernelOp>(), sums))
    for (const LoweredPiece &piece : pieces)
      if (!hoist(piece.accesses.vectorLoads, loop))
        break;
  if (hoisted.empty())
    prefetch();

  // After the first piece, loads run only one piece ahead. Otherwise ptxas does
  // all the arithmetic first, and nothing overlaps the stores.
  for (auto [i, piece] : llvm::enumerate(pieces)) {
    Operation *place = i == 0 ? loop->getNextNode() : piece.epilogue;
    for (const LoweredPiece &later :
         i == 0 ? pieces : pieces.drop_front(i).take_front(2))
      if (!hoist(later.accesses.vectorLoads, place) ||
          !hoist(later.accesses.matrixLoads, place))
        break;
    spare += piece.registers;
    for (Operation *load : llvm::concat<Operation *const>(
             piece.accesses.vectorLoads, piece.accesses.matrixLoads))
      spare += hoisted.contains(load) ? countRegisters(load) : 0;
  }
}

void gemm::sinkStores(const LoweredPiece &piece) {
  ArrayRef<Operation *> stores = piece.accesses.tileStores;
  Operation *wait = piece.epilogue->getPrevNode();
  while (wait && isMemoryEffectFree(wait))
    wait = wait->getPrevNode();
  if (stores.empty() || !isa_and_present<AsyncStoreWaitOp>(wait))
    return;
  wait->moveBefore(stores.back());
  for (Operation *store : stores.drop_back())
    store->moveBefore(stores.back());
}
