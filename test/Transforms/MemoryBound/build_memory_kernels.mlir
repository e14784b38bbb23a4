// RUN: gemm-opt %s --gemm-normalize=everything --gemm-build-memory-kernels --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not 'outs('

// One kernel loads each row once, as vectors of 16 bytes, and reduces it twice by shuffles.
// CHECK-LABEL: func @softmax(
// CHECK:         gemm.kernel {{.*}} dependent {{.*}}2 reduction(s) by 32 thread(s) for each row, held in registers
// CHECK:           gemm.dependency.wait
// CHECK:           vector.load {{.*}} vector<4xf32>
// CHECK-NOT:       vector.load
// CHECK-COUNT-10:  gpu.shuffle xor
// CHECK:           vector.store {{.*}} vector<4xf32>
// CHECK-NOT:     gemm.kernel
func.func @softmax(%x: tensor<64x128xf32>) -> tensor<64x128xf32> {
  %empty = tensor.empty() : tensor<64x128xf32>
  %y = linalg.softmax dimension(1) ins(%x : tensor<64x128xf32>) outs(%empty : tensor<64x128xf32>) -> tensor<64x128xf32>
  return %y : tensor<64x128xf32>
}

// The position is read by the kernel, so the host need not wait for it.
// CHECK-LABEL: func @cache_update(
// CHECK-NOT:     tensor.extract
// CHECK:         gemm.kernel
// CHECK:           tensor.extract %arg2[]
// CHECK:           scf.if
// CHECK-NOT:     gemm.kernel
func.func @cache_update(%row: tensor<1x64xbf16>, %cache: tensor<16x64xbf16>, %position: tensor<i32>) -> tensor<16x64xbf16> {
  %number = tensor.extract %position[] : tensor<i32>
  %i = arith.index_cast %number : i32 to index
  %new = tensor.insert_slice %row into %cache[%i, 0] [1, 64] [1, 1] : tensor<1x64xbf16> into tensor<16x64xbf16>
  return %new : tensor<16x64xbf16>
}
