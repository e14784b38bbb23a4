//===- Trace.cpp - A launch's records as a Perfetto trace -----------------===//

#include "Track.h"
#include "gemm/Compiler/Profile.h"
#include "llvm/Support/JSON.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::track;

constexpr const char *kStateNames[] = {"set up",   "wait",  "load",
                                       "multiply", "store", "not recorded"};

static void emitTrack(llvm::json::OStream &json, ArrayRef<int64_t> track,
                      int64_t number, StringRef role, int64_t origin) {
  auto emit = [&](llvm::json::Object event) {
    event["pid"] = track[BlockId];
    event["tid"] = number;
    json.value(std::move(event));
  };
  auto emitName = [&](StringRef kind, std::string name) {
    emit(llvm::json::Object{{"ph", "M"},
                            {"name", kind},
                            {"args", llvm::json::Object{{"name", name}}}});
  };
  emitName("process_name", "block " + std::to_string(track[BlockId]));
  emitName("thread_name", role.str());

  // The cycle counter is precise but differs between SMs, and the global timer
  // is coarse but shared. So map cycles linearly onto the track's timer
  // readings.
  ArrayRef<int64_t> marks =
      track.drop_front(FirstMark).take_front(track[Length]);
  int64_t firstCycle = marks.front() >> kStateBits;
  double period =
      static_cast<double>(track[EndTime] - track[StartTime]) /
      static_cast<double>(std::max<int64_t>(track[EndCycle] - firstCycle, 1));
  auto toMicroseconds = [&](int64_t cycle) {
    return (static_cast<double>(track[StartTime] - origin) +
            static_cast<double>(cycle - firstCycle) * period) /
           1000;
  };
  auto getState = [&](size_t i) { return marks[i] % (1 << kStateBits); };
  // Once a track is full, each new mark overwrites its last word. Drop that
  // word, and show the rest of the track's time as "not recorded".
  bool isFull = static_cast<int64_t>(marks.size()) < track[Length];
  marks = marks.drop_back(isFull);
  for (size_t i = 0, next = 0; i < marks.size(); i = next) {
    while (next < marks.size() && getState(next) == getState(i))
      ++next;
    bool isLast = next == marks.size();
    double from = toMicroseconds(marks[i] >> kStateBits);
    double to =
        toMicroseconds(isLast ? track[EndCycle] : marks[next] >> kStateBits);
    emit(llvm::json::Object{
        {"ph", "X"},
        {"name",
         kStateNames[isLast && isFull ? Unknown
                                      : static_cast<State>(getState(i))]},
        {"ts", from},
        {"dur", to - from}});
  }
}

std::string gemm::emitTrace(ArrayRef<int64_t> records,
                            ArrayRef<std::string> roles) {
  int64_t count = std::min(records.front(), kTracks - 1), origin = INT64_MAX;
  auto getTrack = [&](int64_t i) {
    return records.slice(1 + i * kTrackWords, kTrackWords);
  };
  for (int64_t i = 0; i < count; ++i)
    origin = std::min(origin, getTrack(i)[StartTime]);

  std::string text;
  llvm::raw_string_ostream os(text);
  llvm::json::OStream json(os);
  json.object([&] {
    json.attribute("displayTimeUnit", "ns");
    json.attribute("tracksLeftOut", records.front() - count);
    json.attributeArray("traceEvents", [&] {
      for (int64_t i = 0; i < count; ++i)
        emitTrack(json, getTrack(i), i + 1, roles[getTrack(i)[Role]], origin);
    });
  });
  return text;
}
