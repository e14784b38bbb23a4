//===- Dialect.cpp - The gemm dialect, its attributes and its types -------===//

#include "gemm/IR/Gemm.h"
#include "gemm/IR/TileLayout.h"
#include "gemm/Target/Chip.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

#include "gemm/IR/Dialect.cpp.inc"
#include "gemm/IR/Enums.cpp.inc"
#include "gemm/IR/Interfaces.cpp.inc"
#include "gemm/IR/OpInterfaces.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "gemm/IR/Attrs.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "gemm/IR/Types.cpp.inc"

#define GET_OP_CLASSES
#include "gemm/IR/Ops.cpp.inc"

namespace {
/// Shortens the long types that a kernel repeats on many lines.
struct TypeAliases : OpAsmDialectInterface {
  using OpAsmDialectInterface::OpAsmDialectInterface;

  AliasResult getAlias(Type type, raw_ostream &os) const override {
    if (isa<AccumulatorType>(type))
      os << "acc";
    else if (isa<nvgpu::TensorMapDescriptorType>(type))
      os << "map";
    else if (isa<nvgpu::MBarrierGroupType>(type))
      os << "barriers";
    else
      return AliasResult::NoAlias;
    return AliasResult::OverridableAlias;
  }
};
} // namespace

void GemmDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "gemm/IR/Attrs.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "gemm/IR/Types.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "gemm/IR/Ops.cpp.inc"
      >();
  addInterfaces<TypeAliases>();
}

LogicalResult GemmDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attr) {
  if (auto limit = dyn_cast<IntegerAttr>(attr.getValue());
      attr.getName() == kMaxSmsAttrName &&
      (!limit || !limit.getType().isSignlessInteger() || limit.getInt() < 1))
    return op->emitError() << kMaxSmsAttrName << " must be a positive integer";
  if (auto numbers = dyn_cast<DenseI64ArrayAttr>(attr.getValue());
      attr.getName() == kPartnerAttrName &&
      (!numbers || numbers.size() != 2 || numbers[0] < 1 ||
       numbers[1] / 2 < numbers[0]))
    return op->emitError() << kPartnerAttrName
                           << " must hold a positive distance, and a period "
                              "of at least twice that";
  if (attr.getName() != kChipAttrName)
    return success();
  auto name = dyn_cast<StringAttr>(attr.getValue());
  if (!name)
    return op->emitError() << kChipAttrName << " must be a string";
  return success(lookupChip(name, op->getLoc()) != nullptr);
}

LogicalResult SharedAttr::verify(EmitError emitError, int64_t span) {
  if (TileLayout::isSpan(span))
    return success();
  return emitError() << "a swizzle spans 32, 64 or 128 bytes, or 16 for none, "
                     << "not " << span;
}

LogicalResult WgmmaAttr::verify(EmitError emitError, int64_t warpgroups, bool) {
  constexpr int64_t kMaxWarpgroups = 4;
  if (warpgroups >= 1 && warpgroups <= kMaxWarpgroups)
    return success();
  return emitError() << "wgmma takes 1 to " << kMaxWarpgroups
                     << " warpgroups, not " << warpgroups;
}

static LogicalResult verifyWarps(StringRef atom, int64_t warps,
                                 EmitError emitError) {
  constexpr int64_t kMaxWarps = 16;
  if (warps >= 1 && warps <= kMaxWarps)
    return success();
  return emitError() << atom << " takes 1 to " << kMaxWarps << " warps, not "
                     << warps;
}

LogicalResult MmaSyncAttr::verify(EmitError emitError, int64_t warps, bool) {
  return verifyWarps(getMnemonic(), warps, emitError);
}

LogicalResult FmaAttr::verify(EmitError emitError, int64_t warps) {
  return verifyWarps(getMnemonic(), warps, emitError);
}

LogicalResult Tcgen05Attr::verify(EmitError emitError, int64_t rows, bool) {
  if (rows == kTensorMemoryLanes || rows == kTensorMemoryLanes / 2)
    return success();
  return emitError() << "tcgen05 takes 64 or 128 rows, not " << rows;
}

