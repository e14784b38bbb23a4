#!/usr/bin/env python3
"""Draws the JSON of run.py as a bar chart. Needs matplotlib."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("chart", type=Path, help="an .svg or .png file")
    options = parser.parse_args()
    report = json.loads(options.results.read_text())
    rows = [row for row in report["results"] if row["schedule"] == "default"]

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "gemm-opt"})
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.42 * len(rows)), layout="constrained")
    places = range(len(rows))
    ours = axes.barh([y - 0.2 for y in places], [row["tflops"] for row in rows], 0.38)
    peer = axes.barh(
        [y + 0.2 for y in places], [row["peer_tflops"] for row in rows], 0.38, color="0.7"
    )
    axes.bar_label(ours, [f"{row['ratio']:.2f}x" for row in rows], padding=3)
    axes.set_yticks(places, [row["label"] for row in rows])
    axes.set(xlabel=f"TFLOP/s on an {report['device']}", ylabel="m x n x k")
    axes.invert_yaxis()
    axes.margins(x=0.08, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    labels = ["gemm-opt", "the faster of cuBLAS and cuBLASLt"]
    figure.legend([ours, peer], labels, loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(options.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
