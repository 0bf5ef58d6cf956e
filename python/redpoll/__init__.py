"""Runs ONNX, TFLite and Arm NN models on any GPU or CPU.

    session = redpoll.InferenceSession("model.onnx", device="vulkan,cpu")
    outputs = session.run(None, {"input": array})

The library's warnings go to the "redpoll" logger.
"""

from . import _native, compute
from ._descriptions import Layer, Metadata, NodeArg
from ._doctor import Check, Diagnosis, ExaminedDevice, doctor
from ._errors import (
    ArgumentError,
    CancelledError,
    DeviceError,
    DeviceLostError,
    Error,
    FileError,
    FormatError,
    InternalError,
    LimitError,
    NoDeviceError,
    OutOfMemoryError,
    TimedOutError,
    UnsupportedError,
)
from ._frames import Frame
from ._session import InferenceSession
from ._trainer import Trainer

__version__ = _native.text(_native.lib.rp_version())

__all__ = [
    "ArgumentError",
    "CancelledError",
    "Check",
    "DeviceError",
    "DeviceLostError",
    "Diagnosis",
    "Error",
    "ExaminedDevice",
    "FileError",
    "FormatError",
    "Frame",
    "InferenceSession",
    "InternalError",
    "Layer",
    "LimitError",
    "Metadata",
    "NoDeviceError",
    "NodeArg",
    "OutOfMemoryError",
    "TimedOutError",
    "Trainer",
    "UnsupportedError",
    "compute",
    "doctor",
]

# Pickles and tracebacks name a class by its module, which must be one that will not move.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
