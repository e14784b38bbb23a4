// RUN: gemm-compile %s --emit=ptx -o - | FileCheck %s --implicit-check-not mul.hi.u32
// RUN: gemm-run %s | FileCheck %s --check-prefix RESULT

// ptxas folds a 64-bit subtraction into mul.hi and loses the borrow, which breaks `x /
// 3 - y`. The compiler therefore emits mul.wide in place of mul.hi.

// CHECK: mul.wide.u32 wide, %r{{[0-9]+}}, 1431655766; mov.b64 {low, %r{{[0-9]+}}}, wide;
// RESULT-DAG: block 0: 1
// RESULT-DAG: block 2: -1
func.func @main() {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %blocks = arith.constant 7 : index
  gpu.launch blocks(%x, %y, %z) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%bx = %c1, %by = %c1, %bz = %c1) {
    %limit = arith.constant 1048576 : index
    %small = arith.remui %x, %limit : index
    %sum = arith.addi %small, %c3 : index
    %third = arith.divui %sum, %c3 : index
    %difference = arith.subi %third, %x : index
    gpu.printf "block %ld: %ld\n", %x, %difference : index, index
    gpu.terminator
  }
  return
}
