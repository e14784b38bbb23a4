"""The cache of compiled modules and tuned schedules on disk.

An entry is a saved module or a schedule, preceded by its SHA-256 so that damage is detected. The
file's name is a hash of the source, the options and the compiler's build. A release therefore never
opens the entries of another release, whose modules are evicted as they age. Nothing in a name is
particular to one machine, so the folder can be copied.
"""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
import warnings
from pathlib import Path

from gemm_opt._runtime import library
from gemm_opt._runtime.library import CompileError, Handle
from gemm_opt._runtime.toolkit import describe_ptxas, find_toolkit
from gemm_opt._runtime.worker import compile_in_worker

DEFAULT_MEGABYTES = 1024
SUFFIX = ".gemm"
# Tuning takes long and its results are small, so these entries are not evicted.
TUNED_SUFFIX = ".tuned"


def _get_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GEMM_OPT_CACHE") or Path(caches, "gemm-opt"))


def _get_limit_bytes() -> float:
    text = os.environ.get("GEMM_OPT_CACHE_MB") or str(DEFAULT_MEGABYTES)
    try:
        return float(text) * 1e6
    except ValueError:
        raise ValueError(f"GEMM_OPT_CACHE_MB must be a number, not {text!r}") from None


@functools.cache
def identify_build() -> str:
    """Builds between two releases share a version. The library's first page has its build ID."""
    with library.PATH.open("rb") as file:
        return f"{library.VERSION} {hashlib.sha256(file.read(4096)).hexdigest()}"


def _get_path(source: bytes, options: dict[str, str], suffix: str = SUFFIX) -> Path:
    # The code of any ptxas that is found will do. One that the user names must be the one used.
    ptxas = os.environ.get("GEMM_PTXAS")
    tools = [identify_build(), ptxas and describe_ptxas(ptxas)]
    key = hashlib.sha256(json.dumps([sorted(options.items()), tools]).encode() + source)
    return _get_folder() / f"{key.hexdigest()}{suffix}"


def _read(path: Path) -> bytes | None:
    """Reads an entry and marks it as recently used. A missing or damaged entry gives None."""
    try:
        digest, _, saved = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return saved if digest == hashlib.sha256(saved).hexdigest().encode() else None


def _write(path: Path, saved: bytes) -> None:
    """Writes a draft and renames it, so that no other process reads half an entry."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(SUFFIX, "draft-", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(hashlib.sha256(saved).hexdigest().encode() + b"\n" + saved)
        # Another process may have evicted the draft.
        with contextlib.suppress(FileNotFoundError):
            os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _trim(folder: Path, limit: float) -> None:
    """Evicts the least recently used entries, until the rest fit in `limit` bytes."""
    entries = []
    for path in folder.glob(f"*{SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            entries.append((status.st_mtime_ns, status.st_size, path))
    for _, size, path in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            path.unlink(missing_ok=True)


def contains(source: bytes, options: dict[str, str]) -> bool:
    return os.path.exists(_get_path(source, options))


def compile_cached(source: bytes, options: dict[str, str], background: bool = False) -> Handle:
    """Compiles `source`, or loads it from the cache. Modules for the simulator are not cached."""
    limit = _get_limit_bytes()
    if options.get("device") == "sim":
        return Handle.compile(source, options)

    path = _get_path(source, options)
    if saved := _read(path):
        with contextlib.suppress(CompileError):
            return Handle.load(saved)
    saved = compile_in_worker(source, options | find_toolkit(), background)
    try:
        _write(path, saved)
        _trim(path.parent, limit)
    except OSError as error:
        warnings.warn(
            f"gemm_opt cannot keep compiled code: {error.strerror}: {path.parent}", stacklevel=2
        )
    return Handle.load(saved)


def read_tuned(source: bytes, options: dict[str, str]) -> str | None:
    """The schedule that `write_tuned` stored."""
    schedule = _read(_get_path(source, options, TUNED_SUFFIX))
    return schedule.decode() if schedule else None


def write_tuned(source: bytes, options: dict[str, str], schedule: str) -> None:
    _write(_get_path(source, options, TUNED_SUFFIX), schedule.encode())
