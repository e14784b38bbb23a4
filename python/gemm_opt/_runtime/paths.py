"""Where the compiler is."""

import os
from pathlib import Path


def get_home() -> Path:
    """The folder with bin/ and lib/: this package in a wheel, or else a build."""
    return Path(os.environ.get("GEMM_OPT_HOME") or Path(__file__).parents[1])
