//===- KernelStructure.cpp - What a kernel consists of --------------------===//

#include "gemm/Analysis/KernelStructure.h"
#include "gemm/Analysis/Contraction.h"
#include "gemm/IR/Utils.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::gemm;

static bool isKLoop(scf::ForOp loop) {
  return llvm::any_of(*loop.getBody(),
                      llvm::IsaPred<linalg::MatmulOp, MmaOp, AsyncLoadOp>) &&
         collect<scf::ForOp>(loop).size() == 1;
}

KernelStructure::KernelStructure(KernelOp kernel) : kernel(kernel) {
  kernel->walk<WalkOrder::PreOrder>([&](Operation *any) {
    llvm::TypeSwitch<Operation *>(any)
        .Case([&](RoleOp op) { roles.push_back(op); })
        .Case([&](scf::ForallOp op) { tileLoops.push_back(op); })
        .Case([&](scf::ForOp op) {
          if (isKLoop(op))
            kLoops.push_back(op);
        })
        .Case([&](RingCreateOp op) {
          if (op.getLoader())
            operandRings.push_back(op);
          else if (op.getAccumulatorType())
            accumulatorRing = op;
        })
        .Case([&](RingAcquireOp op) {
          if (getRingKind(op) == RingKind::Loaded)
            acquires.push_back(op);
        })
        .Case([&](AsyncLoadOp op) { loads.push_back(op); })
        .Case([&](RingWaitOp op) {
          if (getRingKind(op) == RingKind::Loaded)
            waits.push_back(op);
        })
        .Case([&](BlockScalesOp op) { blockScales = op; })
        .Case([&](linalg::MatmulOp op) { matmuls.push_back(op); })
        .Case([&](MmaOp op) { mmas.push_back(op); })
        .Case([&](EpilogueOp op) { epilogues.push_back(op); })
        // Scheduling replaces gemm.group by gemm.read ops on the group offsets,
        // so either op marks a grouped kernel.
        .Case<GroupOp, ReadOp>([&](auto) { hasGroups = true; })
        .Case([&](ComputedSource op) { computedSources.push_back(op); });
    isChain |= isa<FragmentsOp>(any);
  });
}

template <typename OpT>
static OpT expectOne(ArrayRef<OpT> ops, KernelOp kernel, StringRef step,
                     StringRef what, StringRef hint) {
  if (ops.size() == 1)
    return ops.front();
  InFlightDiagnostic error = emitError(kernel.getLoc());
  error << step << " needs one " << what << ", but the kernel has "
        << ops.size();
  error.attachNote() << hint;
  return nullptr;
}

RingCreateOp KernelStructure::expectOperandRing(StringRef step) const {
  if (!isChain)
    return expectLoopRing(step);
  emitError(kernel->getLoc()) << step << " does not take the kernel of a chain";
  return nullptr;
}

RingCreateOp KernelStructure::expectLoopRing(StringRef step) const {
  if (isChain && !waits.empty())
    return RingWaitOp(waits.back()).getRing().getDefiningOp<RingCreateOp>();
  return expectOne(ArrayRef(operandRings), kernel, step, "ring",
                   "copy_to_async creates the ring");
}

scf::ForallOp KernelStructure::expectTileLoop(StringRef step,
                                              StringRef hint) const {
  return expectOne(ArrayRef(tileLoops), kernel, step, "loop over tiles", hint);
}

linalg::MatmulOp KernelStructure::expectMatmul(StringRef step,
                                               StringRef hint) const {
  return expectOne(ArrayRef(matmuls), kernel, step, "linalg.matmul",
                   isChain ? "the kernel of a chain has none" : hint);
}

EpilogueOp KernelStructure::expectEpilogue(StringRef step,
                                           StringRef hint) const {
  return expectOne(ArrayRef(epilogues), kernel, step, "epilogue", hint);
}

