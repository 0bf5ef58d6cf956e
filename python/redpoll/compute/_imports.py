"""Tensors over the application's memory."""

import ctypes
import itertools
import math
from typing import Any

import numpy as np

from .. import _arrays
from .._arguments import count
from .._errors import ArgumentError
from .._native import create, ffi, lib, options
from ._tensor import Tensor

# The arrays whose memory the library has, which may be long after their Tensor has gone.
_lent: dict[int, _arrays.Array] = {}
_keys = itertools.count(1)


def _give_back(key: Any, lent: dict[int, _arrays.Array] = _lent, cast: Any = ffi.cast) -> None:
    del lent[int(cast("uintptr_t", key))]


# A tensor may be released while the interpreter takes this module apart, so the callback uses none
# of its globals, and is never freed.
_release = ffi.callback("void(void *)", _give_back)
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_release))


def _import(device: Any, memory: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Tensor:
    layout = _arrays.native_dtype(dtype), len(shape), shape
    handle = create("rp_tensor", lib.rp_device_import_tensor, device, memory, *layout)
    return Tensor(handle, memory.is_read_only)


def import_array(device: Any, source: Any) -> Tensor:
    try:
        array = source if isinstance(source, np.ndarray) else np.from_dlpack(source)
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        raise ArgumentError(f"expected host memory that speaks DLPack: {error}") from None
    if _arrays.dense(array) is not array:
        raise ArgumentError(
            "only a dense, aligned, row-major array can be imported: copy this one with tensor()"
        )
    key = next(_keys)
    memory = options(
        "rp_import",
        kind=lib.RP_IMPORT_HOST,
        data=ffi.cast("void *", array.ctypes.data),
        byte_count=array.nbytes,
        is_read_only=not array.flags.writeable,
        release=_release,
        user_data=ffi.cast("void *", key),
    )
    tensor = _import(device, memory, array.shape, array.dtype)
    _lent[key] = array
    return tensor


def import_descriptor(
    device: Any,
    descriptor: int,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    offset: int,
    read_only: bool,
) -> Tensor:
    memory = options(
        "rp_import",
        kind=lib.RP_IMPORT_DMA_BUF,
        descriptor=count(descriptor, "the descriptor", 31),
        byte_count=count(offset + math.prod(shape) * dtype.itemsize, "the size", 63),
        offset=offset,
        is_read_only=read_only,
    )
    return _import(device, memory, shape, dtype)
