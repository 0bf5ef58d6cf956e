"""Runs the manual's code samples, and follows its links.

Python blocks run in order, page by page. A C or CMake block is an exact excerpt of a source file,
or else it is built and run. Of shell blocks, the lines that use Redpoll run. Those that build,
install or test it, and the benchmarks, do not, but the files that they name must exist.
"""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import armnn_files
import decoders
import redpoll
import tflite_oracle
from oracle import make_model, node, random_array
from wav_files import sound, wav

ROOT = Path(__file__).resolve().parents[3]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("*/README.md")),
    *sorted(ROOT.glob("docs/**/*.md")),
]
PAGES = [page for page in PAGES if not page.parent.name.startswith((".", "build"))]
USES_REDPOLL = re.compile(
    r"(build/)?(redpoll|ExecuteNetwork) |cc |cmake -S examples |\./|python3? (examples/|-c )"
)
REAL_MODEL = re.compile(r"yunet\S+|selfie\S+|silero\S+")
LINK_FLAGS = (
    '$(pkg-config --cflags --libs redpoll) -Wl,-rpath,"$(pkg-config --variable=libdir redpoll)"'
)
PICTURE = random_array(1, 3, 8, 8)


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", page.read_text(), re.M | re.S)
    return [textwrap.dedent(text) for _, text in found]


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def folder(tmp_path, monkeypatch, prefix):
    """A user's folder, with stand-ins for the samples' files, and Redpoll in a private prefix."""
    for name in ("demo", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(prefix / "bin")
    (tmp_path / "photos").mkdir()
    picture = Image.open(ROOT / "demo/cat.png").convert("RGB").resize((40, 30))
    for name in ("photo.jpg", "photos/a.jpg", "photos/b.png"):
        picture.save(tmp_path / name)
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\n")
    (tmp_path / "speech.wav").write_bytes(wav(sound(1000)))
    np.savetxt(tmp_path / "in.txt", PICTURE.ravel())

    nodes = [
        node("Mul", "x backbone.scale", "a"),
        node("Mul", "a conv1.weight", "b"),
        node("ReduceMean", "b", axes=[2, 3], keepdims=0),
    ]
    weights = dict.fromkeys(["backbone.scale", "conv1.weight"], random_array(3, 1, 1))
    (tmp_path / "model.onnx").write_bytes(make_model(nodes, {"x": PICTURE}, constants=weights))
    (tmp_path / "decoder.onnx").write_bytes(decoders.Decoder.of(decoders.group_query).model)
    graph = tflite_oracle.single("LOGISTIC", [PICTURE.reshape(1, 8, 8, 3)])
    (tmp_path / "model.tflite").write_bytes(graph.serialise())
    network = armnn_files.single("Abs", [PICTURE.reshape(1, 8, 8, 3)])
    (tmp_path / "model.armnn").write_bytes(network.serialise())

    (description,) = prefix.rglob("redpoll.pc")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "python"))
    monkeypatch.setenv("PKG_CONFIG_PATH", str(description.parent))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setenv("CMAKE_PREFIX_PATH", str(prefix))
    monkeypatch.setenv("REDPOLL_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path


def run(line):
    done = subprocess.run(["bash", "-eo", "pipefail", "-c", line], capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"


def is_excerpt(sample, pattern):
    sources = [path for top in ("src", "cli", "examples") for path in (ROOT / top).rglob(pattern)]
    return any(" ".join(sample.split()) in " ".join(path.read_text().split()) for path in sources)


def is_kernel(sample):
    return "RP_BEGIN" in sample


@pages_with("python")
def test_python(page, folder):
    # What a page's first sample may take as given.
    names = {
        "redpoll": redpoll,
        "session": redpoll.InferenceSession("model.onnx", "cpu"),
        "x": PICTURE,
        "array": PICTURE,
        "dy": random_array(1, 3),
        "batches": [(PICTURE, [2])],
        "source": next(filter(is_kernel, reversed(blocks(page, "c"))), None),
    }
    for sample in blocks(page, "python"):
        exec(compile(sample, f"{page.name}, a sample", "exec"), names)


@pages_with("c")
def test_c(page, folder):
    for sample in blocks(page, "c"):
        if is_kernel(sample):
            constants = [1] * sample.count("RP_CONSTANT")
            redpoll.compute.Device("vulkan").kernel(sample, constants=constants)
        elif not is_excerpt(sample, "*.[ch]"):
            functions, statements = re.fullmatch(r"(.*^}\n)?(.*)", sample, re.M | re.S).groups("")
            main = "" if "int main" in sample else f"int main(void) {{\n{statements}}}\n"
            source = f"#include <redpoll/redpoll.h>\n#include <stdio.h>\n{functions}{main}"
            (folder / "sample.c").write_text(source)
            run(f"cc -Werror sample.c {LINK_FLAGS} -o sample && ./sample")


@pages_with("cmake")
def test_cmake(page, folder):
    shutil.copy(ROOT / "examples/run_model.c", "main.c")
    shutil.copy(ROOT / "examples/compute/multiply.kernel", ".")
    start = "cmake_minimum_required(VERSION 3.18)\nproject(app C)\nadd_executable(app main.c)\n"
    for sample in blocks(page, "cmake"):
        if not is_excerpt(sample, "CMakeLists.txt"):
            (folder / "CMakeLists.txt").write_text(start + sample)
            run("cmake -B app && cmake --build app && app/app")


@pages_with("sh")
def test_shell(page, folder, request):
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").replace("|\n", "|").splitlines():
        for path in re.findall(r"(?<![\w/-])(?:bench|scripts|tests|examples|demo)/[\w./-]+", line):
            assert (ROOT / path).exists(), line
        for name in REAL_MODEL.findall(line) if USES_REDPOLL.match(line) else ():
            (folder / name).unlink(missing_ok=True)
            (folder / name).symlink_to(request.getfixturevalue("models") / name)
        if USES_REDPOLL.match(line):
            run(line)


def anchors(page):
    text = re.sub(r"^ *```.*?```", "", page.read_text(), flags=re.M | re.S)
    titles = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere():
    reached = set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
            reached |= {target} if page.parent == ROOT else set()
    assert set(ROOT.glob("docs/**/*.md")) <= reached


def test_each_users_page_shows_an_example_before_its_tables():
    for page in set(ROOT.glob("docs/*.md")) - {ROOT / "docs/glossary.md"}:
        opening = page.read_text().split("\n|")[0]
        assert re.search(r"^```(sh|c|python)$", opening, re.M), page.name