SmallVector<RoleOp> KernelStructure::getRoles(RoleKind kind) const {
  return llvm::filter_to_vector(
      roles, [&](RoleOp role) { return role.getKind() == kind; });
}

SmallVector<scf::ForOp> KernelStructure::getKLoopsIn(Operation *root) const {
  return llvm::filter_to_vector(
      kLoops, [&](scf::ForOp loop) { return root->isAncestor(loop); });
}

MmaAtom KernelStructure::getAtom() const {
  return mmas.empty() ? nullptr : MmaOp(mmas.front()).getType().getAtom();
}

bool KernelStructure::hasSynchronousMma() const {
  return getAtom() && !getAtom().isAsynchronous();
}

static bool staysInRegisters(Operation *source) {
  return isIn<RegistersAttr>(source->getResult(0).getType());
}

ComputedSource KernelStructure::findRegisterSource() const {
  const ComputedSource *found =
      llvm::find_if(computedSources, staysInRegisters);
  return found == computedSources.end() ? nullptr : *found;
}

ComputedSource KernelStructure::findSource(MmaOp mma, unsigned position) {
  Value operand = mma->getOperand(position);
  auto wait = operand.getDefiningOp<RingWaitOp>();
  if (!wait || getRingKind(wait) != RingKind::Written)
    return operand.getDefiningOp<ComputedSource>();
  unsigned number = cast<OpResult>(operand).getResultNumber();
  for (Operation *acquire : wait.getRing().getUsers()) {
    if (!isa<RingAcquireOp>(acquire) || number >= acquire->getNumResults())
      continue;
    for (Operation *writer : acquire->getResult(number).getUsers()) {
      auto copy = dyn_cast<linalg::CopyOp>(writer);
      return copy ? copy.getInputs()[0].getDefiningOp<ComputedSource>()
                  : dyn_cast<ComputedSource>(writer);
    }
  }
  return nullptr;
}

bool KernelStructure::usesTensorMemory() const {
  return getAtom() && getAtom().usesTensorMemory();
}

bool KernelStructure::hasOneIssuer() const {
  return llvm::all_of(loads, [](AsyncLoadOp load) {
    return load.findLoader().isSingleThreaded();
  });
}

std::optional<ProductOperand> KernelStructure::findOperand(Value tile) const {
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    unsigned position = use.getOperandNumber();
    // Operand 0 of a source in registers is the stored matrix, and the rest are
    // its scales and zero points.
    if (isa<ComputedSource>(user) && (position == 0 || !staysInRegisters(user)))
      return findOperand(user->getResult(0));
    if (isa<linalg::MatmulOp, MmaOp>(user) && position < 2)
      return (position == 0) != KernelOp(kernel).getSwapped()
                 ? ProductOperand::A
                 : ProductOperand::B;
  }
  return std::nullopt;
}

int64_t KernelStructure::countProducts() const {
  if (epilogues.empty())
    return 1;
  linalg::GenericOp compute = EpilogueOp(epilogues.front()).getCompute();
  return std::max<int64_t>(
      llvm::count_if(compute->getOperandTypes(), isIn<RegistersAttr>), 1);
}

EpilogueSummary KernelStructure::summarizeEpilogue() const {
  linalg::GenericOp compute = EpilogueOp(epilogues.front()).getCompute();
  EpilogueSummary summary;
  summary.isSimple =
      compute.getNumDpsInits() <= 1 && collect<PartnerOp>(compute).empty();
  for (OpOperand &operand : compute->getOpOperands()) {
    auto type = cast<ShapedType>(operand.get().getType());
    if (type.getRank() != 2 || isIn<RegistersAttr>(type))
      continue;
    summary.bytes += getElementBytes(type);
    summary.isSimple &= compute.isDpsInit(&operand);
  }
  for (auto store : collect<memref::StoreOp>(compute))
    if (!hasGroups) {
      summary.bytes += getElementBytes(store.getMemRefType());
      summary.isSimple = false;
    }
  summary.bytes /= countProducts();
  // The arithmetic on an element's position mostly folds away.
  int64_t onPositions = llvm::count_if(*compute.getBody(), [](Operation &step) {
    return step.getNumOperands() > 0 &&
           llvm::all_of(step.getOperandTypes(), llvm::IsaPred<IndexType>);
  });
  summary.arithmeticOps =
      (countArithmetic(compute) - onPositions) / countProducts();
  return summary;
}

