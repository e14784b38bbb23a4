#!/usr/bin/env python3
"""Draws the JSON of run.py as bars, the sweep's as a scatter plot, or that of models.py.

It needs matplotlib.
"""

import argparse
import json
import statistics
import tomllib
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

Result = dict[str, Any]
# The axis title for each suite whose labels are not "m x n x k".
SIZES = {"grouped": "experts : m x n x k", "conv": "image, filter / stride"}


def name_peer(suite: str) -> str:
    suites = tomllib.loads(Path(__file__).with_name("suites.toml").read_text())
    return str(suites.get(suite, suites["large"])["peer"])


def draw_bars(rows: list[Result], report: Result) -> Any:
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.42 * len(rows)), layout="constrained")
    places = range(len(rows))
    ours = axes.barh([y - 0.2 for y in places], [row["tflops"] for row in rows], 0.38)
    peer = axes.barh(
        [y + 0.2 for y in places], [row["peer_tflops"] for row in rows], 0.38, color="0.7"
    )
    axes.bar_label(ours, [f"{row['ratio']:.2f}x" for row in rows], padding=3)
    axes.set_yticks(places, [row["label"] for row in rows])
    axes.set(
        xlabel=f"TFLOP/s on an {report['device']}", ylabel=SIZES.get(report["suite"], "m x n x k")
    )
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    labels = ["gemm-opt", name_peer(report["suite"])]
    figure.legend([ours, peer], labels, loc="outside upper center", ncols=2, frameon=False)
    return figure


def draw_sweep(rows: list[Result], report: Result) -> Any:
    figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
    ratios = [row["ratio"] for row in rows]
    mean = statistics.geometric_mean(ratios)
    axes.scatter([int(row["label"].split("x")[0]) for row in rows], ratios, s=14, alpha=0.8)
    axes.axhline(1, color="0.5", linewidth=1, label=name_peer("sweep"))
    axes.axhline(mean, linestyle="--", linewidth=1, label=f"geometric mean, {mean:.2f}x")
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.0f}")
    axes.set(xlabel=f"m of {len(rows)} random shapes, on an {report['device']}")
    axes.set(ylabel="speed of gemm-opt over the peer's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def draw_models(report: Result) -> Any:
    rows = [row for row in report["scenes"] if "error" not in row]
    figure, axes = plt.subplots(figsize=(8, 1 + 0.3 * len(rows)), layout="constrained")
    bars = axes.barh([row["label"] for row in rows], [row["ratio"] - 1 for row in rows], left=1)
    axes.bar_label(bars, [f"{row['ratio']:.2f}x" for row in rows], padding=3)
    axes.set(xlabel=f"speed over torch.compile with Inductor, on an {report['device']}")
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, help="an .svg or .png file")
    parser.add_argument("--suite", help="the suite to draw; by default the first in the file")
    options = parser.parse_args()
    report = json.loads(options.results.read_text())
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gemm-opt"})
    if "scenes" in report:
        draw_models(report).savefig(options.chart, metadata={"Date": None})
        return
    rows = [row for row in report["results"] if row["schedule"] == "default"]
    report["suite"] = options.suite or next(iter(report["means"]), None)
    rows = [row for row in rows if row["suite"] == report["suite"]]
    if not rows:
        raise SystemExit(f"{options.results} has no results for the suite {report['suite']}")

    draw = draw_sweep if report["suite"] == "sweep" else draw_bars
    figure = draw(rows, report)
    figure.savefig(options.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
