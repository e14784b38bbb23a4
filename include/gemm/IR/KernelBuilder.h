//===- KernelBuilder.h - Helpers that build kernel code ---------*- C++ -*-===//

#ifndef GEMM_IR_KERNELBUILDER_H
#define GEMM_IR_KERNELBUILDER_H

#include "gemm/IR/Gemm.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"

namespace mlir::gemm {

/// A non-negative integer or index value, with operators that build and fold
/// `arith` ops at the builder's current position.
class Int {
public:
  /// The right operand of an operator: a value, or a number that becomes a
  /// constant of the left operand's type.
  struct Operand {
    Operand(int64_t number) : number(number) {}
    Operand(Value value) : value(value) {}
    Operand(Int other) : value(other.value) {}
    Value value;
    int64_t number = 0;
  };

  Int(ImplicitLocOpBuilder &builder, Value value)
      : builder(&builder), value(value) {}
  operator Value() const { return value; }

  Int operator+(Operand rhs) const;
  Int operator-(Operand rhs) const;
  Int operator*(Operand rhs) const;
  Int operator/(Operand rhs) const;
  Int operator%(Operand rhs) const;
  Int operator^(Operand rhs) const;
  Int operator&(Operand rhs) const;
  Int operator|(Operand rhs) const;
  Int operator>>(Operand rhs) const;
  Int operator<<(Operand rhs) const;
  Int operator<(Operand rhs) const;
  Int operator==(Operand rhs) const;
  Int min(Operand rhs) const;
  Int max(Operand rhs) const;
  Int ceilDiv(Operand rhs) const { return (*this + rhs - 1) / rhs; }
  /// `*this ? ifTrue : ifFalse`.
  Int select(Value ifTrue, Value ifFalse) const;
  /// Converts between index and an integer type.
  Int to(Type type) const;

private:
  Value materialize(Operand operand) const;
  template <typename OpT, typename... Flags>
  Int apply(Operand rhs, Flags... flags) const;

  ImplicitLocOpBuilder *builder;
  Value value;
};

/// The threads that run a collective op together.
struct Team {
  /// The team of the role that is or encloses `op`, or else of its kernel.
  static Team of(Operation *op);
  int64_t getWarps() const { return threads / kWarpThreads; }

  int64_t firstThread = 0;
  int64_t threads = 0;
  /// Whether only one elected thread runs the team's code.
  bool single = false;
  /// Whether only the even block of each pair runs the team's code.
  bool isInLeader = false;
  /// Whether the team counts its warps as an `interleaved` kernel says.
  bool isInterleaved = false;
};

/// The operands of `op`, and the values from outside that its regions use.
SetVector<Value> getInputs(Operation *op);

/// Whether `KernelBuilder::recompute` would succeed.
bool canRecompute(Value value, Operation *scope, const IRMapping &known = {});

/// A builder whose calls read like the kernel that they build.
class KernelBuilder : public ImplicitLocOpBuilder {
public:
  /// Builds before `op`, with its location.
  explicit KernelBuilder(Operation *op)
      : ImplicitLocOpBuilder(op->getLoc(), op) {}
  KernelBuilder(Location loc, const OpBuilder &builder)
      : ImplicitLocOpBuilder(loc, builder) {}

  Int operator()(Value value) { return {*this, value}; }
  Int constant(Type type, int64_t number);
  Int index(int64_t number) { return constant(getIndexType(), number); }
  /// The coordinates of `number` in a row-major grid of `counts`.
  SmallVector<Value> delinearize(Int number, ArrayRef<Value> counts);

  Int dim(Value buffer, int64_t dimension);
  SmallVector<Value> dims(Value buffer);
  /// The subview of `buffer` with zero offsets and the given `sizes`.
  Value prefix(Value buffer, ArrayRef<Value> sizes);
  /// A `gemm.arrange`, unless `order` changes nothing.
  Value arrange(Value buffer, ArrayRef<int64_t> order);
  /// A view of `buffer` that is a safe source for a `memref.reinterpret_cast`.
  /// MLIR 22 folds away a cast that keeps the type and a static shape, even if
  /// the cast changes a dynamic stride or offset.
  Value hideLayout(Value buffer);

  /// Recomputes `value` at the insertion point, by cloning the pure ops inside
  /// `scope` that it depends on. `known` maps values of `scope` to replacements
  /// that need no cloning. Returns null, and builds nothing, if `value` depends
  /// on any other block argument or impure op of `scope`.
  Value recompute(Value value, Operation *scope, IRMapping known = {});

  /// On the host: fails the call unless `condition` holds.
  void require(Value condition, const Twine &message);
  /// On the host: builds a kernel with one thread for each point of the grid
  /// `counts`, in blocks of `threads`. `body` receives the point's coordinates.
  KernelOp
  flatKernel(ArrayRef<Value> counts,
             function_ref<void(KernelBuilder &, SmallVector<Value>)> body,
             int64_t threads = 128);

  KernelOp getKernel();
  Team getTeam();
  /// The thread's number in its team.
  Int thread();
  /// The warp's number in its team, known to be the same in all its lanes.
  Int warp();
  Int lane();
  /// The block's rank in its cluster.
  Int rank();
  Int cluster();
  Int clusterCount();

  void when(Value condition, function_ref<void()> body);
  void branch(Value condition, function_ref<void()> ifTrue,
              function_ref<void()> ifFalse);
  /// Builds an `scf.if` with results. `arm` builds those for each value of the
  /// condition.
  ValueRange either(Value condition,
                    function_ref<SmallVector<Value>(bool)> arm);
  void loop(Value from, Value to, Value step, function_ref<void(Int)> body);
  /// Runs `body` in the first thread of the team.
  void asLeader(function_ref<void()> body);
  /// Runs `body` in one thread of each warp.
  void asElected(function_ref<void()> body);
  /// Runs `body` in the one thread of the team that issues MMAs into tensor
  /// memory. Only the even block of a pair has such a thread.
  void asIssuer(function_ref<void()> body);
  /// Builds a barrier for all threads of the team.
  void syncTeam();

  /// `count` elements of a vector, from `first` on.
  Value slice(Value values, int64_t first, int64_t count);

  /// The part of `window` that starts at `shift` and has `shape`.
  Value subwindow(WindowOp window, ArrayRef<Value> shift,
                  ArrayRef<int64_t> shape);
};

} // namespace mlir::gemm

#endif // GEMM_IR_KERNELBUILDER_H