bool KernelStructure::hasHeads() const {
  SmallVector<Value> counters =
      scf::ForallOp(tileLoops.front()).getInductionVars();
  if (hasGroups || isChain || counters.size() < 3)
    return false;
  SmallVector<Value> windows;
  for (AsyncLoadOp load : loads)
    if (load.getCarries() == ProductOperand::A)
      windows.push_back(load.getWindow());
  for (linalg::MatmulOp matmul : matmuls)
    for (OpOperand *operand : getLoadedOperands(matmul))
      if (operand->get().getDefiningOp<WindowOp>() &&
          findOperand(operand->get()) == ProductOperand::A)
        windows.push_back(operand->get());
  return !windows.empty() && llvm::none_of(windows, [&](Value window) {
    return dependsOn(window, counters.end()[-3]);
  });
}

std::optional<std::array<Value, 4>>
KernelStructure::buildSizes(KernelBuilder &host) const {
  scf::ForallOp tiles = tileLoops.front();
  SmallVector<scf::ForOp> loops = getKLoopsIn(tiles);
  SmallVector<Value> sizes = tiles.getUpperBound(host);
  // In a grouped kernel, treat every group as having the mean number of rows.
  IRMapping typical;
  for (GroupOp group : tiles.getOps<GroupOp>()) {
    sizes[0] = host.dim(group.getOffsets(), 0);
    if (group.getCount())
      sizes[0] = host(sizes[0]).min(group.getRows());
    Value rows = host(group.getRows()).ceilDiv(host(sizes[0]).max(1));
    typical.map(group.getResults(),
                ValueRange{host.index(0), rows, host.index(0),
                           host.constant(host.getI1Type(), -1)});
    if (group.getCount())
      sizes[1] = rows;
  }
  Value k = loops.empty()
                ? nullptr
                : host.recompute(loops.back().getUpperBound(), kernel, typical);
  if (!k)
    return std::nullopt;
  if (hasHeads() && getConstantIntValue(sizes.end()[-3]) &&
      getConstantIntValue(sizes.back())) {
    int64_t step = tiles.getStaticStep().back();
    sizes.back() = host(sizes.back()).ceilDiv(step) * step * sizes.end()[-3];
    sizes.erase(sizes.end() - 3);
  }
  Int batch = host.index(1);
  for (Value size : ArrayRef(sizes).drop_back(2))
    batch = batch * size;
  return {{batch, sizes.end()[-2], host(sizes.back()) * countProducts(), k}};
}

bool gemm::isTileLoop(scf::ForallOp loop) {
  return loop.getRank() >= 2 && loop.getNumResults() == 0 &&
         areAllConstantIntValue(loop.getMixedLowerBound(), 0) &&
         llvm::all_of(loop.getStaticStep(),
                      [](int64_t step) { return step > 0; });
}

SmallVector<OpOperand *> gemm::getLoadedOperands(Operation *product) {
  SmallVector<OpOperand *> operands;
  for (OpOperand &input : product->getOpOperands().take_front(2)) {
    if (auto source = input.get().getDefiningOp<ComputedSource>())
      llvm::append_range(operands,
                         llvm::make_pointer_range(source.getLoadedTiles()));
    else
      operands.push_back(&input);
  }
  return operands;
}

bool gemm::readsWindows(linalg::MatmulOp matmul) {
  return llvm::all_of(getLoadedOperands(matmul), [](OpOperand *operand) {
    return !getTileWindows(operand->get()).empty();
  });
}
