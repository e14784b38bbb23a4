// RUN: gemm-opt %s --gemm-convert-to-nvvm | FileCheck %s

!view = memref<8x8xf32, strided<[?, 1]>>

gpu.module @gemm_kernels {
  func.func @kernel(%n: index) {
    return
  }
}

// CHECK-LABEL: llvm.func @launch()
// CHECK:         %[[SMS:.*]] = llvm.call @gemmrtCountMultiprocessors()
// CHECK-DAG:     %[[THREADS:.*]] = llvm.mlir.constant(128 : i32)
// CHECK-DAG:     %[[BYTES:.*]] = llvm.mlir.constant(4096 : i32)
// CHECK:         llvm.call @gemmrtLaunch({{.*}}, %[[SMS]], {{.*}}%[[THREADS]], {{.*}}%[[BYTES]],
func.func @launch() {
  %sms = gemm.multiprocessors
  gemm.launch @gemm_kernels::@kernel threads(128) cluster_size(2) shared_bytes(4096) clusters(%sms) args(%sms : index)
  return
}

// The runtime gets the grid, the block, the cluster and the shared bytes as ten numbers.
// CHECK-LABEL: llvm.func @launch_grid(
// CHECK:         llvm.store %arg0,
// CHECK-COUNT-2: llvm.store %arg2,
// CHECK:         llvm.store %arg1,
// CHECK-COUNT-5: llvm.store %arg2,
// CHECK:         llvm.store %arg3,
// CHECK:         llvm.call @gemmrtLaunchGrid(
func.func private @launch_grid(%blocks: index, %threads: index, %one: index, %bytes: index) {
  gemm.launch_grid @gemm_kernels::@kernel [%blocks, %one, %one, %threads, %one, %one, %one, %one, %one, %bytes] args(%blocks : index)
  return
}

// CHECK-LABEL: llvm.func @overlaps(
// CHECK:         %[[EACH_OTHER:.*]] = llvm.call @gemmrtOverlaps(
// CHECK:         llvm.icmp "ne" %[[EACH_OTHER]]
// CHECK:         %[[ITSELF:.*]] = llvm.call @gemmrtOverlapsItself(
// CHECK:         llvm.icmp "ne" %[[ITSELF]]
func.func private @overlaps(%a: !view, %b: !view) {
  %each_other = gemm.overlaps %a, %b : !view, !view
  %itself = gemm.overlaps_itself %a : !view
  return
}

// Only the public function gets an entry point, which takes the stream and returns a status.
// CHECK-LABEL: llvm.func @__gemm_entry_launch(
// CHECK-NEXT:    llvm.call @gemmrtBegin(%arg0)
// CHECK-NEXT:    llvm.call @launch()
// CHECK-NEXT:    %[[STATUS:.*]] = llvm.call @gemmrtEnd()
// CHECK-NEXT:    llvm.return %[[STATUS]]
// CHECK-NOT:   __gemm_entry
