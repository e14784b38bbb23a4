// RUN: gemm-compile %s --emit=ptx -o - | FileCheck %s --implicit-check-not '{{[su]16x2}}'
// RUN: gemm-compile %s -o %t.cubin
// RUN: gemm-run %s --check

// ptxas can lose the constant of a packed 16-bit add. The compiler therefore emits no
// packed arithmetic on integers.

// CHECK-DAG: add.s16 x0, x0, y0; add.s16 x1, x1, y1;
// CHECK-DAG: max.s16 x0, x0, y0; max.s16 x1, x1, y1;
// CHECK-DAG: min.u16 x0, x0, y0; min.u16 x1, x1, y1;
!t = tensor<4096xi16>
func.func @f(%x: !t, %y: !t) -> (!t, !t, !t) {
  %step = arith.constant dense<-1> : !t
  %sum = arith.addi %x, %step : !t
  %larger = arith.maxsi %sum, %y : !t
  %smaller = arith.minui %sum, %y : !t
  return %sum, %larger, %smaller : !t, !t, !t
}
