// RUN: gemm-opt %s --gemm-prepare-host --split-input-file --verify-diagnostics | FileCheck %s

// The size check moves ahead of the first kernel, so a refused call writes nothing.
// The temporary is freed after its last use, and only %out is marked as written.
// CHECK-LABEL: func @three_kernels(
// CHECK-SAME:    %arg0: memref<f32>, %arg1: memref<f32> {gemm.written},
// CHECK:         cf.assert
// CHECK:         %[[TEMPORARY:.*]] = memref.alloc()
// CHECK:         gemm.kernel threads(32)
// CHECK-NOT:     memref.dealloc
// CHECK:         gemm.kernel threads(64)
// CHECK:         memref.dealloc %[[TEMPORARY]]
// CHECK-NEXT:    gemm.kernel threads(96)
func.func @three_kernels(%in: memref<f32>, %out: memref<f32>, %m: index, %n: index) {
  %temporary = memref.alloc() : memref<f32>
  gemm.kernel threads(32) clusters(%m) {
    %x = memref.load %in[] : memref<f32>
    memref.store %x, %temporary[] : memref<f32>
  }
  %agree = arith.cmpi eq, %m, %n : index
  cf.assert %agree, "the sizes disagree"
  gemm.kernel threads(64) clusters(%m) {
    %x = memref.load %temporary[] : memref<f32>
    memref.store %x, %out[] : memref<f32>
  }
  gemm.kernel threads(96) clusters(%m) { gemm.warp_barrier }
  return
}

// -----

// A program that manages memory itself may read results on the CPU, so it waits
// for each kernel.
// CHECK-LABEL: func @main(
// CHECK:         gemm.kernel
// CHECK:         }
// CHECK-NEXT:    gpu.wait
// CHECK-NEXT:    memref.load
func.func @main() {
  %c1 = arith.constant 1 : index
  %one = arith.constant 1.0 : f32
  %buffer = gpu.alloc host_shared () : memref<f32>
  gemm.kernel threads(32) clusters(%c1) {
    memref.store %one, %buffer[] : memref<f32>
  }
  %x = memref.load %buffer[] : memref<f32>
  vector.print %x : f32
  return
}

// -----

// After a failure the host no longer reads true values, so the loop must test for that.
// CHECK-LABEL: func @reads_on_the_cpu(
// CHECK:         scf.while
// CHECK:           memref.load
// CHECK:           gemm.call_failed
// CHECK:           scf.condition
// CHECK:           gemm.kernel
// CHECK:             memref.store
func.func @reads_on_the_cpu(%flag: memref<i1>, %next: i1) {
  scf.while : () -> () {
    // expected-remark @below {{each call waits for the GPU here}}
    %goes_on = memref.load %flag[] : memref<i1>
    scf.condition(%goes_on)
  } do {
    // expected-remark @below {{this store of one element launches a kernel of its own}}
    memref.store %next, %flag[] : memref<i1>
    scf.yield
  }
  return
}

// -----

func.func @vector_access(%buffer: memref<4xf32>, %i: index) {
  // expected-error @below {{unsupported op 'vector.load'}}
  // expected-note @below {{buffers live on the GPU}}
  %x = vector.load %buffer[%i] : memref<4xf32>, vector<4xf32>
  return
}

// -----

// expected-error @below {{still has results; run --gemm-pass-results}}
func.func @has_result(%x: memref<f32>) -> memref<f32> {
  return %x : memref<f32>
}
