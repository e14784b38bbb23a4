// A hand-written NVGPU kernel with its own host code, as loose about barriers as
// MLIR's sm90 tests are. The CPU computes the reference.
// prints: wrong elements: 0
!barriers = !nvgpu.mbarrier.group<memorySpace = #gpu.address_space<workgroup>, num_barriers = 2>
!aTile = memref<128x64xf16, #gpu.address_space<workgroup>>
!bTile = memref<64x64xf16, #gpu.address_space<workgroup>>
!sums = memref<128x64xf32, #gpu.address_space<workgroup>>
!raw = memref<?xi8, #gpu.address_space<workgroup>>
!aMap = !nvgpu.tensormap.descriptor<tensor = !aTile, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
!bMap = !nvgpu.tensormap.descriptor<tensor = !bTile, swizzle = swizzle_128b, l2promo = none, oob = zero, interleave = none>
!acc = !nvgpu.warpgroup.accumulator<fragmented = vector<128x64xf32>>

func.func @fill(%buffer: memref<?x?xf16>, %period: index) {
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%buffer : memref<?x?xf16>) {
  ^bb0(%unused: f16):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %mixed = affine.apply affine_map<(i, j) -> (3 * i + j)>(%i, %j)
    %small = index.remu %mixed, %period
    %integer = index.casts %small : index to i32
    %value = arith.sitofp %integer : i32 to f16
    linalg.yield %value : f16
  }
  return
}

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %c7 = arith.constant 7 : index
  %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index
  %zero = arith.constant 0.0 : f32
  %sharedBytes = arith.constant 49152 : i32
  %a = memref.alloc() : memref<128x128xf16>
  %b = memref.alloc() : memref<128x64xf16>
  %d = memref.alloc() : memref<128x64xf32>
  %anyA = memref.cast %a : memref<128x128xf16> to memref<?x?xf16>
  %anyB = memref.cast %b : memref<128x64xf16> to memref<?x?xf16>
  call @fill(%anyA, %c5) : (memref<?x?xf16>, index) -> ()
  call @fill(%anyB, %c7) : (memref<?x?xf16>, index) -> ()

  %start = gpu.wait async
  %gpuA, %t0 = gpu.alloc async [%start] () : memref<128x128xf16>
  %gpuB, %t1 = gpu.alloc async [%t0] () : memref<128x64xf16>
  %gpuD, %t2 = gpu.alloc async [%t1] () : memref<128x64xf32>
  %t3 = gpu.memcpy async [%t2] %gpuA, %a : memref<128x128xf16>, memref<128x128xf16>
  %t4 = gpu.memcpy async [%t3] %gpuB, %b : memref<128x64xf16>, memref<128x64xf16>
  gpu.wait [%t4]
  %unrankedA = memref.cast %gpuA : memref<128x128xf16> to memref<*xf16>
  %unrankedB = memref.cast %gpuB : memref<128x64xf16> to memref<*xf16>
  %aMap = nvgpu.tma.create.descriptor %unrankedA box[%c128, %c64] : memref<*xf16> -> !aMap
  %bMap = nvgpu.tma.create.descriptor %unrankedB box[%c64, %c64] : memref<*xf16> -> !bMap

  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1)
             dynamic_shared_memory_size %sharedBytes {
    %aBytes = arith.constant 16384 : index
    %stageBytes = arith.constant 24576 : index
    %false = arith.constant false
    %raw = gpu.dynamic_shared_memory : !raw
    %full = nvgpu.mbarrier.create -> !barriers
    %leads = arith.cmpi eq, %tx, %c0 : index
    nvgpu.mbarrier.init %full[%c0], %c1 : !barriers
    nvgpu.mbarrier.init %full[%c1], %c1, predicate = %leads : !barriers
    nvgpu.tma.prefetch.descriptor %aMap : !aMap
    %initial = nvgpu.warpgroup.mma.init.accumulator -> !acc
    %total = scf.for %step = %c0 to %c2 step %c1 iter_args(%acc = %initial) -> !acc {
      %k = arith.muli %step, %c64 : index
      %aStart = arith.muli %step, %stageBytes : index
      %bStart = arith.addi %aStart, %aBytes : index
      %aTile = memref.view %raw[%aStart][] : !raw to !aTile
      %bTile = memref.view %raw[%bStart][] : !raw to !bTile
      nvgpu.mbarrier.arrive.expect_tx %full[%step], %stageBytes, predicate = %leads : !barriers
      nvgpu.tma.async.load %aMap[%k, %c0], %full[%step] to %aTile, predicate = %leads : !aMap, !barriers -> !aTile
      nvgpu.tma.async.load %bMap[%c0, %k], %full[%step] to %bTile, predicate = %leads : !bMap, !barriers -> !bTile
      nvgpu.mbarrier.try_wait.parity %full[%step], %false, %stageBytes : !barriers
      %left = nvgpu.warpgroup.generate.descriptor %aTile, %aMap : !aTile, !aMap -> <tensor = !aTile>
      %right = nvgpu.warpgroup.generate.descriptor %bTile, %bMap : !bTile, !bMap -> <tensor = !bTile>
      %next = nvgpu.warpgroup.mma %left, %right, %acc {transposeB} : <tensor = !aTile>, <tensor = !bTile>, !acc -> !acc
      scf.yield %next : !acc
    }
    nvvm.wgmma.wait.group.sync.aligned 0
    %sums = memref.view %raw[%c0][] : !raw to !sums
    nvgpu.warpgroup.mma.store %total, %sums : !acc to !sums
    %row = vector.load %sums[%tx, %c0] : !sums, vector<64xf32>
    vector.store %row, %gpuD[%tx, %c0] : memref<128x64xf32>, vector<64xf32>
    gpu.terminator
  }
  gpu.memcpy %d, %gpuD : memref<128x64xf32>, memref<128x64xf32>
  gpu.dealloc %gpuD : memref<128x64xf32>

  %expected = memref.alloc() : memref<128x64xf32>
  linalg.fill ins(%zero : f32) outs(%expected : memref<128x64xf32>)
  linalg.matmul ins(%a, %b : memref<128x128xf16>, memref<128x64xf16>) outs(%expected : memref<128x64xf32>)
  %wrong = affine.for %e = 0 to 8192 iter_args(%count = %c0) -> index {
    %x = affine.load %d[%e floordiv 64, %e mod 64] : memref<128x64xf32>
    %y = affine.load %expected[%e floordiv 64, %e mod 64] : memref<128x64xf32>
    %differs = arith.cmpf une, %x, %y : f32
    %one = arith.index_castui %differs : i1 to index
    %sum = arith.addi %count, %one : index
    affine.yield %sum : index
  }
  vector.print str "wrong elements: "
  vector.print %wrong : index
  return
}
