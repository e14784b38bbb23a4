"""`autotune`, which runs the tuner of gemm-run."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gemm_opt._runtime.arrays import is_simulated
from gemm_opt._runtime.chips import find_chip, find_current_gpu
from gemm_opt._runtime.library import CompileError
from gemm_opt._runtime.module import Source, read_source
from gemm_opt._runtime.paths import get_home
from gemm_opt._runtime.settings import format_limits
from gemm_opt._runtime.toolkit import get_tool_environment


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
    command = [str(get_home() / "bin/gemm-run"), "-", f"--tune={os.fspath(output)}"]
    command += [f"--tune-seconds={seconds}", f"--device={'sim' if is_simulated(device) else 'gpu'}"]
    # The tool runs on the first GPU.
    gpu = None if is_simulated(device) or find_current_gpu() is None else 0
    command += [f"--chip={find_chip(gpu)}"]
    command += [f"--input={shape}" for shape in inputs]
    command += [f"--entry={entry}"] * bool(entry) + ["--tf32"] * tf32
    choices = format_limits(max_sms, batch_invariant)
    command += [f"--{name.replace('_', '-')}={value}" for name, value in choices.items()]
    text, name = read_source("source", source)
    with subprocess.Popen(
        command,
        env=get_tool_environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as tool:
        assert tool.stdin and tool.stdout
        with tool.stdin:
            tool.stdin.write(text)
        messages = ""
        for line in map(bytes.decode, tool.stdout):
            # A line of progress starts with "[", and overwrites the previous one.
            if line.startswith("["):
                print(line.rstrip(), end="\r", file=sys.stderr, flush=True)
            else:
                messages += line.replace("<stdin>", name)
    if tool.returncode:
        raise CompileError(messages.rstrip())
    print("\n" + messages, end="", file=sys.stderr)
    return Path(output)
