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
/// Each field of a struct, and each word of a vector of i32, counts as one.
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
Handler decodeTensorMemoryOp(Operation *op);
Handler decodeTcgen05MmaOp(Operation *op);
Handler decodeLaunchControlOp(Operation *op);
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
/// Whether a wgmma takes an accumulator that is put together from registers, as
/// in a kernel read from PTX. Such an accumulator has no handle.
bool takesRegisters(Operation *wgmma);
/// Reads register `index` of the accumulator in the first operand.
Handler decodeAccumulatorRead(int index);
/// Writes the second operand to register `index` of the accumulator in the
/// first, which has `registers` of them.
Handler decodeAccumulatorWrite(int index, int registers);

/// An address in the shared memory of any block of the cluster. As on hardware,
/// every shared address holds the rank of its block from bit 24 up.
struct SharedAddress {
  static SharedAddress decode(Thread &thread, uint64_t address);
  /// The address in block `rank` that corresponds to `address`.
  static uint64_t encode(uint64_t address, uint64_t rank);

  Block *block;
  /// The address without the rank.
  uint32_t address;
};

/// Removes the rank from a shared::cta address, which must be the thread's own.
uint32_t getOwnAddress(Thread &thread, uint64_t address);

/// The blocks of the thread's cluster whose ranks are the set bits of `mask`.
SmallVector<Block *> getRankedBlocks(Thread &thread, uint64_t mask);

/// The other block of the thread's pair. Faults if the cluster has no pairs.
Block &getPeer(Thread &thread);

void checkAlignment(Origin origin, uint64_t address, uint64_t alignment);

/// Records an access to the shared memory of `block` by another block or by an
/// asynchronous operation. The access faults if the block has exited, or later
/// exits without having waited for it.
void visit(Block &block, const Access &access);

/// An arrival on an mbarrier, which comes when asynchronous work completes.
class Arrival {
public:
  Arrival(Thread &issuer, SharedAddress barrier);
  /// Threads that wait for the phase then know what `clock` covers.
  void complete(Machine &machine, const Clock &clock) const;

private:
  Origin origin;
  uint32_t offset;
  MBarrier *barrier;
};

/// The bytes of one TMA load, which an mbarrier counts when the load completes.
class Transaction {
public:
  Transaction(const Machine &machine, Thread &issuer, SharedAddress barrier,
              int64_t bytes);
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
