"""Reads what a board's compiler says of a pipeline: its statistics, and its machine code."""

import re
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Instruction:
    """What a GPU issues at once: on V3D and Bifrost, that is two operations side by side."""

    text: str
    operations: list[str]
    slots: int = 1  # How many the compiler counts it as.
    multiply_adds: int = 0  # Those slots that hold a multiply-add, a half of one or a dot product.
    cycles: dict[str, float] = field(default_factory=dict)  # On each of a Mali's units.
    target: int | None = None  # The index of the instruction to which it branches.
    delay: int = 0  # How many after it run before the branch is taken.


def read_v3d(listing: str) -> list[Instruction]:
    code: list[Instruction] = []
    for line in filter(str.strip, listing.splitlines()):
        names = [re.split(r"[ .]", part.strip())[0] for part in line.split(";")]
        names = [name for name in names if name != "nop"] or ["nop"]
        is_product = any(re.fullmatch(r"v?fmul|v?fadd(nf)?|v8dot", name) for name in names)
        code.append(Instruction(line, names, multiply_adds=is_product))
        if branch := re.match(r"bu?(?:\.\w+)?\s+(-?\d+)", line):
            code[-1].delay = 3
            code[-1].target = len(code) + 3 + int(branch[1]) // 8
    return code


MALI_PRODUCT = re.compile(r"FMA|FADD|FMUL|IDP")
MALI_MEMORY = re.compile(r"LOAD|STORE|LD_|LEA_|ATOM|AXCHG|ACMPXCHG")
VALHALL_SPECIAL = re.compile(r"IMUL|.?.SHIFT|FRCP|FRSQ|FEXP|FLOG|FSIN|FCOS|CLPER|POPC|BITREV|MUX")


def read_bifrost(listing: str) -> list[Instruction]:
    """The rates are those of Mesa's statistics: 24 tuples and one load or store a cycle."""
    code: list[Instruction] = []
    clauses: dict[str, int] = {}
    pattern = r"^(clause_\d+):|^ +(\*(\w+).*)\n +(\+(\w+).*)"
    for clause, first, first_name, second, second_name in re.findall(pattern, listing, re.M):
        if clause:
            clauses[clause] = len(code)
            continue
        names = [name for name in (first_name, second_name) if name != "NOP"]
        is_memory = bool(MALI_MEMORY.match(second_name))
        cycles = {"arith": (not is_memory or first_name != "NOP") / 24, "ls": float(is_memory)}
        products = sum(bool(MALI_PRODUCT.match(name)) for name in names)
        code.append(Instruction(f"{first:<56} {second}", names, len(names), products, cycles))
    for instruction in code:
        if branch := re.search(r"clause_\d+", instruction.text):
            instruction.target = clauses.get(branch[0])
    return code


def read_valhall(listing: str) -> list[Instruction]:
    """The rates are those of Mesa's statistics."""
    rates = {"fma": 64, "cvt": 64, "sfu": 16, "ls": 1}
    units = {"fma": MALI_PRODUCT, "sfu": VALHALL_SPECIAL, "ls": MALI_MEMORY}
    code: list[Instruction] = []
    for line, name in re.findall(r"^ +(([A-Z]\w+).*)", listing, re.M):
        unit = next((unit for unit, pattern in units.items() if pattern.match(name)), "cvt")
        cycles = {other: (other == unit) / rate for other, rate in rates.items()}
        code.append(Instruction(line, [name], 1, unit == "fma", cycles))
        if branch := re.match(r"BRANCHZ\b.*offset:(-?\d+)", line):
            code[-1].target = len(code) + int(branch[1])
    return code


def read_adreno(listing: str) -> list[Instruction]:
    """Leaves out the preamble, which runs once for a whole dispatch."""
    code: list[Instruction] = []
    labels: dict[str, int] = {}
    for line in listing.rpartition("shpe\n")[2].splitlines():
        if re.fullmatch(r"l\d+:", line):
            labels[line[:-1]] = len(code)
        elif found := re.match(r"(?:\(\w+\) ?)*([a-z][\w.]*)(?: |$)", line):
            repeats, waits = (
                int(flag[1]) if (flag := re.search(rf"\({word}(\d)\)", line)) else 0
                for word in ("rpt", "nop")
            )
            is_product = bool(re.match(r"(mad|mul|add)\.f|dp[24]acc", found[1]))
            names = [found[1]] * (1 + repeats) + ["nop"] * waits
            code.append(Instruction(line, names, len(names), is_product * (1 + repeats)))
    for instruction in code:
        if branch := re.search(r"#(l\d+)", instruction.text):
            instruction.target = labels.get(branch[1])
    return code


