#!/usr/bin/env python3
"""Builds Redpoll's GPU kernels with the boards' own compilers: see docs/internals/boards.md."""

import argparse
import fnmatch
import hashlib
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import drivers
from drivers import BOARDS, BUILT, Board
from layers import LAYERS, write_layer
from listings import Report, describe_cycles, read_report, sections

# In seconds of emulated CPU time.
PIPELINE_LIMIT = 5
MODEL_LIMIT = 30


@dataclass
class Pipeline:
    name: str
    recipe: bytes

    @property
    def key(self) -> str:
        return hashlib.sha256(self.recipe).hexdigest()[:16]

    def __str__(self) -> str:
        return f"{self.key[:6]} {self.name}"


def record(board: Board, model: str, precision: str, options: argparse.Namespace) -> list[Pipeline]:
    """The pipelines that the tool creates when it runs a model on the board's GPU."""
    with tempfile.TemporaryDirectory() as folder:
        model_words = shlex.split(model) if not Path(model).exists() else [model]
        if model in LAYERS:
            model_words = [f"{folder}/layer.onnx"]
            write_layer(model, precision == "int8", Path(model_words[0]))
        environment = os.environ | {
            "RIG_GPU": str(BUILT / f"{board.name}.gpu"),
            "RIG_PIPELINES": folder,
            "REDPOLL_VULKAN_LIBRARY": str(BUILT / "recorder.so"),
            "REDPOLL_VALIDATE": "1",
            "REDPOLL_CACHE_DIR": "",
        }
        if options.algorithm:
            environment["REDPOLL_GPU_ALGORITHM"] = options.algorithm
        command = [options.tool, "bench", *model_words, "--device", "vulkan", "--runs", "1"]
        command += ["--precision", "fp16" if precision == "fp16" else "fp32"]
        if subprocess.run(command, env=environment, stdout=subprocess.DEVNULL).returncode:
            sys.exit(f"{model} does not run as on {board.name}")
        found = [
            Pipeline(re.sub(r"^\d+ (rp_gpu_)?|_code\b", "", path.name), path.read_bytes())
            for path in Path(folder).glob("[0-9]*")
        ]
    unique = {p.key: p for p in found if fnmatch.fnmatch(str(p), f"*{options.only}*")}
    return sorted(unique.values(), key=lambda pipeline: (pipeline.name, pipeline.key))


def compile_some(board: Board, paths: list[Path], timeout: int) -> None:
    """Puts the compiler's output beside each recipe, up to the first that fails, with that one."""
    command = drivers.emulated(board, BUILT / "compiler", str(timeout), *paths)
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    start, *outputs = re.split(r"^@begin .*\n", done.stdout, flags=re.M)
    if not outputs:
        sys.exit(f"the driver for {board.name} does not start:\n{start}")
    for path, output in zip(paths, outputs, strict=False):
        if "@end\n" not in output:
            is_late = done.returncode == -signal.SIGPROF
            output = f"@stopped after {timeout} s" if is_late else f"@failed:\n{output[-500:]}"
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_text(output.removesuffix("@end\n"))
        draft.replace(path.with_suffix(".txt"))


def compile_all(board: Board, pipelines: list[Pipeline], timeout: int) -> list[str]:
    """The compiler's output for each pipeline. Outputs are kept, so only new ones take time."""
    folder = BUILT / board.name
    folder.mkdir(exist_ok=True)
    results = [folder / f"{pipeline.key}.txt" for pipeline in pipelines]
    for pipeline, result in zip(pipelines, results, strict=True):
        stopped = result.exists() and re.match(r"@stopped after (\d+)", result.read_text())
        if stopped and int(stopped[1]) < timeout:
            result.unlink()
        if not result.exists():
            result.with_suffix(".recipe").write_bytes(pipeline.recipe)
    while missing := [path.with_suffix(".recipe") for path in results if not path.exists()]:
        compile_some(board, missing, timeout)
    return [result.read_text() for result in results]


def is_complete(output: str) -> bool:
    return not output.startswith(("@stopped", "@failed"))


def cases(options: argparse.Namespace) -> Iterator[tuple[Board, list[tuple[Pipeline, str]]]]:
    """For each board, precision and model: prints a title, and gives the pipelines with outputs."""
    for board in options.boards:
        recorded = {
            f"{board.name}, {precision}, {model}": record(board, model, precision, options)
            for precision in options.precision
            for model in options.models
        }
        # One process serves for the whole board, since qemu is slow to start a compiler.
        unique = {pipeline.key: pipeline for found in recorded.values() for pipeline in found}
        outputs = compile_all(board, list(unique.values()), options.timeout)
        by_key = dict(zip(unique, outputs, strict=True))
        for title, pipelines in recorded.items():
            print(f"\n{title}", flush=True)
            yield board, [(pipeline, by_key[pipeline.key]) for pipeline in pipelines]


