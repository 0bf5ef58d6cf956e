"""Checks that each folder includes only from itself and from the layers below it."""

import re
import sys
from pathlib import Path

# From the bottom up.
LAYERS = (
    "include",
    "src/base",
    "src/device",
    "src/graph",
    "src/backend",
    "src/model",
    "src/runtime",
    "src/network",
    "src/training",
    "src/doctor",
)
USERS = ("cli", "examples", "bench")
# The one private header that the tool may use: it is plumbing that has no place in the API.
SHARED_WITH_TOOL = Path("src/base/draft.h")
# Only the folder on the right may include the one on the left.
PRIVATE = {"src/device/vulkan": "src/device", "src/device/opencl": "src/device"}
DRIVER_HEADERS = re.compile(r"(vulkan|CL)/")
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"](.+?)[>"]', re.MULTILINE)


def level(path):
    return next((i for i, folder in enumerate(LAYERS) if path.is_relative_to(folder)), None)


def resolve(root, source, name):
    for folder in (source.parent, Path(source.parts[0]), Path("src"), Path("include")):
        if (root / folder / name).is_file():
            return (root / folder / name).resolve().relative_to(root)
    return None


def objection(source, name, target):
    if target is None:
        in_library = level(source) is not None and not source.is_relative_to("src/device")
        return "only src/device sees a GPU API" if in_library and DRIVER_HEADERS.match(name) else ""
    if source.parts[0] == "cli" and target == SHARED_WITH_TOOL:
        return ""
    if source.parts[0] in USERS:
        return "" if target.parts[0] in ("include", source.parts[0]) else "it is not public"
    for folder, owner in PRIVATE.items():
        if target.is_relative_to(folder) and not source.is_relative_to(owner):
            return f"it is private to {owner}"
    if None in (level(source), level(target)):
        return "one of the two is in no layer"
    return "it is in a higher layer" if level(target) > level(source) else ""


def find_violations(root):
    for folder in ("include", "src", *USERS):
        for path in sorted((root / folder).rglob("*.[ch]")):
            source = path.relative_to(root)
            for name in INCLUDE.findall(path.read_text("utf-8")):
                if reason := objection(source, name, resolve(root, source, name)):
                    yield f"{source} may not include {name}: {reason}"


if __name__ == "__main__":
    root = Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent.parent).resolve()
    sys.exit("\n".join(find_violations(root)) or 0)
