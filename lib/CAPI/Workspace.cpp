//===- Workspace.cpp - Temporaries in one block of the caller's -----------===//

#include "Module.h"
#include "gemm-c/Gemm.h"
#include "gemm/Runtime/Runtime.h"

namespace {
/// Gives each temporary the first gap that it fits in.
class Arena {
public:
  Arena(uintptr_t base, int64_t capacity) : base(base), capacity(capacity) {}

  GemmAllocator getAllocator() {
    return {[](void *self, int64_t bytes) {
              return static_cast<Arena *>(self)->allocate(bytes);
            },
            [](void *self, void *pointer) {
              static_cast<Arena *>(self)->free(pointer);
            },
            this};
  }

  int64_t getPeakBytes() const { return peak; }

private:
  static constexpr int64_t kAlignment = 256;

  void *allocate(int64_t bytes) {
    int64_t start = 0;
    auto *next = live.begin();
    for (; next != live.end() && next->first - start < bytes; ++next)
      start = llvm::alignTo<int64_t>(next->second, kAlignment);
    if (bytes > capacity - start)
      return nullptr;
    live.insert(next, {start, start + bytes});
    peak = std::max(peak, start + bytes);
    return reinterpret_cast<void *>(base + start);
  }

  void free(void *pointer) {
    llvm::erase_if(live, [&](auto range) {
      return base + range.first == reinterpret_cast<uintptr_t>(pointer);
    });
  }

  uintptr_t base;
  int64_t capacity, peak = 0;
  /// The start and the end of each temporary, in order.
  llvm::SmallVector<std::pair<int64_t, int64_t>, 8> live;
};
} // namespace

int32_t gemmMeasureWorkspace(GemmFunction *function, const int64_t *arguments,
                             int64_t *bytes) {
  *bytes = 0;
  if (!function->mayAllocate)
    return GEMMRT_SUCCESS;
  // No real buffer lies this high, so none can seem to overlap a temporary.
  constexpr int64_t kNowhere = int64_t(1) << 60;
  Arena arena(kNowhere, kNowhere);
  GemmAllocator allocator = arena.getAllocator();
  gemmrtSetDryRun(1);
  int32_t status = gemmLaunch(function, nullptr, arguments, &allocator);
  gemmrtSetDryRun(0);
  *bytes = arena.getPeakBytes();
  return status;
}

int32_t gemmLaunchInWorkspace(GemmFunction *function, void *stream,
                              const int64_t *arguments, void *workspace,
                              int64_t bytes) {
  Arena arena(reinterpret_cast<uintptr_t>(workspace), bytes);
  GemmAllocator allocator = arena.getAllocator();
  return gemmLaunch(function, stream, arguments, &allocator);
}
