"""Estimates how the CPU's inner loops would run on Arm cores, from a cross build's machine code.

These are llvm-mca's models, with every load hitting the first cache, and not measurements. It needs
LLVM 17 or later, and the binutils for AArch64. It prints a Markdown table. The exit status is 1 if
an inner loop spills a vector, or if fp16 has less than 1.7 times float32's products a cycle.
"""

import argparse
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

Code = list[str]


class Core(NamedTuple):
    model: str  # LLVM's name for it.
    extensions: tuple[str, ...] = ()


class Kernel(NamedTuple):
    table: str
    function: str
    multiply: str  # A pattern for the instructions that multiply.
    products: int  # In each of those.
    extension: str = ""


# LLVM gives the A72 and A76 the A57's model. The Neoverse N1 is the A76's core, and has its own.
CORES = {
    "A53": Core("cortex-a53"),
    "A55": Core("cortex-a55", ("dot", "fp16")),
    "A72": Core("cortex-a72"),
    "A76": Core("neoverse-n1", ("dot", "fp16")),
    "A710": Core("cortex-a710", ("dot", "fp16", "i8mm")),
}
FLOATS = Kernel("rp_simd_baseline", "simd_gemm", "fmla", 4)
HALVES = Kernel("rp_half_neon", "multiply", "fmla", 8, "fp16")
KERNELS = {
    "`gemm`": FLOATS,
    "`gemm_fp16`": HALVES,
    "`dot`": Kernel("rp_simd_baseline", "simd_dot", "fmla", 4),
    "`depthwise`": Kernel("rp_simd_baseline", "simd_depthwise", "fmla", 4),
    "`depthwise_fp16`": Kernel("rp_half_neon", "depthwise", "fmla", 8, "fp16"),
    "`gemm_int16`": Kernel("rp_integer_baseline", "multiply_pairs", "smlal", 4),
    "`gemm_int8`, `neon`": Kernel("rp_integer_baseline", "multiply_quads", "sm(ull|lal)", 8),
    "`gemm_int8`, `neondot`": Kernel("rp_integer_neon_dot", "multiply_quads", "sdot", 16, "dot"),
    "`gemm_int8`, `neoni8mm`": Kernel(
        "rp_integer_neon_i8mm", "multiply_quads", "smmla", 32, "i8mm"
    ),
}
LEAST_GAIN_OF_HALVES = 1.7
TRIPS_BETWEEN_CARRIES = 8  # RP_HALF_RUN / RP_HALF_LANES
ITERATIONS = 100
SPILL = r"(ld|st)\w+\t(\{v|[qdsh]\d).*\[(sp|x29)"
_INSTRUCTION = re.compile(r"^ *([0-9a-f]+):\t([^/\n]*)", re.MULTILINE)
_BRANCH = re.compile(r"(b|b\.\w+|[ct]bn?z)\t(?:.*, )?([0-9a-f]+) <.*")


def output_of(*command: str | Path, text: str | None = None) -> str:
    return subprocess.run(command, input=text, check=True, capture_output=True, text=True).stdout


def count(code: Code, pattern: str) -> int:
    return sum(bool(re.match(pattern, instruction)) for instruction in code)


def straight_runs(build: Path, kernel: Kernel) -> Iterator[tuple[Code, bool]]:
    """The function's runs of instructions up to each branch, and whether each is a whole loop."""
    (path,) = build.glob(f"src/backend/cpu/CMakeFiles/{kernel.table}.dir/simd/*.o")
    options = ["--no-show-raw-insn", f"--disassemble={kernel.function}"]
    listing = output_of("aarch64-linux-gnu-objdump", *options, path)
    run: dict[str, str] = {}
    for address, instruction in _INSTRUCTION.findall(listing):
        run[address] = re.sub(r"[0-9a-f]+ <.*", "0", instruction.strip())
        if branch := _BRANCH.match(instruction):
            is_loop = branch[2] in run
            yield list(run.values())[list(run).index(branch[2]) if is_loop else 0 :], is_loop
            run = {}


