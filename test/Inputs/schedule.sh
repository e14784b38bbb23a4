#!/bin/sh
# schedule.sh TILE STEP...: prints a schedule. A step is an op's name and options.
echo 'module attributes {transform.with_named_sequence} {'
echo 'transform.named_sequence @__transform_main(%root: !transform.any_op) {'
echo '%matmul = transform.gemm.match_contractions %root : !transform.any_op'
echo "%kernel = transform.gemm.tile_to_kernel %matmul tile [$1] : !transform.any_op"
shift
for step in "$@"; do
  case $step in
    tma) step='copy_to_async loader(#gemm.tma)' ;;
    wgmma?) step="matmul_to_mma atom(#gemm.wgmma<warpgroups = ${step#wgmma}>)" ;;
  esac
  name=${step%% *}
  echo "transform.gemm.$name %kernel ${step#"$name"} : !transform.any_op"
done
echo 'transform.yield }}'
