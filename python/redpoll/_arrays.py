"""NumPy arrays as tensors and back, sharing their memory."""

import functools
import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import ArgumentError, UnsupportedError
from ._native import create, ffi, lib, text

Array = NDArray[Any]

_DTYPE_NAMES = {
    dtype: text(lib.rp_dtype_name(dtype))
    for dtype in ffi.typeof("rp_dtype").elements
    if lib.rp_dtype_size(dtype)
}
_DTYPES_BY_NAME = {name: dtype for dtype, name in _DTYPE_NAMES.items()}
# Up to this size, copying a tensor is quicker than keeping it alive.
_MOST_COPIED_BYTES = 16 << 10


@functools.cache
def numpy_dtype(dtype: int) -> np.dtype[Any]:
    name = _DTYPE_NAMES[dtype]
    if name in np.sctypeDict:
        return np.dtype(name)
    try:
        scalar: type[np.generic] = getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        raise UnsupportedError(f"NumPy has no {name}: install the ml_dtypes package") from None
    return np.dtype(scalar)


@functools.cache
def native_dtype(dtype: np.dtype[Any]) -> int:
    if dtype.name not in _DTYPES_BY_NAME:
        raise ArgumentError(f"expected an array of {', '.join(_DTYPES_BY_NAME)}, but got {dtype}")
    return int(_DTYPES_BY_NAME[dtype.name])


def of(value: Any) -> Array:
    """As np.asarray(), which does not know of objects that speak only DLPack."""
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def dense(array: Array) -> Array:
    """Returns `array`, or a copy if the library cannot read it as it lies."""
    # NumPy takes any byte but 0 as true, and Pillow's bilevel pictures have 255.
    if array.dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        return np.array(array.view(np.uint8) != 0, order="C")
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="), order="C")


def address(array: Array) -> Any:
    """Returns a pointer to a dense array, which the caller keeps alive."""
    return ffi.cast("void *", ffi.from_buffer(array))


def wrap(array: Array) -> Any:
    """Returns a tensor over a dense array, which the caller keeps alive."""
    data = address(array)
    dtype = native_dtype(array.dtype)
    return create(
        "rp_tensor", lib.rp_tensor_wrap, dtype, array.ndim, array.shape, data, array.nbytes
    )


def view(tensor: Any) -> Array:
    """Returns an array over a host tensor's memory. It holds a reference to the tensor."""
    shape = ffi.unpack(lib.rp_tensor_shape(tensor), lib.rp_tensor_rank(tensor))
    dtype = numpy_dtype(lib.rp_tensor_dtype(tensor))
    retained = lib.rp_tensor_retain(tensor)
    data = ffi.gc(lib.rp_tensor_data(tensor), lambda _: lib.rp_tensor_release(retained))
    return np.ndarray(shape, dtype, ffi.buffer(data, lib.rp_tensor_byte_size(tensor)))


def keep(tensor: Any) -> Array:
    """Returns a host tensor's values, in an array that outlives the caller's reference to it."""
    size = lib.rp_tensor_byte_size(tensor)
    if size > _MOST_COPIED_BYTES:
        return view(tensor)
    shape = ffi.unpack(lib.rp_tensor_shape(tensor), lib.rp_tensor_rank(tensor))
    values = bytearray(ffi.buffer(lib.rp_tensor_data(tensor), size))
    return np.ndarray(shape, numpy_dtype(lib.rp_tensor_dtype(tensor)), values)
