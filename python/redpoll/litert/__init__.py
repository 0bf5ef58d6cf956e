"""The Python interface of LiteRT and tflite_runtime, over Redpoll.

    import redpoll.litert
    redpoll.litert.install()    # From here on, importing either package gives this module.

The environment variable REDPOLL_DEVICE picks the device, whatever delegates a program loads.
"""

import ctypes
import os
import sys
from pathlib import Path
from typing import Any

from .._native import LIBRARY_FOLDER
from .._stand_in import register
from ._interpreter import (
    Delegate,
    Interpreter,
    InterpreterWithCustomOps,
    OpResolverType,
    SignatureRunner,
    load_delegate,
)

# The version of LiteRT whose interface this is.
__version__ = "2.4.1"

__all__ = [
    "C_LIBRARY",
    "Delegate",
    "Interpreter",
    "InterpreterWithCustomOps",
    "OpResolverType",
    "SignatureRunner",
    "install",
    "load_delegate",
]

C_LIBRARY = LIBRARY_FOLDER / "libtensorflowlite_c.so"
"""Redpoll's library with TFLite's C interface."""

interpreter = sys.modules[__name__]  # Both packages keep the classes in a module of this name.
_load_library = ctypes.CDLL.__init__


def _load_our_library(self: ctypes.CDLL, name: Any, *arguments: Any, **keywords: Any) -> None:
    if name and os.path.basename(os.fsdecode(name)).startswith(C_LIBRARY.name):
        name = str(C_LIBRARY)
    _load_library(self, name, *arguments, **keywords)


def install() -> None:
    """Makes `import tflite_runtime` and `import ai_edge_litert` give this module.

    It also makes ctypes load C_LIBRARY in place of any libtensorflowlite_c.so, since packages that
    bundle one load it by its path, which LD_LIBRARY_PATH cannot change.
    """
    packages = ["ai_edge_litert", "tflite_runtime"]
    register(dict.fromkeys([*packages, *(f"{name}.interpreter" for name in packages)], interpreter))
    ctypes.CDLL.__init__ = _load_our_library  # type: ignore[method-assign]
    folder = str(Path(__file__).with_name("_path"))
    if folder not in sys.path:
        sys.path.insert(1, folder)
