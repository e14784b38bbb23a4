//===- Fiber.h - The stack of one GPU thread --------------------*- C++ -*-===//

#ifndef GEMM_LIB_SIMULATOR_FIBER_H
#define GEMM_LIB_SIMULATOR_FIBER_H

#include "llvm/ADT/STLFunctionalExtras.h"
#include <boost/context/fiber.hpp>
#include <memory>

namespace mlir::gemm::sim {

/// A coroutine that runs `body`. Resuming it after the body has returned runs
/// the body again, so one fiber can serve many GPU threads in turn.
class Fiber {
public:
  explicit Fiber(llvm::function_ref<void()> body) : stack(new Stack) {
    boost::context::stack_context extent;
    extent.size = sizeof(Stack);
    extent.sp = stack.get() + 1;
    new (&self) boost::context::fiber(
        std::allocator_arg,
        boost::context::preallocated(extent.sp, extent.size, extent),
        KeepStack(),
        [this, body](boost::context::fiber &&first) -> boost::context::fiber {
          caller = std::move(first);
          while (true) {
            finished = false;
            body();
            finished = true;
            suspend();
          }
        });
  }
  /// Does not destroy `self`. Boost would unwind a suspended fiber by throwing
  /// an exception, which cannot pass through JIT-compiled frames, so the stack
  /// is freed without unwinding.
  ~Fiber() {} // NOLINT(modernize-use-equals-default): `self` is in a union.

  /// Runs until the body suspends or returns, and says whether it returned.
  bool resume() {
    self = std::move(self).resume();
    return finished;
  }
  /// Whether `address` lies on this fiber's stack.
  bool holds(uint64_t address) const {
    return address - reinterpret_cast<uint64_t>(stack.get()) < sizeof(Stack);
  }

  void suspend() { caller = std::move(caller).resume(); }

private:
  /// Only the pages that are touched take memory.
  using Stack = std::array<char, size_t(256) << 10>;
  struct KeepStack {
    void deallocate(boost::context::stack_context &) {}
  };

  std::unique_ptr<Stack> stack;
  union {
    boost::context::fiber self;
  };
  boost::context::fiber caller;
  bool finished = false;
};

} // namespace mlir::gemm::sim

#endif // GEMM_LIB_SIMULATOR_FIBER_H
