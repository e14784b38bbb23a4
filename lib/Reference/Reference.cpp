//===- Reference.cpp - The input program, run on the CPU ------------------===//

#include "gemm/Reference/Reference.h"
#include "gemm/IR/Gemm.h"
#include "gemm/IR/Utils.h"
#include "gemm/Support/Jit.h"
#include "gemm/Transforms/Input.h"
#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithCommon/AttrToLLVMConverter.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ComplexToLLVM/ComplexToLLVM.h"
#include "mlir/Conversion/ComplexToStandard/ComplexToStandard.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/Transform/IR/TransformOps.h"
#include "mlir/Pass/PassManager.h"
#include <deque>

#include "gemm/Passes.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/WithColor.h"
#include <unistd.h>

using namespace mlir;
using namespace mlir::gemm;

namespace {
struct ContractionSite {
  SmallVector<AffineMap> maps;
  SmallVector<Codec> codecs;
};
} // namespace

static void callContract(const ContractionSite *site, int64_t rankA,
                         const int64_t *a, int64_t rankB, const int64_t *b,
                         int64_t rankC, const int64_t *c) {
  contract(site->maps, {Strided::fromDescriptor(a, rankA, site->codecs[0]),
                        Strided::fromDescriptor(b, rankB, site->codecs[1]),
                        Strided::fromDescriptor(c, rankC, site->codecs[2])});
}

/// The reference's malloc, which exits with a message instead of exhausting
/// memory. Temporaries can be huge: the reference of a grouped contraction
/// copies an expert's weights for every row.
static void *allocate(size_t bytes) {
  auto memory =
      static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE));
  if (void *data = bytes <= memory / 4 ? std::malloc(bytes + 1) : nullptr)
    return data;
  llvm::WithColor::error()
      << "--check needs a temporary of " << bytes
      << " bytes, but may take only a quarter of this machine's memory\n";
  llvm::sys::Process::Exit(1, /*NoCleanup=*/true);
}

/// Replaces the `abort` that follows the message of a failed `cf.assert`.
static void stopAtAssertion() {
  std::fflush(stdout);
  llvm::WithColor::error()
      << "an assertion failed in the reference of --check\n";
  llvm::sys::Process::Exit(1, /*NoCleanup=*/true);
}

static bool isPlainContraction(linalg::LinalgOp op) {
  return linalg::isaContractionOpInterface(op) &&
         llvm::all_of(op->getOperandTypes(),
                      [](Type type) {
                        return isa<MemRefType>(type) &&
                               Codec::get(getElementTypeOrSelf(type));
                      }) &&
         // `contract` multiplies in f32, which must hold the operands exactly.
         llvm::all_of(op.getDpsInputs(),
                      [](Value input) {
                        Type type = getElementTypeOrSelf(input);
                        return !type.isIndex() &&
                               type.getIntOrFloatBitWidth() <=
                                   (isa<FloatType>(type) ? 32 : 8);
                      }) &&
         llvm::all_of(op.getBlock()->without_terminator(), [](Operation &step) {
           return isa<arith::MulFOp, arith::AddFOp, arith::ExtFOp,
                      arith::MulIOp, arith::AddIOp, arith::ExtSIOp>(step);
         });
}

static void replaceContractions(ModuleOp module,
                                std::deque<ContractionSite> &sites,
                                Jit::Symbols &symbols) {
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(module)) {
    if (!isPlainContraction(op))
      continue;
    ContractionSite &site = sites.emplace_back();
    site.maps = op.getIndexingMapsArray();
    ImplicitLocOpBuilder b(op.getLoc(), op);
    SmallVector<Value> arguments{
        arith::ConstantIntOp::create(b, reinterpret_cast<int64_t>(&site), 64)};
    for (Value operand : op->getOperands()) {
      Type element = getElementTypeOrSelf(operand);
      site.codecs.push_back(*Codec::get(element));
      arguments.push_back(memref::CastOp::create(
          b, UnrankedMemRefType::get(element, 0), operand));
    }
    std::string name = "__gemm_contract_" + std::to_string(sites.size());
    func::CallOp::create(b, name, TypeRange(), arguments);
    b.setInsertionPointToEnd(module.getBody());
    func::FuncOp::create(b, name, b.getFunctionType(ValueRange(arguments), {}))
        .setPrivate();
    symbols.emplace_back(name, addressOf(callContract));
    op.erase();
  }
}

