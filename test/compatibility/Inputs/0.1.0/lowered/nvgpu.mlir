!barriers = !nvgpu.mbarrier.group<memorySpace = 3 : i64, num_barriers = 9>
!map = !nvgpu.tensormap.descriptor<tensor = memref<128x32xf16, 3>, swizzle = swizzle_64b, l2promo = l2promo_128b, oob = zero, interleave = none>
!map1 = !nvgpu.tensormap.descriptor<tensor = memref<16x64xf16, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = zero, interleave = none>
!map2 = !nvgpu.tensormap.descriptor<tensor = memref<64x32xf32, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = zero, interleave = none>
!map3 = !nvgpu.tensormap.descriptor<tensor = memref<16x32xf32, 3>, swizzle = swizzle_128b, l2promo = l2promo_128b, oob = zero, interleave = none>
module {
  func.func @matmul(%arg0: memref<384x320xf16>, %arg1: memref<320x520xf16>, %arg2: memref<384x520xf32>) {
    %c2048 = arith.constant 2048 : index
    %c24 = arith.constant 24 : index
    %c448_i64 = arith.constant 448 : i64
    %c384_i64 = arith.constant 384 : i64
    %c320_i64 = arith.constant 320 : i64
    %c256_i64 = arith.constant 256 : i64
    %c192_i64 = arith.constant 192 : i64
    %c128_i64 = arith.constant 128 : i64
    %c64_i64 = arith.constant 64 : i64
    %c518_i64 = arith.constant 518 : i64
    %c516_i64 = arith.constant 516 : i64
    %c514_i64 = arith.constant 514 : i64
    %c512_i64 = arith.constant 512 : i64
    %c6_i64 = arith.constant 6 : i64
    %c4_i64 = arith.constant 4 : i64
    %c2_i64 = arith.constant 2 : i64
    %c9 = arith.constant 9 : index
    %c9_i32 = arith.constant 9 : i32
    %c1_i32 = arith.constant 1 : i32
    %c8192 = arith.constant 8192 : index
    %c16384 = arith.constant 16384 : index
    %c24576 = arith.constant 24576 : index
    %c10000000 = arith.constant 10000000 : index
    %c8 = arith.constant 8 : index
    %c7 = arith.constant 7 : index
    %c6 = arith.constant 6 : index
    %c5 = arith.constant 5 : index
    %c3 = arith.constant 3 : index
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    %c0_i32 = arith.constant 0 : i32
    %true = arith.constant true
    %false = arith.constant false
    %c384 = arith.constant 384 : index
    %c15 = arith.constant 15 : index
    %c32 = arith.constant 32 : index
    %c16 = arith.constant 16 : index
    %c30_i32 = arith.constant 30 : i32
    %c256 = arith.constant 256 : index
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c6_i32 = arith.constant 6 : i32
    %c30 = arith.constant 30 : index
    %c128 = arith.constant 128 : index
    %c64 = arith.constant 64 : index
    %c320 = arith.constant 320 : index
    %map = gemm.tensor_map %arg1 : memref<320x520xf16> to !map
    %map_0 = gemm.tensor_map %arg0 : memref<384x320xf16> to !map1
    %map_1 = gemm.tensor_map %arg0 last : memref<384x320xf16> to !map1
    %map_2 = gemm.tensor_map %arg2 : memref<384x520xf32> to !map2
    %map_3 = gemm.tensor_map %arg2 : memref<384x520xf32> to !map3
    gemm.kernel threads(256) cluster_size(4) clusters(%c30) persistent dependent attributes {gemm.large_result = 0 : i32, gemm.notes = ["staged", "the epilogue's matrices come through the ring"], gemm.work = #gemm.work<sizes = [1, 384, 520, 320], item = [64, 128], scheduler = #gemm.persistent, swapped = false, result_bytes = 8, epilogue_ops = 1>} {
      %0 = gpu.subgroup_id : index
      %thread_id_x = gpu.thread_id  x
      %1 = arith.cmpi eq, %thread_id_x, %c0 : index
      scf.if %1 {
        nvgpu.tma.prefetch.descriptor %map_3 : !map3
        nvgpu.tma.prefetch.descriptor %map_2 : !map2
        nvgpu.tma.prefetch.descriptor %map_1 : !map1
        nvgpu.tma.prefetch.descriptor %map_0 : !map1
        nvgpu.tma.prefetch.descriptor %map : !map
      }
      %alloc = memref.alloc() {alignment = 1024 : i64} : memref<8192xi8, 3>
      %grid_dim_x = gpu.grid_dim  x
      %block_id_x = gpu.block_id  x
      %alloc_4 = memref.alloc() {alignment = 1024 : i64} : memref<221184xi8, 3>
      %2 = nvgpu.mbarrier.create -> !barriers
      %3 = nvgpu.mbarrier.create -> !barriers
      scf.if %1 {
        nvgpu.mbarrier.init %2[%c0], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c0], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c1], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c1], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c2], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c2], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c3], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c3], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c4], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c4], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c5], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c5], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c6], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c6], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c7], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c7], %c16 : !barriers
        nvgpu.mbarrier.init %2[%c8], %c1 : !barriers
        nvgpu.mbarrier.init %3[%c8], %c16 : !barriers
        gemm.mbarrier.fence_init
      }
      gemm.cluster_barrier
      %4 = arith.divui %block_id_x, %c4 : index
      %5 = arith.divui %grid_dim_x, %c4 : index
      scf.if %1 {
        scf.for %arg3 = %c0 to %c256 step %c128 {
          %7 = arith.index_castui %4 : index to i32
          %8 = arith.divui %7, %c30_i32 : i32
          %9 = arith.muli %8, %c6_i32 : i32
          %10 = arith.remui %7, %c30_i32 : i32
          %11 = arith.remui %10, %c6_i32 : i32
          %12 = arith.addi %9, %11 : i32
          %13 = arith.index_castui %12 : i32 to index
          %14 = arith.muli %13, %c64 : index
          %15 = arith.remui %block_id_x, %c4 : index
          %16 = arith.remui %15, %c4 : index
          %17 = arith.muli %16, %c16 : index
          %18 = arith.addi %14, %17 : index
          %19 = arith.addi %18, %c15 : index
          %20 = arith.cmpi ult, %19, %c384 : index
          %21 = arith.select %20, %map_0, %map_1 : !map1
          %22 = arith.cmpi ult, %18, %c384 : index
          scf.if %22 {
            gemm.tma.prefetch %21[%arg3, %18] : !map1
            %28 = arith.addi %arg3, %c64 : index
            gemm.tma.prefetch %21[%28, %18] : !map1
          }
          %23 = arith.divui %10, %c6_i32 : i32
          %24 = arith.index_castui %23 : i32 to index
          %25 = arith.muli %24, %c128 : index
          %26 = arith.muli %16, %c32 : index
          %27 = arith.addi %25, %26 : index
          gemm.tma.prefetch %map[%27, %arg3] : !map
        }
      }
      %6 = arith.cmpi ult, %0, %c4 : index
      scf.if %6 {
        gemm.set_registers 232 to 40
        %7 = arith.cmpi eq, %0, %c0 : index
        scf.if %7 {
          %elected = gemm.elect
          scf.if %elected {
            %8:2 = scf.for %arg3 = %4 to %c30 step %5 iter_args(%arg4 = %c0_i32, %arg5 = %true) -> (i32, i1) {
              %10 = arith.index_castui %arg3 : index to i32
              %11 = arith.divui %10, %c30_i32 : i32
              %12 = arith.muli %11, %c6_i32 : i32
              %13 = arith.remui %10, %c30_i32 : i32
              %14 = arith.remui %13, %c6_i32 : i32
              %15 = arith.addi %12, %14 : i32
              %16 = arith.divui %13, %c6_i32 : i32
              %17 = arith.index_castui %15 : i32 to index
              %18 = arith.muli %17, %c64 : index
              %19 = arith.index_castui %16 : i32 to index
              %20 = arith.muli %19, %c128 : index
              %21 = arith.remui %block_id_x, %c4 : index
              %22 = arith.remui %21, %c4 : index
              %23 = arith.muli %22, %c32 : index
              %24 = arith.addi %20, %23 : index
              gemm.dependency.wait
              %25:2 = scf.for %arg6 = %c0 to %c320 step %c128 iter_args(%arg7 = %arg4, %arg8 = %arg5) -> (i32, i1) {
                %32 = arith.index_castui %arg7 : i32 to index
                nvgpu.mbarrier.try_wait.parity %3[%32], %arg8, %c10000000 : !barriers
                %33 = arith.muli %32, %c24576 : index
                %34 = arith.addi %33, %c16384 : index
                %35 = arith.subi %21, %22 : index
                %36 = arith.shli %c15, %35 : index
                %37 = arith.index_castui %36 : index to i16
                %38 = arith.muli %22, %c16 : index
                %39 = arith.addi %18, %38 : index
                %40 = arith.muli %22, %c2048 : index
                %41 = arith.addi %40, %33 : index
                %view_5 = memref.view %alloc_4[%41][] : memref<221184xi8, 3> to memref<16x64xf16, 3>
                %42 = arith.addi %39, %c15 : index
                %43 = arith.cmpi ult, %42, %c384 : index
                %44 = arith.select %43, %map_0, %map_1 : !map1
                %45 = arith.cmpi ult, %39, %c384 : index
                scf.if %45 {
                  nvgpu.tma.async.load %44[%arg6, %39], %2[%32] to %view_5 multicast_mask = %37 : !map1, !barriers -> memref<16x64xf16, 3>
                }
                %46 = arith.addi %arg6, %c64 : index
                %47 = arith.addi %40, %c8192 : index
                %48 = arith.addi %47, %33 : index
                %view_6 = memref.view %alloc_4[%48][] : memref<221184xi8, 3> to memref<16x64xf16, 3>
                scf.if %45 {
                  nvgpu.tma.async.load %44[%46, %39], %2[%32] to %view_6 multicast_mask = %37 : !map1, !barriers -> memref<16x64xf16, 3>
                }
                %view_7 = memref.view %alloc_4[%34][] : memref<221184xi8, 3> to memref<128x32xf16, 3>
                nvgpu.tma.async.load %map[%24, %arg6], %2[%32] to %view_7 : !map, !barriers -> memref<128x32xf16, 3>
                %49 = arith.maxui %18, %c384 : index
                %50 = arith.subi %49, %18 : index
                %51 = arith.minui %50, %c64 : index
                %52 = arith.muli %51, %c256 : index
                %53 = arith.addi %52, %c8192 : index
                nvgpu.mbarrier.arrive.expect_tx %2[%32], %53 : !barriers
                %54 = arith.addi %arg7, %c1_i32 : i32
                %55 = arith.cmpi eq, %54, %c9_i32 : i32
                %56 = arith.select %55, %c0_i32, %54 : i32
                %57 = arith.xori %arg8, %55 : i1
                scf.yield %56, %57 : i32, i1
              }
              %26 = arith.index_castui %25#0 : i32 to index
              nvgpu.mbarrier.try_wait.parity %3[%26], %25#1, %c10000000 : !barriers
              %27 = arith.muli %26, %c24576 : index
              %view = memref.view %alloc_4[%27][] : memref<221184xi8, 3> to memref<64x32xf32, 3>
              nvgpu.tma.async.load %map_2[%24, %18], %2[%26] to %view : !map2, !barriers -> memref<64x32xf32, 3>
              nvgpu.mbarrier.arrive.expect_tx %2[%26], %c8192 : !barriers
              %28 = arith.addi %25#0, %c1_i32 : i32
              %29 = arith.cmpi eq, %28, %c9_i32 : i32
              %30 = arith.select %29, %c0_i32, %28 : i32
              %31 = arith.xori %25#1, %29 : i1
              scf.yield %30, %31 : i32, i1
            }
            gemm.dependency.signal
            %9 = arith.index_castui %8#0 : i32 to index
            scf.for %arg3 = %c0 to %c9 step %c1 {
              %10 = arith.cmpi ult, %arg3, %9 : index
              %11 = arith.xori %8#1, %10 : i1
              nvgpu.mbarrier.try_wait.parity %3[%arg3], %11, %c10000000 : !barriers
            }
          }
        }
      } else {
        gemm.set_registers 232 to 232
        gemm.dependency.wait
        %7:3 = scf.for %arg3 = %4 to %c30 step %5 iter_args(%arg4 = %c0_i32, %arg5 = %false, %arg6 = %c0_i32) -> (i32, i1, i32) {
          %8 = arith.index_castui %arg3 : index to i32
          %9 = arith.divui %8, %c30_i32 : i32
          %10 = arith.muli %9, %c6_i32 : i32
          %11 = arith.remui %8, %c30_i32 : i32
          %12 = arith.remui %11, %c6_i32 : i32
          %13 = arith.addi %10, %12 : i32
          %14 = arith.divui %11, %c6_i32 : i32
          %15 = arith.index_castui %13 : i32 to index
          %16 = arith.muli %15, %c64 : index
          %17 = arith.index_castui %14 : i32 to index
          %18 = arith.muli %17, %c128 : index
          %19 = arith.remui %block_id_x, %c4 : index
          %20 = arith.remui %19, %c4 : index
          %21 = arith.muli %20, %c32 : index
          %22 = arith.addi %18, %21 : index
          %zero = gemm.fragment.zero : !gemm.fragment<16, f32>
          %23 = arith.index_castui %arg4 : i32 to index
          nvgpu.mbarrier.try_wait.parity %2[%23], %arg5, %c10000000 : !barriers
          %24 = arith.muli %23, %c24576 : index
          %25 = arith.addi %24, %c16384 : index
          %26 = arith.addi %arg4, %c1_i32 : i32
          %27 = arith.cmpi eq, %26, %c9_i32 : i32
          %28 = arith.select %27, %c0_i32, %26 : i32
          %29 = arith.xori %arg5, %27 : i1
          %desc = gemm.wgmma.descriptor %alloc_4[%24] span 128 leading 8192 stride 1024 : memref<221184xi8, 3>
          %desc_5 = gemm.wgmma.descriptor %alloc_4[%25] span 64 leading 8192 stride 512 : memref<221184xi8, 3>
          %30 = arith.addi %desc, %c2_i64 : i64
          %31 = arith.addi %desc, %c4_i64 : i64
          %32 = arith.addi %desc, %c6_i64 : i64
          %33 = arith.addi %desc, %c512_i64 : i64
          %34 = arith.addi %desc, %c514_i64 : i64
          %35 = arith.addi %desc, %c516_i64 : i64
          %36 = arith.addi %desc, %c518_i64 : i64
          gemm.wgmma.fence
          %acc = gemm.wgmma f16 %desc k_major, f16 %desc_5, %zero : !gemm.fragment<16, f32>
          %37 = arith.addi %desc_5, %c64_i64 : i64
          %acc_6 = gemm.wgmma f16 %30 k_major, f16 %37, %acc : !gemm.fragment<16, f32>
          %38 = arith.addi %desc_5, %c128_i64 : i64
          %acc_7 = gemm.wgmma f16 %31 k_major, f16 %38, %acc_6 : !gemm.fragment<16, f32>
          %39 = arith.addi %desc_5, %c192_i64 : i64
          %acc_8 = gemm.wgmma f16 %32 k_major, f16 %39, %acc_7 : !gemm.fragment<16, f32>
          %40 = arith.addi %desc_5, %c256_i64 : i64
          %acc_9 = gemm.wgmma f16 %33 k_major, f16 %40, %acc_8 : !gemm.fragment<16, f32>
          %41 = arith.addi %desc_5, %c320_i64 : i64
          %acc_10 = gemm.wgmma f16 %34 k_major, f16 %41, %acc_9 : !gemm.fragment<16, f32>
          %42 = arith.addi %desc_5, %c384_i64 : i64
          %acc_11 = gemm.wgmma f16 %35 k_major, f16 %42, %acc_10 : !gemm.fragment<16, f32>
          %43 = arith.addi %desc_5, %c448_i64 : i64
          %acc_12 = gemm.wgmma f16 %36 k_major, f16 %43, %acc_11 : !gemm.fragment<16, f32>
          gemm.wgmma.commit
          %44:4 = scf.for %arg7 = %c128 to %c320 step %c128 iter_args(%arg8 = %acc_12, %arg9 = %28, %arg10 = %29, %arg11 = %arg6) -> (!gemm.fragment<16, f32>, i32, i1, i32) {
            %163 = arith.index_castui %arg9 : i32 to index
            nvgpu.mbarrier.try_wait.parity %2[%163], %arg10, %c10000000 : !barriers
            %164 = arith.muli %163, %c24576 : index
            %165 = arith.addi %164, %c16384 : index
            %166 = arith.addi %arg9, %c1_i32 : i32
            %167 = arith.cmpi eq, %166, %c9_i32 : i32
            %168 = arith.select %167, %c0_i32, %166 : i32
            %169 = arith.xori %arg10, %167 : i1
            %desc_32 = gemm.wgmma.descriptor %alloc_4[%164] span 128 leading 8192 stride 1024 : memref<221184xi8, 3>
            %desc_33 = gemm.wgmma.descriptor %alloc_4[%165] span 64 leading 8192 stride 512 : memref<221184xi8, 3>
            %170 = arith.addi %desc_32, %c2_i64 : i64
            %171 = arith.addi %desc_32, %c4_i64 : i64
            %172 = arith.addi %desc_32, %c6_i64 : i64
            %173 = arith.addi %desc_32, %c512_i64 : i64
            %174 = arith.addi %desc_32, %c514_i64 : i64
            %175 = arith.addi %desc_32, %c516_i64 : i64
            %176 = arith.addi %desc_32, %c518_i64 : i64
            gemm.wgmma.fence
            %acc_34 = gemm.wgmma f16 %desc_32 k_major, f16 %desc_33, %arg8 : !gemm.fragment<16, f32>
            %177 = arith.addi %desc_33, %c64_i64 : i64
            %acc_35 = gemm.wgmma f16 %170 k_major, f16 %177, %acc_34 : !gemm.fragment<16, f32>
            %178 = arith.addi %desc_33, %c128_i64 : i64
            %acc_36 = gemm.wgmma f16 %171 k_major, f16 %178, %acc_35 : !gemm.fragment<16, f32>
            %179 = arith.addi %desc_33, %c192_i64 : i64
            %acc_37 = gemm.wgmma f16 %172 k_major, f16 %179, %acc_36 : !gemm.fragment<16, f32>
            %180 = arith.addi %desc_33, %c256_i64 : i64
            %acc_38 = gemm.wgmma f16 %173 k_major, f16 %180, %acc_37 : !gemm.fragment<16, f32>
            %181 = arith.addi %desc_33, %c320_i64 : i64
            %acc_39 = gemm.wgmma f16 %174 k_major, f16 %181, %acc_38 : !gemm.fragment<16, f32>
            %182 = arith.addi %desc_33, %c384_i64 : i64
            %acc_40 = gemm.wgmma f16 %175 k_major, f16 %182, %acc_39 : !gemm.fragment<16, f32>
            %183 = arith.addi %desc_33, %c448_i64 : i64
            %acc_41 = gemm.wgmma f16 %176 k_major, f16 %183, %acc_40 : !gemm.fragment<16, f32>
            gemm.wgmma.commit
            %acc_42 = gemm.wgmma.wait %acc_41 pending 1 : !gemm.fragment<16, f32>
            %184 = arith.index_castui %arg11 : i32 to index
            %185 = arith.remui %thread_id_x, %c32 : index
            %186 = arith.cmpi ult, %185, %c4 : index
            scf.if %186 {
              gemm.mbarrier.remote_arrive %3[%184] block %185 : !barriers
            }
            %187 = arith.addi %arg11, %c1_i32 : i32
            %188 = arith.cmpi eq, %187, %c9_i32 : i32
            %189 = arith.select %188, %c0_i32, %187 : i32
            scf.yield %acc_42, %168, %169, %189 : !gemm.fragment<16, f32>, i32, i1, i32
          }
          %acc_13 = gemm.wgmma.wait %44#0 pending 0 : !gemm.fragment<16, f32>
          %45 = arith.index_castui %44#3 : i32 to index
          %46 = arith.remui %thread_id_x, %c32 : index
          %47 = arith.cmpi ult, %46, %c4 : index
          scf.if %47 {
            gemm.mbarrier.remote_arrive %3[%45] block %46 : !barriers
          }
          %48 = arith.addi %44#3, %c1_i32 : i32
          %49 = arith.cmpi eq, %48, %c9_i32 : i32
          %50 = arith.select %49, %c0_i32, %48 : i32
          %elected_14 = gemm.elect
          scf.if %elected_14 {
            gemm.tma.wait pending 0
          }
          gemm.warp_barrier
          %51 = arith.index_castui %44#1 : i32 to index
          nvgpu.mbarrier.try_wait.parity %2[%51], %44#2, %c10000000 : !barriers
          %52 = arith.muli %51, %c24576 : index
          %53 = arith.addi %44#1, %c1_i32 : i32
          %54 = arith.cmpi eq, %53, %c9_i32 : i32
          %55 = arith.select %54, %c0_i32, %53 : i32
          %56 = arith.xori %44#2, %54 : i1
          %57 = arith.subi %0, %c4 : index
          %58 = arith.muli %57, %c16 : index
          %sums = gemm.fragment.extract %acc_13[0] : !gemm.fragment<16, f32> to vector<8xf32>
          %59 = arith.divui %46, %c4 : index
          %60 = arith.addi %58, %59 : index
          %61 = arith.remui %46, %c4 : index
          %62 = arith.muli %61, %c2 : index
          %63 = arith.divui %62, %c32 : index
          %64 = arith.muli %63, %c8192 : index
          %65 = arith.muli %60, %c128 : index
          %66 = arith.addi %64, %65 : index
          %67 = arith.remui %62, %c32 : index
          %68 = arith.muli %67, %c4 : index
          %69 = arith.addi %66, %68 : index
          %70 = arith.divui %65, %c128 : index
          %71 = arith.remui %70, %c8 : index
          %72 = arith.muli %71, %c16 : index
          %73 = arith.xori %69, %72 : index
          %74 = arith.addi %73, %52 : index
          %view = memref.view %alloc_4[%74][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %75 = vector.load %view[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %76 = vector.extract %75[0] : f32 from vector<2xf32>
          %77 = vector.extract %75[1] : f32 from vector<2xf32>
          %78 = arith.addi %60, %c8 : index
          %79 = arith.muli %78, %c128 : index
          %80 = arith.addi %64, %79 : index
          %81 = arith.addi %80, %68 : index
          %82 = arith.divui %79, %c128 : index
          %83 = arith.remui %82, %c8 : index
          %84 = arith.muli %83, %c16 : index
          %85 = arith.xori %81, %84 : index
          %86 = arith.addi %85, %52 : index
          %view_15 = memref.view %alloc_4[%86][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %87 = vector.load %view_15[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %88 = vector.extract %87[0] : f32 from vector<2xf32>
          %89 = vector.extract %87[1] : f32 from vector<2xf32>
          %90 = arith.addi %62, %c8 : index
          %91 = arith.divui %90, %c32 : index
          %92 = arith.muli %91, %c8192 : index
          %93 = arith.addi %92, %65 : index
          %94 = arith.remui %90, %c32 : index
          %95 = arith.muli %94, %c4 : index
          %96 = arith.addi %93, %95 : index
          %97 = arith.xori %96, %72 : index
          %98 = arith.addi %97, %52 : index
          %view_16 = memref.view %alloc_4[%98][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %99 = vector.load %view_16[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %100 = vector.extract %99[0] : f32 from vector<2xf32>
          %101 = vector.extract %99[1] : f32 from vector<2xf32>
          %102 = arith.addi %92, %79 : index
          %103 = arith.addi %102, %95 : index
          %104 = arith.xori %103, %84 : index
          %105 = arith.addi %104, %52 : index
          %view_17 = memref.view %alloc_4[%105][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %106 = vector.load %view_17[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %107 = vector.extract %106[0] : f32 from vector<2xf32>
          %108 = vector.extract %106[1] : f32 from vector<2xf32>
          %109 = vector.from_elements %76, %77, %88, %89, %100, %101, %107, %108 : vector<8xf32>
          %110 = arith.addf %109, %sums : vector<8xf32>
          %view_18 = memref.view %alloc[%73][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %111 = vector.shuffle %110, %110 [0, 1] : vector<8xf32>, vector<8xf32>
          vector.store %111, %view_18[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %view_19 = memref.view %alloc[%85][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %112 = vector.shuffle %110, %110 [2, 3] : vector<8xf32>, vector<8xf32>
          vector.store %112, %view_19[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %view_20 = memref.view %alloc[%97][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %113 = vector.shuffle %110, %110 [4, 5] : vector<8xf32>, vector<8xf32>
          vector.store %113, %view_20[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %view_21 = memref.view %alloc[%104][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %114 = vector.shuffle %110, %110 [6, 7] : vector<8xf32>, vector<8xf32>
          vector.store %114, %view_21[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %sums_22 = gemm.fragment.extract %acc_13[8] : !gemm.fragment<16, f32> to vector<8xf32>
          %115 = arith.addi %62, %c16 : index
          %116 = arith.divui %115, %c32 : index
          %117 = arith.muli %116, %c8192 : index
          %118 = arith.addi %117, %65 : index
          %119 = arith.remui %115, %c32 : index
          %120 = arith.muli %119, %c4 : index
          %121 = arith.addi %118, %120 : index
          %122 = arith.xori %121, %72 : index
          %123 = arith.addi %122, %52 : index
          %view_23 = memref.view %alloc_4[%123][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %124 = vector.load %view_23[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %125 = vector.extract %124[0] : f32 from vector<2xf32>
          %126 = vector.extract %124[1] : f32 from vector<2xf32>
          %127 = arith.addi %117, %79 : index
          %128 = arith.addi %127, %120 : index
          %129 = arith.xori %128, %84 : index
          %130 = arith.addi %129, %52 : index
          %view_24 = memref.view %alloc_4[%130][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %131 = vector.load %view_24[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %132 = vector.extract %131[0] : f32 from vector<2xf32>
          %133 = vector.extract %131[1] : f32 from vector<2xf32>
          %134 = arith.addi %62, %c24 : index
          %135 = arith.divui %134, %c32 : index
          %136 = arith.muli %135, %c8192 : index
          %137 = arith.addi %136, %65 : index
          %138 = arith.remui %134, %c32 : index
          %139 = arith.muli %138, %c4 : index
          %140 = arith.addi %137, %139 : index
          %141 = arith.xori %140, %72 : index
          %142 = arith.addi %141, %52 : index
          %view_25 = memref.view %alloc_4[%142][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %143 = vector.load %view_25[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %144 = vector.extract %143[0] : f32 from vector<2xf32>
          %145 = vector.extract %143[1] : f32 from vector<2xf32>
          %146 = arith.addi %136, %79 : index
          %147 = arith.addi %146, %139 : index
          %148 = arith.xori %147, %84 : index
          %149 = arith.addi %148, %52 : index
          %view_26 = memref.view %alloc_4[%149][] : memref<221184xi8, 3> to memref<2xf32, 3>
          %150 = vector.load %view_26[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %151 = vector.extract %150[0] : f32 from vector<2xf32>
          %152 = vector.extract %150[1] : f32 from vector<2xf32>
          %153 = vector.from_elements %125, %126, %132, %133, %144, %145, %151, %152 : vector<8xf32>
          %154 = arith.addf %153, %sums_22 : vector<8xf32>
          %view_27 = memref.view %alloc[%122][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %155 = vector.shuffle %154, %154 [0, 1] : vector<8xf32>, vector<8xf32>
          vector.store %155, %view_27[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %view_28 = memref.view %alloc[%129][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %156 = vector.shuffle %154, %154 [2, 3] : vector<8xf32>, vector<8xf32>
          vector.store %156, %view_28[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %view_29 = memref.view %alloc[%141][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %157 = vector.shuffle %154, %154 [4, 5] : vector<8xf32>, vector<8xf32>
          vector.store %157, %view_29[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          %view_30 = memref.view %alloc[%148][] : memref<8192xi8, 3> to memref<2xf32, 3>
          %158 = vector.shuffle %154, %154 [6, 7] : vector<8xf32>, vector<8xf32>
          vector.store %158, %view_30[%c0] {alignment = 8 : i64} : memref<2xf32, 3>, vector<2xf32>
          gemm.fence_proxy
          gemm.warp_barrier
          %159 = arith.index_castui %50 : i32 to index
          scf.if %47 {
            gemm.mbarrier.remote_arrive %3[%159] block %46 : !barriers
          }
          %160 = arith.addi %50, %c1_i32 : i32
          %161 = arith.cmpi eq, %160, %c9_i32 : i32
          %162 = arith.select %161, %c0_i32, %160 : i32
          gemm.fence_proxy
          gemm.warp_barrier
          %elected_31 = gemm.elect
          scf.if %elected_31 {
            %163 = arith.muli %57, %c2048 : index
            %view_32 = memref.view %alloc[%163][] : memref<8192xi8, 3> to memref<16x32xf32, 3>
            %164 = arith.addi %58, %16 : index
            nvgpu.tma.async.store %view_32 to %map_3[%22, %164] : memref<16x32xf32, 3> -> !map3
            gemm.tma.commit
          }
          scf.yield %55, %56, %162 : i32, i1, i32
        }
        %elected = gemm.elect
        scf.if %elected {
          gemm.tma.wait pending 0
        }
      }
    }
    return
  }
}

