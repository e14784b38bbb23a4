#!/bin/sh
# Prints what ptxas prints for a kernel with too few registers.
cat >&2 <<LOG
ptxas info    : (C7511) Potential Performance Loss: wgmma.mma_async instructions are serialized due to insufficient register resources for the wgmma pipeline in the function 'matmul_kernel'
ptxas info    : Compiling entry function 'matmul_kernel' for 'sm_90a'
    48 bytes stack frame, 48 bytes spill stores, 48 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers
LOG
echo cubin > "$3"
