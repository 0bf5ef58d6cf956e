"""What `cmake --install` and the Debian package hold, used from outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest

import redpoll
from oracle import run_onnxruntime
from tool import Tool


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture
def outside(root, tmp_path):
    """A folder with the C example and a model, and a check of the program that is built there."""
    shutil.copy(root / "examples/run_model.c", tmp_path)
    model = shutil.copy(root / "demo/upscaler.onnx", tmp_path)
    (expected,) = run_onnxruntime(model, {"picture": np.full((1, 3, 224, 224), 0.5, np.float32)})

    def check(program, needs_library):
        words = output_of(tmp_path / program, model, cwd=tmp_path).split()
        assert int(words[0]) == expected.size
        assert float(words[-1]) == pytest.approx(expected.flat[0], abs=2e-4)
        dynamic = output_of("readelf", "--dynamic", tmp_path / program)
        soname = f"[libredpoll.so.{redpoll.__version__.split('.')[0]}]"
        assert (soname in dynamic) == needs_library

    return check


def build_with_pkg_config(prefix, folder, is_static):
    (description,) = prefix.rglob("redpoll.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    query = ["pkg-config", "--cflags", "--libs", f"redpoll = {redpoll.__version__}"]
    flags = shlex.split(output_of(*query, *["--static"] * is_static, env=environment))
    if is_static:
        flags[flags.index("-lredpoll")] = "-l:libredpoll.a"
    flags.append(f"-Wl,-rpath,{description.parent.parent}")
    output_of("cc", "-std=c99", "run_model.c", "-o", "program", *flags, cwd=folder)


@pytest.mark.parametrize("is_static", [False, True])
def test_pkg_config(prefix, outside, tmp_path, is_static):
    build_with_pkg_config(prefix, tmp_path, is_static)
    outside("program", not is_static)


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_fully_static_program_passes_over_the_gpus(build, root, outside, tmp_path, flag):
    (tmp_path / "why.c").write_text("""
        #include <redpoll/redpoll.h>
        #include <stdio.h>
        int main(void) {
            rp_device *device;
            rp_diagnosis *diagnosis;
            int is_refused = rp_device_open(NULL, NULL, &device) == RP_ERROR_NO_DEVICE;
            puts(rp_last_error());
            if (!is_refused || rp_diagnosis_create(NULL, &diagnosis))
                return 1;
            puts(rp_diagnosis_get_text(diagnosis));
        }""")
    library = [f"-I{root}/include", build / "libredpoll.a", "-lm"]
    for name in ("run_model", "why"):
        output_of("cc", flag, "-fPIE", f"{name}.c", "-o", name, *library, cwd=tmp_path)
    outside("run_model", False)
    error, diagnosis = output_of(tmp_path / "why").split("\n", 1)
    assert "-static" in error
    assert "-static" in diagnosis


def test_the_installed_examples_build_alone(prefix, outside, tmp_path):
    examples = prefix / "share/doc/redpoll/examples"
    output_of("cmake", "-S", examples, "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "b")
    outside("b/run_model", True)
    for program in ("enlarge_frames", "compute/multiply", "training/mnist"):
        assert (tmp_path / "b" / program).is_file()


def test_find_package(prefix, outside, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.18)
        project(user C)
        find_package(redpoll {redpoll.__version__} REQUIRED)
        foreach(library redpoll redpoll_static)
            add_executable(with_${{library}} run_model.c)
            target_link_libraries(with_${{library}} redpoll::${{library}})
        endforeach()""")
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "b")
    outside("b/with_redpoll", True)
    outside("b/with_redpoll_static", False)


@pytest.mark.parametrize("language", ["cc -xc -std=c99", "c++ -xc++ -std=c++11"])
def test_each_header_compiles_alone(prefix, language):
    flags = ["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{prefix}/include"]
    headers = list(prefix.glob("include/redpoll/*.h"))
    assert len(headers) > 10
    output_of(*language.split(), *flags, *headers)


