"""Compiled modules on disk.

An entry is a saved module behind its SHA-256. Its name covers all that went into it, so
a release never opens another's entries; they only age out.
"""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
import warnings
from pathlib import Path

from gemm_opt._runtime import library as _library
from gemm_opt._runtime.library import CompileError, Handle
from gemm_opt._runtime.toolkit import describe_ptxas, find_toolkit

DEFAULT_MEGABYTES = 1024
SUFFIX = ".gemm"


def _get_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("GEMM_OPT_CACHE") or Path(caches, "gemm-opt"))


def _get_limit() -> float:
    text = os.environ.get("GEMM_OPT_CACHE_MB") or str(DEFAULT_MEGABYTES)
    try:
        return float(text) * 1e6
    except ValueError:
        raise ValueError(f"GEMM_OPT_CACHE_MB must be a number, not {text!r}") from None


@functools.cache
def _describe_tools(ptxas: str) -> list[object]:
    # Builds between two releases have the same version.
    compiler = _library.PATH.stat()
    return [_library.VERSION, compiler.st_size, compiler.st_mtime_ns, describe_ptxas(ptxas)]


def _read(path: Path) -> Handle | None:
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
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(SUFFIX, "draft-", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(hashlib.sha256(saved).hexdigest().encode() + b"\n" + saved)
        # Another process may have trimmed the draft away.
        with contextlib.suppress(FileNotFoundError):
            os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def _trim(folder: Path, limit: float) -> None:
    """Removes the entries that were used longest ago."""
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
    limit = _get_limit()
    if options.get("device") == "sim":
        return Handle.compile(source, options)

    toolkit = find_toolkit()
    ptxas = toolkit.get("ptxas", "ptxas")
    key = hashlib.sha256(json.dumps([options, _describe_tools(ptxas)]).encode() + source)
    path = _get_folder() / f"{key.hexdigest()}{SUFFIX}"
    if known := _read(path):
        return known
    handle = Handle.compile(source, options | toolkit)
    try:
        _write(path, handle.get_text("saved").encode())
        _trim(path.parent, limit)
    except OSError as error:
        warnings.warn(
            f"gemm_opt cannot keep compiled code: {error.strerror}: {path.parent}", stacklevel=2
        )
    return handle
