// The plainest input: C += A * B on buffers, with static shapes.
func.func @matmul(%a: memref<8x4096xf16>, %b: memref<4096x136xf16>, %c: memref<8x136xf32>) {
  linalg.matmul ins(%a, %b : memref<8x4096xf16>, memref<4096x136xf16>)
                outs(%c : memref<8x136xf32>)
  return
}
