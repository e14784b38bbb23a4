// Upstream's rewrite of a copy runs too. The first print reads nothing yet.
// prints: before:
// prints: after: 1.5
memref.global "private" @tile : memref<16x8xf32, 3>

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %value = arith.constant 1.5 : f32
  %data = gpu.alloc() : memref<16x8xf32>
  gpu.memset %data, %value : memref<16x8xf32>, f32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %tile = memref.get_global @tile : memref<16x8xf32, 3>
    %leads = arith.cmpi eq, %tx, %c0 : index
    scf.if %leads {
      %old = memref.load %tile[%c1, %c1] : memref<16x8xf32, 3>
      gpu.printf "before: %.1f\n", %old : f32
    }
    linalg.copy ins(%data : memref<16x8xf32>) outs(%tile : memref<16x8xf32, 3>)
    scf.if %leads {
      %new = memref.load %tile[%c1, %c1] : memref<16x8xf32, 3>
      gpu.printf "after: %.1f\n", %new : f32
    }
    gpu.terminator
  }
  return
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op) {
    %copy = transform.structured.match ops{["linalg.copy"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.nvgpu.rewrite_copy_as_tma %copy : (!transform.any_op) -> ()
    transform.yield
  }
}
