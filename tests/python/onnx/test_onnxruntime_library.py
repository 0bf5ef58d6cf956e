"""build/libonnxruntime.so, which stands in for ONNX Runtime's C interface.

The tests that are marked `onnxruntime_c` need its real headers and sherpa-onnx, and the builds with
sanitizers. `.ci/run onnxruntime` provides those.
"""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import onnx
import onnxruntime
import pytest

ROOT = Path(__file__).resolve().parents[3]
SOURCE = ROOT / "frontends/onnxruntime"
CLIENT = ROOT / "tests/support/onnxruntime_client.cpp"
SLOTS = re.findall(r"^([A-Z]+)\((\w+)\)", (SOURCE / "slots.h").read_text(), re.M)
NOT_IMPLEMENTED = 9

needs_the_real_thing = pytest.mark.onnxruntime_c


def output_of(*command, **variables):
    done = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def table_of(library, version):
    """The table's function pointers, which are false if the library does not serve the version."""
    pointers = ctypes.POINTER(ctypes.c_void_p)
    get_base = ctypes.CDLL(library).OrtGetApiBase
    get_base.restype = pointers
    return ctypes.CFUNCTYPE(pointers, ctypes.c_uint32)(get_base()[0])(version)


def test_it_exports_its_entry_points_with_no_version(build):
    listing = output_of("nm", "--dynamic", "--defined-only", build / "libonnxruntime.so")
    assert re.findall(r" T (\S+)", listing) == [
        "OrtGetApiBase",
        "OrtSessionOptionsAppendExecutionProvider_CPU",
    ]


