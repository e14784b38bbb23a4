//===- KernelBuilder.cpp - Helpers that build kernel code -----------------===//

#include "gemm/IR/KernelBuilder.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::gemm;

//===----------------------------------------------------------------------===//
// Int
//===----------------------------------------------------------------------===//

static Value buildConstant(ImplicitLocOpBuilder &b, Type type, int64_t number) {
  return arith::ConstantOp::create(b, b.getIntegerAttr(type, number));
}

Value Int::materialize(Operand operand) const {
  return operand.value
             ? operand.value
             : buildConstant(*builder, value.getType(), operand.number);
}

template <typename OpT, typename... Flags>
Int Int::apply(Operand rhs, Flags... flags) const {
  return {*builder,
          builder->createOrFold<OpT>(flags..., value, materialize(rhs))};
}

Int Int::operator+(Operand rhs) const { return apply<arith::AddIOp>(rhs); }
Int Int::operator-(Operand rhs) const { return apply<arith::SubIOp>(rhs); }
Int Int::operator*(Operand rhs) const { return apply<arith::MulIOp>(rhs); }
Int Int::operator/(Operand rhs) const { return apply<arith::DivUIOp>(rhs); }
Int Int::operator%(Operand rhs) const { return apply<arith::RemUIOp>(rhs); }
Int Int::operator^(Operand rhs) const { return apply<arith::XOrIOp>(rhs); }
Int Int::operator&(Operand rhs) const { return apply<arith::AndIOp>(rhs); }
Int Int::operator|(Operand rhs) const { return apply<arith::OrIOp>(rhs); }
Int Int::operator>>(Operand rhs) const { return apply<arith::ShRUIOp>(rhs); }
Int Int::operator<<(Operand rhs) const { return apply<arith::ShLIOp>(rhs); }
Int Int::min(Operand rhs) const { return apply<arith::MinUIOp>(rhs); }

Int Int::max(Operand rhs) const { return apply<arith::MaxUIOp>(rhs); }

Int Int::operator<(Operand rhs) const {
  return apply<arith::CmpIOp>(rhs, arith::CmpIPredicate::ult);
}

Int Int::operator==(Operand rhs) const {
  return apply<arith::CmpIOp>(rhs, arith::CmpIPredicate::eq);
}

Int Int::select(Value ifTrue, Value ifFalse) const {
  return {*builder,
          builder->createOrFold<arith::SelectOp>(value, ifTrue, ifFalse)};
}

Int Int::to(Type type) const {
  return {*builder, builder->createOrFold<arith::IndexCastUIOp>(type, value)};
}

//===----------------------------------------------------------------------===//
// Team
//===----------------------------------------------------------------------===//

template <typename OpT>
static OpT getSelfOrParent(Operation *op) {
  auto self = dyn_cast<OpT>(op);
  return self ? self : op->getParentOfType<OpT>();
}

Team Team::of(Operation *op) {
  auto kernel = getSelfOrParent<KernelOp>(op);
  auto role = getSelfOrParent<RoleOp>(op);
  Team team{0, role ? role.getThreads() : kernel.getThreads(),
            role && role.getSingle(), role && role.getLeader()};
  team.isInterleaved =
      kernel.getInterleaved() && team.threads == 2 * kWarpgroupThreads;
  if (!role)
    return team;
  for (RoleOp earlier : role->getBlock()->getOps<RoleOp>())
    if (earlier->isBeforeInBlock(role))
      team.firstThread += earlier.getThreads();
  return team;
}

//===----------------------------------------------------------------------===//
// KernelBuilder
//===----------------------------------------------------------------------===//

Int KernelBuilder::constant(Type type, int64_t number) {
  return {*this, buildConstant(*this, type, number)};
}

SmallVector<Value> KernelBuilder::delinearize(Int number,
                                              ArrayRef<Value> counts) {
  SmallVector<Value> coordinates(counts.size(), number);
  for (size_t i = counts.size(); i-- > 1;) {
    // An empty grid runs no code, but folding must still not divide by 0.
    Int count = (*this)(counts[i]).max(1);
    coordinates[i] = number % count;
    coordinates[0] = number = number / count;
  }
  return coordinates;
}

void KernelBuilder::require(Value condition, const Twine &message) {
  if (!matchPattern(condition, m_One()))
    cf::AssertOp::create(*this, condition, message.str());
}

KernelOp KernelBuilder::flatKernel(
    ArrayRef<Value> counts,
    function_ref<void(KernelBuilder &, SmallVector<Value>)> body,
    int64_t threads) {
  Int points = index(1);
  for (Value count : counts)
    points = points * count;
  auto kernel = KernelOp::create(*this, points.ceilDiv(threads), threads);
  KernelBuilder b(kernel);
  b.createBlock(&kernel.getRegion());
  Int first = b.cluster() * threads;
  Int point = first + b.thread();
  b.when(point < points, [&] { body(b, b.delinearize(point, counts)); });
  return kernel;
}

KernelOp KernelBuilder::getKernel() {
  return getSelfOrParent<KernelOp>(getInsertionBlock()->getParentOp());
}

