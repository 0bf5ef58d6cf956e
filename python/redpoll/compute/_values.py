"""Python's numbers as the bytes and integers that the library takes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._arguments import count
from .._arrays import Array
from .._errors import ArgumentError

Number = int | float | np.generic
Parameters = bytes | Array | Iterable[Number | Array]
Axes = int | Iterable[int]


def axes(value: Axes | None, what: str) -> list[int]:
    """Up to three sizes. None gives the library's default."""
    if value is None:
        return []
    sizes = [count(size, what) for size in (value if isinstance(value, Iterable) else [value])]
    if not 1 <= len(sizes) <= 3 or 0 in sizes:
        raise ArgumentError(f"expected one to three sizes above 0 as {what}, but got {value!r}")
    return sizes


def typed(value: Any) -> Array:
    """A Python number takes 32 bits, and NumPy's keep their type."""
    if isinstance(value, np.generic | np.ndarray):
        return np.asarray(value)
    if isinstance(value, float):
        return np.asarray(value, np.float32)
    if isinstance(value, int) and -(2**31) <= value < 2**32:
        return np.asarray(value % 2**32, np.uint32)
    raise ArgumentError(f"expected a float, a 32-bit integer or a NumPy value, but got {value!r}")


def pack(parameters: Parameters) -> bytes:
    """Lays values out as the fields of a C struct."""
    if isinstance(parameters, bytes):
        return parameters
    fields = [parameters] if isinstance(parameters, np.ndarray | np.generic) else parameters
    if not isinstance(fields, Iterable):
        raise ArgumentError(f"expected a list of parameters, but got {parameters!r}")
    packed = bytearray()
    for field in map(typed, fields):
        packed += bytes(-len(packed) % field.dtype.alignment) + field.tobytes()
    return bytes(packed)
