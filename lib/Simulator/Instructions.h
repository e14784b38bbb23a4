//===- Instructions.h - What each NVVM op does ------------------*- C++ -*-===//
//
// The models follow the PTX manual. They share no code with the lowering, so
// that one mistake cannot cancel another.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_SIMULATOR_INSTRUCTIONS_H
#define GEMM_LIB_SIMULATOR_INSTRUCTIONS_H

#include "Machine.h"

namespace mlir::gemm::sim {

/// Simulates one op in one thread. `thread.operands` holds the op's operands,
/// each widened to 64 bits, and the handler overwrites them with the results.
using Handler = std::function<void(Machine &, Thread &)>;

/// Each decoder returns the handler for an op of its family. It returns null
/// for any other op, and for a form of the op that the simulator does not
/// model.
Handler decodeRegisterRead(Operation *op);
Handler decodeThreadOp(Operation *op);
Handler decodeBarrierOp(Operation *op);
Handler decodeMBarrierOp(Operation *op);
Handler decodeTmaOp(Operation *op);
Handler decodeCpAsyncOp(Operation *op);
Handler decodeWgmmaOp(Operation *op);
Handler decodeMmaSyncOp(Operation *op);
Handler decodeMathCall(Operation *op);

/// Handles a call to `kRegistersMarker`: saves the thread's four registers of a
/// wgmma's A operand, and returns a pseudo-descriptor that refers to them.
void holdRegisters(Machine &machine, Thread &thread);

enum class AccessKind : uint8_t { Load, LoadToPrint, Store, Atomic };

/// Returns a handler that checks a load or store, and translates the address in
/// its first operand to a host address. If the second operand is false, the
/// access is masked off, and the handler returns a scratch address.
Handler decodeAccess(unsigned space, uint32_t bytes, uint32_t alignment,
                     AccessKind kind);

/// Handles a call to vprintf.
void print(Machine &machine, Thread &thread);

/// A wgmma accumulator is simulated as a 64-bit handle to storage in the
/// Warpgroup. These two special handles have no storage.
constexpr uint64_t kZeroAccumulator = 0, kUndefinedAccumulator = 1;
/// Reads register `index` of the accumulator in the first operand.
Handler decodeAccumulatorRead(int index);

/// An address in the shared memory of any block of the cluster.
struct SharedAddress {
  static SharedAddress decode(Thread &thread, uint64_t address);
  /// The shared::cluster address that mapa returns for `address` in block
  /// `rank`.
  static uint64_t encode(uint64_t address, uint64_t rank);

  Block *block;
  uint32_t address;
};

void checkAlignment(Origin origin, uint64_t address, uint64_t alignment);

/// Records an access to the shared memory of `block` by another block or by an
/// asynchronous operation. The access faults if the block has exited, or later
/// exits without having waited for it.
void visit(Block &block, const Access &access);

/// Schedules a deferred arrival on the mbarrier in the first operand. Threads
/// that wait for that phase then know that `moment` has completed.
void arriveLater(Machine &machine, Thread &thread, Moment moment);

/// The bytes of one TMA load, which an mbarrier counts when the load completes.
class Transaction {
public:
  Transaction(Thread &issuer, SharedAddress barrier, int64_t bytes);
  /// The moment at which the load's writes count as done.
  Moment getMoment() const;
  void complete(Machine &machine) const;

private:
  Origin origin;
  uint32_t offset;
  MBarrier *barrier;
  int64_t bytes;
};

/// Applies the swizzle whose rows are `span` bytes long to a shared address.
inline uint32_t swizzle(uint32_t address, uint32_t span) {
  return address ^ ((address >> 7) % (span / 16) << 4);
}

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_INSTRUCTIONS_H
