// On buffers from gpu.alloc, a matmul becomes our kernel. Its rows need repacking.
// prints: 198
func.func @main() {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %two = arith.constant 2.0 : f16
  %three = arith.constant 3.0 : f16
  %a = gpu.alloc() : memref<40x33xf16>
  %b = gpu.alloc() : memref<33x24xf16>
  %c = gpu.alloc host_shared () : memref<40x24xf32>
  gpu.memset %a, %two : memref<40x33xf16>, f16
  gpu.memset %b, %three : memref<33x24xf16>, f16
  gpu.memset %c, %zero : memref<40x24xf32>, f32
  linalg.matmul ins(%a, %b : memref<40x33xf16>, memref<33x24xf16>) outs(%c : memref<40x24xf32>)
  %first = memref.load %c[%c0, %c0] : memref<40x24xf32>
  vector.print %first : f32
  return
}
