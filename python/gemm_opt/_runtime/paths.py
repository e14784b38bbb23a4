"""Locates the compiler's tools and library."""

import os
from pathlib import Path


def get_home() -> Path:
    """The folder with bin/ and lib/: $GEMM_OPT_HOME, or else the installed package's folder."""
    return Path(os.environ.get("GEMM_OPT_HOME") or Path(__file__).parents[1])
