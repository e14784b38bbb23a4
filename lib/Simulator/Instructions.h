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

/// Runs an op in one thread. `thread.operands` holds the op's operands, each
/// widened to 64 bits, and takes its results.
using Handler = std::function<void(Machine &, Thread &)>;

/// Each gives the handler of an op of its family, or null for any other op and
/// for a form that it does not model.
Handler decodeRegisterRead(Operation *op);
Handler decodeThreadOp(Operation *op);
Handler decodeBarrierOp(Operation *op);
Handler decodeMBarrierOp(Operation *op);
Handler decodeTmaOp(Operation *op);
Handler decodeCpAsyncOp(Operation *op);
Handler decodeWgmmaOp(Operation *op);
Handler decodeMmaSyncOp(Operation *op);
Handler decodeMathCall(Operation *op);

/// A call that stands for an A in registers.
void holdRegisters(Machine &machine, Thread &thread);

enum class AccessKind : uint8_t { Load, LoadToPrint, Store, Atomic };

/// Checks an access, and turns its address into the host's. If the second
/// operand is false it gives that of some scratch memory instead.
Handler decodeAccess(unsigned space, uint32_t bytes, uint32_t alignment,
                     AccessKind kind);

/// A call to vprintf.
void print(Machine &machine, Thread &thread);

/// An accumulator is a handle to sums that the warpgroup keeps. These two need
/// no storage.
constexpr uint64_t kZeroAccumulator = 0, kUndefinedAccumulator = 1;
/// Reads register `index` of the accumulator in the first operand.
Handler decodeAccumulatorRead(int index);

/// An address in the shared memory of any block of the cluster.
struct SharedAddress {
  static SharedAddress decode(Thread &thread, uint64_t address);
  /// What mapa makes of `address`.
  static uint64_t encode(uint64_t address, uint64_t rank);

  Block *block;
  uint32_t address;
};

void checkAlignment(Origin origin, uint64_t address, uint64_t alignment);

/// Checks that `access` may use the shared memory of `block` from outside its
/// threads, and holds the block to waiting for it.
void visit(Block &block, const Access &access);

/// Arrives on the mbarrier in the first operand at some later time, which
/// publishes the end of `moment`.
void arriveLater(Machine &machine, Thread &thread, Moment moment);

/// The bytes of a TMA load on their way to an mbarrier.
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
