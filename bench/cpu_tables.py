"""Writes the results of cpu_suite.py into docs/performance.md, and draws its chart.

Each part that the folder has results for replaces what stands between its two comments there.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from page import DOCS, rewrite, table

NAMES = {
    "redpoll": "Redpoll",
    "onnxruntime": "ONNX Runtime",
    "ncnn": "ncnn",
    "openvino": "OpenVINO",
    "litert": "LiteRT",
}
QUANTISED_ONNX = "resnet50_int8"
STARTS = {
    "redpoll run": "`redpoll run`",
    "redpoll": "Redpoll from Python",
    "onnxruntime": "ONNX Runtime from Python",
}


def figure(milliseconds):
    return f"{milliseconds:.0f}" if milliseconds >= 100 else f"{milliseconds:#.3g}".rstrip(".")


def thread_counts(results):
    return sorted({count for runs in results.values() for count in runs}, key=int)


def threads_text(count):
    return f"{count} thread" + "s" * (count != "1")


def fastest_peer(times):
    return min(milliseconds for name, milliseconds in times.items() if name != "redpoll")


def caption(results):
    runs = [run for by_threads in results.values() for run in by_threads.values()]
    versions = {NAMES[name]: number for run in runs for name, number in run["versions"].items()}
    peers = ", ".join(f"{name} {number}" for name, number in versions.items())
    worst = {m: max(results[m].values(), key=lambda run: run["error"]) for m in results}
    lines = [f"{runs[0]['device']}, beside {peers}."]
    if run := worst.pop(QUANTISED_ONNX, None):
        lines.append(
            f"`{QUANTISED_ONNX}` differs from ONNX Runtime's unoptimised result by "
            f"{run['error']:.2f}, and that from the float model's by {run['tolerance']:.2f}."
        )
    error, model = max(((run["error"], m) for m, run in worst.items()), default=(0, None))
    other = "other " if len(worst) < len(results) else ""
    if error:
        lines.append(f"The largest {other}error is {error:.1e}, on `{model}`.")
    elif worst:
        lines.append(f"All {other}results are exact.")
    return "\n".join(lines)


def beside_all(results):
    peers = ["onnxruntime", "ncnn", "openvino"]
    tables = []
    for count in thread_counts(results):
        rows, ratios = [], []
        for model, runs in results.items():
            times = runs[count]["ms"]
            ratios.append([ms / times["redpoll"] for ms in (times[peers[0]], fastest_peer(times))])
            cells = [figure(times[name]) if name in times else "" for name in ("redpoll", *peers)]
            rows.append([f"`{model}`", *cells, *(f"{ratio:.2f}" for ratio in ratios[-1])])
        means = [f"**{geometric_mean(column):.2f}**" for column in zip(*ratios, strict=True)]
        heading = [threads_text(count), "Redpoll", *(NAMES[name] for name in peers)]
        heading += ["Over ONNX Runtime", "Over the fastest"]
        tables.append(table(heading, [*rows, ["Geometric mean", "", "", "", "", *means]]))
    return "\n\n".join([*tables, caption(results)])


def beside_one(results):
    counts = thread_counts(results)
    rows, ratios = [], {count: [] for count in counts}
    for model, runs in results.items():
        rows.append([f"`{model}`"])
        for count in counts:
            ours, theirs = runs[count]["ms"]["redpoll"], fastest_peer(runs[count]["ms"])
            ratios[count].append(theirs / ours)
            rows[-1] += [figure(ours), figure(theirs), f"{theirs / ours:.2f}"]
    means = [cell for n in counts for cell in ("", "", f"**{geometric_mean(ratios[n]):.2f}**")]
    heading = [cell for count in counts for cell in (threads_text(count), "Peer", "Speed-up")]
    rows.append(["Geometric mean", *means])
    return table(["Model", *heading], rows) + "\n\n" + caption(results)


def start_table(results):
    runs, counts = results["resnet50"], thread_counts(results)
    heading = [cell for count in counts for cell in (f"{threads_text(count)}, ms", "Peak MiB")]
    rows = [
        [title, *(f"{number:.0f}" for count in counts for number in runs[count][name])]
        for name, title in STARTS.items()
    ]
    return table(["", *heading], rows)


def draw_chart(results, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "redpoll"})
    colours = {"redpoll": "#c0392b", "ncnn": "#5d7f9e", "openvino": "#b8c4ce"}
    counts = thread_counts(results)
    picture, (panels,) = plt.subplots(
        1, len(counts), sharex=True, sharey=True, squeeze=False, figsize=(9, 3.8)
    )
    for axes, count in zip(panels, counts, strict=True):
        all_times = [runs[count]["ms"] for runs in results.values()]
        for place, (name, colour) in enumerate(colours.items()):
            speeds = [t["onnxruntime"] / t[name] if name in t else 0 for t in all_times]
            rows = [row + (place - 1) * 0.27 for row in range(len(speeds))]
            axes.barh(rows, speeds, 0.27, color=colour, label=NAMES[name])
        axes.axvline(1, color="black", linewidth=0.8, label=NAMES["onnxruntime"])
        axes.set_yticks(range(len(results)), results)
        axes.set(title=threads_text(count), xlabel="Speed over ONNX Runtime's")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    picture.legend(
        *panels[0].get_legend_handles_labels(), loc="upper center", ncols=4, frameon=False
    )
    picture.tight_layout(rect=(0, 0, 1, 0.93))
    picture.savefig(path, metadata={"Date": None})


WRITERS = {
    "large": beside_all,
    "small": beside_one,
    "int8": beside_one,
    "start": start_table,
    "server": beside_one,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the folder that cpu_suite.py wrote")
    folder = parser.parse_args().results

    parts = [part for part in WRITERS if (folder / f"{part}.json").exists()]
    if not parts:
        parser.error(f"{folder} holds no results")
    for part in parts:
        results = dict(sorted(json.loads((folder / f"{part}.json").read_text()).items()))
        rewrite({part: WRITERS[part](results)})
        if part == "large":
            draw_chart(results, DOCS / "cpu.svg")


if __name__ == "__main__":
    main()
