//===- Program.cpp - Kernels compiled for the CPU -------------------------===//

#include "Program.h"
#include "gemm/Support/Markers.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Interfaces/DataLayoutInterfaces.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

constexpr StringLiteral kExecuteSymbol = "__gemm_execute";
/// A wgmma on registers and a tcgen05.st have the most: 128 words and two more.
constexpr int64_t kMaxOperands = 130;

static void execute(const Instruction *instruction, uint64_t *operands) {
  Machine::execute(instruction->site, operands, instruction->handler);
}

namespace {
/// Rewrites one kernel so that it runs on the host.
class Translator {
public:
  Translator(LLVM::LLVMFuncOp kernel, std::deque<Instruction> &instructions)
      : kernel(kernel), instructions(instructions),
        b(kernel.getLoc(), kernel.getContext()), i64(b.getI64Type()),
        pointer(LLVM::LLVMPointerType::get(kernel.getContext())) {}
  LogicalResult run();

private:
  Value constant(uint64_t bits) {
    return LLVM::ConstantOp::create(b, i64, static_cast<int64_t>(bits));
  }
  Value getSlot(size_t index) {
    return LLVM::GEPOp::create(
        b, pointer, i64, slots,
        ArrayRef<LLVM::GEPArg>(static_cast<int32_t>(index)));
  }
  bool isHandle(Type type) const { return accumulatorTypes.contains(type); }
  bool holdsHandles(Type type) const { return withHandles(type) != type; }
  Type withHandles(Type type) const;
  void flatten(Value value, SmallVectorImpl<Value> &operands);
  LogicalResult call(Operation *op, Handler handler, ValueRange values);
  Value readResult(Type type, size_t index = 0);
  LogicalResult replace(Operation *op, Handler handler);
  LogicalResult checkAccess(OpOperand &address, Type type,
                            std::optional<uint64_t> alignment, AccessKind kind,
                            Value isActive = {});
  LogicalResult splitMaskedAccess(Operation *op, Value address, Value mask,
                                  Value values);
  LogicalResult translate(Operation *op);

  LLVM::LLVMFuncOp kernel;
  std::deque<Instruction> &instructions;
  ImplicitLocOpBuilder b;
  Type i64, pointer;
  /// The thread's array of operands and results.
  Value slots;
  DenseSet<Type> accumulatorTypes;
};
} // namespace

static LogicalResult refuse(Operation *op) {
  return emitError(op->getLoc()) << "the simulator does not model '"
                                 << op->getName() << "', or not in this form";
}

Type Translator::withHandles(Type type) const {
  auto fields = dyn_cast<LLVM::LLVMStructType>(type);
  if (isHandle(type) || !fields)
    return fields ? i64 : type;
  if (llvm::none_of(fields.getBody(),
                    [&](Type field) { return isHandle(field); }))
    return type;
  return LLVM::LLVMStructType::getLiteral(
      type.getContext(), llvm::map_to_vector(fields.getBody(), [&](Type field) {
        return withHandles(field);
      }));
}

static bool isWordVector(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return vector && vector.getElementType().isInteger(32);
}

/// Appends the parts of `value` that each take one of a handler's operands.
void Translator::flatten(Value value, SmallVectorImpl<Value> &operands) {
  Type type = value.getType();
  if (auto fields = dyn_cast<LLVM::LLVMStructType>(type);
      fields && !isHandle(type)) {
    for (int64_t i : llvm::seq<int64_t>(fields.getBody().size()))
      operands.push_back(LLVM::ExtractValueOp::create(b, value, i));
  } else if (isWordVector(type)) {
    for (int64_t i : llvm::seq(cast<VectorType>(type).getNumElements()))
      operands.push_back(LLVM::ExtractElementOp::create(b, value, constant(i)));
  } else if (type.isInteger(128)) {
    Value halves = LLVM::BitcastOp::create(b, VectorType::get(2, i64), value);
    for (int i : {0, 1})
      operands.push_back(
          LLVM::ExtractElementOp::create(b, halves, constant(i)));
  } else {
    operands.push_back(value);
  }
}

