"""Draws the results of `beside_peers.py --json` as each runtime's speed over ONNX Runtime's."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np


def draw_panel(axes, results):
    names = list(dict.fromkeys(name for result in results for name in result["times"]))
    height = 0.8 / len(names)
    for place, name in enumerate(names):
        speeds = [
            times["onnxruntime"]["median_ms"] / times[name]["median_ms"] if name in times else 0
            for times in (result["times"] for result in results)
        ]
        axes.barh(np.arange(len(results)) + place * height, speeds, height, label=name)
    axes.set_yticks(np.arange(len(results)) + 0.4 - height / 2, [r["model"] for r in results])
    axes.set_xlabel("speed over ONNX Runtime's (longer is faster)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("picture", type=Path)
    arguments = parser.parse_args()

    results = json.loads(arguments.results.read_text())
    counts = sorted({result["threads"] for result in results})
    figure, (panels,) = plt.subplots(1, len(counts), sharey=True, squeeze=False, figsize=(9, 4))
    for axes, threads in zip(panels, counts, strict=True):
        draw_panel(axes, [result for result in results if result["threads"] == threads])
        axes.set_title(f"{threads} thread" + "s" * (threads != 1))
    panels[0].invert_yaxis()
    panels[-1].legend()
    figure.tight_layout()
    figure.savefig(arguments.picture)


if __name__ == "__main__":
    main()
