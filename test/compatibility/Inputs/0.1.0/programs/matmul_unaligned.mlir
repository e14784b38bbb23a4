// The plainest input: C += A * B on buffers, with static shapes.
func.func @matmul(%a: memref<259x66xf16>, %b: memref<66x250xf16>, %c: memref<259x250xf32>) {
  linalg.matmul ins(%a, %b : memref<259x66xf16>, memref<66x250xf16>)
                outs(%c : memref<259x250xf32>)
  return
}
