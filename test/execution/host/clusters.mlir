// prints: block (3, 2) is (1, 0) of cluster (1, 1); 0.50 of 100%
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @locate(%share: f32) kernel {
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %x = gpu.block_id x
      %y = gpu.block_id y
      %innerX = gpu.cluster_block_id x
      %innerY = gpu.cluster_block_id y
      %outerX = gpu.cluster_id x
      %outerY = gpu.cluster_id y
      %isX = index.cmp eq(%x, %c3)
      %isY = index.cmp eq(%y, %c2)
      %prints = arith.andi %isX, %isY : i1
      scf.if %prints {
        gpu.printf "block (%lld, %lld) is (%lld, %lld) of cluster (%lld, %lld); %.2f of 100%%\n",
            %x, %y, %innerX, %innerY, %outerX, %outerY, %share : index, index, index, index, index, index, f32
      }
      gpu.return
    }
  }

  func.func @main() {
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c4 = arith.constant 4 : index
    %half = arith.constant 0.5 : f32
    gpu.launch_func @kernels::@locate clusters in (%c2, %c2, %c1) blocks in (%c4, %c4, %c1)
        threads in (%c1, %c1, %c1) args(%half : f32)
    return
  }
}
