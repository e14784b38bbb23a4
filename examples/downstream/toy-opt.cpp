//===- toy-opt.cpp - A compiler with one op of its own --------------------===//
//
//   toy-opt layer.mlir --toy-to-nvvm | gemm-run -
//
//===----------------------------------------------------------------------===//

#include "gemm/InitAll.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

using namespace mlir;

namespace {
/// `"toy.accumulate"(%a, %b, %c)` adds the product of two buffers to a third.
struct AccumulateOp
    : Op<AccumulateOp, OpTrait::NOperands<3>::Impl, OpTrait::ZeroResults> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(AccumulateOp)
  using Op::Op;
  static StringRef getOperationName() { return "toy.accumulate"; }
  static ArrayRef<StringRef> getAttributeNames() { return {}; }
};

struct ToyDialect : Dialect {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToyDialect)
  explicit ToyDialect(MLIRContext *context)
      : Dialect(getDialectNamespace(), context, TypeID::get<ToyDialect>()) {
    addOperations<AccumulateOp>();
  }
  static StringRef getDialectNamespace() { return "toy"; }
};

struct ToyToLinalg : PassWrapper<ToyToLinalg, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ToyToLinalg)

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<linalg::LinalgDialect>();
  }

  void runOnOperation() override {
    getOperation().walk([](AccumulateOp op) {
      OpBuilder b(op);
      linalg::MatmulOp::create(b, op.getLoc(), op->getOperands().take_front(2),
                               op->getOperand(2));
      op.erase();
    });
  }
};
} // namespace

int main(int argc, char **argv) {
  DialectRegistry registry;
  registry.insert<ToyDialect>();
  gemm::registerAll(registry);

  PassPipelineRegistration<>("toy-to-nvvm", "Compile toy ops for the GPU",
                             [](OpPassManager &pm) {
                               pm.addPass(std::make_unique<ToyToLinalg>());
                               gemm::buildToNVVMPipeline(pm);
                             });
  return asMainReturnCode(
      MlirOptMain(argc, argv, "The toy compiler\n", registry));
}
