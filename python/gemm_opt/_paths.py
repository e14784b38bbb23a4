"""Where the compiler and ptxas are."""

import os
import shutil
import sys
from pathlib import Path


def get_home() -> Path:
    """The folder with bin/ and lib/: this package in a wheel, or else a build."""
    return Path(os.environ.get("GEMM_OPT_HOME") or Path(__file__).parent)


def find_ptxas() -> str | None:
    """As the tools do, and in NVIDIA's wheels too."""
    if chosen := os.environ.get("GEMM_PTXAS"):
        return chosen
    folders = [f"{home}/bin" for home in [os.environ.get("CUDA_HOME")] if home]
    folders += [*os.get_exec_path(), "/usr/local/cuda/bin"]
    folders += [
        f"{path}/nvidia/{wheel}/bin" for wheel in ("cu13", "cuda_nvcc") for path in sys.path
    ]
    return shutil.which("ptxas", path=os.pathsep.join(folders))
