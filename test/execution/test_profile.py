"""gemm-run --profile."""

import itertools
import json
from collections import defaultdict

import pytest
from harness import Problem, Schedule


def record(tools, device, schedule):
    """The slices of each role of each block."""
    path = tools.new_path(".json")
    source = tools.write(Problem(256, 256, 320, fill=0).mlir())
    flags = [f"--device={device}", f"--profile={path}", "--check"]
    tools.call("gemm-run", source, *flags, *tools.schedule_flags(schedule))
    events = json.loads(path.read_text())["traceEvents"]
    roles = {x["tid"]: x["args"]["name"] for x in events if x["name"] == "thread_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], roles[event["tid"]]].append(event)
    return tracks


def test_roles(tools, device):
    schedule = Schedule(tile=(128, 128, 64), cluster=None, launch="signal loaded")
    tracks = record(tools, device, schedule)
    assert len(tracks) == 4 * 2
    for (_, role), slices in tracks.items():
        step = ["wait", "load" if "producer" in role else "multiply"]
        end = [] if "producer" in role else ["store"]
        assert [each["name"] for each in slices] == ["set up", *step * 5, *end]
        for first, second in itertools.pairwise(slices):
            assert first["dur"] >= 0
            assert first["ts"] + first["dur"] == pytest.approx(second["ts"])


def test_one_role(tools, device):
    tracks = record(tools, device, Schedule(ahead="pipeline", scheduler="split_k<parts = 2>"))
    assert tracks
    for slices in tracks.values():
        assert {"load", "wait", "multiply", "store"} <= {each["name"] for each in slices}


def test_costs_nothing_when_off(tools):
    ptx = tools.new_path(".ptx")
    tools.call("gemm-compile", tools.write(Problem(64, 64, 64).mlir()), "--emit=ptx", "-o", ptx)
    assert "wgmma" in ptx.read_text()
    assert "%clock" not in ptx.read_text()
