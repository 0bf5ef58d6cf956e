"""What all the Python tests share.

REDPOLL_BUILD    the build folder, by default build/
REDPOLL_TOOL     the redpoll command, by default the one in that folder
REDPOLL_MODELS   the folder of real models; without it their tests are skipped
REDPOLL_EXHAUSTIVE  if set, GPUs run every case, not a sample
CI               if set, a skipped test fails
"""

import collections
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("REDPOLL_BUILD", ROOT / "build")).resolve()
os.environ.setdefault("REDPOLL_LIBRARY", str(BUILD / "libredpoll.so"))
os.environ["PYTHONPATH"] = os.pathsep.join(  # For the scripts that tests start.
    filter(None, [str(ROOT / "python"), os.environ.get("PYTHONPATH")])
)
os.environ.setdefault("REDPOLL_CACHE_DIR", "")
os.environ.setdefault("REDPOLL_VALIDATE", "1")
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or the oracle reports to its maker.
pytest.register_assert_rewrite("oracle", "tool")

import oracle  # noqa: E402
import redpoll  # noqa: E402
from fakes import Machine  # noqa: E402
from tool import Tool  # noqa: E402

GPUS = ("vulkan", "opencl")


@pytest.fixture(scope="session")
def require_device():
    """Skips the test if a device is absent, and otherwise keeps it open for the later ones."""
    model = oracle.make_model([oracle.node("Relu", "x")], {"x": oracle.random_array(1)})
    sessions = {}

    def require(name):
        if name not in sessions:
            try:
                sessions[name] = redpoll.InferenceSession(model, name)
            except redpoll.NoDeviceError as error:
                pytest.skip(str(error))
        return name

    return require


@pytest.fixture(params=["reference", "cpu", *GPUS])
def device(request, require_device):
    """Each device in turn, without fallback."""
    return require_device(request.param)


@pytest.fixture(params=["cpu", *GPUS])
def fast_device(request, require_device):
    """As `device`, for work that would take the reference back end too long."""
    return require_device(request.param)


@pytest.fixture(params=GPUS)
def gpu_device(request, require_device):
    return require_device(request.param)


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    """An install that has since been moved."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.check_output(["cmake", "--install", build, "--prefix", folder / "before"])
    return (folder / "before").rename(folder / "after")


@pytest.fixture
def tool(tmp_path):
    return Tool(Path(os.environ.get("REDPOLL_TOOL", BUILD / "redpoll")).resolve(), tmp_path)


@pytest.fixture
def python_example(tmp_path):
    """Runs a script of examples/ on the CPU, in the test's own folder."""

    def run(name, *arguments, status=0, typed=None):
        command = [sys.executable, ROOT / "examples" / name, *arguments, "--device", "cpu"]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            input=typed,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stderr
        return done

    return run


@pytest.fixture
def machine(tmp_path):
    return Machine(BUILD, tmp_path)


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def models():
    if not os.environ.get("REDPOLL_MODELS"):
        pytest.skip("REDPOLL_MODELS does not name the folder of real models")
    return Path(os.environ["REDPOLL_MODELS"]).resolve()


@pytest.fixture(autouse=True)
def error_logs():
    """Fails a test that leaves an error in the log, as the Vulkan validation layer does.

    A test that expects one checks this list and clears it.
    """
    messages = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = lambda record: messages.append(record.getMessage())
    logger = logging.getLogger("redpoll")
    logger.addHandler(handler)
    yield messages
    logger.removeHandler(handler)
    assert not messages, "\n".join(messages)


def pytest_configure(config):
    config.addinivalue_line("markers", "armnn: it needs Arm NN, and runs only with -m armnn")
    config.addinivalue_line("markers", "onnxruntime_c: it runs only in `.ci/run onnxruntime`")
    config.addinivalue_line("markers", "jax: it needs JAX and jax2onnx, and runs only with -m jax")
    config.addinivalue_line("markers", "gpu_sample(n): each GPU runs every n-th case")


def pytest_collection_modifyitems(config, items):
    """Software GPUs take seconds to compile a case's kernels. Each takes a different sample."""
    counts, kept, dropped = collections.Counter(), [], []
    for item in items:
        sample = item.get_closest_marker("gpu_sample")
        values = item.callspec.params.values() if sample else ()
        gpu = next((value for value in values if isinstance(value, str) and value in GPUS), None)
        is_kept = not gpu or os.environ.get("REDPOLL_EXHAUSTIVE")
        if not is_kept:
            is_kept = (counts[item.function, gpu] - GPUS.index(gpu)) % sample.args[0] == 0
            counts[item.function, gpu] += 1
        (kept if is_kept else dropped).append(item)
    config.hook.pytest_deselected(items=dropped)
    items[:] = kept


def _forbid_skip(report):
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _forbid_skip((yield))
