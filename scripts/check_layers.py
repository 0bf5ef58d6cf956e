"""Checks the layout of the C code, which docs/internals/architecture.md describes.

A file depends on the headers that it includes, and on the files that define the functions and
tables that it names. It may depend only on its own layer and on those below, and no files may
depend on each other in a circle.
"""

import graphlib
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

# Each list orders neighbouring folders from the bottom up. The files that lie directly in their
# parent are in none of them, and so may both use and be used by any.
LAYERS = {
    "": "include src cli frontends",
    "src": "base device graph backend model runtime network training doctor",
    "src/base": "os containers",
    "src/device": "quirks spirv sync vulkan opencl",
    "src/graph": "constants build passes gradient",
    "src/backend": "weights tuning reference host cpu gpu",
    "src/backend/cpu": "simd support matmul attention ops conv",
    "src/backend/gpu": "kernels algorithms compile run tune",
    "src/backend/gpu/kernels": "include elementwise indexing lines conv matmul attention",
    "src/model": "common flatbuffers frame onnx tflite armnn",
    "src/model/onnx": "parse lower operators write",
    "src/runtime": "plan auto submit",
    "cli": "support formats job commands",
}
# These use the library as any program does.
USERS = ("cli", "frontends", "examples", "bench")
# The one private header that the tool may use: it is plumbing that has no place in the API.
SHARED_WITH_TOOL = Path("src/base/os/draft.h")
SYSTEM_FOLDERS = ("src/base/os", "src/doctor")
# The library's system headers that only some folders may include.
CONFINED = (
    (re.compile(r"(vulkan|CL)/"), ("src/device",)),
    (
        re.compile(
            r"sys/|linux/|(dirent|dlfcn|fcntl|link|malloc|poll|pthread|sched|signal|time|unistd)\.h"
        ),
        SYSTEM_FOLDERS,
    ),
)
# The ways to the operating system that need none of those headers.
SYSTEM_CALL = re.compile(
    r"\b(?:pthread_\w+|(?:fopen|freopen|tmpfile|remove|rename|realpath|system|popen|posix_memalign"
    r"|(?:secure_)?getenv)(?=\())"
)
MOST_FILES = 25

COMMENT = re.compile(r"//.*")
STRING = re.compile(r'"(?:\\.|[^"\\\n])*"')
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"](.+?)[>"]', re.MULTILINE)
# clang-format starts a definition, and the brace of a function's body, in the first column.
DEFINITION = re.compile(
    r"^(static |TEMPLATE )?(?!typedef)\w[^\n(=;{]*?[ *](\w+)(?:\([^;{]*?\)\n\{|(?:\[.*?\])* =)",
    re.MULTILINE,
)
NAME = re.compile(r"(?<![.>\w])\w+")

Dependencies = dict[Path, set[Path]]


def resolve(root: Path, source: Path, name: str) -> Path | None:
    for folder in (source.parent, source.parts[0], "cli", "src", "include"):
        if (root / folder / name).is_file():
            return (root / folder / name).resolve().relative_to(root)
    return None


def find_includes(root: Path, texts: dict[Path, str]) -> Dependencies:
    return {
        source: {
            target for name in INCLUDE.findall(text) if (target := resolve(root, source, name))
        }
        for source, text in texts.items()
    }


def find_calls(texts: dict[Path, str]) -> Dependencies:
    """Within the library, the tool and each front end. Names that cross those are public."""

    def program_of(source: Path) -> tuple[str, ...]:
        return source.parts[: 2 if source.parts[0] == "frontends" else 1]

    code = {
        source: STRING.sub("", text)
        for source, text in texts.items()
        if source.suffix == ".c" and source.parts[0] not in ("examples", "bench")
    }
    definers, own = defaultdict(set), defaultdict(set)
    for source, text in code.items():
        for is_private, name in DEFINITION.findall(text):
            own[source].add(name)
            if not is_private:
                definers[program_of(source), name].add(source)
    return {
        source: {
            target
            for name in set(NAME.findall(text)) - own[source]
            for target in definers.get((program_of(source), name), ())
        }
        for source, text in code.items()
    }


def objection(source: Path, target: Path) -> str:
    if source.parts[0] in USERS and target.parts[0] == "src":
        return "" if target == SHARED_WITH_TOOL else "it is not public"
    if source.parts[0] in ("examples", "bench"):
        return ""
    pairs = enumerate(zip(source.parent.parts, target.parent.parts, strict=False))
    depth = next((i for i, (ours, theirs) in pairs if ours != theirs), None)
    if depth is None:
        return ""
    order = LAYERS.get("/".join(source.parts[:depth]), "").split()
    if source.parts[depth] not in order or target.parts[depth] not in order:
        return "one of the two is in no layer"
    is_higher = order.index(target.parts[depth]) > order.index(source.parts[depth])
    return "it is in a higher layer" if is_higher else ""


def find_confined_headers(texts: dict[Path, str]) -> Iterator[str]:
    for source, text in texts.items():
        for name in re.findall(r"#include <(.+)>", text) if source.parts[0] == "src" else ():
            for pattern, folders in CONFINED:
                if pattern.match(name) and not any(map(source.is_relative_to, folders)):
                    yield f"{source} may not include {name}: only {' and '.join(folders)} may"


def find_system_calls(texts: dict[Path, str]) -> Iterator[str]:
    for source, text in texts.items():
        if source.parts[0] == "src" and not any(map(source.is_relative_to, SYSTEM_FOLDERS)):
            for name in sorted(set(SYSTEM_CALL.findall(STRING.sub("", text)))):
                yield f"{source} may not use {name}: src/base/os has the library's way to do that"


def find_circles(dependencies: Dependencies) -> Iterator[str]:
    remaining = {source: sorted(targets) for source, targets in dependencies.items()}
    while True:
        try:
            graphlib.TopologicalSorter(remaining).prepare()
            return
        except graphlib.CycleError as error:
            circle = error.args[1][::-1]
        yield "these depend on each other in a circle: " + " -> ".join(map(str, circle))
        remaining[circle[-2]].remove(circle[-1])


def find_crowded_folders(root: Path) -> Iterator[str]:
    files = (
        path for top in ("src", "cli", "frontends", "tests") for path in (root / top).rglob("*")
    )
    counts = Counter(path.parent for path in files if path.is_file() and path.suffix != ".pyc")
    for folder, count in sorted(counts.items()):
        if count > MOST_FILES:
            yield f"{folder.relative_to(root)} has {count} files, and may have {MOST_FILES}"


def find_violations(root: Path) -> Iterator[str]:
    texts = {
        path.relative_to(root): COMMENT.sub("", path.read_text("utf-8"))
        for folder in ("include", "src", *USERS)
        for path in sorted((root / folder).rglob("*.[ch]"))
    }
    includes, calls = find_includes(root, texts), find_calls(texts)
    dependencies = {source: includes[source] | calls.get(source, set()) for source in texts}
    for source, targets in dependencies.items():
        for target in sorted(targets):
            if reason := objection(source, target):
                yield f"{source} may not use {target}: {reason}"
    yield from find_confined_headers(texts)
    yield from find_system_calls(texts)
    yield from find_circles(dependencies)
    yield from find_crowded_folders(root)


if __name__ == "__main__":
    top = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent).resolve()
    sys.exit("\n".join(find_violations(top)) or 0)
