//===- Mmas.cpp - mma.sync, wgmma and the moves of their fragments --------===//

#include "Instruction.h"
#include "gemm/Support/Markers.h"

using namespace mlir;
using namespace mlir::gemm;
using namespace mlir::gemm::ptx;
using NVVM::MMALayout;
using NVVM::MMATypes;

/// Takes a modifier such as .m16n8k16.
static NVVM::MMAShapeAttr takeMmaShape(Instruction &in) {
  return in.require(in.takeIf([&](StringRef part) {
    int m = 0, n = 0, k = 0;
    bool isShape = part.consume_front("m") && !part.consumeInteger(10, m) &&
                   part.consume_front("n") && !part.consumeInteger(10, n) &&
                   part.consume_front("k") && !part.getAsInteger(10, k);
    return isShape ? std::optional(in.b.getAttr<NVVM::MMAShapeAttr>(m, n, k))
                   : std::nullopt;
  }));
}

static SmallVector<Value> readWords(Instruction &in, const Operand &list,
                                    Type type) {
  SmallVector<Value> words = in.readAll(Instruction::getItems(list), 32);
  if (words.empty())
    in.refuse();
  for (Value &word : words)
    word = in.bitcast(word, type);
  return words;
}

static void readMatrixMove(Instruction &in, bool stores) {
  unsigned count = in.require(in.takeNumber("x"));
  if (!in.take("m8n8") || !in.take("b16"))
    in.refuse();
  MMALayout layout = in.take("trans") ? MMALayout::col : MMALayout::row;
  auto shape = in.b.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8);
  Value row = in.readPointer(in[!stores], in.takeSharedSpace());
  Type word = in.b.getI32Type();
  if (Instruction::getItems(in[stores]).size() != count)
    in.refuse();
  if (stores)
    NVVM::StMatrixOp::create(in.b, row, readWords(in, in[1], word), layout,
                             shape, NVVM::LdStMatrixEltType::B16);
  else
    in.writeAll(in[0],
                NVVM::LdMatrixOp::create(
                    in.b, count > 1 ? in.getStruct(count, word) : word, row,
                    count, layout, shape, NVVM::LdStMatrixEltType::B16));
}

namespace {
/// What every form of mma.sync has.
struct WarpMma {
  explicit WarpMma(Instruction &in);
  Value buildPlain();
  Value buildFloat8();
  Value buildScaled();
  NVVM::MMATypesAttr getAttr(MMATypes type) {
    return in.b.getAttr<NVVM::MMATypesAttr>(type);
  }

  Instruction &in;
  NVVM::MMAShapeAttr shape;
  MMATypes aType, bType;
  SmallVector<Value> a, b, c;
  Type result;
};
} // namespace

WarpMma::WarpMma(Instruction &in) : in(in), shape(takeMmaShape(in)) {
  auto takeElement = [&] { return in.require(in.takeEnum<NVVM::MMATypes>()); };
  auto getWord = [&](MMATypes type) -> Type {
    if (type == MMATypes::f16)
      return VectorType::get(2, in.b.getF16Type());
    return type == MMATypes::f32 ? Type(in.b.getF32Type()) : in.b.getI32Type();
  };
  MMATypes sumType = takeElement();
  aType = takeElement();
  bType = takeElement();
  if (takeElement() != sumType || !in.is("row.col"))
    in.refuse();
  a = readWords(in, in[1], getWord(aType));
  b = readWords(in, in[2], getWord(bType));
  c = readWords(in, in[3], getWord(sumType));
  result = in.getStruct(c.size(), getWord(sumType));
}

Value WarpMma::buildPlain() {
  NVVM::MMAIntOverflowAttr overflow;
  if (aType == MMATypes::s8 || aType == MMATypes::u8)
    overflow = in.b.getAttr<NVVM::MMAIntOverflowAttr>(
        in.take("satfinite") ? NVVM::MMAIntOverflow::satfinite
                             : NVVM::MMAIntOverflow::wrapped);
  return NVVM::MmaOp::create(in.b, result, shape, nullptr, overflow,
                             MMALayout::row, MMALayout::col, getAttr(aType),
                             getAttr(bType), a, b, c);
}

/// `nvvm.mma.sync` rejects fp8, so this calls LLVM's intrinsic.
Value WarpMma::buildFloat8() {
  if (shape.getK() != 32 || a.size() != 4 || b.size() != 2 || c.size() != 4 ||
      !c[0].getType().isF32())
    in.refuse();
  return LLVM::CallIntrinsicOp::create(
             in.b, result,
             in.b.getStringAttr(kFloat8MmaPrefix + stringifyEnum(aType) + "." +
                                stringifyEnum(bType) + ".f32"),
             llvm::to_vector(llvm::concat<Value>(a, b, c)))
      .getResult(0);
}

