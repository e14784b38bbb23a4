//===- MathOps.cpp - libdevice and the special function unit --------------===//
//
// Each function is computed in f64 by the C library, and rounded. So the last
// bits differ from a GPU's, whose functions are off by a few ulp.
//
//===----------------------------------------------------------------------===//

#include "Instructions.h"
#include "gemm/Support/Float16.h"
#include "gemm/Support/Markers.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::sim;

using Function = double (*)(double, double);

/// The host's version of a libdevice function, or null. `name` is the f64
/// function's name without libdevice's prefix.
static Function findInLibm(StringRef name) {
#define UNARY(f) Case(#f, [](double x, double) { return std::f(x); })
#define BINARY(f) Case(#f, [](double x, double y) { return std::f(x, y); })
  // clang-format off
  return llvm::StringSwitch<Function>(name)
      .UNARY(acos).UNARY(acosh).UNARY(asin).UNARY(asinh).UNARY(atan)
      .UNARY(atanh).UNARY(cbrt).UNARY(cos).UNARY(cosh).UNARY(erf).UNARY(erfc)
      .UNARY(exp).UNARY(exp2).UNARY(expm1).UNARY(log).UNARY(log10).UNARY(log1p)
      .UNARY(log2).UNARY(sin).UNARY(sinh).UNARY(tan).UNARY(tanh)
      .BINARY(atan2).BINARY(fmod).BINARY(pow)
      .Case("rsqrt", [](double x, double) { return 1 / std::sqrt(x); })
      .Default(nullptr);
  // clang-format on
#undef UNARY
#undef BINARY
}

static double flush(double x) {
  return std::abs(x) < 0x1p-126 ? std::copysign(0, x) : x;
}

static Function findIntrinsic(StringRef name) {
  return llvm::StringSwitch<Function>(name)
      .Case("llvm.nvvm.ex2.approx.ftz",
            [](double x, double) { return flush(std::exp2(x)); })
      .Case("llvm.nvvm.rcp.approx.ftz.f",
            [](double x, double) { return flush(1 / flush(x)); })
      .Case("llvm.nvvm.div.full", [](double x, double y) { return x / y; })
      .Default(nullptr);
}

static Function findFunction(Operation *op, bool isSingle) {
  if (auto intrinsic = dyn_cast<LLVM::CallIntrinsicOp>(op))
    return findIntrinsic(intrinsic.getIntrin());
  auto call = dyn_cast<LLVM::CallOp>(op);
  StringRef name = call ? call.getCallee().value_or("") : "";
  if (!name.consume_front(kLibdevicePrefix) ||
      (isSingle && !name.consume_back("f")))
    return nullptr;
  return findInLibm(name);
}

/// Models an intrinsic such as llvm.nvvm.fma.rz.f, which rounds in a direction.
static Handler decodeDirected(LLVM::CallIntrinsicOp op, FloatType type) {
  StringRef name = op.getIntrin();
  if (!name.consume_front("llvm.nvvm.") ||
      !name.consume_back(type.isF32() ? ".f" : ".d"))
    return nullptr;
  auto [opcode, direction] = name.split('.');
  auto mode = llvm::StringSwitch<llvm::RoundingMode>(direction)
                  .Case("rz", APFloat::rmTowardZero)
                  .Case("rm", APFloat::rmTowardNegative)
                  .Case("rp", APFloat::rmTowardPositive)
                  .Default(llvm::RoundingMode::Invalid);
  if (mode == llvm::RoundingMode::Invalid ||
      !llvm::is_contained({"add", "mul", "div", "fma"}, opcode))
    return nullptr;
  return [mode, opcode = opcode.str(), bits = type.getWidth(),
          &format = type.getFloatSemantics()](Machine &, Thread &thread) {
    auto read = [&](int i) {
      return APFloat(format, APInt(bits, thread.operands[i]));
    };
    APFloat result = read(0);
    if (opcode == "add")
      result.add(read(1), mode);
    else if (opcode == "mul")
      result.multiply(read(1), mode);
    else if (opcode == "div")
      result.divide(read(1), mode);
    else
      result.fusedMultiplyAdd(read(1), read(2), mode);
    thread.operands[0] = result.bitcastToAPInt().getZExtValue();
  };
}

static Handler decodeWidening(NVVM::ConvertF8x2ToF16x2Op op) {
  if (op.getRelu())
    return nullptr;
  auto decode = isa<Float8E5M2Type>(op.getSrcType()) ? decodeE5M2 : decodeE4M3;
  return [decode](Machine &, Thread &thread) {
    uint64_t codes = thread.operands[0];
    thread.operands[0] = encodeF16(decode(codes)) |
                         uint64_t{encodeF16(decode(codes >> 8))} << 16;
  };
}

static Handler decodeRounding(NVVM::ConvertF32x2ToF8x2Op op) {
  if (op.getRelu() || !isa<Float8E4M3FNType, Float8E5M2Type>(op.getDstTy()))
    return nullptr;
  return [&format = cast<FloatType>(op.getDstTy()).getFloatSemantics()](
             Machine &, Thread &thread) {
    auto round = [&](uint64_t bits) -> uint64_t {
      auto value = llvm::bit_cast<float>(static_cast<uint32_t>(bits));
      return std::isnan(value) ? 0x7f : encodeFloat8(value, format);
    };
    thread.operands[0] =
        round(thread.operands[0]) << 8 | round(thread.operands[1]);
  };
}

Handler sim::decodeMathCall(Operation *op) {
  if (auto widening = dyn_cast<NVVM::ConvertF8x2ToF16x2Op>(op))
    return decodeWidening(widening);
  if (auto rounding = dyn_cast<NVVM::ConvertF32x2ToF8x2Op>(op))
    return decodeRounding(rounding);
  Type type = op->getNumResults() == 1 ? op->getResultTypes()[0] : nullptr;
  if (!isa_and_present<Float32Type, Float64Type>(type) ||
      !llvm::all_of(op->getOperandTypes(),
                    [&](Type each) { return each == type; }))
    return nullptr;
  Function function = findFunction(op, type.isF32());
  if (!function) {
    auto intrinsic = dyn_cast<LLVM::CallIntrinsicOp>(op);
    return intrinsic ? decodeDirected(intrinsic, cast<FloatType>(type))
                     : nullptr;
  }
  return [function, isSingle = type.isF32()](Machine &, Thread &thread) {
    auto read = [&](uint64_t bits) {
      return isSingle ? llvm::bit_cast<float>(static_cast<uint32_t>(bits))
                      : llvm::bit_cast<double>(bits);
    };
    double result =
        function(read(thread.operands[0]), read(thread.operands[1]));
    thread.operands[0] =
        isSingle ? llvm::bit_cast<uint32_t>(static_cast<float>(result))
                 : llvm::bit_cast<uint64_t>(result);
  };
}
