"""Chooses the chip to compile for, such as "sm_90a", from the properties of a GPU."""

import ctypes
import functools
import sys

from gemm_opt._runtime import settings
from gemm_opt._runtime.driver import get_driver
from gemm_opt._runtime.toolkit import find_ptxas_release

_CHIP_BY_CAPABILITY = {
    (8, 0): "sm_80",
    (8, 6): "sm_86",
    (8, 7): "sm_80",
    (8, 9): "sm_89",
    (9, 0): "sm_90a",
}
# Each of these needs a ptxas of the given CUDA release or later.
_BLACKWELL_BY_CAPABILITY = {
    (10, 0): ("sm_100a", (12, 9)),
    (10, 3): ("sm_103a", (12, 9)),
    (12, 0): ("sm_120a", (12, 8)),
}
_SM_80_SHARED_BYTES = 163 * 1024
# Values of CUdevice_attribute: the compute capability, and the opt-in shared memory of a block.
_MAJOR, _MINOR, _SHARED_BYTES = 75, 76, 97


def choose_chip(major: int, minor: int, shared_bytes: int) -> str:
    """A GPU that is unlisted, or newer than ptxas, runs the PTX for sm_80 or sm_89."""
    if major < 8:
        raise RuntimeError(
            f"the GPU has compute capability {major}.{minor}, but gemm_opt needs 8.0 or later"
        )
    chip, release = _BLACKWELL_BY_CAPABILITY.get((major, minor), ("", (0, 0)))
    if chip and find_ptxas_release() >= release:
        return chip
    fallback = "sm_80" if shared_bytes >= _SM_80_SHARED_BYTES else "sm_89"
    return _CHIP_BY_CAPABILITY.get((major, minor), fallback)


@functools.cache
def _detect_chip(number: int) -> str:
    driver, device, value = get_driver(), ctypes.c_int(), ctypes.c_int()
    status = driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), number)
    properties = []
    for attribute in (_MAJOR, _MINOR, _SHARED_BYTES):
        status = status or driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
        properties.append(value.value)
    if status:
        raise RuntimeError(f"cannot query cuda:{number}: CUDA error {status}")
    return choose_chip(*properties)


def has_dependent_launch(chip: str) -> bool:
    """Whether a kernel on `chip` can start before the previous kernel of its stream has ended."""
    return not chip.startswith("sm_8")


def find_current_gpu() -> int | None:
    """The number of this thread's GPU, or None if the machine has none."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        return int(torch.cuda.current_device())
    try:
        driver = get_driver()
    except OSError:
        return None
    if driver.cuInit(0):
        return None
    device = ctypes.c_int()
    return 0 if driver.cuCtxGetDevice(ctypes.byref(device)) else device.value


def find_chip(gpu: int | None) -> str:
    """The chip to compile for. With no GPU, as on the simulator, the default is sm_90a."""
    return settings.options.get("chip") or ("sm_90a" if gpu is None else _detect_chip(gpu))


@functools.cache
def _detect_card(number: int) -> str:
    driver, device, name = get_driver(), ctypes.c_int(), ctypes.create_string_buffer(256)
    driver.cuDeviceGet(ctypes.byref(device), number)
    driver.cuDeviceGetName(name, len(name), device)
    return name.value.decode()


def describe_target(gpu: int | None, chip: str | None = None) -> dict[str, str]:
    """The options of `gemmCompile` for a GPU. Its product name picks the cost model's table."""
    card = {} if gpu is None else {"card": _detect_card(gpu)}
    return {"chip": chip or find_chip(gpu)} | card