static double callRound(double value, const llvm::fltSemantics *type,
                        int64_t mode) {
  APFloat number(value);
  bool isInexact = false;
  // Conversions to fp8 saturate.
  if (APFloat::getSizeInBits(*type) == 8 && !number.isNaN()) {
    double largest = APFloat::getLargest(*type).convertToDouble();
    number = APFloat(std::clamp(value, -largest, largest));
  }
  number.convert(*type, static_cast<llvm::RoundingMode>(mode), &isInexact);
  return number.convertToDouble();
}

/// Routes each `arith.truncf` that has a rounding mode through a call to
/// APFloat. The op then only converts a value that is already representable.
static void replaceRoundings(ModuleOp module, Jit::Symbols &symbols) {
  constexpr StringLiteral kName = "__gemm_round";
  auto b = ImplicitLocOpBuilder::atBlockEnd(module.getLoc(), module.getBody());
  Type f64 = b.getF64Type(), i64 = b.getI64Type();
  func::FuncOp::create(b, kName, b.getFunctionType({f64, i64, i64}, f64))
      .setPrivate();
  symbols.emplace_back(kName, addressOf(callRound));
  for (arith::TruncFOp op : collect<arith::TruncFOp>(module)) {
    auto type = dyn_cast<FloatType>(op.getType());
    if (!op.getRoundingmode() || !type)
      continue;
    b.setInsertionPoint(op);
    auto mode = static_cast<llvm::RoundingMode>(
        arith::convertArithRoundingModeToLLVM(*op.getRoundingmode()));
    SmallVector<Value> arguments{
        convertScalarToDtype(b, op.getLoc(), op.getIn(), f64, false),
        arith::ConstantIntOp::create(
            b, reinterpret_cast<int64_t>(&type.getFloatSemantics()), 64),
        arith::ConstantIntOp::create(b, static_cast<int64_t>(mode), 64)};
    op.getInMutable().assign(
        func::CallOp::create(b, kName, f64, arguments).getResult(0));
    op.removeRoundingmodeAttr();
  }
}

static LogicalResult bufferize(ModuleOp module) {
  for (auto script : collect<transform::NamedSequenceOp>(module))
    script.erase();
  for (auto inner : llvm::to_vector(module.getOps<ModuleOp>()))
    inner.erase();
  bufferization::OneShotBufferizePassOptions options;
  options.bufferizeFunctionBoundaries = true;
  options.functionBoundaryTypeConversion =
      bufferization::LayoutMapOption::IdentityLayoutMap;
  PassManager pm(module.getContext());
  options.copyBeforeWrite = true;
  options.allowReturnAllocsFromLoops = true;

  pm.addPass(createSymbolDCEPass());
  pm.addPass(createGemmLowerInputOps());
  if (failed(pm.run(module)))
    return failure();
  // Give every op its own copy of its `outs` operands, even if the op does not
  // seem to read them.
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(module))
    if (op.hasPureTensorSemantics())
      runOnBuffers(op);
  pm.clear();
  pm.addPass(bufferization::createOneShotBufferizePass(options));
  if (failed(pm.run(module)))
    return failure();
  // Zero every allocation, because the compiler treats `tensor.empty` as zeros.
  for (memref::AllocOp alloc : collect<memref::AllocOp>(module)) {
    ImplicitLocOpBuilder b(alloc.getLoc(), alloc->getNextNode());
    Value zero = buildZero(b, alloc.getType().getElementType());
    linalg::FillOp::create(b, zero, alloc.getResult());
  }
  // A strided memref.copy would need MLIR's runner library.
  for (memref::CopyOp copy : collect<memref::CopyOp>(module)) {
    ImplicitLocOpBuilder b(copy.getLoc(), copy);
    linalg::CopyOp::create(b, copy.getSource(), copy.getTarget());
    copy.erase();
  }
  return success();
}

