//===- Kernel.cpp - The function that one PTX entry becomes ---------------===//

#include "Kernel.h"
#include "Instruction.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

/// What a thread's registers, parameters and local variables may take of the
/// 256 KB that the simulator gives its stack.
constexpr uint64_t kMaxStackBytes = 192 << 10;

Kernel::Kernel(const Entry &entry, ModuleOp module)
    : b(ImplicitLocOpBuilder::atBlockEnd(entry.loc, module.getBody())),
      entry(entry), module(module) {}

LLVM::AllocaOp Kernel::allocate(Type type, uint64_t count, uint64_t alignment) {
  stackBytes += llvm::alignTo(
      count * llvm::divideCeil(type.getIntOrFloatBitWidth(), 8), alignment);
  if (stackBytes > kMaxStackBytes)
    throw ReadError(b.getLoc(), "the simulator holds at most 192 KB of "
                                "registers and variables for a thread");
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(&function.front());
  return LLVM::AllocaOp::create(
      b, b.getType<LLVM::LLVMPointerType>(), type,
      LLVM::ConstantOp::create(b, b.getI64Type(), static_cast<int64_t>(count)),
      alignment);
}

LLVM::AllocaOp Kernel::findRegister(StringRef name, const Scope *scope) {
  StringRef stem = name.rtrim("0123456789");
  uint64_t number = 0;
  bool isNumbered = !name.drop_front(stem.size()).getAsInteger(10, number);
  std::string family = (stem + "<").str();
  for (; scope; scope = scope->parent) {
    auto found = scope->registers.find(name), none = scope->registers.end();
    if (found == none && isNumbered) {
      found = scope->registers.find(family);
      if (found != none && number >= found->second.count)
        found = none;
    }
    if (found == none)
      continue;
    LLVM::AllocaOp &slot = registers[{scope, name}];
    unsigned bits = found->second.bits;
    if (!slot)
      slot = allocate(b.getIntegerType(bits), 1, llvm::divideCeil(bits, 8));
    return slot;
  }
  return nullptr;
}

Value Kernel::getCarry() {
  if (!carry)
    carry = allocate(b.getI1Type(), 1, 1);
  return carry;
}

Value Kernel::findVariable(StringRef name) {
  if (auto found = parameterOffsets.find(name); found != parameterOffsets.end())
    return LLVM::ConstantOp::create(b, b.getI64Type(),
                                    static_cast<int64_t>(found->second));
  Value pointer = locals.lookup(name);
  if (auto global = module.lookupSymbol<LLVM::GlobalOp>(name);
      global && !pointer)
    pointer = LLVM::AddressOfOp::create(b, global);
  return pointer ? LLVM::PtrToIntOp::create(b, b.getI64Type(), pointer)
                 : Value();
}

Value Kernel::locateParameter(Value address) {
  return LLVM::GEPOp::create(b, parameters.getType(), b.getI8Type(), parameters,
                             address);
}

LLVM::LLVMFuncOp Kernel::declare(StringRef name, LLVM::LLVMFunctionType type) {
  if (auto found = module.lookupSymbol<LLVM::LLVMFuncOp>(name))
    return found;
  OpBuilder before(function);
  return LLVM::LLVMFuncOp::create(before, entry.loc, name, type);
}

/// Every parameter is passed by value as an array of bytes. They are copied to
/// one buffer, as PTX may keep the address of a parameter in 32 bits. The
/// parameters of calls follow them there.
void Kernel::buildPrologue() {
  auto given = ArrayRef(entry.variables).take_front(entry.arguments);
  uint64_t bytes = 0, alignment = 1;
  for (const Variable &variable : entry.variables) {
    if (variable.space != ".param")
      continue;
    alignment = std::max(alignment, variable.alignment);
    bytes = llvm::alignTo(bytes, variable.alignment);
    parameterOffsets[variable.name] =
        std::exchange(bytes, bytes + variable.bytes);
  }
  function = LLVM::LLVMFuncOp::create(
      b, entry.name,
      LLVM::LLVMFunctionType::get(
          b.getType<LLVM::LLVMVoidType>(),
          SmallVector<Type>(given.size(), b.getType<LLVM::LLVMPointerType>())));
  b.setInsertionPointToStart(function.addEntryBlock(b));
  parameters = allocate(b.getI8Type(), bytes, alignment);
  for (auto [i, variable] : llvm::enumerate(given)) {
    function.setArgAttr(
        i, LLVM::LLVMDialect::getByValAttrName(),
        TypeAttr::get(LLVM::LLVMArrayType::get(b.getI8Type(), variable.bytes)));
    Value copy = locateParameter(findVariable(variable.name));
    LLVM::MemcpyOp::create(
        b, copy, function.getArgument(i),
        LLVM::ConstantOp::create(b, b.getI64Type(),
                                 static_cast<int64_t>(variable.bytes)),
        /*isVolatile=*/false);
  }
  for (const Variable &variable : entry.variables) {
    b.setLoc(variable.loc);
    if (variable.space == ".shared")
      throw ReadError(variable.loc,
                      "the simulator models only dynamic shared memory");
    if (variable.space == ".local")
      locals[variable.name] =
          allocate(b.getI8Type(), variable.bytes, variable.alignment);
  }

  using NVVM::NVVMDialect;
  function->setAttr(NVVMDialect::getKernelFuncAttrName(), b.getUnitAttr());
  if (auto shape = entry.directives.lookup(".reqntid"); !shape.empty())
    function->setAttr(NVVMDialect::getReqntidAttrName(),
                      b.getDenseI32ArrayAttr(shape));
  if (auto count = entry.directives.lookup(".maxnreg"); !count.empty())
    function->setAttr(NVVMDialect::getMaxnregAttrName(),
                      b.getI32IntegerAttr(count.front()));
}

