!acc = !gemm.accumulator<64, 32, f32, #gemm.wgmma<warpgroups = 1>>
#map = affine_map<(d0, d1) -> (d0, d1)>
module {
  func.func @matmul(%arg0: memref<384x320xf16>, %arg1: memref<320x520xf16>, %arg2: memref<384x520xf32>) {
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
    gemm.kernel threads(256) cluster_size(4) clusters(%c30) persistent dependent attributes {gemm.large_result = 0 : i32, gemm.notes = ["staged", "the epilogue's matrices come through the ring"], gemm.work = #gemm.work<sizes = [1, 384, 520, 320], item = [64, 128], scheduler = #gemm.persistent, swapped = false, result_bytes = 8, epilogue_ops = 1>} {
      %thread_id_x = gpu.thread_id  x
      %alloc = memref.alloc() : memref<64x32xf32, #gemm.shared<128>>
      %grid_dim_x = gpu.grid_dim  x
      %block_id_x = gpu.block_id  x
      %ring = gemm.ring.create #gemm.tma stages(9) multicast [memref<64x128xf16, #gemm.shared<128>>, memref<128x32xf16, #gemm.shared<64>>]
      %0 = arith.divui %block_id_x, %c4 : index
      %1 = arith.divui %grid_dim_x, %c4 : index
      %2 = arith.cmpi eq, %thread_id_x, %c0 : index
      scf.if %2 {
        scf.for %arg3 = %c0 to %c256 step %c128 {
          %3 = arith.index_castui %0 : index to i32
          %4 = arith.divui %3, %c30_i32 : i32
          %5 = arith.muli %4, %c6_i32 : i32
          %6 = arith.remui %3, %c30_i32 : i32
          %7 = arith.remui %6, %c6_i32 : i32
          %8 = arith.addi %5, %7 : i32
          %9 = arith.index_castui %8 : i32 to index
          %10 = arith.muli %9, %c64 : index
          %11 = arith.remui %block_id_x, %c4 : index
          %12 = arith.remui %11, %c4 : index
          %13 = arith.muli %12, %c16 : index
          %14 = arith.addi %10, %13 : index
          %window = gemm.window %arg0[%14, %arg3] : memref<384x320xf16> to memref<16x128xf16, #gemm.clipped>
          gemm.prefetch %window span 128 trimmed : memref<16x128xf16, #gemm.clipped>
          %15 = arith.divui %6, %c6_i32 : i32
          %16 = arith.index_castui %15 : i32 to index
          %17 = arith.muli %16, %c128 : index
          %18 = arith.muli %12, %c32 : index
          %19 = arith.addi %17, %18 : index
          %window_0 = gemm.window %arg1[%arg3, %19] : memref<320x520xf16> to memref<128x32xf16, #gemm.clipped>
          gemm.prefetch %window_0 span 64 : memref<128x32xf16, #gemm.clipped>
        }
      }
      gemm.role "producer" threads(128) registers(40) single {
        scf.for %arg3 = %0 to %c30 step %1 {
          %3 = arith.index_castui %arg3 : index to i32
          %4 = arith.divui %3, %c30_i32 : i32
          %5 = arith.muli %4, %c6_i32 : i32
          %6 = arith.remui %3, %c30_i32 : i32
          %7 = arith.remui %6, %c6_i32 : i32
          %8 = arith.addi %5, %7 : i32
          %9 = arith.divui %6, %c6_i32 : i32
          %10 = arith.index_castui %8 : i32 to index
          %11 = arith.muli %10, %c64 : index
          %12 = arith.index_castui %9 : i32 to index
          %13 = arith.muli %12, %c128 : index
          %14 = arith.remui %block_id_x, %c4 : index
          %15 = arith.remui %14, %c4 : index
          %16 = arith.muli %15, %c32 : index
          %17 = arith.addi %13, %16 : index
          gemm.dependency.wait
          scf.for %arg4 = %c0 to %c320 step %c128 {
            %window_0 = gemm.window %arg1[%arg4, %17] : memref<320x520xf16> to memref<128x32xf16, #gemm.clipped>
            %tile_1, %tile_2 = gemm.ring.acquire %ring : memref<64x128xf16, #gemm.shared<128>>, memref<128x32xf16, #gemm.shared<64>>
            %18 = arith.subi %14, %15 : index
            %19 = arith.shli %c15, %18 : index
            %20 = arith.index_castui %19 : index to i16
            %21 = arith.muli %15, %c16 : index
            %22 = arith.addi %11, %21 : index
            %window_3 = gemm.window %arg0[%22, %arg4] : memref<384x320xf16> to memref<16x128xf16, #gemm.clipped>
            gemm.async_load %window_3 to %tile_1[%21, %c0] of %ring multicast(%20) trimmed : memref<16x128xf16, #gemm.clipped> to memref<64x128xf16, #gemm.shared<128>>
            gemm.async_load %window_0 to %tile_2[%c0, %c0] of %ring : memref<128x32xf16, #gemm.clipped> to memref<128x32xf16, #gemm.shared<64>>
            gemm.ring.commit %ring
          }
          %window = gemm.window %arg2[%11, %17] : memref<384x520xf32> to memref<64x32xf32, #gemm.clipped>
          %tile = gemm.ring.acquire %ring : memref<64x32xf32, #gemm.shared<128>>
          gemm.async_load %window to %tile[%c0, %c0] of %ring : memref<64x32xf32, #gemm.clipped> to memref<64x32xf32, #gemm.shared<128>>
          gemm.ring.commit %ring
        }
        gemm.dependency.signal
        gemm.ring.drain %ring
      }
      gemm.role "consumer" threads(128) registers(232) {
        gemm.dependency.wait
        scf.for %arg3 = %0 to %c30 step %1 {
          %3 = arith.index_castui %arg3 : index to i32
          %4 = arith.divui %3, %c30_i32 : i32
          %5 = arith.muli %4, %c6_i32 : i32
          %6 = arith.remui %3, %c30_i32 : i32
          %7 = arith.remui %6, %c6_i32 : i32
          %8 = arith.addi %5, %7 : i32
          %9 = arith.divui %6, %c6_i32 : i32
          %10 = arith.index_castui %8 : i32 to index
          %11 = arith.muli %10, %c64 : index
          %12 = arith.index_castui %9 : i32 to index
          %13 = arith.muli %12, %c128 : index
          %14 = arith.remui %block_id_x, %c4 : index
          %15 = arith.remui %14, %c4 : index
          %16 = arith.muli %15, %c32 : index
          %17 = arith.addi %13, %16 : index
          %zero = gemm.accumulator.zero : !acc
          %tile, %tile_0 = gemm.ring.wait %ring : memref<64x128xf16, #gemm.shared<128>>, memref<128x32xf16, #gemm.shared<64>>
          %acc = gemm.mma %tile, %tile_0, %zero : memref<64x128xf16, #gemm.shared<128>>, memref<128x32xf16, #gemm.shared<64>>, !acc
          %18 = scf.for %arg4 = %c128 to %c320 step %c128 iter_args(%arg5 = %acc) -> (!acc) {
            %tile_3, %tile_4 = gemm.ring.wait %ring : memref<64x128xf16, #gemm.shared<128>>, memref<128x32xf16, #gemm.shared<64>>
            %acc_5 = gemm.mma %tile_3, %tile_4, %arg5 : memref<64x128xf16, #gemm.shared<128>>, memref<128x32xf16, #gemm.shared<64>>, !acc
            %acc_6 = gemm.mma.wait %acc_5 pending 1 : !acc
            gemm.ring.release %ring
            scf.yield %acc_6 : !acc
          }
          %acc_1 = gemm.mma.wait %18 pending 0 : !acc
          gemm.ring.release %ring
          gemm.async_store.wait pending 0
          %sums = gemm.accumulator.view %acc_1 from 0 : !acc to memref<64x32xf32, #gemm.registers>
          %window = gemm.window %arg2[%11, %17] : memref<384x520xf32> to memref<64x32xf32, #gemm.clipped>
          %tile_2 = gemm.ring.wait %ring : memref<64x32xf32, #gemm.shared<128>>
          linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel"]} ins(%sums, %tile_2 : memref<64x32xf32, #gemm.registers>, memref<64x32xf32, #gemm.shared<128>>) outs(%alloc : memref<64x32xf32, #gemm.shared<128>>) {
          ^bb0(%in: f32, %in_3: f32, %out: f32):
            %19 = arith.addf %in_3, %in : f32
            linalg.yield %19 : f32
          }
          gemm.fence_proxy
          gemm.warp_barrier
          gemm.ring.release %ring
          gemm.async_store %alloc to %window : memref<64x32xf32, #gemm.shared<128>> to memref<64x32xf32, #gemm.clipped>
        }
        gemm.async_store.wait pending 0
      }
    }
    return
  }
}

