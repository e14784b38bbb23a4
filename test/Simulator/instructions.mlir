// The simulator also runs NVVM ops that the compiler does not emit. In this kernel one
// warp writes an 8x8 matrix, and another reads it back transposed.

// RUN: gemm-run %s --device=sim --output=%t.npy
// RUN: od -A n -t u2 -j 128 -w16 -v %t.npy | FileCheck %s
// ldmatrix.trans gives the transpose of 8 * row + column.
// CHECK:      0 8 16 24 32 40 48 56
// CHECK-NEXT: 1 9 17 25 33 41 49 57

// DEFINE: %{fails} = not gemm-run - --device=sim 2>&1 | FileCheck %s --check-prefix
// RUN: grep -v 'nvvm.barrier' %s | %{fails} UNORDERED
// UNORDERED: error: {{shared-memory race|uninitialised shared memory}}
// RUN: grep -v 'nvvm.barrier.arrive' %s | %{fails} STUCK
// STUCK: error: deadlock: nvvm.barrier in block 0, warp 1, lane 0 waits on barrier 3, which has 32 of 64 threads
// RUN: sed 's/shared_bytes(128)/shared_bytes(64)/' %s | %{fails} SHARED
// SHARED: error: out of bounds: llvm.store in block 0, warp 0, {{.*}} but the block has 64
// RUN: sed '/%%out.%%lane/s/i32$/!llvm.array<99 x i32>/' %s | %{fails} GLOBAL
// GLOBAL: error: out of bounds: llvm.store in block 0, warp 1, {{.*}} global memory
// RUN: sed 's/sreg.laneid/sreg.clock/' %s | %{fails} UNKNOWN
// UNKNOWN: error: the simulator does not model 'nvvm.read.ptx.sreg.clock'

gpu.module @gemm_kernels {
  llvm.mlir.global external @gemm_shared() {addr_space = 3 : i32} : !llvm.array<0 x i8>
  llvm.func @kernel(%base: !llvm.ptr, %out: !llvm.ptr) attributes {nvvm.kernel} {
    %shared = llvm.mlir.addressof @gemm_shared : !llvm.ptr<3>
    %thread = nvvm.read.ptx.sreg.tid.x : i32
    %lane = nvvm.read.ptx.sreg.laneid : i32
    %id = llvm.mlir.constant(3 : i32) : i32
    %all = llvm.mlir.constant(64 : i32) : i32
    %writes = llvm.icmp "eq" %thread, %lane : i32
    llvm.cond_br %writes, ^write, ^read
  ^write:
    // The pair (2 * lane, 2 * lane + 1).
    %both = llvm.mlir.constant(0x20002 : i32) : i32
    %odd = llvm.mlir.constant(0x10000 : i32) : i32
    %evens = llvm.mul %lane, %both : i32
    %pair = llvm.add %evens, %odd : i32
    %to = llvm.getelementptr %shared[%lane] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i32
    llvm.store %pair, %to : i32, !llvm.ptr<3>
    nvvm.barrier.arrive id = %id number_of_threads = %all
    llvm.return
  ^read:
    nvvm.barrier id = %id number_of_threads = %all
    %row = llvm.getelementptr %shared[%lane] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i128
    %value = nvvm.ldmatrix %row {num = 1 : i32, layout = #nvvm.mma_layout<col>,
        shape = #nvvm.ld_st_matrix_shape<m = 8, n = 8>,
        eltType = #nvvm.ld_st_matrix_elt_type<b16>} : (!llvm.ptr<3>) -> i32
    %result = llvm.getelementptr %out[%lane] : (!llvm.ptr, i32) -> !llvm.ptr, i32
    llvm.store %value, %result : i32, !llvm.ptr
    llvm.return
  }
}

func.func @transpose(%out: memref<8x8xi16> {gemm.written}) {
  %c1 = arith.constant 1 : index
  gemm.launch @gemm_kernels::@kernel threads(64) cluster_size(1) shared_bytes(128) clusters(%c1)
      args(%out : memref<8x8xi16>)
  return
}