@dataclass
class Counts:
    """Static figures for a run of instructions, each counted once."""

    code: list[Instruction]

    @property
    def instructions(self) -> int:
        return sum(instruction.slots for instruction in self.code)

    @property
    def multiply_adds(self) -> int:
        return sum(instruction.multiply_adds for instruction in self.code)

    @property
    def operations(self) -> Counter[str]:
        return Counter(name for instruction in self.code for name in instruction.operations)

    def __str__(self) -> str:
        cycles: dict[str, float] = {}
        for instruction in self.code:
            for unit, share in instruction.cycles.items():
                cycles[unit] = cycles.get(unit, 0) + share
        text = f"{self.multiply_adds}/{self.instructions}"
        text += f" = {self.multiply_adds / max(self.instructions, 1):.0%}"
        return f"{text} {describe_cycles(cycles)}".strip()


def describe_cycles(cycles: dict[str, float]) -> str:
    return " ".join(f"{unit} {count:.1f}" for unit, count in cycles.items())


@dataclass
class Report:
    seconds: float
    scratch: int  # Bytes of private arrays in memory. V3D counts spilled registers in too.
    spills: int  # Instructions that store or reload a register.
    occupancy: str
    instructions: int
    cycles: dict[str, float]
    code: list[Instruction]

    def innermost_loops(self) -> list[range]:
        ends = {
            instruction.target: index + 1 + instruction.delay
            for index, instruction in enumerate(self.code)
            if instruction.target is not None and instruction.target <= index
        }
        return [
            range(start, end)
            for start, end in sorted(ends.items())
            if not any(start < other and ends[other] <= end for other in ends)
        ]

    def counts(self, part: range) -> Counts:
        return Counts(self.code[part.start : part.stop])

    def main_loop(self) -> Counts | None:
        """The innermost loop with the most multiply-adds."""
        loops = map(self.counts, self.innermost_loops())
        return max(loops, key=lambda loop: loop.multiply_adds, default=None)


def sections(output: str) -> list[str]:
    """The statistics, and then the listings. The last two are the final NIR and machine code."""
    return re.split(r"^@listing .*\n", output, flags=re.M)


def read_figures(statistics: str) -> dict[str, float]:
    """Vulkan's statistics, with those of the line that V3DV and PanVK print for shader-db."""
    figures = {name: float(value) for name, value in re.findall(r"^@(.*)=(.*)", statistics, re.M)}
    lines = re.findall(r"^.* shader: \d+ inst.*", statistics, re.M)
    # V3DV prints a line for each attempt, and may keep another than the last.
    kept = [line for line in lines if f" {figures.get('Instruction Count', 0):.0f} inst," in line]
    for line in (kept or lines)[-1:]:
        figures |= {name: float(value) for value, name in re.findall(r" ([\d.]+) ([\w-]+),", line)}
        figures["inst"] = int(re.findall(r"(\d+) inst", line)[0])
        figures["spills"] = sum(map(int, *re.findall(r"(\d+):(\d+) spills:fills", line)))
    return figures


def read_report(driver: str, output: str) -> Report:
    """`output` is what compiler.c printed for one pipeline."""
    statistics, *_, nir, listing = sections(output)
    figures = read_figures(statistics)
    scratch = float("".join(re.findall(r"^scratch: (\d+)", nir, re.M)) or 0)
    if driver == "broadcom":
        code = read_v3d(listing)
        scratch = figures["Spill Size"]
        occupancy = "{max-temps:.0f} regs, {threads:.0f} threads".format_map(figures)
        occupancy += f", try {figures['Compile Strategy'] + 1:.0f}"
    elif driver == "panfrost":
        code = read_bifrost(listing) if "tuples" in figures else read_valhall(listing)
        # A kernel has 64 registers, or 32 and twice the threads.
        occupancy = f"{64 / figures['threads']:.0f} regs"
    else:
        code = read_adreno(listing)
        figures["inst"] = figures["Instruction Count"]
        figures["spills"] = figures["STP Count"] + figures["LDP Count"]
        registers = 4 * figures["Registers used"] + 2 * figures["Half-registers used"]
        occupancy = f"{registers:.0f} regs, {figures['Max Waves Per Core']:.0f} waves"
    units = {"arith": "arith", "ldst": "ls", "fma": "fma", "cvt": "cvt", "sfu": "sfu", "ls": "ls"}
    return Report(
        seconds=figures["Seconds"],
        scratch=int(scratch),
        spills=int(figures["spills"]),
        occupancy=occupancy,
        instructions=int(figures["inst"]),
        cycles={unit: figures[name] for name, unit in units.items() if name in figures},
        code=code,
    )
