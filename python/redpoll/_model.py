"""What sessions and trainers share: loading a model, and binding arrays to its inputs."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _arrays
from ._arguments import Path, c_optional, c_path, c_string, count
from ._arrays import Array
from ._errors import ArgumentError
from ._native import check, create, each, ffi, lib, options, text
from .compute import Tensor

ModelSource = Path | bytes | bytearray | memoryview
Feeds = Mapping[str, ArrayLike | Tensor]


def load_model(
    source: ModelSource,
    data_folder: Path | None,
    data_root: Path | None,
    memory_limit: int = 0,
    node_limit: int = 0,
    nesting_limit: int = 0,
    map_files: bool = False,
    signature: str | None = None,
    open_inputs: bool = False,
) -> Any:
    folder, root = c_path(data_folder, "data_folder"), c_path(data_root, "data_root")
    signature_name = c_optional(signature, "the signature")
    settings = options(
        "rp_model_options",
        signature=signature_name,
        open_inputs=open_inputs,
        data_folder=folder,
        data_root=root,
        memory_limit=count(memory_limit, "memory_limit", 64),
        node_limit=count(node_limit, "node_limit", 64),
        nesting_limit=count(nesting_limit, "nesting_limit"),
        map_files=bool(map_files),
    )
    if isinstance(source, str | os.PathLike):
        return create("rp_model", lib.rp_model_load, c_path(source, "the model's path"), settings)
    if isinstance(source, bytes | bytearray | memoryview):
        data = ffi.from_buffer(source)
        # Bytes cannot change, so the model needs no copy of them.
        settings.borrow_memory = isinstance(source, bytes)
        kept = source if settings.borrow_memory else None
        return create("rp_model", lib.rp_model_load_memory, data, len(data), settings, keeps=kept)
    raise ArgumentError(f"expected a model's path or bytes, but got a {type(source).__name__}")


def as_array(what: str, value: ArrayLike, dtype: int | None) -> Array:
    """Python's own numbers and lists have no width, so they take `dtype`."""
    try:
        array = _arrays.of(value)
        if dtype and not hasattr(value, "dtype") and not hasattr(value, "__dlpack__"):
            if array.size and array.dtype.kind not in "biuf":
                raise TypeError(f"expected numbers, but got a {type(value).__name__}")
            typed = array.astype(_arrays.numpy_dtype(dtype))
            if typed.dtype.kind in "biu" and not np.array_equal(typed, array):
                raise ValueError(f"expected {typed.dtype}, but got values that do not fit it")
            array = typed
        _arrays.native_dtype(array.dtype)
    except (BufferError, TypeError, ValueError) as error:
        raise ArgumentError(f"{what}: {error}") from None
    return _arrays.dense(array)


def _check_mapping(feeds: object) -> None:
    if not isinstance(feeds, Mapping):
        raise ArgumentError(
            f"expected a dict from input names to arrays, but got a {type(feeds).__name__}"
        )


class Inputs:
    """The inputs of a session or a trainer. One thread at a time may use it."""

    def __init__(self, model: Any, handle: Any, set_input: Callable[[Any, Any, Any], int]) -> None:
        self.ports = {text(port.name): port for port in each(lib.rp_model_get_input, model)}
        self._aliases = {text(port.alias): port for port in self.ports.values() if port.alias}
        overridable = each(lib.rp_model_get_overridable_input, model)
        self._overridable = {text(port.name): port for port in overridable}
        # For each input that has taken an array: its name in C, and the type in C and in NumPy.
        self._known: dict[str, tuple[Any, int, np.dtype[Any]]] = {}
        self._handle, self._set_input = handle, set_input
        self._wrapped = ffi.new("rp_tensor **")

    def call(self, feeds: Feeds, function: Callable[..., int], *arguments: Any) -> None:
        """Binds the inputs for one call, as the library must not point into arrays that may go."""
        if type(feeds) is not dict:
            _check_mapping(feeds)
        held = []
        try:
            for name, value in feeds.items():
                known = self._known.get(name)
                if known and type(value) is np.ndarray and value.dtype is known[2]:
                    held.append(self._bind_array(known[0], known[1], _arrays.dense(value)))
                else:
                    held.append(self._bind(name, value))
            check(function(self._handle, *arguments))
        finally:
            for c_name, _ in held:
                self._set_input(self._handle, c_name, ffi.NULL)

    def hold(self, feeds: Feeds, copy: bool) -> dict[str, Array | Tensor]:
        """Returns feeds that call() binds as they lie, so that keeping them keeps their memory."""
        _check_mapping(feeds)
        held: dict[str, Array | Tensor] = {}
        for name, value in feeds.items():
            if isinstance(value, Tensor):
                held[name] = value
            else:
                array = self._as_array(name, value)
                held[name] = array.copy() if copy else array
        return held

    def _as_array(self, name: str, value: ArrayLike) -> Array:
        port = self.ports.get(name) or self._aliases.get(name) or self._overridable.get(name)
        return as_array(f"input {name!r}", value, port.dtype if port else None)

    def _bind(self, name: str, value: ArrayLike | Tensor) -> tuple[Any, object]:
        c_name = c_string(name, "an input's name")
        if isinstance(value, Tensor):
            check(self._set_input(self._handle, c_name, value._handle))
            return c_name, value
        array = self._as_array(name, value)
        dtype = _arrays.native_dtype(array.dtype)
        held = self._bind_array(c_name, dtype, array)
        self._known[name] = c_name, dtype, array.dtype
        return held

    def _bind_array(self, c_name: Any, dtype: int, array: Array) -> tuple[Any, object]:
        data, wrapped = ffi.from_buffer(array), self._wrapped
        status = lib.rp_tensor_wrap(dtype, array.ndim, array.shape, data, array.nbytes, wrapped)
        status = status or self._set_input(self._handle, c_name, wrapped[0])
        lib.rp_tensor_release(wrapped[0])
        if status:
            check(status)
        return c_name, data