def test_cpp_links_every_function(prefix, tmp_path):
    (library,) = prefix.rglob("libredpoll.so")
    names = re.findall(r" T (\w+)", output_of("nm", "--dynamic", library))
    uses = "".join(f"(void (*)())&{name}, " for name in names)
    source = f"#include <redpoll/redpoll.h>\nvoid (*all[])() = {{{uses}}};\nint main() {{}}\n"
    (tmp_path / "all.cpp").write_text(source)
    output_of("c++", f"-I{prefix}/include", "all.cpp", library, cwd=tmp_path)


def test_the_versions_agree(prefix):
    header = (prefix / "include/redpoll/status.h").read_text()
    assert ".".join(re.findall(r"#define RP_VERSION_\w+ (\d+)", header)) == redpoll.__version__
    assert next(prefix.rglob("libredpoll.so")).resolve().name.endswith(redpoll.__version__)


def test_the_man_page_has_every_command_and_option(prefix, tool):
    page = prefix / "share/man/man1/redpoll.1"
    done = subprocess.run(["groff", "-man", "-Tascii", "-ww", "-P-cbou", page], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    sections = re.split(r"\n   ([a-z-]+)\n", done.stdout.decode())[1:]
    assert sections[::2] == tool("--complete", "").stdout.split()
    for command, text in zip(sections[::2], sections[1::2], strict=True):
        options = r"^ {2,7}(?:-\w, )?(--[\w-]+)"
        in_help = re.findall(options, tool(command, "--help").stdout, re.M)
        assert "--json" in in_help
        assert set(in_help) <= set(re.findall(options, text, re.M))


# Each shell's script, with its own completion system or a stand-in for it.
SHELLS = {
    "bash": """source "$0/share/bash-completion/completions/redpoll"
        read -ra COMP_WORDS <<<"$1"; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _redpoll "${COMP_WORDS[0]}"; printf '%s\\n' "${COMPREPLY[@]}" """,
    "zsh": """fpath=("$0"/share/zsh/site-functions); autoload _redpoll
        compadd() { print -l -- ${(P)2} }; _files() { }
        words=(${=1}); CURRENT=$#words; _redpoll""",
    "fish": """source $argv[1]/share/fish/vendor_completions.d/redpoll.fish
        complete --do-complete $argv[2]""",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(prefix, tmp_path, shell):
    lines = {
        "redpoll ins": ["inspect"],
        "redpoll bench m.onnx --prof": ["--profile"],
        "redpoll run m.onnx --precision f": ["fp16", "fp32"],
        "redpoll run m.onnx -d vulkan,c": ["vulkan,cpu"],
        "redpoll run absent": [],
        "redpoll execute-network -c Cpu": ["CpuAcc", "CpuRef"],
    }
    if shell != "fish":
        lines["ExecuteNetwork --it"] = ["--iterations"]
    path = {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "HOME": str(tmp_path)}
    plain = ["--no-config"] if shell == "fish" else []
    for line, expected in lines.items():
        found = output_of(shell, *plain, "-c", SHELLS[shell], prefix, line, env=path, cwd=tmp_path)
        assert sorted(found.split()) == expected, line


def test_the_debian_package(build, outside, root, tmp_path):
    output_of("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path / "deb")
    (package,) = tmp_path.glob(f"deb/redpoll_{redpoll.__version__}_*.deb")
    assert re.fullmatch(r"libc6 \(>= [\d.]+\)\n", output_of("dpkg-deb", "-f", package, "Depends"))
    output_of("dpkg-deb", "--extract", package, tmp_path / "root")
    build_with_pkg_config(tmp_path / "root/usr", tmp_path, False)
    outside("program", True)

    picture = np.random.default_rng(0).random((1, 3, 5, 7), np.float32)
    np.savetxt(tmp_path / "in.txt", picture.ravel())
    flags = "-c GpuAcc,CpuAcc -m upscaler.onnx -s 1,3,5,7 -d in.txt -w out.npy"
    Tool(tmp_path / "root/usr/bin/ExecuteNetwork", tmp_path)(*flags.split())
    (expected,) = run_onnxruntime(root / "demo/upscaler.onnx", {"picture": picture})
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-4)
