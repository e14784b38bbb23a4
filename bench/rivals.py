"""The implementations that are timed against each other."""

from pathlib import Path

from dense import Dense
from problem import Problem, Rival


def make_peers(case: Problem) -> dict[str, Rival]:
    return case.make_peers()


def make_ours(case: Problem) -> Rival:
    return case.make_ours()


def make_compiled(case: Problem, schedule: Path | None = None, dynamic: bool = False) -> Rival:
    if not isinstance(case, Dense):
        raise SystemExit("--schedules and --mlir take only the suites of dense GEMMs")
    return case.make_compiled(schedule, dynamic)
