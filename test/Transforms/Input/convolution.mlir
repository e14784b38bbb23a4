// RUN: gemm-opt %s --gemm-normalize | FileCheck %s --implicit-check-not tensor.pad --implicit-check-not linalg.conv
// RUN: gemm-opt %s --gemm-to-nvgpu | FileCheck %s --check-prefix NVGPU
// RUN: gemm-opt %s --gemm-to-nvvm | FileCheck %s --check-prefix NVVM

// The convolution becomes a contraction over gemm.patches, which has a row for each of
// the 3x2 filter taps and 100 output pixels. The tensor.pad folds into that op.
// CHECK-LABEL: func @uneven_pad
// CHECK:      %[[PATCHES:.*]] = gemm.patches %arg0 outputs(%c5, %c10)
// CHECK-SAME:   strides [2, 1] dilations [1, 2] low [0, 1] high [2, 0]
// CHECK-SAME:   to tensor<3x2x100x64xf16>
// CHECK:      %[[SUMS:.*]] = linalg.generic {{.*}} ins(%[[PATCHES]], %arg1 : {{.*}} tensor<100x32xf32>
// CHECK:      tensor.expand_shape %[[SUMS]]

// NVGPU-LABEL: func @uneven_pad
// NVGPU:      %[[MAP:.*]] = gemm.im2col_map {{.*}} strides [2, 1] low [0, 1] : memref<2x9x11x64xf16>
// NVGPU:      gemm.tma.load_im2col %[[MAP]][{{.*}}] offsets(%{{[^,]*}}, %{{[^,]*}}) to

// NVVM:       nvvm.cp.async.bulk.tensor.shared.cluster.global {{.*}} im2col[
// NVVM:       llvm.call @gemmrtEncodeIm2colMap
func.func @uneven_pad(%image: tensor<2x9x11x64xf16>, %filter: tensor<32x3x2x64xf16>,
                      %init: tensor<2x5x10x32xf32>) -> tensor<2x5x10x32xf32> {
  %zero = arith.constant 0.0 : f16
  %padded = tensor.pad %image low[0, 0, 1, 0] high[0, 2, 0, 0] {
  ^bb0(%n: index, %h: index, %w: index, %c: index):
    tensor.yield %zero : f16
  } : tensor<2x9x11x64xf16> to tensor<2x11x12x64xf16>
  %y = linalg.conv_2d_nhwc_fhwc {strides = dense<[2, 1]> : tensor<2xi64>,
                                 dilations = dense<[1, 2]> : tensor<2xi64>}
      ins(%padded, %filter : tensor<2x11x12x64xf16>, tensor<32x3x2x64xf16>)
      outs(%init : tensor<2x5x10x32xf32>) -> tensor<2x5x10x32xf32>
  return %y : tensor<2x5x10x32xf32>
}

// The convolution wants channels first, and the image is transposed to get there.
// Patches need channels last, so they read the original image with no transpose.
// CHECK-LABEL: func @transposed
// CHECK:      gemm.patches %arg0 {{.*}} : tensor<2x20x64xf16> to tensor<3x36x64xf16>
func.func @transposed(%image: tensor<2x20x64xf16>, %filter: tensor<32x64x3xf16>,
                      %init: tensor<2x32x18xf32>) -> tensor<2x32x18xf32> {
  %empty = tensor.empty() : tensor<2x64x20xf16>
  %first = linalg.transpose ins(%image : tensor<2x20x64xf16>) outs(%empty : tensor<2x64x20xf16>)
      permutation = [0, 2, 1]
  %y = linalg.conv_1d_ncw_fcw ins(%first, %filter : tensor<2x64x20xf16>, tensor<32x64x3xf16>)
      outs(%init : tensor<2x32x18xf32>) -> tensor<2x32x18xf32>
  return %y : tensor<2x32x18xf32>
}

// CHECK-LABEL: func @pointwise
// CHECK-NOT:  gemm.patches
// CHECK:      linalg.generic {{.*}} : memref<198x64xf16>, {{.*}} outs(%{{.*}} : memref<198x32xf32>)

// NVGPU-LABEL: func @pointwise
// NVGPU-NOT:  im2col
// NVGPU:      nvgpu.tma.async.load
// NVGPU-NOT:  im2col
func.func @pointwise(%image: memref<2x9x11x64xf16>, %filter: memref<32x1x1x64xf16>,
                     %y: memref<2x9x11x32xf32>) {
  linalg.conv_2d_nhwc_fhwc ins(%image, %filter : memref<2x9x11x64xf16>, memref<32x1x1x64xf16>)
      outs(%y : memref<2x9x11x32xf32>)
  return
}
