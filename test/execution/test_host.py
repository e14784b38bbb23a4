"""Programs with a @main and host code of their own. Comments in each say what it prints."""

import re
from pathlib import Path

import pytest

PROGRAMS = sorted(Path(__file__).with_name("host").glob("*.mlir"))


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program(tools, device, path):
    if device == "ptx-sim" and "upstream_transform" in str(path):
        pytest.skip("prints unwritten shared memory, which is reported in PTX")
    expected = re.findall(r"// prints: (.*)", path.read_text())
    output = tools.call("gemm-run", path, f"--device={device}").stdout
    assert re.search(".*".join(map(re.escape, expected)), output, re.DOTALL), output


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_program_assembles(tools, path):
    assert "warning" not in tools.call("gemm-compile", path, "--report").stderr
