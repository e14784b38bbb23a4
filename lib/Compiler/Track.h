//===- Track.h - The records of a profiled launch ---------------*- C++ -*-===//
//
// A profiled kernel writes to one buffer of 64-bit words. Word 0 counts the
// roles that have started, and `kTracks` tracks follow. Each role of each block
// claims a track, and appends a mark whenever its state changes. A mark is the
// cycle counter shifted left by `kStateBits`, plus the new State.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_COMPILER_TRACK_H
#define GEMM_LIB_COMPILER_TRACK_H

#include <cstdint>

namespace mlir::gemm::track {

constexpr int64_t kTracks = 1024, kTrackWords = 4096, kStateBits = 3;

/// The header words of a track. The marks start at `FirstMark`.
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

} // namespace mlir::gemm::track

#endif // GEMM_LIB_COMPILER_TRACK_H