LogicalResult SplitKAttr::verify(EmitError emitError, int64_t parts,
                                 bool inCluster) {
  constexpr int64_t kMaxParts = 1024;
  if ((parts >= 2 && parts <= kMaxParts) || (parts == 0 && !inCluster))
    return success();
  return emitError() << "split_k takes 2 to " << kMaxParts << " parts, not "
                     << parts;
}

static int64_t getSlabRowsOf(MmaAtom atom) {
  return atom.getThreads() / kWarpThreads * atom.getLayout().warpRows;
}

LogicalResult AccumulatorType::verify(EmitError emitError, int64_t rows,
                                      int64_t columns, Type elementType,
                                      MmaAtom atom, bool) {
  int64_t slabRows = getSlabRowsOf(atom),
          step = atom.getLayout().getBlockColumns();
  if (rows > 0 && columns > 0 && rows % slabRows == 0 && columns % step == 0 &&
      (elementType.isF32() || elementType.isSignlessInteger(32)))
    return success();
  return emitError() << "expected an f32 or i32 accumulator in multiples of "
                     << slabRows << "x" << step;
}

LogicalResult FragmentType::verify(EmitError emitError, int64_t size,
                                   Type elementType) {
  constexpr int64_t kMaxSums = 256;
  if (size >= 1 && size <= kMaxSums && elementType.isIntOrFloat())
    return success();
  return emitError() << "a fragment holds 1 to " << kMaxSums << " numbers";
}

int64_t AccumulatorType::getSlabRows() const {
  return getSlabRowsOf(getAtom());
}

VectorType AccumulatorType::getFragmentType() const {
  return VectorType::get(getLayout().countElements(getColumns()),
                         getElementType());
}

AccumulatorType AccumulatorType::getSlabType() const {
  return get(getContext(), getSlabRows(), getColumns(), getElementType(),
             getAtom(), /*promoted=*/false);
}

int64_t AccumulatorType::getRegisters() const {
  VectorType fragment = getFragmentType();
  return getSlabs() * (getPromoted() ? fragment.getNumElements()
                                     : getAtom().countSlabRegisters(fragment));
}

void gemm::addNote(Operation *op, StringRef label, const Twine &text) {
  Builder b(op->getContext());
  SmallVector<Attribute> notes;
  if (auto old = op->getAttrOfType<ArrayAttr>(kNotesAttrName))
    llvm::append_range(notes, old);
  notes.append({b.getStringAttr(label), b.getStringAttr(text)});
  op->setAttr(kNotesAttrName, b.getArrayAttr(notes));
}

SmallVector<std::pair<StringRef, StringRef>> gemm::getNotes(Operation *kernel) {
  SmallVector<std::pair<StringRef, StringRef>> pairs;
  if (auto notes = kernel->getAttrOfType<ArrayAttr>(kNotesAttrName))
    for (size_t i = 0; i + 1 < notes.size(); i += 2)
      if (auto label = dyn_cast<StringAttr>(notes[i]),
          text = dyn_cast<StringAttr>(notes[i + 1]);
          label && text)
        pairs.emplace_back(label, text);
  return pairs;
}

void gemm::markAsHelper(Operation *op, const Twine &purpose) {
  op->setAttr(kHelperAttrName, UnitAttr::get(op->getContext()));
  addNote(op, "purpose", purpose);
}

bool gemm::succeedsSilently(MLIRContext *context,
                            function_ref<LogicalResult(EmitError)> check) {
  return succeeded(check([&] {
    InFlightDiagnostic discarded = emitError(UnknownLoc::get(context));
    discarded.abandon();
    return discarded;
  }));
}

std::optional<int64_t> gemm::getMaxSms(Operation *op) {
  for (; op; op = op->getParentOp())
    if (auto limit = op->getAttrOfType<IntegerAttr>(kMaxSmsAttrName))
      return limit.getInt();
  return std::nullopt;
}

bool gemm::hasInheritedAttr(Operation *op, StringRef name) {
  return op && (op->hasAttr(name) || hasInheritedAttr(op->getParentOp(), name));
}
