"""The commands that a wheel installs."""

import os
import sys
from pathlib import Path

from gemm_opt._paths import find_ptxas, get_home


def main() -> None:
    """Becomes the tool that this command is named after."""
    if ptxas := find_ptxas():
        os.environ["GEMM_PTXAS"] = ptxas
    tool = str(get_home() / "bin" / Path(sys.argv[0]).name)
    os.execv(tool, [tool, *sys.argv[1:]])
