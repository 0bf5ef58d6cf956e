"""ONNX Runtime's Python interface, over Redpoll.

    import redpoll.onnxruntime
    redpoll.onnxruntime.install()    # From here on, `import onnxruntime` gives this module.

The environment variable REDPOLL_DEVICE picks the device, whatever providers a program asks for.
"""

import logging
import sys
from pathlib import Path
from typing import Any

import redpoll

from .._stand_in import register
from ._binding import IOBinding
from ._errors import (
    EngineError,
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    ModelLoaded,
    NoModel,
    NoSuchFile,
    NotFound,
    NotImplemented,  # noqa: F401 (It is not in __all__, where it would hide the built-in.)
    RuntimeException,
    lacking,
)
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._session import PROVIDER, InferenceSession, ModelMetadata, NodeArg
from ._value import OrtValue

# The version of ONNX Runtime whose interface this is. The folder _path declares the same, as
# an .egg-info file, since a wheel leaves out any .dist-info but its own.
__version__ = "1.29.0"

__all__ = [
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoaded",
    "ModelMetadata",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
]

# Programs import the exceptions and the classes from these too, so each is this same module.
_INNER_MODULES = ["_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection"]
capi = _pybind_state = onnxruntime_pybind11_state = sys.modules[__name__]
onnxruntime_inference_collection = capi

# These can be imported, as for an annotation, and raise NotImplemented when they are called.
_LACKING = """
    AdapterFormat LoraAdapter ModelCompiler OrtArenaCfg OrtDevice OrtEpDevice OrtMemoryInfo
    OrtSyncStream SessionIOBinding SparseTensor copy_tensors create_and_register_allocator
    create_and_register_allocator_v2 get_ep_devices print_debug_info
    register_execution_provider_library set_default_logger_callback set_global_thread_pool_sizes
    set_seed unregister_execution_provider_library
"""


def __getattr__(name: str) -> Any:
    if name not in _LACKING.split():
        raise AttributeError(f"Redpoll's stand-in for onnxruntime has no attribute {name!r}")
    return globals().setdefault(name, type(name, (), {"__init__": lacking(name)}))


def install() -> None:
    """Makes `import onnxruntime` give this module, here and in multiprocessing's workers."""
    inner = [f"onnxruntime.capi.{name}" for name in _INNER_MODULES]
    register(dict.fromkeys(["onnxruntime", "onnxruntime.capi", *inner], capi))
    folder = str(Path(__file__).with_name("_path"))
    if folder not in sys.path:
        sys.path.insert(1, folder)


def get_available_providers() -> list[str]:
    """A program's tensors are always on the host, whichever device computes."""
    return [PROVIDER]


def get_all_providers() -> list[str]:
    return [PROVIDER]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Redpoll {redpoll.__version__}, with the interface of ONNX Runtime {__version__}"


def set_default_logger_severity(severity: int) -> None:
    """Sets the level of the logger "redpoll", from 0 for verbose to 4 for fatal."""
    if severity not in range(5):
        raise RuntimeError(f"expected a severity from 0 to 4, but got {severity!r}")
    logging.getLogger("redpoll").setLevel(logging.DEBUG + 10 * severity)


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: Redpoll's log has only severities."""


def enable_telemetry_events() -> None:
    """Has no effect: Redpoll has no telemetry."""


def disable_telemetry_events() -> None:
    """Has no effect: Redpoll has no telemetry."""


def preload_dlls(*arguments: object, **keywords: object) -> None:
    """Has no effect: Redpoll needs no CUDA libraries."""
