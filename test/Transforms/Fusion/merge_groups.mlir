// RUN: split-file %s %t
// RUN: gemm-opt %t/groups.mlir --gemm-normalize \
// RUN:     --transform-preload-library=transform-library-paths=%t/merge.mlir \
// RUN:     --transform-interpreter | FileCheck %s

// Eight groups of 16 channels become two of 64.
// CHECK-LABEL: func @sixteen(
// CHECK:         %[[PATCHES:.*]] = gemm.patches {{.*}} tensor<2x1x6x6x64xf16> to tensor<2x3x3x16x64xf16>
// CHECK:         linalg.generic {{.*}} ins(%[[PATCHES]], %{{.*}} : tensor<2x3x3x16x64xf16>, tensor<2x64x3x3x64xf16>)
// CHECK-SAME:      gemm.diagonal = 16
// Six groups would leave a tile half empty.
// CHECK-LABEL: func @left_over(
// CHECK-NOT:     gemm.diagonal
// CHECK-LABEL: func @dynamic_channels(
// CHECK-NOT:     gemm.diagonal
// CHECK-LABEL: func @in_a_row(
// CHECK-COUNT-2: gemm.diagonal = 16

// A schedule whose MMA would add the other blocks is refused.
// RUN: gemm-compile %t/groups.mlir --print-schedule > %t/default.mlir
// RUN: sed 's/mma_sync<warps = 4>/wgmma<warpgroups = 1>/; s/mma_sync<warps = 8>/wgmma<warpgroups = 2>/' \
// RUN:     %t/default.mlir > %t/wgmma.mlir
// RUN: not gemm-compile %t/groups.mlir --schedule=%t/wgmma.mlir -o %t/out.cubin 2>&1 \
// RUN:     | FileCheck %s --check-prefix=ATOM
// ATOM: groups.mlir:{{.*}} error: merged groups need #gemm.mma_sync

//--- groups.mlir
func.func @sixteen(%x: tensor<1x6x6x8x16xf16>, %w: tensor<8x16x3x3x16xf16>, %y: tensor<1x4x4x8x16xf32>)
    -> tensor<1x4x4x8x16xf32> {
  %z = linalg.conv_2d_nhwgc_gfhwc ins(%x, %w : tensor<1x6x6x8x16xf16>, tensor<8x16x3x3x16xf16>)
      outs(%y : tensor<1x4x4x8x16xf32>) -> tensor<1x4x4x8x16xf32>
  return %z : tensor<1x4x4x8x16xf32>
}

func.func @left_over(%x: tensor<1x6x6x6x16xf16>, %w: tensor<6x16x3x3x16xf16>, %y: tensor<1x4x4x6x16xf32>)
    -> tensor<1x4x4x6x16xf32> {
  %z = linalg.conv_2d_nhwgc_gfhwc ins(%x, %w : tensor<1x6x6x6x16xf16>, tensor<6x16x3x3x16xf16>)
      outs(%y : tensor<1x4x4x6x16xf32>) -> tensor<1x4x4x6x16xf32>
  return %z : tensor<1x4x4x6x16xf32>
}

func.func @dynamic_channels(%x: tensor<1x6x6x8x?xf16>, %w: tensor<8x16x3x3x16xf16>, %y: tensor<1x4x4x8x?xf32>)
    -> tensor<1x4x4x8x?xf32> {
  %z = linalg.conv_2d_nhwgc_gfhwc ins(%x, %w : tensor<1x6x6x8x?xf16>, tensor<8x16x3x3x16xf16>)
      outs(%y : tensor<1x4x4x8x?xf32>) -> tensor<1x4x4x8x?xf32>
  return %z : tensor<1x4x4x8x?xf32>
}

func.func @in_a_row(%x: tensor<1x6x6x8x16xf16>, %w: tensor<8x16x3x3x16xf16>,
                    %y: tensor<1x4x4x8x16xf16>, %v: tensor<1x2x2x8x16xf16>) -> tensor<1x2x2x8x16xf16> {
  %z = linalg.conv_2d_nhwgc_gfhwc ins(%x, %w : tensor<1x6x6x8x16xf16>, tensor<8x16x3x3x16xf16>)
      outs(%y : tensor<1x4x4x8x16xf16>) -> tensor<1x4x4x8x16xf16>
  %u = linalg.conv_2d_nhwgc_gfhwc ins(%z, %w : tensor<1x4x4x8x16xf16>, tensor<8x16x3x3x16xf16>)
      outs(%v : tensor<1x2x2x8x16xf16>) -> tensor<1x2x2x8x16xf16>
  return %u : tensor<1x2x2x8x16xf16>
}

//--- merge.mlir
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    transform.gemm.merge_groups %root : !transform.any_op
    transform.yield
  }
}
