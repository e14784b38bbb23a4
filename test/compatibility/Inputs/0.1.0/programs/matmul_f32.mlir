// The plainest input: C += A * B on buffers, with static shapes.
func.func @matmul(%a: memref<72x320xf32>, %b: memref<320x88xf32>, %c: memref<72x88xf32>) {
  linalg.matmul ins(%a, %b : memref<72x320xf32>, memref<320x88xf32>)
                outs(%c : memref<72x88xf32>)
  return
}
