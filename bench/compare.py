#!/usr/bin/env python3
"""Compares two JSON files of run.py by the geometric mean of each suite's ratios to the peer.

The exit status is 1 if a mean falls by more than 1%, or if a case of the baseline has no new
result. A mean covers only the cases that both files have.
"""

import argparse
import json
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

Result = dict[str, Any]
ALLOWED_FALL = 0.01


def group_results(report: Result) -> dict[str, dict[str, Result]]:
    """Groups the results that share a mean, and indexes each group by the label of the case."""
    groups: dict[str, dict[str, Result]] = defaultdict(dict)
    for row in report["results"]:
        name = row["suite"] + f" {row['schedule']}" * (row["schedule"] != "default")
        groups[name][row["label"]] = row
        if "sustained" in row:
            groups[f"{name} sustained"][row["label"]] = row["sustained"]
    return groups


def compare_group(name: str, old: dict[str, Result], new: dict[str, Result]) -> bool:
    """Prints the comparison of one suite, and returns whether the suite passes."""
    common = [label for label in old if label in new]
    missing = [label for label in old if label not in new]
    if not common:
        print(f"{name:20}MISSING: the new run has no result")
        return False

    def mean(rows: dict[str, Result], key: str) -> float:
        return statistics.geometric_mean(rows[label][key] for label in common)

    before, after = mean(old, "ratio"), mean(new, "ratio")
    # The change in our own speed tells a slower kernel from a faster peer.
    own_speed = mean(old, "microseconds") / mean(new, "microseconds") - 1
    changes = {label: new[label]["ratio"] / old[label]["ratio"] - 1 for label in common}
    worst = min(common, key=changes.__getitem__)
    fell = after / before - 1 < -ALLOWED_FALL
    print(
        f"{name:20}{before:9.3f}{after:9.3f}{after / before - 1:+9.1%}{own_speed:+11.1%}"
        f"  {'FELL' * fell:6}{changes[worst]:+.1%} {worst}"
    )
    for label in missing:
        print(f"{name:20}MISSING: {label}")
    return not fell and not missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("baseline", type=Path)
    parser.add_argument("new", type=Path)
    options = parser.parse_args()
    old, new = (json.loads(path.read_text()) for path in (options.baseline, options.new))
    if old.get("version") != 2 or new.get("version") != 2:
        raise SystemExit("both files must be in version 2 of the format of run.py")
    if old["method"] != new["method"]:
        raise SystemExit(f"the methods differ: {old['method']!r} and {new['method']!r}")
    if old["device"] != new["device"]:
        print(f"warning: the cards differ: {old['device']} and {new['device']}")

    print(f"{'suite':20}{'baseline':>9}{'new':>9}{'change':>9}{'our speed':>11}{'':8}worst case")
    new_groups = group_results(new)
    passed = [
        compare_group(name, rows, new_groups[name]) for name, rows in group_results(old).items()
    ]
    for path, report in ((options.baseline, old), (options.new, new)):
        for failure in report["failures"]:
            print(f"FAILED in {path}: {failure['suite']} {failure['label']}: {failure['error']}")
    raise SystemExit(0 if passed and all(passed) and not new["failures"] else 1)


if __name__ == "__main__":
    main()