Value WarpMma::buildScaled() {
  auto kind = in.require(in.takeIf([](StringRef part) {
    return NVVM::symbolizeMMABlockScaleKind(part.split("kind::").second);
  }));
  auto format = in.require(in.takeEnum<NVVM::BlockScaleFormat>());
  unsigned count = in.require(in.takeNumber("scale_vec::", "X"));
  auto size =
      in.require(NVVM::symbolizeScaleVecSize("x" + std::to_string(count)));
  SmallVector<Value> scales;
  for (size_t first : {4, 6}) {
    scales.push_back(in.read(in[first], 32));
    scales.append(in.readAll(Instruction::getItems(in[first + 1]), 16));
  }
  if (scales.size() != 6 || a.size() != 4 || b.size() != 2 || c.size() != 4)
    in.refuse();
  return NVVM::MmaBlockScaleOp::create(in.b, result, shape, getAttr(aType),
                                       getAttr(bType), size, format, kind, a, b,
                                       c, scales[0], scales[1], scales[2],
                                       scales[3], scales[4], scales[5]);
}

static void readWarpMma(Instruction &in) {
  WarpMma mma(in);
  bool isFloat8 = mma.aType == MMATypes::e4m3 || mma.aType == MMATypes::e5m2;
  in.writeAll(in[0], in.take("block_scale") ? mma.buildScaled()
                     : isFloat8             ? mma.buildFloat8()
                                            : mma.buildPlain());
}

/// A's descriptor, or the marker that stands for its registers.
static Value readWgmmaA(Instruction &in) {
  if (in[1].kind != Operand::Kind::List)
    return in.read(in[1], 64);
  Type word = in.b.getI32Type();
  LLVM::LLVMFuncOp marker = in.kernel.declare(
      kRegistersMarker,
      LLVM::LLVMFunctionType::get(in.b.getI64Type(), {word, word, word, word}));
  return LLVM::CallOp::create(in.b, marker, readWords(in, in[1], word))
      .getResult();
}

static void readWgmma(Instruction &in) {
  using NVVM::WGMMAScaleIn;
  using NVVM::WGMMATypes;
  NVVM::MMAShapeAttr shape = takeMmaShape(in);
  std::array<WGMMATypes, 3> types{};
  for (WGMMATypes &type : types)
    type = in.require(in.takeEnum<NVVM::WGMMATypes>());
  auto [sumType, aType, bType] = types;
  bool isInteger = sumType == WGMMATypes::s32,
       isHalf = aType == WGMMATypes::f16 || aType == WGMMATypes::bf16,
       hasSharedA = in[1].kind != Operand::Kind::List;
  if (!hasSharedA && !isHalf)
    in.refuse();

  // NVVM's op cannot choose at run time whether to accumulate, so it always
  // adds, and starts from zeros where the instruction would not.
  Type word = isInteger ? Type(in.b.getI32Type()) : in.b.getF32Type();
  SmallVector<Value> words = readWords(in, in[0], word);
  Value accumulates = in.read(in[3], 1);
  Value zero = in.bitcast(in.constant(32, 0), word);
  Value sums = LLVM::PoisonOp::create(in.b, in.getStruct(words.size(), word));
  for (auto [i, sum] : llvm::enumerate(words))
    sums = LLVM::InsertValueOp::create(
        in.b, sums, in.select(accumulates, sum, zero), static_cast<int64_t>(i));

  size_t next = 4;
  auto takeSign = [&] {
    return isInteger || in.getImmediate(in[next++]) == 1 ? WGMMAScaleIn::one
                                                         : WGMMAScaleIn::neg;
  };
  WGMMAScaleIn aSign = takeSign(), bSign = takeSign();
  bool transposesA = isHalf && hasSharedA && in.getImmediate(in[next++]),
       transposesB = isHalf && in.getImmediate(in[next]);
  Value a = readWgmmaA(in);
  in.writeAll(in[0],
              NVVM::WgmmaMmaAsyncOp::create(
                  in.b, sums.getType(), sums, a, in.read(in[2], 64), shape,
                  aType, bType, sumType, NVVM::WGMMAScaleOut::one, aSign, bSign,
                  transposesA ? MMALayout::col : MMALayout::row,
                  transposesB ? MMALayout::row : MMALayout::col, nullptr));
}

bool ptx::readMma(Instruction &in) {
  if (in.is("ldmatrix.sync.aligned"))
    readMatrixMove(in, /*stores=*/false);
  else if (in.is("stmatrix.sync.aligned"))
    readMatrixMove(in, /*stores=*/true);
  else if (in.is("mma.sync.aligned"))
    readWarpMma(in);
  else if (in.is("wgmma.mma_async.sync.aligned"))
    readWgmma(in);
  else if (in.is("wgmma.fence.sync.aligned"))
    NVVM::WgmmaFenceAlignedOp::create(in.b);
  else if (in.is("wgmma.commit_group.sync.aligned"))
    NVVM::WgmmaGroupSyncAlignedOp::create(in.b);
  else if (in.is("wgmma.wait_group.sync.aligned"))
    NVVM::WgmmaWaitGroupSyncOp::create(in.b, in.getImmediate(in[0]));
  else
    return false;
  return true;
}
