//===- UserKernel.cpp - A gpu.launch or a gpu.func ------------------------===//

#include "gemm/Analysis/UserKernel.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::gemm;

bool UserKernel::isKnownToHost(Value value) const {
  auto function = dyn_cast<gpu::GPUFuncOp>(op);
  if (!isa<gpu::LaunchOp>(op) && (!function || findLaunches(function).empty()))
    return false;
  if (!op->isAncestor(value.getParentBlock()->getParentOp()))
    return true;
  if (auto argument = dyn_cast<BlockArgument>(value))
    return function && argument.getOwner() == &getEntry() &&
           argument.getArgNumber() < function.getNumArguments();
  Operation *source = value.getDefiningOp();
  return isa_and_present<affine::AffineDialect, arith::ArithDialect,
                         memref::MemRefDialect>(source->getDialect()) &&
         !isa<memref::GetGlobalOp>(source) && source->getNumRegions() == 0 &&
         isMemoryEffectFree(source) &&
         llvm::all_of(source->getOperands(),
                      [&](Value operand) { return isKnownToHost(operand); });
}

Value UserKernel::import(
    Value input, function_ref<Value(KernelBuilder &, Value)> build) const {
  auto function = dyn_cast<gpu::GPUFuncOp>(op);
  if (!function) {
    KernelBuilder host(op);
    return build(host, host.recompute(input, op));
  }

  unsigned count = function.getNumArguments();
  Value built;
  for (gpu::LaunchFuncOp launch : findLaunches(function)) {
    KernelBuilder host(launch);
    IRMapping passed;
    passed.map(getEntry().getArguments().take_front(count),
               launch.getKernelOperands());
    built = build(host, host.recompute(input, op, passed));
    launch.getKernelOperandsMutable().append(built);
  }
  std::ignore =
      function.insertArgument(count, built.getType(), {}, op->getLoc());
  return getEntry().getArgument(count);
}

Value UserKernel::allocateShared(int64_t bytes, Attribute space) const {
  ImplicitLocOpBuilder b(op->getLoc(), op->getContext());
  auto type = MemRefType::get({bytes}, b.getI8Type(),
                              MemRefLayoutAttrInterface(), space);
  auto global = memref::GlobalOp::create(
      b, "stages", b.getStringAttr("private"), type,
      /*initial_value=*/Attribute(),
      /*constant=*/false, b.getI64IntegerAttr(kBoxAlignment));
  Operation *module = SymbolTable::getNearestSymbolTable(op);
  SymbolTable(module).insert(global, module->getRegion(0).front().begin());
  b.setInsertionPointToStart(&getEntry());
  return memref::GetGlobalOp::create(b, type, global.getName());
}

template <typename OpT>
static Int read(KernelBuilder &b, gpu::Dimension dimension) {
  return b(b.createOrFold<OpT>(dimension));
}

Int gemm::buildThreadNumber(KernelBuilder &b) {
  Int number = read<gpu::ThreadIdOp>(b, gpu::Dimension::z);
  for (gpu::Dimension dimension : {gpu::Dimension::y, gpu::Dimension::x}) {
    number = number * read<gpu::BlockDimOp>(b, dimension);
    number = number + read<gpu::ThreadIdOp>(b, dimension);
  }
  return number;
}

Int gemm::buildThreadCount(KernelBuilder &b) {
  Int count = read<gpu::BlockDimOp>(b, gpu::Dimension::x);
  for (gpu::Dimension dimension : {gpu::Dimension::y, gpu::Dimension::z})
    count = count * read<gpu::BlockDimOp>(b, dimension);
  return count;
}