LogicalResult Translator::call(Operation *op, Handler handler,
                               ValueRange values) {
  SmallVector<Value> operands;
  for (Value value : values)
    flatten(value, operands);
  if (!handler || operands.size() > kMaxOperands)
    return refuse(op);
  for (auto [index, operand] : llvm::enumerate(operands)) {
    // Zero-extend the operand by storing it over zeros, as the host is
    // little-endian.
    Value slot = getSlot(index);
    LLVM::StoreOp::create(b, constant(0), slot);
    LLVM::StoreOp::create(b, operand, slot);
  }
  Instruction &instruction = instructions.emplace_back(Instruction{
      {op->getLoc(), op->getName().getStringRef().str()}, std::move(handler)});
  LLVM::CallOp::create(
      b, TypeRange(), kExecuteSymbol,
      ValueRange{constant(reinterpret_cast<uint64_t>(&instruction)), slots});
  return success();
}

Value Translator::readResult(Type type, size_t index) {
  if (isWordVector(type)) {
    Value words = LLVM::PoisonOp::create(b, type);
    for (int64_t i : llvm::seq(cast<VectorType>(type).getNumElements()))
      words = LLVM::InsertElementOp::create(
          b, words, readResult(b.getI32Type(), i), constant(i));
    return words;
  }
  auto fields = dyn_cast<LLVM::LLVMStructType>(type);
  if (!fields || isHandle(type))
    return LLVM::LoadOp::create(b, type, getSlot(index));
  Value result = LLVM::PoisonOp::create(b, type);
  for (auto [i, field] : llvm::enumerate(fields.getBody()))
    result = LLVM::InsertValueOp::create(b, result, readResult(field, i),
                                         static_cast<int64_t>(i));
  return result;
}

LogicalResult Translator::replace(Operation *op, Handler handler) {
  if (failed(call(op, std::move(handler), op->getOperands())))
    return failure();
  for (Value result : op->getResults())
    result.replaceAllUsesWith(readResult(result.getType()));
  op->erase();
  return success();
}

static Value getBase(Value address) {
  while (isa_and_present<LLVM::GEPOp, LLVM::AddrSpaceCastOp>(
      address.getDefiningOp()))
    address = address.getDefiningOp()->getOperand(0);
  return address;
}

static bool isPrintf(Operation *op) {
  auto call = dyn_cast<LLVM::CallOp>(op);
  return call && call.getCallee() == "vprintf";
}

/// Whether the value that `op` loads goes only to printf. Such a load may read
/// uninitialised memory, since programs often print a tile before filling it.
static bool isOnlyPrinted(Operation *op) {
  return !op->use_empty() && llvm::all_of(op->getUsers(), [](Operation *user) {
    if (auto store = dyn_cast<LLVM::StoreOp>(user))
      return llvm::any_of(getBase(store.getAddr()).getUsers(), isPrintf);
    return isa<LLVM::FPExtOp, LLVM::SExtOp, LLVM::ZExtOp>(user) &&
           isOnlyPrinted(user);
  });
}

LogicalResult Translator::checkAccess(OpOperand &address, Type type,
                                      std::optional<uint64_t> alignment,
                                      AccessKind kind, Value isActive) {
  Operation *op = address.getOwner();
  if (isHandle(type))
    return refuse(op);
  if (!isActive && getBase(address.get()).getDefiningOp<LLVM::AllocaOp>())
    return success();

  DataLayout layout;
  auto given = cast<LLVM::LLVMPointerType>(address.get().getType());
  Handler check =
      decodeAccess(given.getAddressSpace(), layout.getTypeSize(type),
                   alignment.value_or(layout.getTypeABIAlignment(type)), kind);
  if (failed(call(op, std::move(check),
                  {address.get(), isActive ? isActive : constant(1)})))
    return failure();
  address.set(readResult(given));
  return success();
}

/// Splits a masked load or store into checked scalar accesses. `values` is the
/// vector that a store writes, or the pass-through vector of a load.
LogicalResult Translator::splitMaskedAccess(Operation *op, Value address,
                                            Value mask, Value values) {
  auto type = cast<VectorType>(values.getType());
  Type element = type.getElementType();
  for (int32_t i = 0; i < type.getNumElements(); ++i) {
    Value lane = constant(i),
          isActive = LLVM::ExtractElementOp::create(b, mask, lane);
    Value value = LLVM::ExtractElementOp::create(b, values, lane);
    Value place = LLVM::GEPOp::create(b, address.getType(), element, address,
                                      ArrayRef<LLVM::GEPArg>(i));
    bool loads = op->getNumResults() > 0;
    Operation *access =
        loads ? LLVM::LoadOp::create(b, element, place).getOperation()
              : LLVM::StoreOp::create(b, value, place);
    b.setInsertionPoint(access);
    if (failed(checkAccess(
            access->getOpOperands().back(), element, std::nullopt,
            loads ? AccessKind::Load : AccessKind::Store, isActive)))
      return failure();
    b.setInsertionPoint(op);
    if (loads)
      values = LLVM::InsertElementOp::create(
          b, values,
          LLVM::SelectOp::create(b, isActive, access->getResult(0), value),
          lane);
  }
  op->replaceAllUsesWith(ValueRange(values).take_front(op->getNumResults()));
  op->erase();
  return success();
}