def inner_loops(build: Path, kernel: Kernel) -> list[Code]:
    """The loops that multiply, one or more for each shape of tile, with the widest last."""
    loops = [code for code, is_loop in straight_runs(build, kernel) if is_loop]
    loops = [loop for loop in loops if count(loop, kernel.multiply)]
    if not loops:
        sys.exit(f"expected a loop of {kernel.multiply} in {kernel.table}'s {kernel.function}")
    return sorted(loops, key=lambda loop: count(loop, kernel.multiply))


def steady_work(build: Path, kernel: Kernel) -> Code:
    """The widest loop. For halves, it is a whole run, from zeroing its sums to carrying them."""
    loop = inner_loops(build, kernel)[-1]
    if kernel != HALVES:
        return loop
    runs = [code for code, _ in straight_runs(build, kernel)]
    # The compiler starts the carry before the branch that asks whether this run is the first.
    after_loop = runs[runs.index(loop) + 1]
    carry = after_loop + max(runs, key=lambda code: count(code, "fcvtl|fadd"))
    sums = {re.split(r"[\t.]", line)[1] for line in loop if line.startswith("fmla")}
    return [f"movi\t{name}.2d, #0" for name in sorted(sums)] + loop * TRIPS_BETWEEN_CARRIES + carry


def cycles(code: Code, core: Core, mca: str) -> float:
    options = ["-mtriple=aarch64", f"-mcpu={core.model}", f"-iterations={ITERATIONS}"]
    report = output_of(mca, *options, text="\n".join(code))
    return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS


def check_spills(build: Path) -> list[str]:
    return [
        f"{name} spills in a loop of {count(loop, kernel.multiply)} multiplications"
        for name, kernel in KERNELS.items()
        for loop in inner_loops(build, kernel)
        if count(loop, SPILL)
    ]


def print_estimates(build: Path, mca: str) -> list[str]:
    """Prints each kernel's products a cycle, and returns a complaint for each gain too small."""
    print("| Inner loop | Instructions | Multiplying | " + " | ".join(CORES) + " |")
    print("|---" + "|---:" * (2 + len(CORES)) + "|")
    rates: dict[tuple[Kernel, str], float] = {}
    for name, kernel in KERNELS.items():
        code = steady_work(build, kernel)
        multiplications = count(code, kernel.multiply)
        for core_name, core in CORES.items():
            if not kernel.extension or kernel.extension in core.extensions:
                products = multiplications * kernel.products
                rates[kernel, core_name] = products / cycles(code, core, mca)
        cells = [f"{rates[kernel, core]:.1f}" if (kernel, core) in rates else "" for core in CORES]
        print(f"| {name} | {len(code)} | {multiplications} | " + " | ".join(cells) + " |")

    gains = {c: rates[HALVES, c] / rates[FLOATS, c] for c in CORES if (HALVES, c) in rates}
    print("\nfp16 over float32: " + ", ".join(f"{c} {gain:.2f}" for c, gain in gains.items()))
    return [f"fp16 gains too little on the {c}" for c in gains if gains[c] < LEAST_GAIN_OF_HALVES]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of a build for AArch64")
    parser.add_argument("--mca", default="llvm-mca")
    parser.add_argument("--spills", action="store_true", help="only look for spills, without LLVM")
    parser.add_argument("--show", choices=[name.replace("`", "") for name in KERNELS])
    arguments = parser.parse_args()

    for name, kernel in KERNELS.items():
        if name.replace("`", "") == arguments.show:
            print(*steady_work(arguments.build, kernel), sep="\n")
            return 0
    complaints = check_spills(arguments.build)
    if not arguments.spills:
        complaints += print_estimates(arguments.build, arguments.mca)
    for complaint in complaints:
        print(complaint, file=sys.stderr)
    return 1 if complaints else 0


if __name__ == "__main__":
    sys.exit(main())
