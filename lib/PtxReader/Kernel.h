//===- Kernel.h - The function that one PTX entry becomes -------*- C++ -*-===//

#ifndef GEMM_LIB_PTXREADER_KERNEL_H
#define GEMM_LIB_PTXREADER_KERNEL_H

#include "Syntax.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include <map>

namespace mlir::gemm::ptx {

/// Owns the storage behind an entry's names, and its control flow. Each
/// register is a slot on the stack, and holds an integer.
class Kernel {
public:
  /// Builds the function for `entry` at the end of `module`, which has a global
  /// for each variable of the program.
  static void build(const Entry &entry, ModuleOp module);

  /// The slot of a register, or null if `scope` sees none of that name.
  LLVM::AllocaOp findRegister(StringRef name, const Scope *scope);
  /// The slot of the carry flag.
  Value getCarry();
  /// The address of a variable in its state space, as an i64, or null.
  Value findVariable(StringRef name);
  /// The generic pointer for an i64 address in the space of parameters.
  Value locateParameter(Value address);
  /// Declares a function in the module, unless it is there already.
  LLVM::LLVMFuncOp declare(StringRef name, LLVM::LLVMFunctionType type);

  ImplicitLocOpBuilder b;

private:
  Kernel(const Entry &entry, ModuleOp module);
  void buildPrologue();
  void buildStatement(const Statement &statement);
  LLVM::AllocaOp allocate(Type type, uint64_t count, uint64_t alignment);
  Block *findLabel(const Operand &label, const Statement &user);
  ArrayRef<Operand> findBranchTable(const Operand &name, const Statement &user);
  /// Goes on in `block`, or in a new block if that is null.
  void continueIn(Block *block = nullptr);

  const Entry &entry;
  ModuleOp module;
  LLVM::LLVMFuncOp function;
  uint64_t stackBytes = 0;
  /// The thread's copy of all parameters, and the offset of each.
  Value parameters;
  llvm::StringMap<uint64_t> parameterOffsets;
  llvm::StringMap<Value> locals;
  DenseMap<std::pair<const Scope *, StringRef>, LLVM::AllocaOp> registers;
  Value carry;
  /// The block that starts at each statement that has a label.
  std::map<size_t, Block *> labelled;
};

} // namespace mlir::gemm::ptx

#endif // GEMM_LIB_PTXREADER_KERNEL_H
