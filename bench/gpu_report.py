"""Writes the GPU's results into docs/performance.md, and draws its charts.

Each part that the folder has results for replaces what stands between its two comments there.
The page gives the command that measures each.
"""

import argparse
import json
from pathlib import Path
from statistics import geometric_mean

from page import DOCS, rewrite, table

NAMES = {
    "vulkan": "Vulkan",
    "opencl": "OpenCL",
    "tiled": "GEMM",
    "winograd": "Winograd",
    "fft": "FFT",
}


def name_of(key):
    return NAMES.get(key, key)


def grouped(rows, *keys):
    groups = {}
    for row in rows:
        groups.setdefault(tuple(row[key] for key in keys), []).append(row)
    return groups


def column_of(title, rows, key):
    """A title and a time for each model. Redpoll's own end with their mean against PyTorch's."""
    mean = geometric_mean(row[key] / row["pytorch_ms"] for row in rows)
    return [title, *(f"{row[key]:.3f}" for row in rows), f"**{mean:.2f}**" * (key == "ms")]


def batch_table(batch, rows):
    cases = list(grouped(rows, "device", "precision").values())
    models = [f"`{row['model']}`" for row in cases[0]]
    columns = [[f"Batch {batch}", *models, "Geometric mean of the time ratios"]]
    for (precision,), own in grouped(rows, "precision").items():
        apis = grouped(own, "device")
        columns += [column_of(f"{precision}: {name_of(api)}", apis[api,], "ms") for (api,) in apis]
        columns.append(column_of("PyTorch", next(iter(apis.values())), "pytorch_ms"))
    if "host_ms" in rows[0]:
        columns.append(column_of(f"{rows[0]['precision']}, host to host", cases[0], "host_ms"))
    heading, *lines = zip(*columns, strict=True)
    return table(heading, lines)


def error_sentence(precision, rows):
    worst = max(rows, key=lambda row: row["error"])
    return (
        f"The largest relative L2 error in {precision} is {worst['error']:.1e}, on "
        f"`{worst['model']}`, where PyTorch's is {worst['pytorch_error']:.1e}."
    )


def models_text(results):
    rows = results["rows"]
    notes = [f"{results['gpu']}, beside PyTorch {results['pytorch']}."]
    notes += [error_sentence(*key, own) for key, own in grouped(rows, "precision").items()]
    if gains := [row["ms"] / row["tuned_ms"] for row in rows if "tuned_ms" in row]:
        notes.append(
            f"The speed-up from {results['tuning_seconds']:g} s of [tuning](devices.md#tuning) "
            f"a model is {geometric_mean(gains):.2f} on average, and {max(gains):.2f} at most."
        )
    tables = [batch_table(*key, own) for key, own in grouped(rows, "batch").items()]
    return "\n\n".join([*tables, "\n".join(notes)])


def forced_algorithms(rows):
    return dict.fromkeys(name for row in rows for name in row["results"] if name != "default")


def layer_title(rows):
    title = "{side}x{side} pixels, {inputs} to {outputs} channels".format(**rows[0]["layer"])
    groups = rows[0]["layer"]["groups"]
    return title + f" in {groups} groups" * (groups > 1) + f", {rows[0]['device']}"


def time_cell(results, name):
    """The fastest that was forced is bold."""
    times = {n: result["microseconds"] for n, result in results.items() if n != "default"}
    if name not in times:
        return ""
    return (
        f"**{times[name]:,.0f}**" if times[name] == min(times.values()) else f"{times[name]:,.0f}"
    )


def convolutions_text(rows):
    """For layers that differ only in their filter's size."""
    results = [row["results"] for row in rows]
    lines = [[name_of(n), *(time_cell(r, n) for r in results)] for n in forced_algorithms(rows)]
    choices = (name_of(result["default"]["kernel"].split("_")[0]) for result in results)
    lines.append(["The cost model's choice", *choices])
    error = max(each["error"] for result in results for each in result.values())
    caption = f"{layer_title(rows)}. The largest relative L2 error is {error:.1e}."
    return (
        table(["Filter", *(str(row["layer"]["filter"]) for row in rows)], lines) + "\n\n" + caption
    )


def small_layers_text(rows):
    lines = [
        [name_of(row["device"]), f"{row['ms']:.3f}", f"{row['ms'] * 1e3 / row['layers']:.1f}"]
        for row in rows
    ]
    heading = [f"{rows[0]['layers']} products of 4x4 matrices", "ms", "µs a layer"]
    return f"{table(heading, lines)}\n\n{rows[0]['gpu']}."


def draw_models(results, docs):
    import matplotlib.pyplot as plt  # The tables do without it.

    cases = grouped(results["rows"], "device", "precision", "batch")
    size = (2.4 * len(cases) + 1, 3.2)
    figure, (panels,) = plt.subplots(
        1, len(cases), sharex=True, sharey=True, squeeze=False, figsize=size, layout="constrained"
    )
    for axes, ((device, precision, batch), rows) in zip(panels, cases.items(), strict=True):
        speeds = [row["pytorch_ms"] / row["ms"] for row in rows]
        names = [row["model"] for row in rows] + ["geometric mean"]
        colours = ["tab:red"] * len(rows) + ["dimgray"]
        bars = axes.barh(names, [*speeds, geometric_mean(speeds)], color=colours)
        axes.bar_label(bars, fmt="%.2f", padding=2, fontsize=8)
        axes.axvline(1, color="black", linewidth=0.8, zorder=0)
        axes.margins(x=0.17)
        axes.set_title(f"{name_of(device)}, {precision}, batch {batch}", fontsize=10)
    panels[0].invert_yaxis()
    label = f"Untuned speed over PyTorch's CUDA graph on an {results['gpu']} (longer is faster)"
    figure.supxlabel(label, fontsize=10)
    figure.savefig(docs / "gpu.png")


def draw_filters(rows, docs):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
    for name in forced_algorithms(rows):
        points = [
            (row["layer"]["filter"], row["results"][name]["microseconds"])
            for row in rows
            if name in row["results"]
        ]
        axes.loglog(*zip(*points, strict=True), marker="o", label=name_of(name))
    sizes = [row["layer"]["filter"] for row in rows]
    axes.set_xticks(sizes, sizes)
    axes.set_xticks([], minor=True)
    axes.set(xlabel="filter size", ylabel="microseconds (lower is faster)")
    axes.set_title(layer_title(rows), fontsize="medium")
    axes.legend()
    figure.savefig(docs / "convolutions.png")


WRITERS = {
    "models": models_text,
    "filters": convolutions_text,
    "depthwise": convolutions_text,
    "small_layers": small_layers_text,
}
CHARTS = {"models": draw_models, "filters": draw_filters}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a folder with PART.json for some parts")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the folder of the page")
    arguments = parser.parse_args()

    files = {part: arguments.results / f"{part}.json" for part in WRITERS}
    results = {part: json.loads(file.read_text()) for part, file in files.items() if file.exists()}
    if not results:
        parser.error(f"{arguments.results} holds no results")
    rewrite({part: WRITERS[part](results[part]) for part in results}, arguments.docs)
    for part in results.keys() & CHARTS:
        CHARTS[part](results[part], arguments.docs)


if __name__ == "__main__":
    main()
