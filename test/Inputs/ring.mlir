// A kernel with a ring of one stage, whose two tiles come from A and from B.
!window = memref<64x64xf16, #gemm.clipped>
!tile = memref<64x64xf16, #gemm.shared<128>>
!acc = !gemm.accumulator<64, 64, f32, #gemm.wgmma<warpgroups = 1>>
func.func @f(%a: memref<256x?xf16>, %b: memref<?x384xf16>, %size: index) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  gemm.kernel threads(128) {
    %ring = gemm.ring.create #gemm.tma stages(1) [!tile, !tile]
    scf.forall (%m, %n) = (0, 0) to (256, 384) step (64, 64) {
      %zero = gemm.accumulator.zero : !acc
      %sums = scf.for %k = %c0 to %size step %c64 iter_args(%acc = %zero) -> !acc {
        %left = gemm.window %a[%m, %k] : memref<256x?xf16> to !window
        %right = gemm.window %b[%k, %n] : memref<?x384xf16> to !window
        %empty:2 = gemm.ring.acquire %ring : !tile, !tile
        gemm.async_load %left to %empty#0[%c0, %c0] of %ring carries a : !window to !tile
        gemm.async_load %right to %empty#1[%c0, %c0] of %ring carries b : !window to !tile
        gemm.ring.commit %ring
        %full:2 = gemm.ring.wait %ring : !tile, !tile
        %next = gemm.mma %full#0, %full#1, %acc : !tile, !tile, !acc
        %done = gemm.mma.wait %next pending 0 : !acc
        gemm.ring.release %ring
        scf.yield %done : !acc
      }
    }
  }
  return
}