Team KernelBuilder::getTeam() {
  return Team::of(getInsertionBlock()->getParentOp());
}

/// Builds a thread or block ID op at the start of the kernel. All threads run
/// that code, and the value dominates every role.
template <typename OpT, typename... Args>
static Int readAtEntry(KernelBuilder &b, Args... args) {
  Block *entry = b.getKernel().getBody();
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(entry);
  return b(OpT::create(b, args...));
}

/// The number that an interleaved team gives to the hardware's `warp` of it.
static Int interleave(Int warp) {
  constexpr int64_t kWarps = kWarpgroupThreads / kWarpThreads;
  Int quarter = warp % kWarps * 2;
  return quarter + warp / kWarps;
}

Int KernelBuilder::thread() {
  Team team = getTeam();
  Int thread =
      readAtEntry<gpu::ThreadIdOp>(*this, gpu::Dimension::x) - team.firstThread;
  if (!team.isInterleaved)
    return thread;
  Int first = interleave(thread / kWarpThreads) * kWarpThreads;
  return first + thread % kWarpThreads;
}

Int KernelBuilder::warp() {
  Team team = getTeam();
  Int warp = readAtEntry<gpu::SubgroupIdOp>(*this, IntegerAttr()) -
             team.firstThread / kWarpThreads;
  return team.isInterleaved ? interleave(warp) : warp;
}

Int KernelBuilder::lane() {
  return readAtEntry<gpu::ThreadIdOp>(*this, gpu::Dimension::x) % kWarpThreads;
}

Int KernelBuilder::rank() {
  return readAtEntry<gpu::BlockIdOp>(*this, gpu::Dimension::x) %
         getKernel().getClusterSize();
}

Int KernelBuilder::cluster() {
  return readAtEntry<gpu::BlockIdOp>(*this, gpu::Dimension::x) /
         getKernel().getClusterSize();
}

Int KernelBuilder::clusterCount() {
  return readAtEntry<gpu::GridDimOp>(*this, gpu::Dimension::x) /
         getKernel().getClusterSize();
}

void KernelBuilder::when(Value condition, function_ref<void()> body) {
  if (matchPattern(condition, m_One()))
    return body();
  auto branch = scf::IfOp::create(*this, condition, /*withElseRegion=*/false);
  InsertionGuard guard(*this);
  setInsertionPoint(branch.thenYield());
  body();
}

void KernelBuilder::branch(Value condition, function_ref<void()> ifTrue,
                           function_ref<void()> ifFalse) {
  if (matchPattern(condition, m_One()))
    return ifTrue();
  auto op = scf::IfOp::create(*this, condition, /*withElseRegion=*/true);
  InsertionGuard guard(*this);
  setInsertionPoint(op.thenYield());
  ifTrue();
  setInsertionPoint(op.elseYield());
  ifFalse();
}

ValueRange KernelBuilder::either(Value condition,
                                 function_ref<SmallVector<Value>(bool)> arm) {
  // The types are known only once an arm is built, inside the kernel.
  auto draft =
      scf::IfOp::create(*this, TypeRange(), condition, /*addThenBlock=*/true,
                        /*addElseBlock=*/true);
  InsertionGuard guard(*this);
  for (bool holds : {true, false}) {
    setInsertionPointToEnd(holds ? draft.thenBlock() : draft.elseBlock());
    scf::YieldOp::create(*this, arm(holds));
  }
  setInsertionPoint(draft);
  auto op = scf::IfOp::create(*this, draft.thenYield().getOperandTypes(),
                              condition, /*addThenBlock=*/false,
                              /*addElseBlock=*/false);
  for (auto [from, to] : llvm::zip(draft->getRegions(), op->getRegions()))
    to.takeBody(from);
  draft.erase();
  return op.getResults();
}

void KernelBuilder::loop(Value from, Value to, Value step,
                         function_ref<void(Int)> body) {
  auto loop = scf::ForOp::create(*this, from, to, step);
  InsertionGuard guard(*this);
  setInsertionPoint(loop.getBody()->getTerminator());
  body({*this, loop.getInductionVar()});
}

void KernelBuilder::asLeader(function_ref<void()> body) {
  if (getTeam().single)
    body();
  else
    when(thread() == 0, body);
}

void KernelBuilder::asElected(function_ref<void()> body) {
  when(ElectOp::create(*this), body);
}

void KernelBuilder::asIssuer(function_ref<void()> body) {
  Team team = getTeam();
  auto inBlock = [&] {
    if (team.single)
      return body();
    when(warp() == 0, [&] { asElected(body); });
  };
  if (getKernel().getPaired() && !team.isInLeader)
    when(rank() % 2 == 0, inBlock);
  else
    inBlock();
}

void KernelBuilder::syncTeam() {
  constexpr int64_t kLastBarrier = 15;
  Team team = getTeam();
  if (team.threads == getKernel().getThreads())
    gpu::BarrierOp::create(*this);
  else
    NamedBarrierOp::create(*this,
                           kLastBarrier - team.firstThread / kWarpgroupThreads,
                           team.threads, /*offset=*/Value());
}
