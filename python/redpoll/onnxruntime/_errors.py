"""ONNX Runtime's exceptions, and which of Redpoll's becomes which."""

from collections.abc import Callable
from typing import NoReturn

import redpoll


class Fail(Exception):
    """A run was stopped, or failed in a way that has no class of its own."""


class InvalidArgument(Exception):
    """A name, shape, type or option is wrong."""


class NoSuchFile(Exception):
    """A model's file cannot be read."""


class RuntimeException(Exception):
    """Memory ran out, or the model passed one of Redpoll's limits."""


class InvalidProtobuf(Exception):
    """The file is damaged, or is not a model."""


class NotImplemented(Exception):
    """Redpoll lacks the operator or the call."""


class InvalidGraph(Exception):
    """A node proved to be wrong when the model first ran."""


class EPFail(Exception):
    """The device is absent, or has failed."""


# Redpoll never raises the rest, but programs name them in their handlers.


class NoModel(Exception):
    pass


class EngineError(Exception):
    pass


class ModelLoaded(Exception):
    pass


class NotFound(Exception):
    pass


_STATUSES: dict[type[Exception], str] = {
    Fail: "1 : FAIL",
    InvalidArgument: "2 : INVALID_ARGUMENT",
    NoSuchFile: "3 : NO_SUCHFILE",
    RuntimeException: "6 : RUNTIME_EXCEPTION",
    InvalidProtobuf: "7 : INVALID_PROTOBUF",
    NotImplemented: "9 : NOT_IMPLEMENTED",
    InvalidGraph: "10 : INVALID_GRAPH",
    EPFail: "11 : EP_FAIL",
}
_COUNTERPARTS: dict[type[redpoll.Error], type[Exception]] = {
    redpoll.ArgumentError: InvalidArgument,
    redpoll.FileError: NoSuchFile,
    redpoll.FormatError: InvalidGraph,
    redpoll.UnsupportedError: NotImplemented,
    redpoll.OutOfMemoryError: RuntimeException,
    redpoll.LimitError: RuntimeException,
    redpoll.NoDeviceError: EPFail,
    redpoll.DeviceError: EPFail,
    redpoll.DeviceLostError: EPFail,
}


def failure(kind: type[Exception], message: object) -> Exception:
    """Some programs look for the status in the message, so that starts as ONNX Runtime's does."""
    return kind(f"[ONNXRuntimeError] : {_STATUSES[kind]} : {message}")


def translate(error: redpoll.Error) -> Exception:
    return failure(_COUNTERPARTS.get(type(error), Fail), error)


def lacking(name: str) -> Callable[..., NoReturn]:
    """Returns a function that stands for a call of ONNX Runtime's that Redpoll lacks."""

    def refuse(*arguments: object, **keywords: object) -> NoReturn:
        raise failure(NotImplemented, f"Redpoll does not have onnxruntime's {name}")

    return refuse
