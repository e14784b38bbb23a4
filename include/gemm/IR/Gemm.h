//===- Gemm.h - The gemm dialect --------------------------------*- C++ -*-===//

#ifndef GEMM_IR_GEMM_H
#define GEMM_IR_GEMM_H

#include "gemm/IR/FragmentLayout.h"
#include "gemm/IR/Pairing.h"
#include "gemm/IR/Splitting.h"
#include "gemm/Target/Chip.h"
#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/NVGPU/IR/NVGPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

namespace mlir::gemm {

class AccumulatorPlaceOp;
class AsyncLoadOp;
class KernelBuilder;
class KernelOp;
class MmaOp;
class Transfer;
struct ItemOrder;
struct Team;
struct WindowElement;

using EmitError = function_ref<InFlightDiagnostic()>;

/// The mbarrier of one slot of a ring. Each of `blocks` blocks of a cluster has
/// its own copy.
struct SlotBarrier {
  Value barriers, slot;
  int64_t blocks = 1;
};

/// What the slots of a ring hold. `gemm.ring.create` describes each kind.
enum class RingKind : uint8_t { Loaded, Written, Accumulators, Items, Turns };

/// A test of whether loaders can read a virtual buffer's storage in place.
struct StorageCheck {
  /// An i1 that the host computes.
  Value isUsable;
  /// For the kernel report: what the storage holds, and why it would have to be
  /// repacked.
  StringRef name, reason;
};

/// Builds a thread's registers for the 16x16 block of an MMA's first operand
/// that starts at `row` and `k`. `row` is the first row of the team's first
/// warp; each later warp adds its own offset.
using BlockReader = std::function<SmallVector<Value>(int64_t row, int64_t k)>;

/// How long a wait on an mbarrier may sleep before it tries again.
constexpr int64_t kSuspendNanoseconds = 10'000'000;
/// The numeric memory space of shared memory at the NVGPU level.
constexpr unsigned kSharedSpace = 3;

/// Whether `type` is a memref whose memory space is a `Space`.
template <typename Space>
bool isIn(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  return memref && isa_and_present<Space>(memref.getMemorySpace());
}

/// Whether `type` is a 2-D `#gemm.shared` memref made of whole panels.
bool isSharedTile(Type type);

inline int64_t getElementBytes(ShapedType type) {
  Type element = type.getElementType();
  if (auto pair = dyn_cast<ComplexType>(element))
    return 2 * getElementBytes(type.clone(pair.getElementType()));
  return element.isIndex() ? 8
                           : llvm::divideCeil(type.getElementTypeBitWidth(), 8);
}

/// Whether `type` is an integer, an index, or a real or complex float.
inline bool isNumber(Type type) {
  auto pair = dyn_cast<ComplexType>(type);
  return pair ? isa<FloatType>(pair.getElementType())
              : type.isIntOrIndexOrFloat();
}

inline bool isFloat8(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type>(type);
}

/// Whether one MMA can take operands of these element types.
inline bool canShareMma(Type a, Type b) {
  return a == b || (isFloat8(a) && isFloat8(b));
}

/// Whether `buffer` comes from a `VirtualSource`, and so has no memory of its
/// own.
bool isVirtual(Value buffer);

/// The storage of `buffer` if it is virtual, and otherwise `buffer` itself.
Value getStorage(Value buffer);

/// Whether `check` succeeds. Any diagnostic that `check` emits is discarded.
bool succeedsSilently(MLIRContext *context,
                      function_ref<LogicalResult(EmitError)> check);

/// The underlying buffer of `value`, looking through all views and virtual
/// sources.
Value getBaseBuffer(Value value);
/// The buffer to which the offset in the type of `view` is relative: the
/// nearest `memref.view` among its sources, or else its base buffer.
Value getOffsetBase(Value view);

/// The attribute of a scheduled kernel that holds its `#gemm.work`.
constexpr StringLiteral kWorkAttrName = "gemm.work";

/// The attribute that carries a copy's L2 eviction hint on the instruction that
/// the copy is lowered to.
constexpr StringLiteral kEvictionAttrName = "gemm.eviction";
/// Marks a load of f32 operands, and its tensor map, so that TMA rounds the
/// values to tf32. The tensor cores would only drop the low bits, which turns
/// some NaNs into infinity.
constexpr StringLiteral kRoundsToTf32AttrName = "gemm.rounds_to_tf32";
/// Marks a TMA load whose bytes count on the barrier of the even block of each
/// receiving pair.
constexpr StringLiteral kPairedAttrName = "gemm.paired";
/// On the matmul or the MMA of a tile of bytes: two flags that say whether its
/// first and its second operand are unsigned.
constexpr StringLiteral kUnsignedAttrName = "gemm.unsigned";
inline bool hasUnsignedOperand(Operation *product, unsigned position) {
  auto flags = product->getAttrOfType<DenseBoolArrayAttr>(kUnsignedAttrName);
  return flags && position < flags.size() && flags[position];
}
/// On a contraction whose n and k are `kDiagonalWidth`, and on its matmul and
/// its MMA: only the terms in the square blocks of this size on the diagonal of
/// B are added. Zeros would not do, because they turn an infinity into NaN.
constexpr StringLiteral kDiagonalAttrName = "gemm.diagonal";
constexpr int64_t kDiagonalWidth = 64;
/// On a `tensor.extract` from the first input of its `linalg.generic`: the
/// distance and the period of a `Pairing`. The op reads the partner of the
/// generic's own element.
constexpr StringLiteral kPartnerAttrName = "gemm.partner";
/// Kernel attributes for the `hint_cache` options `large_result` and `wide`,
/// which apply to the whole kernel instead of to one load.
constexpr StringLiteral kLargeResultAttrName = "gemm.large_result";
constexpr StringLiteral kWideFetchAttrName = "gemm.wide_fetch";

/// On a function or a module: the most SMs that a GEMM may use.
constexpr StringLiteral kMaxSmsAttrName = "gemm.max_sms";
std::optional<int64_t> getMaxSms(Operation *op);
/// On a function or a module: each row of a result must be bitwise the same
/// whatever the number of rows.
constexpr StringLiteral kBatchInvariantAttrName = "gemm.batch_invariant";
/// Whether `op`, or an op around it, has the attribute `name`.
bool hasInheritedAttr(Operation *op, StringRef name);

/// On a kernel, or an op that will become one: pairs of a label and a text for
/// the kernel report, which say what the schedule did and why.
constexpr StringLiteral kNotesAttrName = "gemm.notes";
void addNote(Operation *op, StringRef label, const Twine &text);
/// The label and the text of each note on `kernel`.
SmallVector<std::pair<StringRef, StringRef>> getNotes(Operation *kernel);
/// On a kernel whose sizes are static: the microseconds that it should take.
constexpr StringLiteral kExpectedAttrName = "gemm.expected";

/// Marks a linalg op that the compiler has created to serve another op's
/// kernel, such as an op that splits an f32 operand. A marked op always becomes
/// a kernel, even if its buffers look like host memory.
constexpr StringLiteral kHelperAttrName = "gemm.helper";
/// Sets `kHelperAttrName` on `op`, and adds `purpose` to the kernel report.
void markAsHelper(Operation *op, const Twine &purpose);

/// Whether `body` can be the body of a `gemm.decode`. Argument `position` must
/// be an i4 or an i8 that is only widened or converted to a float. The other
/// ops must be casts, additions and multiplications, which stay finite on the
/// zeros that are read past a buffer's edge.
bool canDecode(Block &body, unsigned position = 0);

} // namespace mlir::gemm

