// RUN: gemm-opt %s --gemm-convert-to-nvvm | FileCheck %s

// The ops that stand for single instructions. Host code is tested in ../HostToLLVM.

!barriers = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 2>
!map = !nvgpu.tensormap.descriptor<tensor = memref<64x64xf16, 3>, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
!fragment = !gemm.fragment<4, f32>

gpu.module @gemm_kernels {
  // CHECK-LABEL: llvm.func @threads() attributes {nvvm.kernel}
  // CHECK-NEXT:    nvvm.elect.sync
  // CHECK-NEXT:    nvvm.setmaxregister decrease 40
  // CHECK-NEXT:    nvvm.setmaxregister increase 232
  // CHECK:         nvvm.bar.warp.sync
  // CHECK:         %[[THREADS:.*]] = llvm.mlir.constant(128 : i32)
  // CHECK:         nvvm.barrier id = %{{.*}} number_of_threads = %[[THREADS]]
  // CHECK-NEXT:    nvvm.cluster.arrive.relaxed
  // CHECK-NEXT:    nvvm.cluster.wait
  // CHECK-NEXT:    nvvm.memory.barrier <cta>
  // CHECK-NEXT:    nvvm.cluster.arrive.relaxed
  // CHECK-NEXT:    nvvm.cluster.wait
  // CHECK-NEXT:    nvvm.griddepcontrol wait
  // CHECK-NEXT:    nvvm.griddepcontrol launch_dependents
  func.func @threads() {
    %elected = gemm.elect
    gemm.set_registers 168 to 40
    gemm.set_registers 168 to 232
    gemm.warp_barrier
    gemm.warpgroup_barrier
    gemm.cluster_barrier
    gemm.cluster_barrier ordered
    gemm.dependency.wait
    gemm.dependency.signal
    return
  }

  // With `noinc`, the arrival after the copies is one of those that the barrier expects.
  // CHECK-LABEL: llvm.func @mbarriers(
  // CHECK:         nvvm.fence.mbarrier.init
  // CHECK:         nvvm.cp.async.mbarrier.arrive %{{.*}} {noinc = true}
  // CHECK:         %[[RANK:.*]] = llvm.trunc %arg2
  // CHECK:         %[[REMOTE:.*]] = nvvm.mapa %{{.*}}, %[[RANK]]
  // CHECK:         nvvm.mbarrier.arrive %[[REMOTE]]
  func.func @mbarriers(%barriers: !barriers, %slot: index, %rank: index) {
    gemm.mbarrier.fence_init
    gemm.mbarrier.arrive_after_copies %barriers[%slot] : !barriers
    gemm.mbarrier.remote_arrive %barriers[%slot] block %rank : !barriers
    return
  }

  // A tensor map is passed by value, as 128 bytes that TMA reads in place.
  // CHECK-LABEL: llvm.func @tma(
  // CHECK-SAME:    llvm.byval = !llvm.array<128 x i8>, nvvm.grid_constant
  // CHECK:         %[[COLUMN:.*]] = llvm.trunc %arg1
  // CHECK:         %[[ROW:.*]] = llvm.trunc %arg2
  // CHECK:         nvvm.cp.async.bulk.tensor.prefetch %arg0, box[%[[COLUMN]], %[[ROW]]]
  // CHECK-NEXT:    nvvm.fence.proxy {kind = #nvvm.proxy_kind<async.shared>
  // CHECK-NEXT:    nvvm.cp.async.bulk.commit.group
  // CHECK-NEXT:    nvvm.cp.async.bulk.wait_group 1 {read}
  func.func @tma(%map: !map, %column: index, %row: index) {
    gemm.tma.prefetch %map[%column, %row] : !map
    gemm.fence_proxy
    gemm.tma.commit
    gemm.tma.wait pending 1
    return
  }

  // CHECK-LABEL: llvm.func @shared(
  // CHECK:         nvvm.stmatrix {{.*}}mma_layout<col>{{.*}} : !llvm.ptr<3>, i32, i32, i32, i32
  // CHECK:         %[[REMOTE:.*]] = nvvm.mapa
  // CHECK:         llvm.load %[[REMOTE]] {{.*}} -> vector<4xf32>
  func.func @shared(%bytes: memref<4096xi8, 3>, %offset: index, %rank: index, %values: vector<8xf16>) {
    gemm.stmatrix %values transposed, %bytes[%offset] : vector<8xf16>, memref<4096xi8, 3>
    %sums = gemm.remote_load %bytes[%offset] block %rank : memref<4096xi8, 3> to vector<4xf32>
    return
  }

  // An MMA that starts from gemm.fragment.zero ignores its accumulator (`<zero>`),
  // so no register has to be cleared.
  // CHECK-LABEL: llvm.func @wgmma(
  // CHECK:         nvvm.wgmma.fence.aligned
  // CHECK:         %[[FIRST:.*]] = nvvm.wgmma.mma_async {{.*}} <m = 64, n = 8, k = 16>, D[<f32>, <zero>], {{.*}} B[<f16>, <one>, <col>]
  // CHECK-NEXT:    nvvm.wgmma.mma_async %arg0, %arg1, %[[FIRST]], {{.*}} D[<f32>, <one>], {{.*}} B[<f16>, <one>, <row>]
  // CHECK-NEXT:    nvvm.wgmma.commit.group.sync.aligned
  // CHECK-NEXT:    nvvm.wgmma.wait.group.sync.aligned 0
  func.func @wgmma(%a: i64, %b: i64) {
    %zero = gemm.fragment.zero : !fragment
    gemm.wgmma.fence
    %first = gemm.wgmma f16 %a k_major, f16 %b k_major, %zero : !fragment
    %second = gemm.wgmma f16 %a k_major, f16 %b, %first : !fragment
    gemm.wgmma.commit
    %done = gemm.wgmma.wait %second pending 0 : !fragment
    return
  }

  // NVVM's wgmma takes A only as a descriptor, so a marker call carries A's four
  // registers until PTX is emitted.
  // CHECK-LABEL: llvm.func @wgmma_from_registers(
  // CHECK:         llvm.bitcast %arg0 : vector<8xf16> to vector<4xi32>
  // CHECK:         %[[A:.*]] = llvm.call @__gemm_wgmma_registers({{.*}}) : (i32, i32, i32, i32) -> i64
  // CHECK:         nvvm.wgmma.mma_async %[[A]], %arg1
  func.func @wgmma_from_registers(%values: vector<8xf16>, %b: i64) {
    %zero = gemm.fragment.zero : !fragment
    %a = gemm.wgmma.registers %values : vector<8xf16>
    %sums = gemm.wgmma f16 %a k_major, f16 %b k_major, %zero : !fragment
    return
  }
}
