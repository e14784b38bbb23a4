//===- Workspace.cpp - Temporaries in a workspace from the caller ---------===//

#include "Module.h"
#include "gemm-c/Gemm.h"
#include "gemm/Runtime/Runtime.h"

namespace {
/// A first-fit allocator over one range of device memory.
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
  /// The start and end offsets of each live allocation, sorted by start.
  llvm::SmallVector<std::pair<int64_t, int64_t>, 8> live;
};
} // namespace

int32_t gemmMeasureWorkspace(GemmFunction *function, const int64_t *arguments,
                             int64_t *bytes) {
  *bytes = 0;
  if (!function->mayAllocate)
    return GEMMRT_SUCCESS;
  // The dry run allocates from a fake base address of 2^60, so that the overlap
  // checks never find a real buffer overlapping a temporary.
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
  return gemmLaunch(function, stream, arguments,
                    function->mayAllocate ? &allocator : nullptr);
}
