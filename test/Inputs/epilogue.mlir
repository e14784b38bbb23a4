// A kernel that is only an epilogue, on 96 columns.
!acc = !gemm.accumulator<64, 96, f32, #gemm.wgmma<warpgroups = 1>>
!sums = memref<64x96xf32, #gemm.registers>
!window = memref<64x96xf16, #gemm.clipped>
#id = affine_map<(m, n) -> (m, n)>
func.func @f(%out: memref<100x200xf16>, %i: index) {
  gemm.kernel threads(128) clusters(%i) {
    %acc = gemm.accumulator.zero : !acc
    %sums = gemm.accumulator.view %acc from 0 : !acc to !sums
    %window = gemm.window %out[%i, %i] : memref<100x200xf16> to !window
    gemm.epilogue {
      linalg.generic {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}
          ins(%sums : !sums) outs(%window : !window) {
      ^bb0(%sum: f32, %old: f16):
        %rounded = arith.truncf %sum : f32 to f16
        linalg.yield %rounded : f16
      }
    }
  }
  return
}
