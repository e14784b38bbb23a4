// Copies a buffer through shared memory, in tiles of 16 KB. The script gives the
// tile four buffers, so that three loads are in flight behind each store.
!rows = memref<?x1024xf32>
!tile = memref<16x256xf32, #gpu.address_space<workgroup>>
!part = memref<?x256xf32, strided<[256, 1]>, #gpu.address_space<workgroup>>
!window = memref<?x256xf32, strided<[1024, 1], offset: ?>>

memref.global "private" @staging : !tile

func.func @copy(%in: !rows, %out: !rows) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c256 = arith.constant 256 : index
  %rows = memref.dim %in, %c0 : !rows
  %strips = affine.apply affine_map<(rows) -> (rows ceildiv 128)>(%rows)
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c4, %gy = %strips, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %tile = memref.get_global @staging : !tile
    %column = arith.muli %bx, %c256 : index
    %first = affine.apply affine_map<(strip) -> (strip * 128)>(%by)
    %end = affine.min affine_map<(first, rows) -> (first + 128, rows)>(%first, %rows)
    scf.for %row = %first to %end step %c16 {
      %height = affine.min affine_map<(row, rows) -> (16, rows - row)>(%row, %rows)
      %from = memref.subview %in[%row, %column] [%height, 256] [1, 1] : !rows to !window
      %to = memref.subview %out[%row, %column] [%height, 256] [1, 1] : !rows to !window
      %part = memref.subview %tile[0, 0] [%height, 256] [1, 1] : !tile to !part
      linalg.copy ins(%from : !window) outs(%part : !part)
      linalg.copy ins(%part : !part) outs(%to : !window)
    }
    gpu.terminator
  }
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %kernel = transform.structured.match ops{["gpu.launch"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.gemm.copy_to_async %kernel stages 4 : !transform.any_op
    transform.yield
  }
}
