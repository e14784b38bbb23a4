"""`autotune`, which drives the tuner of the C API."""

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._runtime.chips import describe_target, find_current_gpu
from gemm_opt._runtime.library import Tuner
from gemm_opt._runtime.module import Source, read_source
from gemm_opt._runtime.settings import format_limits
from gemm_opt._runtime.toolkit import find_toolkit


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
    if not seconds > 0:
        raise ValueError(f"seconds must be positive, not {seconds!r}")
    if isinstance(inputs, str) or not all(isinstance(shape, str) for shape in inputs):
        raise TypeError('inputs must be a list of strings, such as "300x136xbf16"')
    text, name = read_source("source", source)
    path = Path(output)
    if path.is_dir():
        raise IsADirectoryError(f"output must be a file, but {path} is a folder")
    if path.exists() and os.path.exists(name) and path.samefile(name):
        raise ValueError(f"output would overwrite the program {name}")

    simulated = is_simulated(device)
    options = {"name": name, "seconds": str(float(seconds)), "tf32": str(int(tf32))}
    options["device"] = "sim" if simulated else "gpu"
    options |= describe_target(None if simulated else find_current_gpu())
    options |= format_limits(max_sms, batch_invariant) | find_toolkit() | {"entry": entry or ""}
    # Making the draft's folder first shows at once if the output cannot be written.
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        tuner = Tuner(text, [*options.items(), *(("input", shape) for shape in inputs)])
        while tuner.step():
            print(tuner.get_text("progress"), end="\r", file=sys.stderr, flush=True)
        print(tuner.get_text("progress"), tuner.get_text("summary"), sep="\n", file=sys.stderr)
        draft = Path(folder, path.name)
        draft.write_text(tuner.get_text("schedule"))
        draft.replace(path)
    return path
