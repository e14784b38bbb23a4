//===- Track.h - The records of a profiled launch ---------------*- C++ -*-===//
//
// The first word counts the roles that have started. Each takes a track, and
// marks in it the cycle at which it turns to something else.
//
//===----------------------------------------------------------------------===//

#ifndef GEMM_LIB_COMPILER_TRACK_H
#define GEMM_LIB_COMPILER_TRACK_H

#include <cstdint>

namespace mlir::gemm::track {

constexpr int64_t kTracks = 1024, kTrackWords = 4096, kStateBits = 3;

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

} // namespace mlir::gemm::track

#endif // GEMM_LIB_COMPILER_TRACK_H
