"""The commands that a wheel installs."""

import os
import sys
from pathlib import Path

from gemm_opt._runtime.paths import get_home
from gemm_opt._runtime.toolkit import get_tool_environment


def main() -> None:
    """Replaces this process with the native tool that has the same name as the command."""
    tool = str(get_home() / "bin" / Path(sys.argv[0]).name)
    os.execve(tool, [tool, *sys.argv[1:]], get_tool_environment())
