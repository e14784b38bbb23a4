//===- cutlass_kernel.cu - Instantiates a kernel of test_cutlass.py -------===//
//
// The macro CASE names a struct below. nvcc keeps the kernel's PTX, and the
// host program prints the launch as JSON, with no GPU: each tensor map's
// arguments on a line, and then the grid and the bytes of the parameter.
//
//===----------------------------------------------------------------------===//

#define CUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL
// clang-format off: these headers depend on their order.
#include "cutlass/cutlass.h"
#include "cute/tensor.hpp"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/conv/collective/collective_builder.hpp"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/kernel/gemm_universal.hpp"
#include "cutlass/conv/kernel/conv_universal.hpp"
#include "cutlass/device_kernel.h"
// clang-format on

using namespace cute;
namespace gemm = cutlass::gemm;
namespace conv = cutlass::conv;
namespace epilogue = cutlass::epilogue::collective;
using cutlass::half_t;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm100;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

/// The stand-in address of a buffer, which the test replaces.
template <typename T>
T *getBuffer(uint64_t index) {
  return reinterpret_cast<T *>(0x7abc00000000 + (index << 24));
}

template <typename T>
void printList(const char *name, const T *values, unsigned count) {
  printf(", \"%s\": [", name);
  for (unsigned i = 0; i < count; ++i)
    printf("%s%lld", i ? ", " : "", static_cast<long long>(values[i]));
  printf("]");
}

/// Prints what both kinds of map share, and leaves a tag in the map's bytes.
void record(CUtensorMap *map, int type, unsigned rank, void *base,
            const cuuint64_t *sizes, const cuuint64_t *strides,
            const cuuint32_t *steps, int swizzle) {
  static uint64_t count = 0;
  *map = {};
  map->opaque[0] = 0x7def00000000 + count++;
  printf("{\"type\": %d, \"base\": %zu, \"swizzle\": %d", type,
         reinterpret_cast<size_t>(base), swizzle);
  printList("sizes", sizes, rank);
  printList("strides", strides, rank - 1);
  printList("steps", steps, rank);
}

extern "C" {
cudaError_t __wrap_cudaDriverGetVersion(int *version) {
  *version = 13000;
  return cudaSuccess;
}

CUresult cuTensorMapEncodeTiled(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
    const cuuint64_t *sizes, const cuuint64_t *strides, const cuuint32_t *box,
    const cuuint32_t *steps, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  record(map, type, rank, base, sizes, strides, steps, swizzle);
  printList("box", box, rank);
  puts("}");
  return CUDA_SUCCESS;
}

CUresult cuTensorMapEncodeIm2col(
    CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank, void *base,
    const cuuint64_t *sizes, const cuuint64_t *strides, const int *lower,
    const int *upper, cuuint32_t channels, cuuint32_t pixels,
    const cuuint32_t *steps, CUtensorMapInterleave, CUtensorMapSwizzle swizzle,
    CUtensorMapL2promotion, CUtensorMapFloatOOBfill) {
  record(map, type, rank, base, sizes, strides, steps, swizzle);
  const cuuint32_t box[] = {channels, pixels};
  printList("box", box, 2);
  printList("lower", lower, rank - 2);
  printList("upper", upper, rank - 2);
  puts("}");
  return CUDA_SUCCESS;
}
}

// Every kernel runs in clusters of two pairs, which multicast to each other.
using Cluster = Shape<_2, _2, _1>;
constexpr int kM = 528, kN = 528, kK = 1024;

template <typename Tile, typename Layout, typename Class = OpClassTensorOp>
using Epilogue = typename epilogue::CollectiveBuilder<
    Sm100, Class, Tile, Cluster, epilogue::EpilogueTileAuto, float, float, void,
    Layout, 4, float, Layout, 4, epilogue::EpilogueScheduleAuto>::CollectiveOp;

