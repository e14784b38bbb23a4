"""The cache of compiled modules on disk.

An entry is a saved module, preceded by its SHA-256 so that damage is detected. The file's name is a
hash of the source, the options and the versions of the tools. A release therefore never opens the
entries of another release, which are evicted as they age.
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

DEFAULT_MEGABYTES = 1024
SUFFIX = ".gemm"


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
def _describe_tools(ptxas: str) -> list[object]:
    # All builds between two releases have one version, so the library's size and time count too.
    compiler = library.PATH.stat()
    return [library.VERSION, compiler.st_size, compiler.st_mtime_ns, describe_ptxas(ptxas)]


def _read(path: Path) -> Handle | None:
    """Loads an entry and marks it as recently used. A missing or damaged entry gives None."""
    try:
        digest, _, saved = path.read_bytes().partition(b"\n")
        if digest != hashlib.sha256(saved).hexdigest().encode():
            return None
        with contextlib.suppress(OSError):
            path.touch()
        return Handle.load(saved)
    except (OSError, CompileError):
        return None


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


def compile_cached(source: bytes, options: dict[str, str]) -> Handle:
    """Compiles `source`, or loads it from the cache. Modules for the simulator are not cached."""
    limit = _get_limit_bytes()
    if options.get("device") == "sim":
        return Handle.compile(source, options)

    toolkit = find_toolkit()
    ptxas = toolkit.get("ptxas", "ptxas")
    key = hashlib.sha256(json.dumps([options, _describe_tools(ptxas)]).encode() + source)
    path = _get_folder() / f"{key.hexdigest()}{SUFFIX}"
    if cached := _read(path):
        return cached
    handle = Handle.compile(source, options | toolkit)
    try:
        _write(path, handle.get_text("saved").encode())
        _trim(path.parent, limit)
    except OSError as error:
        warnings.warn(
            f"gemm_opt cannot keep compiled code: {error.strerror}: {path.parent}", stacklevel=2
        )
    return handle
