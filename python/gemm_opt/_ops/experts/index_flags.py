"""Host memory in which a kernel flags bad indices, so that the host need not wait to see them."""

import atexit
import contextlib
import ctypes
import os
import threading
import warnings
from collections.abc import Iterator

from gemm_opt._runtime.arrays import ALIGNMENT, Array, Device
from gemm_opt._runtime.driver import get_driver, get_primary_context

# The kinds of bad index, each with its array and the rule that it breaks. Each kind has a 64-bit
# word, with the element's position plus one in the high half and its value in the low half. One
# store writes the word, so the host never sees parts of two reports. Bad offsets are reported
# first, since they make it uncertain which rows have an expert.
FAULTS = {
    "offset_past_end": ("offsets", "must be at most the number of rows"),
    "offset_decreases": ("offsets", "must be at least 0 and at least the offset before it"),
    "bad_expert": ("expert_ids", "must be -1 or the number of an expert of b"),
    "bad_gather": ("gather", "must be -1 or the number of a row of a"),
    "bad_scatter": ("scatter", "must be -1 or the number of a row of the result"),
    "repeated_scatter": ("scatter", "another element of scatter names the same row"),
}
_BYTES = 8 * len(FAULTS)

_CU_STREAM_CAPTURE_MODE_RELAXED = 2
_CU_MEMHOSTALLOC_PORTABLE, _CU_MEMHOSTALLOC_DEVICEMAP = 1, 2
_CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2

_lock = threading.Lock()


def _allocate_mapped(gpu: int) -> int:
    """Page-locked memory, which has the same address on the GPU as on the host.

    It is never freed, because a CUDA graph may write to it at any later time.
    """
    driver, address = get_driver(), ctypes.c_void_p()
    kind = _CU_MEMHOSTALLOC_PORTABLE | _CU_MEMHOSTALLOC_DEVICEMAP
    # In any stricter mode, the allocation would invalidate a capture that is under way.
    mode = ctypes.c_int(_CU_STREAM_CAPTURE_MODE_RELAXED)
    status = driver.cuCtxPushCurrent_v2(get_primary_context(gpu))
    if not status:
        driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
        try:
            status = driver.cuMemHostAlloc(ctypes.byref(address), ctypes.c_size_t(_BYTES), kind)
        finally:
            driver.cuThreadExchangeStreamCaptureMode(ctypes.byref(mode))
            driver.cuCtxPopCurrent_v2(None)
    if status or not address.value:
        raise RuntimeError(f"cannot allocate page-locked memory for cuda:{gpu}: error {status}")
    ctypes.memset(address, 0, _BYTES)
    return address.value


class Flags:
    """A word for each of `FAULTS`. The checking kernel takes them as `array`."""

    def __init__(self, device: Device) -> None:
        owner = None
        if device.kind == "cuda":
            address = _allocate_mapped(device.number)
        else:
            owner = ctypes.create_string_buffer(_BYTES + ALIGNMENT)
            address = ctypes.addressof(owner) + -ctypes.addressof(owner) % ALIGNMENT
        self.array = Array("flags", address, (len(FAULTS),), (1,), "i64", device, owner=owner)
        self._words = memoryview((ctypes.c_char * _BYTES).from_address(address)).cast("B").cast("Q")

    def take_fault(self) -> str | None:
        """Describes one of the flagged indices, if there are any, and clears them all."""
        if not any(self._words):
            return None
        found = []
        with _lock:
            for i, (name, rule) in enumerate(FAULTS.values()):
                if word := self._words[i]:
                    self._words[i] = 0
                    position, value = (word >> 32) - 1, ctypes.c_int32(word).value
                    found.append(f"{name}[{position}] is {value}, but {rule}")
        return found[0] if found else None

    def is_mapped(self) -> bool:
        """Whether the words still exist. A reset of the GPU frees them."""
        return self.array.device.kind != "cuda" or not get_driver().cuPointerGetAttribute(
            ctypes.byref(ctypes.c_uint()),
            _CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            ctypes.c_uint64(self.array.address),
        )


# The flags of all calls on a device that return before their kernels have run.
_shared: dict[Device, Flags] = {}
# Unused flags, all zero, that `check_at_once` can lend.
_idle: dict[Device, list[Flags]] = {}


def _describe_late(fault: str, device: Device) -> str:
    return (
        f"an earlier call of grouped_matmul on {device} had a bad index, so its result is wrong: "
        f"{fault}. Pass debug=True to raise the error in the call that causes it"
    )


def get_shared_flags(device: Device) -> Array:
    """The flags for a call that does not wait. `raise_pending` reads them."""
    flags = _shared.get(device) or _shared.setdefault(device, Flags(device))
    return flags.array


def raise_pending(device: Device) -> None:
    """Raises a ValueError if a kernel of an earlier call, from any thread, has flagged an index."""
    if (flags := _shared.get(device)) and (fault := flags.take_fault()):
        raise ValueError(_describe_late(fault, device))


@contextlib.contextmanager
def check_at_once(device: Device) -> Iterator[Array]:
    """Lends private flags to a synchronous call, and raises that call's own error afterwards."""
    idle = _idle.setdefault(device, [])
    with _lock:
        flags = idle.pop() if idle else Flags(device)
    # After an exception a kernel may still write to the flags, so they are not lent again.
    yield flags.array
    fault = flags.take_fault()
    idle.append(flags)
    if fault:
        raise ValueError(fault)


@atexit.register
def _warn_of_pending() -> None:
    """Warns at exit of a bad index that no later call has reported.

    It does not wait for the GPU, where a stuck kernel would keep the process from exiting.
    """
    for device, flags in list(_shared.items()):
        if flags.is_mapped() and (fault := flags.take_fault()):
            warnings.warn(_describe_late(fault, device), RuntimeWarning, stacklevel=1)


def _forget_flags() -> None:
    """A forked process inherits neither the page-locked memory nor its parent's errors."""
    global _lock
    _lock = threading.Lock()
    _shared.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_forget_flags)