#include "gemm/IR/Dialect.h.inc"
#include "gemm/IR/Enums.h.inc"
#include "gemm/IR/Interfaces.h.inc"
#include "gemm/IR/OpInterfaces.h.inc"

#define GET_ATTRDEF_CLASSES
#include "gemm/IR/Attrs.h.inc"

#define GET_TYPEDEF_CLASSES
#include "gemm/IR/Types.h.inc"

#define GET_OP_CLASSES
#include "gemm/IR/Ops.h.inc"

namespace mlir::gemm {

/// The kind of the ring that `op` takes as its first operand, if it does.
std::optional<RingKind> getRingKind(Operation *op);

/// A window, and where it lies in a tile.
struct TilePart {
  WindowOp window;
  int64_t row = 0, column = 0;
};

/// The windows that make up `tile`: one for a `gemm.window`, two for a
/// `gemm.join` of windows, and none for any other value.
SmallVector<TilePart, 2> getTileWindows(Value tile);

/// The order in which a scheduler takes the tiles of a result.
struct ItemOrder {
  TileOrder kind = TileOrder::Rows;
  /// The height of a band, in tiles. The tiles of a band are visited column by
  /// column, so that concurrent tiles share operands in L2.
  int64_t band = 1;
};

/// The ops of type `OpT` in `root`, itself included, in program order.
template <typename OpT>
SmallVector<OpT> collect(Operation *root) {
  SmallVector<OpT> ops;
  root->walk<WalkOrder::PreOrder>([&](OpT op) { ops.push_back(op); });
  return ops;
}

} // namespace mlir::gemm

#endif // GEMM_IR_GEMM_H