static LogicalResult lowerToLLVM(ModuleOp module) {
  PassManager pm(module.getContext());
  pm.addPass(createConvertLinalgToLoopsPass());
  pm.addPass(createConvertComplexToStandardPass());
  pm.addPass(createGemmExpandMath());
  pm.addPass(createGemmExpandFloat8());
  pm.addPass(createGemmLowerExpansions());
  pm.addPass(memref::createExpandStridedMetadataPass());
  pm.addPass(createLowerAffinePass());
  pm.addPass(createSCFToControlFlowPass());
  pm.addPass(createConvertComplexToLLVMPass());
  pm.addPass(createConvertMathToLLVMPass());
  pm.addPass(createConvertMathToLibmPass());
  pm.addPass(arith::createArithExpandOpsPass());
  pm.addPass(createArithToLLVMConversionPass());
  pm.addPass(createFinalizeMemRefToLLVMConversionPass());
  pm.addPass(createConvertFuncToLLVMPass());
  pm.addPass(createConvertControlFlowToLLVMPass());
  pm.addPass(createReconcileUnrealizedCastsPass());
  return pm.run(module);
}

static void call(Jit::Function function, const EntryPoint &entry,
                 MutableArrayRef<Array> arrays) {
  std::deque<int64_t> fields;
  SmallVector<void *> addresses;
  size_t resultFields = 0;
  for (auto [argument, array] : llvm::zip(entry.arguments, arrays)) {
    if (argument.sizeSources) {
      resultFields += 3 + 2 * array.sizes.size();
    } else if (!isa<MemRefType>(argument.type)) {
      addresses.push_back(array.getData());
    } else {
      auto base = reinterpret_cast<int64_t>(&array.bytes[Array::kGuardBytes]);
      SmallVector<int64_t> descriptor{base, base, array.offset};
      descriptor.append(array.sizes);
      descriptor.append(array.strides);
      for (int64_t field : descriptor)
        addresses.push_back(&fields.emplace_back(field));
    }
  }
  std::vector<int64_t> results(resultFields);
  function(addresses.data(), results.data());

  const int64_t *next = results.data();
  for (auto [argument, array] : llvm::zip(entry.arguments, arrays)) {
    if (!argument.sizeSources)
      continue;
    Strided result =
        Strided::fromDescriptor(next, array.sizes.size(), array.codec);
    next += 3 + 2 * array.sizes.size();
    char *to = array.getData();
    int64_t bytes = array.codec.getBytes();
    forEachOffset(result.sizes, result.strides, [&](int64_t at) {
      to = std::copy_n(result.data + at * bytes, bytes, to);
    });
  }
}

LogicalResult gemm::runReference(ModuleOp source, const EntryPoint &entry,
                                 MutableArrayRef<Array> arguments) {
  std::deque<ContractionSite> sites;
  Jit::Symbols symbols{{"malloc", addressOf(allocate)},
                       {"abort", addressOf(stopAtAssertion)}};
  if (failed(bufferize(source)))
    return failure();
  replaceContractions(source, sites, symbols);
  for (linalg::LinalgOp op : collect<linalg::LinalgOp>(source))
    if (failed(widenSums(op, Float64Type::get(source.getContext()))))
      return failure();
  replaceRoundings(source, symbols);
  if (failed(lowerToLLVM(source)))
    return failure();
  std::unique_ptr<Jit> jit = Jit::create(source, symbols);
  Jit::Function function = jit ? jit->lookup(entry.name) : nullptr;
  if (!function)
    return failure();
  call(function, entry, arguments);
  return success();
}