Block *Kernel::findLabel(const Operand &label, const Statement &user) {
  for (const Scope *scope = user.scope; scope; scope = scope->parent)
    if (auto found = scope->labels.find(label.name);
        found != scope->labels.end())
      return labelled[found->second];
  throw ReadError(user.loc, "'" + label.name + "' is not a label");
}

ArrayRef<Operand> Kernel::findBranchTable(const Operand &name,
                                          const Statement &user) {
  for (const Scope *scope = user.scope; scope; scope = scope->parent)
    if (auto found = scope->branchTables.find(name.name);
        found != scope->branchTables.end())
      return found->second;
  throw ReadError(user.loc, "'" + name.name + "' is not a list of targets");
}

void Kernel::continueIn(Block *block) {
  if (!block)
    block = function.addBlock();
  if (!b.getInsertionBlock()->mightHaveTerminator())
    LLVM::BrOp::create(b, block);
  b.setInsertionPointToStart(block);
}

/// The only function that can be called is vprintf.
static void readCall(Instruction &in) {
  in.take("uni");
  if (in[1].name != "vprintf")
    in.refuse();
  Type pointer = in.b.getType<LLVM::LLVMPointerType>();
  auto locate = [&](const Operand &parameter) {
    return in.kernel.locateParameter(in.read(parameter, 64));
  };
  SmallVector<Value> arguments;
  for (const Operand &parameter : Instruction::getItems(in[2]))
    arguments.push_back(LLVM::LoadOp::create(in.b, pointer, locate(parameter)));
  auto type =
      LLVM::LLVMFunctionType::get(in.b.getI32Type(), {pointer, pointer});
  auto call =
      LLVM::CallOp::create(in.b, in.kernel.declare("vprintf", type), arguments);
  for (const Operand &parameter : Instruction::getItems(in[0]))
    LLVM::StoreOp::create(in.b, call.getResult(), locate(parameter));
}

void Kernel::buildStatement(const Statement &statement) {
  b.setLoc(statement.loc);
  Instruction in(*this, statement);
  Block *after = nullptr;
  if (statement.guard) {
    Block *guarded = function.addBlock();
    after = function.addBlock();
    LLVM::CondBrOp::create(b, in.read(*statement.guard, 1), guarded, after);
    continueIn(guarded);
  }
  if (in.is("bra")) {
    in.take("uni");
    LLVM::BrOp::create(b, findLabel(in[0], statement));
  } else if (in.is("brx.idx")) {
    in.take("uni");
    Value index = in.read(in[0], 32);
    for (auto [i, label] : llvm::enumerate(findBranchTable(in[1], statement))) {
      Block *next = function.addBlock();
      LLVM::CondBrOp::create(b, in.compare(LLVM::ICmpPredicate::eq, index, i),
                             findLabel(label, statement), next);
      continueIn(next);
    }
    LLVM::Trap::create(b);
  } else if (in.is("ret") || in.is("exit")) {
    LLVM::ReturnOp::create(b, ValueRange());
  } else if (in.is("call")) {
    readCall(in);
  } else if (in.is("trap")) {
    LLVM::Trap::create(b);
  } else if (!readMove(in) && !readFloatOp(in) && !readIntegerOp(in) &&
             !readBarrierOp(in) && !readCopy(in) && !readMma(in) &&
             !readTcgen05Op(in)) {
    in.refuse();
  }
  in.checkAllRead();
  if (after || b.getInsertionBlock()->mightHaveTerminator())
    continueIn(after);
}

void Kernel::build(const Entry &entry, ModuleOp module) {
  Kernel kernel(entry, module);
  kernel.buildPrologue();
  for (const Scope &scope : entry.scopes)
    for (const auto &label : scope.labels)
      kernel.labelled[label.second] = nullptr;
  for (auto &[index, block] : kernel.labelled)
    block = kernel.function.addBlock();
  for (size_t i = 0; i <= entry.statements.size(); ++i) {
    if (auto found = kernel.labelled.find(i); found != kernel.labelled.end())
      kernel.continueIn(found->second);
    if (i < entry.statements.size())
      kernel.buildStatement(entry.statements[i]);
  }
  LLVM::ReturnOp::create(kernel.b, ValueRange());
}
