//===- Barriers.cpp - Barriers, fences and launch control -----------------===//

#include "Instruction.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;

static void readNamedBarrier(Instruction &in) {
  in.take("cta");
  in.take("aligned");
  Value id = in.read(in[0], 32);
  if (in.take("arrive")) {
    NVVM::BarrierArriveOp::create(in.b, id, in.read(in[1], 32));
    return;
  }
  in.take("sync");
  Value count = in.countOperands() > 1 ? in.read(in[1], 32) : nullptr;
  NVVM::BarrierOp::create(in.b, Type(), id, count, nullptr, nullptr);
}

static void readClusterBarrier(Instruction &in) {
  UnitAttr aligned = in.take("aligned") ? in.b.getUnitAttr() : nullptr;
  in.takeAny({"release", "acquire"});
  if (in.is("wait"))
    NVVM::ClusterWaitOp::create(in.b, aligned);
  else if (in.is("arrive.relaxed"))
    NVVM::ClusterArriveRelaxedOp::create(in.b, aligned);
  else if (in.is("arrive"))
    NVVM::ClusterArriveOp::create(in.b, aligned);
  else
    in.refuse();
}

static NVVM::MemScopeKind takeScope(Instruction &in) {
  return in.takeEnum<NVVM::MemScopeKind>().value_or(NVVM::MemScopeKind::CTA);
}

static void readArrival(Instruction &in, Space space) {
  in.take("release");
  NVVM::MemScopeKind scope = takeScope(in);
  bool isRelaxed = in.take("relaxed");
  Value barrier = in.readPointer(in[1], space);
  Value count = in.countOperands() > 2 ? in.read(in[2], 32) : nullptr;
  // Only an arrival in the thread's own block returns the barrier's state.
  Type state = space == Space::Shared ? in.b.getI64Type() : Type();
  Operation *op =
      count && in.take("expect_tx")
          ? NVVM::MBarrierArriveExpectTxOp::create(in.b, state, barrier, count,
                                                   scope, isRelaxed, nullptr)
                .getOperation()
          : NVVM::MBarrierArriveOp::create(in.b, state, barrier, count, scope,
                                           isRelaxed);
  if (state)
    in.write(in[0], op->getResult(0));
}

static void readBarrierTest(Instruction &in, Space space, bool sleeps) {
  in.take("acquire");
  NVVM::MemScopeKind scope = takeScope(in);
  bool isRelaxed = in.take("relaxed");
  Value barrier = in.readPointer(in[1], space);
  Value phase = in.read(in[2], in.take("parity") ? 32 : 64);
  Type type = in.b.getI1Type();
  if (!sleeps)
    return in.write(in[0], NVVM::MBarrierTestWaitOp::create(
                               in.b, type, barrier, phase, scope, isRelaxed));
  Value ticks = in.countOperands() > 3 ? in.read(in[3], 32) : nullptr;
  in.write(in[0], NVVM::MBarrierTryWaitOp::create(in.b, type, barrier, phase,
                                                  ticks, scope, isRelaxed));
}

static void readMBarrierOp(Instruction &in) {
  Space space = in.takeSharedSpace();
  in.take("b64");
  if (in.is("init")) {
    Value barrier = in.readPointer(in[0], space);
    NVVM::MBarrierInitOp::create(in.b, barrier, in.read(in[1], 32), nullptr);
  } else if (in.is("inval")) {
    NVVM::MBarrierInvalOp::create(in.b, in.readPointer(in[0], space));
  } else if (in.is("arrive")) {
    readArrival(in, space);
  } else if (in.is("try_wait")) {
    readBarrierTest(in, space, /*sleeps=*/true);
  } else if (in.is("test_wait")) {
    readBarrierTest(in, space, /*sleeps=*/false);
  } else {
    in.refuse();
  }
}

static void readProxyFence(Instruction &in) {
  StringRef space = in.takeAny({"shared::cta", "shared::cluster"});
  if (space.empty()) {
    NVVM::FenceProxyOp::create(in.b, NVVM::ProxyKind::async, nullptr);
    return;
  }
  NVVM::FenceProxyOp::create(in.b, NVVM::ProxyKind::async_shared,
                             in.b.getAttr<NVVM::SharedSpaceAttr>(
                                 space == "shared::cta"
                                     ? NVVM::SharedSpace::shared_cta
                                     : NVVM::SharedSpace::shared_cluster));
}

static void readTryCancel(Instruction &in) {
  Space space = in.takeSharedSpace();
  in.take("mbarrier::complete_tx::bytes");
  in.take("b128");
  Value response = in.readPointer(in[0], space);
  NVVM::ClusterLaunchControlTryCancelOp::create(
      in.b, in.take("multicast::cluster::all"), response,
      in.readPointer(in[1], space));
}

static void readQueryCancel(Instruction &in) {
  using Query = NVVM::ClusterLaunchControlQueryType;
  in.take("b128");
  Value response = in.read(in[1], 128);
  Type type = in.b.getIntegerType(in.takeType().bits);
  auto ask = [&](const Operand &result, Query query) {
    in.write(result, NVVM::ClusterLaunchControlQueryCancelOp::create(
                         in.b, type, query, response));
  };
  constexpr std::pair<StringLiteral, Query> kQueries[] = {
      {"get_first_ctaid::x", Query::GET_FIRST_CTA_ID_X},
      {"get_first_ctaid::y", Query::GET_FIRST_CTA_ID_Y},
      {"get_first_ctaid::z", Query::GET_FIRST_CTA_ID_Z},
      {"is_canceled", Query::IS_CANCELED}};
  if (in.is("get_first_ctaid.v4")) {
    for (auto [result, query] :
         llvm::zip(Instruction::getItems(in[0]).take_front(3), kQueries))
      ask(result, query.second);
    return;
  }
  for (auto [name, query] : kQueries)
    if (in.is(name))
      return ask(in[0], query);
  in.refuse();
}

static void readRegisterBudget(Instruction &in) {
  using Action = NVVM::SetMaxRegisterAction;
  Action action =
      in.takeAny({"inc", "dec"}) == "inc" ? Action::increase : Action::decrease;
  in.is("sync.aligned.u32");
  NVVM::SetMaxRegisterOp::create(in.b, in.getImmediate(in[0]), action);
}

bool ptx::readBarrierOp(Instruction &in) {
  if (in.is("bar.warp.sync"))
    NVVM::SyncWarpOp::create(in.b, in.read(in[0], 32));
  else if (in.is("barrier.cluster"))
    readClusterBarrier(in);
  else if (in.is("bar") || in.is("barrier"))
    readNamedBarrier(in);
  else if (in.is("mbarrier"))
    readMBarrierOp(in);
  else if (in.is("fence.mbarrier_init.release.cluster"))
    NVVM::FenceMbarrierInitOp::create(in.b);
  else if (in.is("membar.cta"))
    NVVM::MembarOp::create(in.b, NVVM::MemScopeKind::CTA);
  else if (in.is("fence.proxy.async"))
    readProxyFence(in);
  else if (in.is("griddepcontrol"))
    NVVM::GriddepcontrolOp::create(
        in.b, in.require(in.takeEnum<NVVM::GridDepActionKind>()));
  else if (in.is("clusterlaunchcontrol.try_cancel.async"))
    readTryCancel(in);
  else if (in.is("clusterlaunchcontrol.query_cancel"))
    readQueryCancel(in);
  else if (in.is("setmaxnreg"))
    readRegisterBudget(in);
  else
    return false;
  return true;
}