template <typename Element, int kAlignment, typename Tile, typename Class>
struct Matmul {
  using Mainloop = typename gemm::collective::CollectiveBuilder<
      Sm100, Class, Element, RowMajor, kAlignment, Element, ColumnMajor,
      kAlignment, float, Tile, Cluster, gemm::collective::StageCount<3>,
      gemm::collective::KernelScheduleAuto>::CollectiveOp;
  using Kernel =
      gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop,
                                  Epilogue<Tile, RowMajor, Class>>;

  static auto getArguments() {
    typename Kernel::Arguments arguments{gemm::GemmUniversalMode::kGemm,
                                         {kM, kN, kK, 1}};
    arguments.mainloop.ptr_A = getBuffer<typename Kernel::ElementA>(0);
    arguments.mainloop.ptr_B = getBuffer<typename Kernel::ElementB>(1);
    arguments.mainloop.dA = arguments.mainloop.dB = {kK, {}, 0};
    arguments.epilogue.ptr_D = getBuffer<float>(4);
    arguments.epilogue.dD = {kN, {}, 0};
    return arguments;
  }
};

using f16 = Matmul<half_t, 8, Shape<_256, _128, _64>, OpClassTensorOp>;

struct nvfp4 : Matmul<cutlass::nv_float4_t<cutlass::float_e2m1_t>, 32,
                      Shape<_256, _128, _256>,
                      cutlass::arch::OpClassBlockScaledTensorOp> {
  static auto getArguments() {
    using Scales = Mainloop::Sm1xxBlkScaledConfig;
    auto arguments = Matmul::getArguments();
    auto &loop = arguments.mainloop;
    loop.ptr_SFA = getBuffer<cutlass::float_ue4m3_t>(2);
    loop.ptr_SFB = getBuffer<cutlass::float_ue4m3_t>(3);
    loop.layout_SFA = Scales::tile_atom_to_shape_SFA(arguments.problem_shape);
    loop.layout_SFB = Scales::tile_atom_to_shape_SFB(arguments.problem_shape);
    return arguments;
  }
};

template <typename Tile>
struct Convolution {
  using Layout = cutlass::layout::TensorNHWC;
  static constexpr conv::Operator kForward = conv::Operator::kFprop;
  using Mainloop = typename conv::collective::CollectiveBuilder<
      Sm100, OpClassTensorOp, kForward, half_t, Layout, 8, half_t, Layout, 8,
      float, Tile, Cluster, conv::collective::StageCount<3>,
      conv::collective::KernelScheduleAuto>::CollectiveOp;
  using Problem = conv::ConvProblemShape<kForward, 2>;
  using Kernel =
      conv::kernel::ConvUniversal<Problem, Mainloop, Epilogue<Tile, Layout>>;

  static auto getArguments() {
    // The images, the filters, both paddings, the stride and the dilation.
    Problem problem(conv::Mode::kCrossCorrelation, {5, 21, 19, 64},
                    {272, 3, 3, 64}, {2, 2}, {2, 2}, {2, 2}, {2, 2}, 1);
    typename Kernel::Arguments arguments{
        problem, {getBuffer<half_t>(0), getBuffer<half_t>(1)}};
    arguments.epilogue.ptr_D = getBuffer<float>(4);
    const auto &strides = problem.stride_C;
    arguments.epilogue.dD = {{strides[2], strides[1], strides[0]}, {}, {}};
    return arguments;
  }
};

using convolution = Convolution<Shape<_256, _128, Shape<_64>>>;

int main() {
  using Kernel = CASE::Kernel;
  auto arguments = CASE::getArguments();
  arguments.hw_info.sm_count = 148;
  auto parameter = Kernel::to_underlying_arguments(arguments, nullptr);
  dim3 grid = Kernel::get_grid_shape(parameter);
  printf("{\"threads\": %u, \"shared\": %d", Kernel::get_block_shape().x,
         Kernel::SharedStorageSize);
  printList("grid", &grid.x, 3);
  printList("bytes", reinterpret_cast<uint8_t *>(&parameter), sizeof parameter);
  puts("}");
  // Taking the kernel's address instantiates it.
  auto *volatile kernel = cutlass::device_kernel<Kernel>;
  return kernel == nullptr;
}
