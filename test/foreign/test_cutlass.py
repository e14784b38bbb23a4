"""CUTLASS's kernels, with pairs, multicast and launch control, must give exact products."""

import sysconfig
from pathlib import Path

import pytest
from cutlass_launches import compile_case, make_launch
from harness import ROOT


@pytest.mark.parametrize("case", ["f16", "nvfp4", "convolution"])
def test_exact_product(request, tools, case):
    if not request.config.getoption("cutlass"):
        pytest.skip("each takes over a minute to compile, so it needs --cutlass")
    cuda = Path(sysconfig.get_path("purelib"), "nvidia/cu13")
    cutlass = ROOT / ".deps/nvidia-cutlass/cutlass_library/source"
    launch = make_launch(case, *compile_case(case, cuda, cutlass, tools.folder))
    for form in ["tcgen05.mma.cta_group::2", "multicast::cluster", "try_cancel"]:
        assert form in launch.ptx
    for seed in range(4):
        launch.check(tools, f"--seed={seed}")
