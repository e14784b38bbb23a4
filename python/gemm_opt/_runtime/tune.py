"""`autotune` and `tune`, which drive the tuner of the C API."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gemm_opt._runtime import cache, programs, settings
from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._runtime.chips import describe_target, find_current_gpu
from gemm_opt._runtime.library import CompileError, Tuner
from gemm_opt._runtime.module import Source, read_source
from gemm_opt._runtime.settings import format_limits
from gemm_opt._runtime.toolkit import find_toolkit


def _check_seconds(seconds: float) -> str:
    if not seconds > 0:
        raise ValueError(f"seconds must be positive, not {seconds!r}")
    return str(float(seconds))


def _search(source: bytes, options: dict[str, str], inputs: Sequence[str]) -> str:
    """Shows a progress bar, and returns the fastest schedule."""
    options = options | find_toolkit()
    tuner = Tuner(source, [*options.items(), *(("input", shape) for shape in inputs)])
    while tuner.step():
        print(tuner.get_text("progress"), end="\r", file=sys.stderr, flush=True)
    print(tuner.get_text("progress"), tuner.get_text("summary"), sep="\n", file=sys.stderr)
    return tuner.get_text("schedule")


def autotune(
    source: Source,
    output: str | os.PathLike[str],
    *,
    inputs: Sequence[str] = (),
    entry: str | None = None,
    seconds: float = 60,
    tf32: bool = False,
    max_sms: int | None = None,
    batch_invariant: bool = False,
    device: str | None = None,
) -> Path:
    """Searches for the fastest schedule of a function, and saves it as `output`.

    `inputs` fix dynamic sizes: one for each argument, such as "300x136xbf16". With
    `device="sim"`, the candidates are checked but not timed.
    """
    limit = _check_seconds(seconds)
    if isinstance(inputs, str) or not all(isinstance(shape, str) for shape in inputs):
        raise TypeError('inputs must be a list of strings, such as "300x136xbf16"')
    text, name = read_source("source", source)
    path = Path(output)
    if path.is_dir():
        raise IsADirectoryError(f"output must be a file, but {path} is a folder")
    if path.exists() and os.path.exists(name) and path.samefile(name):
        raise ValueError(f"output would overwrite the program {name}")

    simulated = is_simulated(device)
    options = {"name": name, "seconds": limit, "tf32": str(int(tf32))}
    options["device"] = "sim" if simulated else "gpu"
    options |= describe_target(None if simulated else find_current_gpu())
    options |= format_limits(max_sms, batch_invariant) | {"entry": entry or ""}
    # Making the draft's folder first shows at once if the output cannot be written.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        draft.write_text(_search(text, options, inputs))
        draft.replace(path)
    return path


def _tune_call(call: programs.Call, seconds: str) -> None:
    parameters = programs.compile_program(*call).parameters
    arguments = [each for each in parameters if each.size_sources is None]
    if any(each.shape and each.dtype == "i32" for each in arguments if not each.written):
        raise CompileError("its time depends on the values of its indices")
    inputs = [
        str(shape[0]) if each.shape is None else "x".join([*map(str, shape), each.dtype])
        for each, shape in zip(arguments, call.shapes, strict=False)
    ]
    # A tensor of rank 0 is given by its value.
    inputs = ["1" if x == each.dtype else x for x, each in zip(inputs, arguments, strict=True)]
    source, options = call.source.encode(), programs.get_options(call.device)
    schedule = _search(source, options | {"seconds": seconds}, inputs)
    cache.write_tuned(source, options | {"shapes": programs.format_shapes(call.shapes)}, schedule)


def tune(function: Callable[..., Any], /, *args: Any, seconds: float = 10, **kwargs: Any) -> None:
    """Calls a model or a function, and searches for the fastest schedules at that call's shapes.

    Each product, and each region of `torch.compile`, gets about `seconds`. The schedules are kept
    in the cache, and serve every later call with the same shapes, in any process.
    """
    limit = _check_seconds(seconds)
    with programs.record_calls() as calls:
        function(*args, **kwargs)
    if not calls:
        raise ValueError(
            "the call ran no kernel of gemm_opt, or only replayed a CUDA graph; pass a model that "
            'is switched, or compiled with backend="gemm_opt" and without CUDA graphs'
        )
    # The compiles in the background would slow the search's own.
    programs.finish_programs()
    try:
        for number, call in enumerate(calls, 1):
            shapes = programs.format_shapes(call.shapes).replace(",", ", ")
            print(f"gemm_opt is tuning {number} of {len(calls)}: {shapes}", file=sys.stderr)
            try:
                _tune_call(call, limit)
            except CompileError as error:
                print(f"It keeps its default schedule: {error}", file=sys.stderr)
    finally:
        settings.forget_plans()
