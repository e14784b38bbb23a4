// A kernel of your own: each two-dimensional block stages a series of tiles in
// shared memory and doubles them. The copies become a TMA load and a TMA store.
!tile = memref<8x32xf32, #gpu.address_space<workgroup>>
!window = memref<8x32xf32, strided<[128, 1], offset: ?>>

memref.global "private" @staging : !tile

func.func @double(%in: memref<32x128xf32>, %out: memref<32x128xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c4, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c8, %sz = %c1) {
    %tile = memref.get_global @staging : !tile
    %row = arith.muli %bx, %c8 : index
    scf.for %col = %c0 to %c128 step %c32 {
      %from = memref.subview %in[%row, %col] [8, 32] [1, 1] : memref<32x128xf32> to !window
      %to = memref.subview %out[%row, %col] [8, 32] [1, 1] : memref<32x128xf32> to !window
      linalg.copy ins(%from : !window) outs(%tile : !tile)
      %v = memref.load %tile[%ty, %tx] : !tile
      %twice = arith.addf %v, %v : f32
      memref.store %twice, %tile[%ty, %tx] : !tile
      linalg.copy ins(%tile : !tile) outs(%to : !window)
    }
    gpu.terminator
  }
  return
}