def faults_of(report: Report) -> list[str]:
    faults = {
        "SCRATCH": report.scratch,
        "SPILLS": report.spills,
        "SLOW": report.seconds > PIPELINE_LIMIT,
    }
    return [name for name, is_present in faults.items() if is_present]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(len(row[i]) for row in rows if i < len(row)) for i in range(len(rows[0]))]
    for row in rows:
        print("  " + "  ".join(map(str.ljust, row, widths)).rstrip())


def check(options: argparse.Namespace) -> int:
    failures = count = 0
    for board, results in cases(options):
        heads = "pipeline,faults,seconds,scratch,spills,occupancy,instructions,cycles,inner loop"
        rows, total = [heads.split(",")], 0.0
        for pipeline, output in results:
            if not is_complete(output):
                rows.append([str(pipeline), output[1:].splitlines()[0].upper()])
                total += options.timeout
                continue
            report = read_report(board.driver, output)
            figures = [f"{report.seconds:.2f}", report.scratch, report.spills, report.occupancy]
            figures += [
                report.instructions,
                describe_cycles(report.cycles),
                report.main_loop() or "",
            ]
            rows.append([str(pipeline), " ".join(faults_of(report)), *map(str, figures)])
            total += report.seconds
        faulty = [row for row in rows[1:] if row[1]]
        shown = faulty if options.quiet else rows[1:]
        if shown:
            print_table(rows[:1] + shown)
        is_slow = total > MODEL_LIMIT
        print(f"  {len(results)} pipelines, {len(faulty)} with faults, {total:.1f} s", end="")
        print(f": SLOW, the limit is {MODEL_LIMIT} s" if is_slow else "")
        failures += len(faulty) + is_slow
        count += len(results)
    if not count:
        sys.exit("no pipeline was checked")
    return int(failures > 0)


def show(options: argparse.Namespace) -> int:
    for board, results in cases(options):
        for pipeline, output in results:
            print(f"\n{pipeline}")
            if not is_complete(output):
                print(output[1:])
                continue
            if options.part in ("nir", "all"):
                print(sections(output)[-2 if options.part == "nir" else -1])
                continue
            report = read_report(board.driver, output)
            for part in [range(len(report.code)), *report.innermost_loops()]:
                counts, is_whole = report.counts(part), len(part) == len(report.code)
                title = "The whole kernel" if is_whole else f"The loop at {part.start}"
                print(f"  {title}: multiply-adds {counts}")
                print(
                    "    " + ", ".join(f"{n} {name}" for name, n in counts.operations.most_common())
                )
                if options.part == "loops" and not is_whole:
                    print("".join(f"      {instruction.text}\n" for instruction in counts.code))
    return 0


def run(options: argparse.Namespace) -> int:
    return subprocess.run(drivers.emulated(BOARDS[options.board], *options.command)).returncode


def some_of(known: list[str], text: str) -> list[str]:
    names = known if text == "all" else text.split(",")
    if not set(names) <= set(known):
        raise argparse.ArgumentTypeError(f"expected all, or some of {','.join(known)}")
    return names


def parse_arguments() -> argparse.Namespace:
    common = argparse.ArgumentParser(add_help=False)
    add = common.add_argument
    add(
        "boards",
        type=lambda text: [BOARDS[name] for name in some_of(list(BOARDS), text)],
        help=f"all, or some of {','.join(BOARDS)}",
    )
    add(
        "models", nargs="+", help=f"'FILE [OPTION...]' as for redpoll bench, or {', '.join(LAYERS)}"
    )
    add(
        "-p",
        "--precision",
        type=lambda text: some_of(["fp32", "fp16", "int8"], text),
        default="fp32",
        help="all, or some of fp32,fp16,int8. int8 quantises a layer, but not a file",
    )
    add("-a", "--algorithm", help="an algorithm or a family to use wherever it applies")
    add("-k", "--only", default="", help="only pipelines with this pattern in their key or name")
    add("--timeout", type=int, default=2 * PIPELINE_LIMIT, help="seconds for one compilation")
    add("--tool", default=os.environ.get("REDPOLL_TOOL", drivers.ROOT / "build/redpoll"))

    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("check", parents=[common], help="list and judge the pipelines")
    command.add_argument("-q", "--quiet", action="store_true", help="list only those with faults")
    command.set_defaults(action=check)
    command = commands.add_parser("show", parents=[common], help="count or list their machine code")
    command.add_argument("--part", choices=["counts", "loops", "all", "nir"], default="counts")
    command.set_defaults(action=show)
    command = commands.add_parser("run", help="run an aarch64 program with a board's driver")
    command.add_argument("board", choices=BOARDS)
    command.add_argument("command", nargs=argparse.REMAINDER)
    command.set_defaults(action=run)
    return parser.parse_args()


if __name__ == "__main__":
    arguments = parse_arguments()
    drivers.install()
    sys.exit(arguments.action(arguments))