def test_it_is_installed_in_a_folder_of_its_own(prefix):
    libraries = sorted(prefix.rglob("libonnxruntime.so*"))
    assert [path.parts[-3:-1] for path in libraries] == [("redpoll", "onnxruntime")] * 2
    for library in libraries:
        output_of(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{library}').OrtGetApiBase")


def test_no_slot_is_null_and_a_call_that_is_lacked_names_itself(build):
    assert not table_of(build / "libonnxruntime.so", 1000)
    table = table_of(build / "libonnxruntime.so", 29)
    assert len(SLOTS) >= 425
    assert all(table[: len(SLOTS)])

    def call(name, result, *arguments):
        index = [name for _, name in SLOTS].index(name)
        return ctypes.CFUNCTYPE(result, *[ctypes.c_void_p] * len(arguments))(table[index])(
            *arguments
        )

    for name in (name for kind, name in SLOTS if kind == "LACKED"):
        status = call(name, ctypes.c_void_p)
        assert call("GetErrorCode", ctypes.c_int, status) == NOT_IMPLEMENTED
        assert call("GetErrorMessage", ctypes.c_char_p, status).endswith(f"::{name}".encode())
        call("ReleaseStatus", None, status)


@pytest.fixture(scope="module")
def headers():
    (header,) = Path(os.environ["ONNXRUNTIME_PREFIX"]).rglob("onnxruntime_c_api.h")
    return f"-I{header.parent}"


@needs_the_real_thing
def test_each_slot_has_its_real_place_and_type(headers, tmp_path):
    named = [(kind, name) for kind, name in SLOTS if not name.startswith("Slot")]
    lines = [
        "#include <onnxruntime_c_api.h>",
        "#include <stddef.h>",
        "#define FRONTENDS_ONNXRUNTIME_ABI_H",
        f'#include "{SOURCE}/calls.h"',
        f'_Static_assert(sizeof(OrtApi) == {len(named)} * sizeof(void *), "the count");',
    ]
    for index, (kind, name) in enumerate(named):
        lines.append(f'_Static_assert(offsetof(OrtApi, {name}) == {index} * sizeof(void *), "");')
        if kind == "SERVED":
            lines.append(f"__typeof__(((OrtApi *)0)->{name}) served_{name} = ort_{name};")
    (tmp_path / "slots.c").write_text("\n".join(lines))
    output_of("cc", "-Werror", "-fsyntax-only", headers, tmp_path / "slots.c")

    code = output_of("cc", "-E", "-P", headers, tmp_path / "slots.c")
    table = code.split("struct OrtApi {")[1].split("\n};")[0]
    with_status = set(re.findall(r"OrtStatus(?:Ptr|\*)\s*\(\s*\*\s*(\w+)\)", table))
    assert {name for kind, name in named if kind in ("IGNORED", "LACKED")} <= with_status
    assert not {name for kind, name in named if kind == "EMPTY"} & with_status


@needs_the_real_thing
def test_the_constants_and_structs_are_the_real_ones(headers, tmp_path):
    ours = (SOURCE / "abi.h").read_text()
    numbers = re.findall(r"^    (\w+) = -?\d+,", ours, re.M)
    numbers += [f"sizeof({name})" for name in re.findall(r"^} (\w+);", ours, re.M)]
    for body, name in re.findall(r"^typedef struct \w+ {(.*?)} (\w+);", ours, re.M | re.S):
        numbers += [f"offsetof({name}, {field})" for field in re.findall(r"\(\*(\w+)\)", body)]
    assert len(numbers) > 40
    prints = "".join(f'printf("{number} %ld\\n", (long){number});' for number in numbers)
    listings = []
    for header in (f'"{SOURCE}/abi.h"', "<onnxruntime_c_api.h>"):
        source = f"#include {header}\n#include <stddef.h>\n#include <stdio.h>\n"
        (tmp_path / "print.c").write_text(f"{source}int main(void) {{ {prints} }}")
        output_of("cc", headers, tmp_path / "print.c", "-o", tmp_path / "print")
        listings.append(output_of(tmp_path / "print").splitlines())
    assert listings[0] == listings[1]


@pytest.fixture
def sums(tmp_path):
    model = onnx.parser.parse_model(
        """
        <ir_version: 9, opset_import: ["" : 18], producer_name: "a test", model_version: 7,
         metadata_props: ["rate" : "16000"]>
        sums (float[rows, 3] x, float[1] bias = {1})
            => (float[rows, 3] y, float total, int64[2, found] nonzero) {
            y = Add(x, bias)
            total = ReduceSum<keepdims = 0>(x)
            nonzero = NonZero(x)
        }"""
    )
    onnx.save(model, tmp_path / "sums.onnx")
    return tmp_path / "sums.onnx"


@pytest.fixture(scope="module")
def client_object(headers, tmp_path_factory):
    path = tmp_path_factory.mktemp("client") / "client.o"
    output_of("c++", "-std=c++17", "-c", headers, CLIENT, "-o", path)
    return path


def link_client(folder, library_folder, *inputs):
    linking = "-o", folder / "client", f"-L{library_folder}", "-lonnxruntime", "-pthread"
    output_of("c++", "-std=c++17", *inputs, *linking)
    return folder / "client"


@needs_the_real_thing
def test_a_cpp_program_runs_as_on_the_real_library(client_object, sums, build, tmp_path):
    client = link_client(tmp_path, build, client_object)
    (real,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*")
    (tmp_path / "libonnxruntime.so").symlink_to(real)
    assert "Redpoll" not in output_of(client, sums, LD_LIBRARY_PATH=str(tmp_path))

    ours = {"LD_LIBRARY_PATH": str(build)}
    for device in ["", "vulkan", "opencl"] if os.environ.get("REDPOLL_EXHAUSTIVE") else [""]:
        assert "Redpoll" in output_of(client, sums, **ours, REDPOLL_DEVICE=device)
    with pytest.raises(AssertionError, match="abacus"):
        output_of(client, sums, **ours, REDPOLL_DEVICE="abacus")


@needs_the_real_thing
def test_that_program_is_clean_under_the_sanitizers(client_object, headers, sums, tmp_path):
    # ThreadSanitizer must also see the program's own atomics, and needs a fixed address space.
    builds = {
        ROOT / "build-sanitize": ("-fsanitize=address,undefined", client_object),
        ROOT / "build-threads": ("-fsanitize=thread", headers, CLIENT),
    }
    for folder, inputs in builds.items():
        client = link_client(tmp_path, folder, *inputs)
        variables = {"LD_LIBRARY_PATH": str(folder), "REDPOLL_DEVICE": "cpu"}
        assert "Redpoll" in output_of("setarch", "-R", client, sums, **variables)


DETECT_SPEECH = """
import json, pathlib, re, sys, wave
import numpy, sherpa_onnx

config = sherpa_onnx.VadModelConfig(sample_rate=16000)
config.silero_vad.model, config.silero_vad.min_speech_duration = sys.argv[1], 0.1
detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=30)
with wave.open(sys.argv[2]) as sound:
    word = numpy.frombuffer(sound.readframes(sound.getnframes()), numpy.int16) / 32768
samples = numpy.concatenate([0 * word, word, 0 * word, word / 2, 0 * word])
for start in range(0, len(samples), 512):
    detector.accept_waveform(samples[start : start + 512])
spans = []
while not detector.empty():
    spans.append((detector.front.start, len(detector.front.samples)))
    detector.pop()
loaded = set(re.findall(r"/\\S*libonnxruntime\\S*", pathlib.Path("/proc/self/maps").read_text()))
print(json.dumps([spans, sorted(loaded)]))
"""


@needs_the_real_thing
def test_sherpa_onnx_finds_the_same_speech_without_the_real_library(build, models):
    files = models / "silero_vad.onnx", models / "speech_yes_1s.wav"
    command = sys.executable, "-c", DETECT_SPEECH, *files
    library = str((build / "libonnxruntime.so").resolve())
    expected, (real,) = json.loads(output_of(*command))
    spans, loaded = json.loads(output_of(*command, LD_PRELOAD=library))
    assert len(expected) == 2
    assert spans == expected
    assert loaded == [library] != [real]
