"""What sessions and trainers share: loading a model, and binding arrays to its inputs."""

import contextlib
import numbers
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arrays import Array
from ._errors import ArgumentError
from ._native import c_string, check, create, ffi, lib, options, text
from .compute import Tensor

ModelSource = str | os.PathLike[str] | bytes | bytearray | memoryview
Feeds = Mapping[str, ArrayLike | Tensor]


def each(get: Callable[[Any, int], Any], owner: Any) -> Iterator[Any]:
    index = 0
    while item := get(owner, index):
        yield item
        index += 1


def load_model(source: ModelSource, data_folder: str | os.PathLike[str] | None) -> Any:
    folder = ffi.NULL if data_folder is None else c_string(os.fspath(data_folder), "data_folder")
    settings = options("rp_model_options", data_folder=folder)
    if isinstance(source, str | os.PathLike):
        path = c_string(os.fspath(source), "the model's path")
        return create("rp_model", lib.rp_model_load, path, settings)
    if isinstance(source, bytes | bytearray | memoryview):
        data = ffi.from_buffer(source)
        return create("rp_model", lib.rp_model_load_memory, data, len(data), settings)
    raise ArgumentError(f"expected a model's path or bytes, but got a {type(source).__name__}")


def input_ports(model: Any) -> dict[str, Any]:
    return {text(port.name): port for port in each(lib.rp_model_get_input, model)}


def thread_count(threads: int) -> int:
    if not isinstance(threads, numbers.Integral) or not 0 <= threads < 2**32:
        raise ArgumentError(f"expected a count of threads, or 0 for all, but got {threads!r}")
    return int(threads)


def as_array(what: str, value: ArrayLike, dtype: int | None) -> Array:
    """Python's own numbers and lists have no width, so they take `dtype`."""
    try:
        array = np.asarray(value)
        if dtype and not hasattr(value, "dtype"):
            if array.size and array.dtype.kind not in "biuf":
                raise TypeError(f"expected numbers, but got a {type(value).__name__}")
            typed = array.astype(_arrays.numpy_dtype(dtype))
            if typed.dtype.kind in "biu" and not np.array_equal(typed, array):
                raise ValueError(f"expected {typed.dtype}, but got values that do not fit it")
            array = typed
        _arrays.native_dtype(array.dtype)
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"{what}: {error}") from None
    return _arrays.dense(array)


@contextlib.contextmanager
def bound(
    set_input: Callable[[Any, Any], int], ports: Mapping[str, Any], feeds: Feeds
) -> Iterator[None]:
    """Binds the inputs for a while, since the library must not point into arrays that may go."""
    if not isinstance(feeds, Mapping):
        raise ArgumentError(
            f"expected a dict from input names to arrays, but got a {type(feeds).__name__}"
        )
    held = []
    try:
        for name, value in feeds.items():
            c_name = c_string(name, "an input's name")
            dtype = ports[name].dtype if name in ports else None
            given = (
                value if isinstance(value, Tensor) else as_array(f"input {name!r}", value, dtype)
            )
            check(
                set_input(
                    c_name, given._handle if isinstance(given, Tensor) else _arrays.wrap(given)
                )
            )
            held.append((c_name, given))
        yield
    finally:
        for c_name, _ in held:
            set_input(c_name, ffi.NULL)