LogicalResult Translator::translate(Operation *op) {
  b.setInsertionPoint(op);
  b.setLoc(op->getLoc());
  auto replaceWith = [&](Value value) {
    op->getResult(0).replaceAllUsesWith(value);
    op->erase();
    return success();
  };

  if (isa<NVVM::NVVMDialect>(op->getDialect()) ||
      isa<LLVM::CallOp, LLVM::CallIntrinsicOp>(op))
    for (auto decode :
         {decodeRegisterRead, decodeThreadOp, decodeBarrierOp, decodeMBarrierOp,
          decodeTmaOp, decodeCpAsyncOp, decodeWgmmaOp, decodeMmaSyncOp,
          decodeTensorMemoryOp, decodeTcgen05MmaOp, decodeLaunchControlOp,
          decodeMathCall})
      if (Handler handler = decode(op))
        return replace(op, std::move(handler));
  if (isa<NVVM::NVVMDialect>(op->getDialect()))
    return refuse(op);
  if (isPrintf(op))
    return replace(op, print);
  if (auto call = dyn_cast<LLVM::CallOp>(op);
      call && call.getCallee() == kRegistersMarker)
    return replace(op, holdRegisters);
  // Drop a promise to the optimiser, so that the checks see a broken one's
  // effects.
  if (isa<LLVM::AssumeOp>(op)) {
    op->erase();
    return success();
  }
  if (isa<LLVM::Trap>(op))
    return replace(op, [](Machine &, Thread &thread) {
      throw Fault(thread.getOrigin(), "failed assertion", "stops the kernel");
    });
  if (auto load = dyn_cast<LLVM::LoadOp>(op))
    return checkAccess(
        load.getAddrMutable(), load.getType(), load.getAlignment(),
        isOnlyPrinted(op) ? AccessKind::LoadToPrint : AccessKind::Load);
  if (auto store = dyn_cast<LLVM::StoreOp>(op))
    return checkAccess(store.getAddrMutable(), store.getValue().getType(),
                       store.getAlignment(), AccessKind::Store);
  if (isa<LLVM::AtomicRMWOp, LLVM::AtomicCmpXchgOp>(op))
    return checkAccess(op->getOpOperand(0), op->getOperand(1).getType(),
                       std::nullopt, AccessKind::Atomic);
  if (auto load = dyn_cast<LLVM::MaskedLoadOp>(op); load && load.getPassThru())
    return splitMaskedAccess(op, load.getData(), load.getMask(),
                             load.getPassThru());
  if (auto store = dyn_cast<LLVM::MaskedStoreOp>(op))
    return splitMaskedAccess(op, store.getData(), store.getMask(),
                             store.getValue());
  if (auto address = dyn_cast<LLVM::AddressOfOp>(op)) {
    SymbolTableCollection symbols;
    LLVM::GlobalOp global = address.getGlobal(symbols);
    if (global && global.getAddrSpace() != 3) {
      b.setInsertionPointAfter(op);
      return call(
          op,
          [bytes = uint64_t(DataLayout().getTypeSize(global.getType()))](
              Machine &machine, Thread &thread) {
            if (!machine.global.contains(thread.operands[0], bytes))
              machine.global.lend(thread.operands[0], bytes);
          },
          address.getResult());
    }
    auto array =
        global ? dyn_cast<LLVM::LLVMArrayType>(global.getType()) : nullptr;
    if (!array || array.getNumElements() != 0 || global.getAddrSpace() != 3)
      return refuse(op);
    return replace(op, [](Machine &, Thread &thread) {
      thread.operands[0] =
          SharedAddress::encode(kSharedBase, thread.block->rank);
    });
  }
  // A copy of a kernel's parameter to the thread's stack needs no check.
  if (auto copy = dyn_cast<LLVM::MemcpyOp>(op);
      copy && getBase(copy.getDst()).getDefiningOp<LLVM::AllocaOp>() &&
      llvm::is_contained(kernel.getArguments(), copy.getSrc()))
    return success();

  // Accumulators become handles. Extracting a whole accumulator from a struct
  // needs no change, but accessing one register calls the simulator.
  if (auto read = dyn_cast<LLVM::ExtractValueOp>(op);
      read && holdsHandles(read.getContainer().getType())) {
    if (holdsHandles(read.getType()))
      return success();
    ArrayRef<int64_t> path = read.getPosition();
    if (path.size() > 1)
      read.getContainerMutable().assign(LLVM::ExtractValueOp::create(
          b, read.getContainer(), path.drop_back()));
    return replace(op, decodeAccumulatorRead(static_cast<int>(path.back())));
  }
  if (auto write = dyn_cast<LLVM::InsertValueOp>(op);
      write && holdsHandles(write.getType()) &&
      !holdsHandles(write.getValue().getType())) {
    if (!isHandle(write.getType()))
      return refuse(op);
    auto registers = cast<LLVM::LLVMStructType>(write.getType()).getBody();
    return replace(
        op, decodeAccumulatorWrite(static_cast<int>(write.getPosition()[0]),
                                   static_cast<int>(registers.size())));
  }
  if (llvm::any_of(op->getResultTypes(),
                   [&](Type type) { return isHandle(type); }) &&
      !isa<LLVM::SelectOp>(op)) {
    if (!isa<LLVM::ZeroOp, LLVM::UndefOp, LLVM::PoisonOp>(op))
      return refuse(op);
    LLVM::StoreOp::create(b,
                          constant(isa<LLVM::ZeroOp>(op)
                                       ? kZeroAccumulator
                                       : kUndefinedAccumulator),
                          slots);
    return replaceWith(readResult(op->getResult(0).getType()));
  }
  // Anything else that touches memory would escape the checks.
  if (isa<LLVM::InlineAsmOp>(op) ||
      !(isMemoryEffectFree(op) || isa<LLVM::AllocaOp>(op)))
    return refuse(op);
  return success();
}

