// gemm-opt lowers only the copies. Stock mlir-opt lowers the rest, and mlir-runner runs
// the program with this project's CUDA runtime library.
// RUN: gemm-opt %s --gemm-to-nvgpu \
// RUN:   | mlir-opt --gpu-lower-to-nvvm-pipeline='cubin-chip=sm_90a cubin-features=+ptx80 cubin-format=isa' -o %t
// RUN: mlir-runner %t --shared-libs=%libs/libgemm_cuda_runtime.so --shared-libs=%llvm_libs/libmlir_c_runner_utils.so \
// RUN:   --entry-point-result=void 2>&1 | FileCheck %s --check-prefix %if gpu %{ CHECK %} %else %{ NONE %}
// RUN: gemm-run %s --device=sim | FileCheck %s

// CHECK: {{^}}2.5{{$}}
// NONE: error: mgpuModuleLoad: {{.*}}NVIDIA driver
// NONE: {{^}}0{{$}}
!buffer = memref<16x32xf32>
!tile = memref<16x32xf32, 3>
memref.global "private" @tile : !tile

func.func @main() {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %value = arith.constant 2.5 : f32
  %host = memref.alloc() : !buffer
  memref.store %zero, %host[%c1, %c1] : !buffer
  %t0 = gpu.wait async
  %from, %t1 = gpu.alloc async [%t0] () : !buffer
  %to, %t2 = gpu.alloc async [%t1] () : !buffer
  %t3 = gpu.memset async [%t2] %from, %value : !buffer, f32
  gpu.wait [%t3]
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %tile = memref.get_global @tile : !tile
    linalg.copy ins(%from : !buffer) outs(%tile : !tile)
    linalg.copy ins(%tile : !tile) outs(%to : !buffer)
    gpu.terminator
  }
  %t4 = gpu.wait async
  %t5 = gpu.memcpy async [%t4] %host, %to : !buffer, !buffer
  %t6 = gpu.dealloc async [%t5] %to : !buffer
  gpu.wait [%t6]
  %result = memref.load %host[%c1, %c1] : !buffer
  vector.print %result : f32
  return
}
