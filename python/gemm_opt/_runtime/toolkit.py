"""Finds ptxas and libdevice where the tools look for them, and also in NVIDIA's wheels."""

import contextlib
import ctypes
import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path


@functools.cache
def describe_ptxas(path: str) -> str:
    """The output of `ptxas --version`, or an empty string if the program cannot be run."""
    with contextlib.suppress(OSError):
        return subprocess.run([path, "--version"], capture_output=True, text=True).stdout
    return ""


@functools.cache
def _get_driver_release() -> int | None:
    """The major release of CUDA that the driver supports."""
    version = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000 or None


def _suits_driver(ptxas: str) -> bool:
    """A driver loads the cubins of its own major release and earlier ones."""
    driver, release = _get_driver_release(), re.search(r"release (\d+)", describe_ptxas(ptxas))
    return not driver or not release or int(release[1]) <= driver


def _list_installed_ptxas() -> list[str]:
    folders = [f"{home}/bin" for home in [os.environ.get("CUDA_HOME")] if home]
    folders += [*os.get_exec_path(), "/usr/local/cuda/bin"]
    folders += [
        f"{path}/nvidia/{wheel}/bin" for wheel in ("cu13", "cuda_nvcc") for path in sys.path
    ]
    return [path for folder in folders if (path := shutil.which("ptxas", path=folder))]


def find_toolkit() -> dict[str, str]:
    """The paths of "ptxas" and "libdevice". A file that was not found has no entry."""
    installed = _list_installed_ptxas()
    # If no ptxas suits the driver, any will do: the driver then compiles the PTX itself.
    ptxas = os.environ.get("GEMM_PTXAS") or next(
        filter(_suits_driver, installed), next(iter(installed), "")
    )
    libraries = (
        Path(each).resolve().parent.parent / "nvvm/libdevice/libdevice.10.bc"
        for each in filter(None, [ptxas, *installed])
    )
    libdevice = os.environ.get("GEMM_LIBDEVICE") or next(filter(Path.is_file, libraries), "")
    return {name: str(path) for name, path in (("ptxas", ptxas), ("libdevice", libdevice)) if path}


def find_ptxas_release() -> tuple[int, int]:
    """The CUDA release of the ptxas of `find_toolkit`, or (0, 0) if there is none."""
    found = re.search(r"release (\d+)\.(\d+)", describe_ptxas(find_toolkit().get("ptxas", "")))
    return (int(found[1]), int(found[2])) if found else (0, 0)


def get_tool_environment() -> dict[str, str]:
    """The environment that makes a tool use the ptxas and libdevice of `find_toolkit`."""
    return os.environ | {f"GEMM_{name.upper()}": path for name, path in find_toolkit().items()}