LogicalResult Translator::run() {
  SmallVector<Operation *> ops;
  kernel.getBody().walk([&](Operation *op) {
    ops.push_back(op);
    if (auto mma = dyn_cast<NVVM::WgmmaMmaAsyncOp>(op);
        mma && !takesRegisters(mma))
      accumulatorTypes.insert(mma.getType());
  });
  b.setInsertionPointToStart(&kernel.front());
  slots = LLVM::AllocaOp::create(b, pointer, i64, constant(kMaxOperands));
  for (Operation *op : ops)
    if (failed(translate(op)))
      return failure();

  // Retype accumulators as handles last, because `translate` recognises them by
  // their original types.
  auto retype = [&](ValueRange values) {
    for (Value value : values)
      value.setType(withHandles(value.getType()));
  };
  for (mlir::Block &block : kernel.getBody()) {
    retype(block.getArguments());
    for (Operation &op : block)
      retype(op.getResults());
  }
  return success();
}

/// Reads the attributes that only a GPU understands, and removes them.
static Kernel takeAttributes(LLVM::LLVMFuncOp function) {
  using NVVM::NVVMDialect;
  Kernel kernel;
  if (auto shape = function->getAttrOfType<DenseI32ArrayAttr>(
          NVVMDialect::getReqntidAttrName()))
    kernel.threads = llvm::product_of(shape.asArrayRef());
  if (auto count = function->getAttrOfType<IntegerAttr>(
          NVVMDialect::getMaxnregAttrName()))
    kernel.registers = static_cast<int>(count.getInt());
  function->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  for (unsigned i = 0; i < function.getNumArguments(); ++i)
    function.removeArgAttr(i, NVVMDialect::getGridConstantAttrName());
  return kernel;
}

LogicalResult Program::compile(ModuleOp module) {
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    if (function.isExternal())
      continue;
    kernels[function.getName()] = takeAttributes(function);
    if (failed(Translator(function, instructions).run()))
      return failure();
  }
  MLIRContext *context = module.getContext();
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  LLVM::LLVMFuncOp::create(
      b, kExecuteSymbol,
      LLVM::LLVMFunctionType::get(
          LLVM::LLVMVoidType::get(context),
          {b.getI64Type(), LLVM::LLVMPointerType::get(context)}));

  jit = Jit::create(module, {{kExecuteSymbol.str(), addressOf(execute)}});
  if (!jit)
    return failure();
  for (auto &[name, kernel] : kernels) {
    kernel.function = jit->lookup(name);
    if (!kernel.function)
      return failure();
  }
  return success();
}
