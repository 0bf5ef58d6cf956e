"""The library's exported names and dependencies, and the check on layers."""

import re
import runpy
import subprocess
import sys

import pytest


def symbols(*arguments):
    listing = subprocess.check_output(
        ["nm", "--defined-only", "--portability", *arguments], text=True
    )
    return {line.split()[0] for line in listing.splitlines() if not line.endswith(":")}


def test_the_shared_library_exports_the_public_api_and_nothing_else(root, build):
    headers = "".join(path.read_text() for path in (root / "include/redpoll").glob("*.h"))
    declared = set(re.findall(r"^RP_API [^(;]*?(\w+)\(", headers, re.MULTILINE))
    assert symbols("--dynamic", build / "libredpoll.so") == declared


def test_the_binary_interface_is_the_listed_one(root, build):
    if sys.maxsize < 2**32:
        pytest.skip("the list is for 64-bit machines")
    command = [sys.executable, root / "scripts/abi.py", "check", build]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("old", "new", "breaks"),
    [
        ("function rp_f: void(*)(int)", "function rp_f: void(*)(int);function rp_g: void(*)()", 0),
        ("function rp_f: void(*)(int)", "function rp_f: void(*)(long)", 1),
        ("function rp_f: void(*)(int)", "function rp_g: void(*)(int)", 1),
        ("constant RP_A: 1", "constant RP_A: 2", 1),
        ("struct rp_s: 16 bytes", "struct rp_s: 24 bytes;field rp_s.b: int at 16", 0),
        ("struct rp_s: 16 bytes", "struct rp_s: 16 bytes;field rp_s.b: int at 12", 1),
        ("struct rp_range: 24 bytes", "struct rp_range: 32 bytes", 1),
        ("field rp_s.a: int at 8", "field rp_s.a: int at 12", 1),
    ],
)
def test_what_breaks_the_binary_interface(root, old, new, breaks):
    find_breaks = runpy.run_path(root / "scripts/abi.py")["find_breaks"]
    assert len(find_breaks(old.split(";"), new.split(";"))) == breaks


def test_the_static_library_defines_only_prefixed_names(build):
    names = symbols("--extern-only", build / "libredpoll.a")
    assert "rp_version" in names
    assert {name for name in names if not name.startswith("rp_")} == set()


@pytest.mark.parametrize("name", ["libredpoll.so", "redpoll"])
def test_only_the_c_library_is_needed(build, name):
    listing = subprocess.check_output(["readelf", "--dynamic", build / name], text=True)
    needed = set(re.findall(r"\(NEEDED\).*\[lib(\w+)", listing))
    assert {"c"} <= needed <= {"c", "m", "dl", "pthread"}


def test_the_stripped_library_is_under_six_megabytes(build, tmp_path):
    if "CMAKE_BUILD_TYPE:STRING=Release" not in (build / "CMakeCache.txt").read_text():
        pytest.skip("the limit is for a release build")
    subprocess.run(["strip", "-o", tmp_path / "stripped", build / "libredpoll.so"], check=True)
    assert (tmp_path / "stripped").stat().st_size < 6_000_000


LOW = {"src/base/low.h": "", "src/base/low.c": "void rp_low(void)\n{\n    rp_middle();\n}\n"}
HIGH = {"src/graph/high.h": "", "src/graph/passes/pass.c": "int rp_pass(int x)\n{\n}\n"}


@pytest.mark.parametrize(
    ("source", "text", "complaint"),
    [
        ("src/graph/a.c", '#include "base/low.h"', None),
        ("src/graph/a.c", "int y = rp_pass(1);", None),
        ("src/base/a.c", '#include "graph/high.h"', "higher layer"),
        ("src/base/a.c", '#include "../graph/high.h"', "higher layer"),
        ("src/graph/build/a.c", "int y = rp_pass(1);", "higher layer"),
        ("src/unknown/a.c", '#include "base/low.h"', "no layer"),
        ("src/graph/a.c", "#include <vulkan/vulkan.h>", "only src/device"),
        ("src/graph/a.c", "#include <pthread.h>", "only src/base/os"),
        ("src/base/os/a.c", "#include <pthread.h>", None),
        ("cli/a.c", "#include <base/low.h>", "not public"),
        ("src/base/a.c", "void rp_middle(void)\n{\n    rp_low();\n}", "circle"),
        ("src/base/a.c", "void rp_middle(void)\n{\n    // rp_low();\n}", None),
    ],
)
def test_layer_check(root, tmp_path, source, text, complaint):
    for name, content in (LOW | HIGH | {source: text}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    command = [sys.executable, root / "scripts/check_layers.py", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == bool(complaint), done.stderr
    assert not complaint or (complaint in done.stderr and source in done.stderr)


@pytest.mark.parametrize("count", [25, 26])
def test_the_layer_check_limits_the_files_of_a_folder(root, tmp_path, count):
    (tmp_path / "tests").mkdir()
    for number in range(count):
        (tmp_path / f"tests/{number}.py").touch()
    done = subprocess.run([sys.executable, root / "scripts/check_layers.py", tmp_path])
    assert done.returncode == (count > 25)
