//===- Check.cpp - Checks a call's results against a reference ------------===//

#include "gemm/Reference/Check.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/Execution/Executor.h"
#include "gemm/IR/Gemm.h"
#include "gemm/Reference/Reference.h"
#include "gemm/Transforms/Chains.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::gemm;
using llvm::formatv;

/// The tolerance for summing in f32 in a different order from the reference, as
/// a fraction of the result's root mean square.
constexpr double kSummationNoise = 5e-4;
/// The tolerance, in the same units, when operands are rounded to tf32, or when
/// the tensor cores accumulate fp8 products with only about 14 bits.
constexpr double kTf32Noise = 1e-2;
/// The reference rounds the scores of a softmax as the program says, and a
/// fused kernel does not. The exponential multiplies that error by the score.
constexpr double kSoftmaxGain = 4;

/// Each intermediate rounding raises the tolerance to 4 ulp of its type: the
/// rounded value may be 1 ulp off, and several times as large as a typical
/// result.
double gemm::estimateNoise(ModuleOp source, const EntryPoint &entry,
                           bool hasSmallIntegers, bool tf32) {
  SmallVector<linalg::LinalgOp> ops = llvm::filter_to_vector(
      collect<linalg::LinalgOp>(source.lookupSymbol(entry.name)),
      [](linalg::LinalgOp op) {
        return isContraction(op) || op.getBlock()->getOperations().size() > 1;
      });
  bool isSingle = ops.size() == 1 && isContraction(ops[0]);
  if (isSingle && (hasSmallIntegers || isa<IntegerType>(getElementTypeOrSelf(
                                           ops[0]->getOperand(2)))))
    return 0;
  double noise = tf32 ? kTf32Noise : kSummationNoise;
  if (llvm::any_of(entry.arguments, [](const EntryArgument &argument) {
        return isFloat8(getElementTypeOrSelf(argument.type));
      }))
    noise = kTf32Noise;
  for (linalg::LinalgOp op : ArrayRef(ops).drop_back(isSingle))
    for (Operation &step : op.getBlock()->without_terminator())
      for (Type type : step.getResultTypes())
        if (std::optional<Codec> codec = Codec::get(type);
            codec && !(isFloat8(type) && op == ops.back()))
          noise = std::max(noise, 4 * codec->getEpsilon());
  for (Operation *op : findChains(source.lookupSymbol(entry.name)))
    if (std::optional<Chain> chain = Chain::match(op);
        chain && chain->hasSoftmax)
      return kSoftmaxGain * noise;
  return noise;
}

SmallVector<size_t> gemm::getWritten(const EntryPoint &entry) {
  SmallVector<size_t> written;
  for (auto [i, argument] : llvm::enumerate(entry.arguments))
    if (argument.written)
      written.push_back(i);
  return written;
}

LogicalResult gemm::checkGuards(const EntryPoint &entry,
                                ArrayRef<Array> arrays) {
  for (size_t i : getWritten(entry))
    if (!arrays[i].areGuardsIntact())
      return emitError(entry.loc)
             << "the kernels wrote outside " << entry.getLabel(i);
  return success();
}

static LogicalResult reportCheck(StringRef label, const Array &actual,
                                 const Array &expected, double noise,
                                 Location loc) {
  Comparison outcome = compare(actual, expected, noise);
  if (!outcome.mismatch.empty())
    return emitError(loc) << "check failed: " << label
                          << " differs from the CPU reference in "
                          << outcome.mismatch;
  llvm::outs() << formatv(
      "check passed: {0} ({1}) matches the CPU reference; largest error "
      "{2:e1}, typical value {3:e1}\n",
      label, describe(actual.sizes, actual.elementType), outcome.largestError,
      outcome.typical);
  return success();
}

static bool hasUserKernels(ModuleOp source) {
  return !collect<gpu::LaunchOp>(source).empty() ||
         !collect<gpu::LaunchFuncOp>(source).empty();
}

/// Computes the reference for a program with user kernels, which the CPU
/// reference cannot run: simulates the program, with every copy lowered element
/// by element.
static LogicalResult simulateWithPlainCopies(ModuleOp source,
                                             CompileOptions options,
                                             const EntryPoint &entry,
                                             MutableArrayRef<Array> arrays) {
  options.plainCopies = true;
  options.printSchedule = nullptr;
  if (failed(lowerToNVVM(source, options)))
    return failure();
  std::unique_ptr<Executor> executor =
      Executor::create(source, entry, Device{sim::Options()});
  return failure(!executor || failed(executor->run(arrays, 1)));
}

LogicalResult gemm::checkResults(ModuleOp source, const CompileOptions &options,
                                 const EntryPoint &entry,
                                 std::vector<Array> inputs,
                                 ArrayRef<Array> results, double noise) {
  if (failed(hasUserKernels(source)
                 ? simulateWithPlainCopies(source, options, entry, inputs)
                 : runReference(source, entry, inputs)))
    return failure();
  for (size_t i : getWritten(entry))
    if (failed(reportCheck(entry.getLabel(i), results[i], inputs[i], noise,
                           entry.loc)))
      return failure();
  return success();
}
